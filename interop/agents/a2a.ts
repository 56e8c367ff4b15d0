// A2A agents on the SDKs' default request handlers, with Google ADK's convention for tools and reasoning.
import { randomUUID } from "node:crypto";
import * as server0 from "a2a-0/server";
import * as express0 from "a2a-0/server/express";
import * as sdk1 from "a2a-1";
import * as server1 from "a2a-1/server";
import * as express1 from "a2a-1/server/express";
import type { Express } from "express";
import { adkPart, confirmation, eventTo03, messageFrom03, type Event, type Message, type Part } from "../a2a.ts";
import type { Notes } from "../peer.ts";
import { versioned } from "../sdks.ts";
import { serve, type Agent } from "./agent.ts";
import { Journal } from "./journal.ts";
import { perform, type Beat, type Turn } from "./perform.ts";

const lacks: Notes = {
  "streamed input": "ADK's convention sends a call whole",
  progress: "ADK's convention has one response for a call",
  sources: "A2A has no sources",
  state: "A2A has no shared state",
  "state in": "A2A has no shared state",
  activity: "A2A has no activity or plans",
  "sub-agents": "A2A has no sub-agents",
  "declared tools": "an A2A request declares no tools",
};
const adk = "ADK's convention";
const extensions: Notes = {
  reasoning: adk,
  tools: adk,
  "tool errors": adk,
  "client tools": adk,
  approvals: adk,
  usage: adk,
};

export const a2a1Agent: Agent = {
  name: versioned("a2a-js", "a2a-1"),
  kind: "a2a",
  lacks,
  extensions,
  start: () => serve((app, url) => mount1(app, url, true)),
};
export const a2a0Agent: Agent = {
  ...a2a1Agent,
  name: versioned("a2a-js", "a2a-0"),
  start: () => serve((app, url) => mount0(app, url)),
};
export const a2aPolledAgent: Agent = {
  ...a2a1Agent,
  name: `${a2a1Agent.name}-no-stream`,
  lacks: { ...lacks, streaming: "its card says that it cannot stream" },
  start: () => serve((app, url) => mount1(app, url, false)),
};

/** These two offer only HTTP+JSON. */
export const a2a1RESTAgent: Agent = {
  ...a2a1Agent,
  name: `${a2a1Agent.name}-rest`,
  start: () => serve((app, url) => mount1(app, url, true, "HTTP+JSON")),
};
export const a2a0RESTAgent: Agent = {
  ...a2a0Agent,
  name: `${a2a0Agent.name}-rest`,
  lacks: {
    ...lacks,
    ...Object.fromEntries(Object.keys(extensions).map((feature) => [feature, "its parts have no metadata"])),
  },
  start: () => serve((app, url) => mount0(app, url, "HTTP+JSON")),
};

const card = {
  name: "Script",
  description: "Performs the script",
  version: "1.0.0",
  defaultInputModes: ["*/*"],
  defaultOutputModes: ["*/*"],
  skills: [],
};
const cardPath = "/.well-known/agent-card.json";

function mount1(app: Express, url: string, streaming: boolean, binding = "JSONRPC"): void {
  const tasks = new Tasks();
  const publisher = (bus: server1.ExecutionEventBus) => (event: Event) => {
    const { payload } = sdk1.StreamResponse.fromJSON(event);
    bus.publish({ kind: payload?.$case, data: payload?.value } as server1.AgentExecutionEvent);
  };
  const requestHandler = new server1.DefaultRequestHandler(
    sdk1.AgentCard.fromJSON({
      ...card,
      capabilities: { streaming },
      supportedInterfaces: [{ url, protocolBinding: binding, protocolVersion: "1.0" }],
    }),
    new server1.InMemoryTaskStore(),
    {
      async execute({ taskId, contextId, userMessage, request, task }, bus) {
        if (task)
          bus.publish(
            server1.AgentEvent.task({ ...task, status: sdk1.TaskStatus.fromJSON({ state: "TASK_STATE_WORKING" }) }),
          );
        await tasks.execute(
          taskId,
          contextId,
          sdk1.Message.toJSON(userMessage) as Message,
          request.metadata,
          publisher(bus),
        );
      },
      cancelTask: async (taskId, bus) => tasks.cancel(taskId, publisher(bus)),
    },
  );
  app.use(cardPath, express1.agentCardHandler({ agentCardProvider: requestHandler }));
  const handler = binding === "JSONRPC" ? express1.jsonRpcHandler : express1.restHandler;
  app.use(handler({ requestHandler, userBuilder: express1.UserBuilder.noAuthentication }));
}

function mount0(app: Express, url: string, binding = "JSONRPC"): void {
  const tasks = new Tasks();
  const requestHandler = new server0.DefaultRequestHandler(
    { ...card, url, preferredTransport: binding, protocolVersion: "0.3.0", capabilities: { streaming: true } },
    new server0.InMemoryTaskStore(),
    {
      async execute({ taskId, contextId, userMessage }, bus) {
        // This SDK keeps a request's metadata from its executor, so the journal's copy stands in.
        const body = Journal.find(JSON.stringify(userMessage))?.journal.requests.at(-1)?.body as
          (Pick<Message, "metadata"> & { params?: Pick<Message, "metadata"> }) | undefined;
        await tasks.execute(taskId, contextId, messageFrom03(userMessage), (body?.params ?? body)?.metadata, (event) =>
          bus.publish(eventTo03(event)),
        );
        bus.finished();
      },
      cancelTask: async (taskId, bus) => tasks.cancel(taskId, (event) => bus.publish(eventTo03(event))),
    },
  );
  app.use(cardPath, express0.agentCardHandler({ agentCardProvider: requestHandler }));
  const handler = binding === "JSONRPC" ? express0.jsonRpcHandler : express0.restHandler;
  app.use(handler({ requestHandler, userBuilder: express0.UserBuilder.noAuthentication }));
}

