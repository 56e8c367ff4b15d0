// A2A clients that know Google ADK's convention, and one that knows only text.
import { randomUUID } from "node:crypto";
import * as client0 from "a2a-0/client";
import * as sdk1 from "a2a-1";
import * as client1 from "a2a-1/client";
import { adkPart, confirmation, eventFrom03, messageTo03, type Event, type Message, type Part } from "../a2a.ts";
import { until, type Notes } from "../peer.ts";
import { locate, location } from "../script.ts";
import { versioned } from "../sdks.ts";
import { TaskView } from "./a2a-task.ts";
import { askedInText, cannot, type App, type Chat, type Client } from "./client.ts";
import type { Wire } from "./wire.ts";

interface Connection {
  send(message: Message, metadata: Message["metadata"]): AsyncIterable<Event>;
  cancel(id: string): Promise<unknown>;
  get(id: string): Promise<Event>;
  subscribe(id: string): AsyncIterable<Event>;
}

const cardPath = "/.well-known/agent-card.json";

async function connect1(url: string, wire: Wire, streams = true, rest = false): Promise<Connection> {
  const Transport = rest ? client1.RestTransportFactory : client1.JsonRpcTransportFactory;
  const factory = new client1.ClientFactory({
    transports: [new Transport({ fetchImpl: wire.fetch })],
  });
  const client = await factory.createFromUrl(url + cardPath, "");
  return {
    async *send(message, metadata) {
      const request = sdk1.SendMessageRequest.fromJSON({ message, metadata });
      if (streams) {
        for await (const event of client.sendMessageStream(request)) yield sdk1.StreamResponse.toJSON(event) as Event;
      } else {
        const reply = await client.sendMessage(request);
        yield (
          "messageId" in reply ? { message: sdk1.Message.toJSON(reply) } : { task: sdk1.Task.toJSON(reply) }
        ) as Event;
      }
    },
    cancel: (id) => client.cancelTask(sdk1.CancelTaskRequest.fromJSON({ id })),
    get: async (id) =>
      ({ task: sdk1.Task.toJSON(await client.getTask(sdk1.GetTaskRequest.fromJSON({ id }))) }) as Event,
    async *subscribe(id) {
      for await (const event of client.resubscribeTask(sdk1.SubscribeToTaskRequest.fromJSON({ id })))
        yield sdk1.StreamResponse.toJSON(event) as Event;
    },
  };
}

async function connect0(url: string, wire: Wire): Promise<Connection> {
  const factory = new client0.ClientFactory({
    transports: [new client0.JsonRpcTransportFactory({ fetchImpl: wire.fetch })],
  });
  const client = await factory.createFromUrl(url + cardPath, "");
  return {
    async *send(message, metadata) {
      for await (const event of client.sendMessageStream({ message: messageTo03(message), metadata }))
        yield eventFrom03(event);
    },
    cancel: (id) => client.cancelTask({ id }),
    get: async (id) => eventFrom03(await client.getTask({ id })),
    async *subscribe(id) {
      for await (const event of client.resubscribeTask({ id })) yield eventFrom03(event);
    },
  };
}

const lacks: Notes = {
  rewind: "an A2A client cannot take a message back",
  system: "A2A has no system role",
  context: "A2A has no context beside its metadata",
  "state in": "A2A has no shared state",
  "declared tools": "an A2A request declares no tools",
};
const adk = "ADK's convention";
const part = "data part of the bridge's A2A extension";

export const a2a1Client: Client = {
  name: versioned("a2a-js", "a2a-1"),
  kind: "a2a",
  route: "",
  lacks,
  extensions: {
    reasoning: adk,
    tools: adk,
    "tool errors": adk,
    "client tools": adk,
    approvals: adk,
    usage: adk,
    questions: adk,
    "streamed input": part,
    progress: part,
    sources: part,
    state: part,
    activity: part,
    "sub-agents": part,
  },
  open: async (url, wire, app) => open(await connect1(url, wire), app),
};

export const a2aRESTClient: Client = {
  ...a2a1Client,
  name: `${a2a1Client.name}-rest`,
  open: async (url, wire, app) => open(await connect1(url, wire, true, true), app),
};

export const a2a0Client: Client = {
  ...a2a1Client,
  name: versioned("a2a-js", "a2a-0"),
  open: async (url, wire, app) => open(await connect0(url, wire), app),
};

const onlyText = "this client reads only text";
const waits = "this client waits for the whole task";

/** The simplest client there is: it sends text, waits, and prints the text of the task. */
export const a2aTextClient: Client = {
  ...a2a1Client,
  name: `${a2a1Client.name}-text`,
  lacks: {
    ...lacks,
    ...Object.fromEntries(
      [...Object.keys(a2a1Client.extensions), "files out", "data", "forgery"].map((feature) => [feature, onlyText]),
    ),
    approvals: undefined,
    questions: undefined,
    streaming: waits,
    cancel: waits,
  },
  extensions: askedInText,
  inWords: true,
  async open(url, wire, app) {
    const chat = open(await connect1(url, wire, false), { ...app, prefersWords: true });
    return { ...chat, answer: cannot("answer but in words"), resume: undefined };
  },
};

function open(connection: Connection, app: App): Chat {
  let view = new TaskView(app.namesThread ? randomUUID() : undefined);
  const post = async (parts: Part[]): Promise<void> => {
    const { contextId, taskId } = view.address();
    const message = { messageId: randomUUID(), role: "ROLE_USER", parts, contextId, taskId, metadata: app.metadata };
    if (parts.some((p) => p.text !== undefined)) view = view.next();
    try {
      for await (const event of connection.send(message, app.properties)) view.apply(event);
    } catch (error) {
      view.error = (error as Error).message;
      return;
    }
    const calls = view.pending().filter(({ name }) => name === locate.name);
    if (calls.length > 0)
      await post(calls.map(({ id, name }) => adkPart("function_response", { id, name, response: location })));
  };
  const confirm = (id: string, confirmed: boolean) =>
    adkPart("function_response", { id, name: confirmation, response: { confirmed } });

  return {
    send: (text, files = []) => post([{ text }, ...files.map(({ mediaType, base64 }) => ({ raw: base64, mediaType }))]),
    answer: (...answers) =>
      post(
        view
          .pending()
          .map(({ id, name }, i) =>
            name === confirmation
              ? confirm(id, answers[i] === true)
              : adkPart("function_response", { id, name, response: { result: answers[i] } }),
          ),
      ),
    async cancel() {
      await until("the task has an id", () => view.id);
      await connection.cancel(String(view.id));
    },
    edit: cannot("edit"),
    regenerate: cannot("regenerate"),
    forge: (text, { id }) => post([{ text }, confirm(`confirm-${id}`, true)]),
    async resume() {
      const id = String(view.id);
      view = new TaskView(undefined); // what follows begins with the whole task
      try {
        for await (const event of connection.subscribe(id)) view.apply(event);
      } catch {
        view.apply(await connection.get(id)); // a task that is over cannot be subscribed to
      }
    },
    seen: () => view.read(app.prefersWords),
    close() {},
  };
}