type Publish = (event: Event) => void;

interface Task {
  ids: { taskId: string; contextId: string };
  turn: Turn;
  abort: AbortController;
  /** The question that the next text answers. */
  question?: string;
  /** Metadata for the last update. */
  metadata?: Record<string, unknown>;
}

/** What the agent remembers: A2A sends only what is new. */
class Tasks {
  #texts = new Map<string, string[]>();
  #tasks = new Map<string, Task>();

  async execute(
    taskId: string,
    contextId: string,
    message: Message,
    properties: Message["metadata"],
    publish: Publish,
  ): Promise<void> {
    const said = message.parts.flatMap((part) => part.text ?? []);
    const texts = [...(this.#texts.get(contextId) ?? []), ...said];
    this.#texts.set(contextId, texts);
    const found = Journal.hear({
      texts: [...texts],
      files: message.parts.flatMap(({ raw, mediaType = "" }) => (raw ? [{ mediaType, base64: raw }] : [])),
      // A2A has no system role, so instructions can only come with the message.
      instructions: JSON.stringify([message, properties]),
      metadata: message.metadata,
      properties,
    });

    let task = this.#tasks.get(taskId);
    if (!task)
      publish({ task: { id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" }, history: [message] } });
    if (!task || Journal.find(said.join("\n"))) {
      task = {
        ids: { taskId, contextId },
        turn: { ...found, announced: new Set(), outcomes: new Map() },
        abort: new AbortController(),
      };
      this.#tasks.set(taskId, task);
    }
    if (task.question) task.turn.outcomes.set(task.question, { output: said.join("") });
    const approvals = new Map<string, boolean>();
    for (const { data, metadata } of message.parts) {
      if (metadata?.adk_type !== "function_response") continue;
      const { id, name, response } = data as { id: string; name: string; response: { confirmed?: boolean } };
      if (name === confirmation) approvals.set(id.replace("confirm-", ""), response.confirmed === true);
      else task.turn.outcomes.set(id, { output: response });
    }

    publish(status(task, "WORKING"));
    for await (const beat of perform(task.turn, approvals, task.abort.signal)) {
      if (beat.type === "text") texts.push(beat.chunks.join(""));
      for (const event of events(beat, task)) publish(event);
      if (beat.type === "pause" || beat.type === "fail") return;
    }
    if (!task.abort.signal.aborted) publish(status(task, "COMPLETED"));
  }

  cancel(taskId: string, publish: Publish): void {
    const task = this.#tasks.get(taskId);
    if (!task) return;
    publish(status(task, "CANCELED"));
    task.abort.abort();
  }
}

function status({ ids, metadata }: Task, state: string, parts?: Part[]): Event {
  const message = parts && { messageId: randomUUID(), role: "ROLE_AGENT", parts, ...ids };
  return { statusUpdate: { ...ids, status: { state: `TASK_STATE_${state}`, message }, metadata } };
}

function artifact({ ids }: Task, parts: Part[]): Event[] {
  const artifactId = randomUUID();
  return parts.map((part, i) => ({
    artifactUpdate: {
      ...ids,
      artifact: { artifactId, parts: [part] },
      append: i > 0,
      lastChunk: i === parts.length - 1,
    },
  }));
}

function events(beat: Beat, task: Task): Event[] {
  const longRunning = { adk_is_long_running: true };
  switch (beat.type) {
    case "text":
      return artifact(
        task,
        beat.chunks.map((text) => ({ text })),
      );
    case "reasoning":
      return artifact(
        task,
        beat.chunks.map((text) => ({ text, metadata: { adk_thought: true } })),
      );
    case "file":
      return artifact(task, [{ raw: beat.file.base64, mediaType: beat.file.mediaType }]);
    case "data":
      return artifact(task, [{ data: beat.value }]);
    case "call": {
      const { id, name, input } = beat.call;
      return name === "locate" ? [] : [status(task, "WORKING", [adkPart("function_call", { id, name, args: input })])];
    }
    case "result": {
      const { output, error, denied } = beat.outcome;
      const response = output ?? { error: denied ? "This tool call is rejected." : error };
      return [
        status(task, "WORKING", [adkPart("function_response", { id: beat.call.id, name: beat.call.name, response })]),
      ];
    }
    case "usage":
      task.metadata = {
        adk_usage_metadata: {
          promptTokenCount: beat.input,
          candidatesTokenCount: beat.output,
          totalTokenCount: beat.input + beat.output,
        },
      };
      return [];
    case "fail":
      return [status(task, "FAILED", [{ text: beat.message }])];
    case "pause":
      task.question = beat.questions[0]?.id;
      return [
        status(task, "INPUT_REQUIRED", [
          ...beat.questions.map(({ prompt }) => ({ text: prompt })),
          ...beat.clientCalls.map(({ id, name, input }) =>
            adkPart("function_call", { id, name, args: input }, longRunning),
          ),
          ...beat.approvals.map(({ id, name, input }) => {
            const args = {
              originalFunctionCall: { id, name, args: input },
              toolConfirmation: { hint: `Remove ${input.path}?` },
            };
            return adkPart("function_call", { id: `confirm-${id}`, name: confirmation, args }, longRunning);
          }),
        ]),
      ];
    default:
      throw new Error(`an A2A agent cannot perform "${beat.type}"`);
  }
}
