// An editor on the official ACP SDK. It reads the bridge's key in _meta.
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import * as acp from "@agentclientprotocol/sdk/unstable";
import patch, { type Operation } from "fast-json-patch";
import { WebSocket } from "ws";
import { until, type Attachment } from "../peer.ts";
import { versioned } from "../sdks.ts";
import { cannot, Seen, type App, type Chat, type Client, type SeenAsk, type SeenCall } from "./client.ts";
import type { Wire } from "./wire.ts";

const inMeta = "`_meta` of an update";
const onlyPrompt = "an ACP prompt has only content and `_meta`";

export const acpClient: Client = {
  name: versioned("acp", "@agentclientprotocol/sdk"),
  kind: "acp",
  route: "/acp",
  lacks: {
    "streamed input": "ACP sends a call's input whole",
    rewind: "an ACP client cannot take a prompt back",
    system: onlyPrompt,
    context: onlyPrompt,
    metadata: onlyPrompt,
    "state in": "ACP has no shared state",
    "client tools": "an ACP client has no tools of its own",
    statuses: "a failed prompt is an error in ACP, and not an HTTP status",
  },
  extensions: {
    data: inMeta,
    state: inMeta,
    activity: inMeta,
    "sub-agents": inMeta,
    properties: "the prompt's `_meta`",
  },
  open: (url, wire, app) => openEditor(() => socketTo(url, wire.headers), wire, app),
};

export function socketTo(url: string, headers?: Record<string, string>): acp.Stream {
  return createWebSocketStream(url.replace(/^http/, "ws"), { WebSocket, headers });
}

/** The bridge's key in _meta. */
interface Notes {
  data?: { value: unknown };
  state?: unknown;
  statePatch?: Operation[];
  activity?: { content?: unknown; patch?: Operation[] };
  subagent?: { name?: string };
  stopReason?: string;
  by?: string;
  denied?: boolean;
  wording?: boolean;
}

/** One turn, as the editor shows it. */
class View {
  readonly seen = new Seen();
  readonly calls = new Map<string, SeenCall>();
  readonly open: (SeenAsk & { settle(answer?: boolean | string): void })[] = [];
  over = false;

  apply(update: acp.SessionUpdate): void {
    const { seen } = this;
    const { _meta: meta } = update;
    const notes = (meta?.agentbridge ?? {}) as Notes;
    switch (update.sessionUpdate) {
      case "agent_thought_chunk":
        if (update.content.type === "text") seen.reasoning += update.content.text;
        return;
      case "agent_message_chunk": {
        const { content } = update;
        if (notes.wording) return; // it is for editors that cannot read the other notes
        if (content.type === "text") seen[notes.by ? "subagentText" : "text"] += content.text;
        if (content.type === "image") seen.files.push({ mediaType: content.mimeType, base64: content.data });
        if (content.type === "resource_link") seen.sources.push({ url: content.uri, title: content.name });
        return;
      }
      case "tool_call":
      case "tool_call_update": {
        const call = this.call(update);
        const [first] = update.content ?? [];
        if (update.status === "in_progress") seen.progress.push(update.rawOutput);
        if (update.status === "completed") call.output = update.rawOutput;
        if (update.status === "failed" && !notes.denied && first?.type === "content" && first.content.type === "text")
          call.error = first.content.text;
        return;
      }
      case "session_info_update":
        return this.#note(notes);
    }
  }

  call({ toolCallId, name, rawInput }: acp.ToolCallUpdate): SeenCall {
    const call = this.calls.get(toolCallId) ?? { name: "", input: undefined };
    this.calls.set(toolCallId, Object.assign(call, { name: name ?? call.name, input: rawInput ?? call.input }));
    return call;
  }

  #note({ data, state, statePatch, activity, subagent, stopReason }: Notes): void {
    const { seen } = this;
    if (data) seen.data.push(data.value);
    if (state) seen.state = state;
    if (statePatch) seen.state = patch.applyPatch(seen.state, statePatch).newDocument;
    if (activity?.content) seen.activities = [activity.content];
    if (activity?.patch) seen.activities = [patch.applyPatch(seen.activities[0], activity.patch).newDocument];
    if (subagent?.name) seen.subagents.push(subagent.name);
    if (stopReason) this.over = true;
  }
}

function block({ mediaType: mimeType, base64 }: Attachment): acp.ContentBlock {
  if (mimeType.startsWith("image/")) return { type: "image", mimeType, data: base64 };
  return { type: "resource", resource: { uri: "file:///attachment", mimeType, blob: base64 } };
}

/** Puts each prompt, and each round of answers, on the wire as one exchange. */
function tap(stream: acp.Stream, wire: Wire) {
  const writer = stream.writable.getWriter();
  let answers: acp.AnyMessage[] = [];
  const writable = new WritableStream<acp.AnyMessage>({
    write(message) {
      // The reply to a request that was withdrawn is no answer of the user's.
      if ("result" in message && !JSON.stringify(message.result).includes('"cancel')) {
        const round = answers;
        if (round.push(message) === 1)
          wire.begin(async () => void (await Promise.all(round.map((m) => writer.write(m)))));
        wire.last.body = JSON.stringify(round);
      } else if ("method" in message && message.method === "session/prompt") {
        wire.begin().body = JSON.stringify(message);
      }
      return writer.write(message);
    },
    close: () => writer.close(),
  });
  const readable = stream.readable.pipeThrough(
    new TransformStream<acp.AnyMessage, acp.AnyMessage>({
      transform(message, controller) {
        if ("method" in message && "id" in message) answers = [];
        wire.exchanges.at(-1)?.response?.chunks.push(Buffer.from(`${JSON.stringify(message)}\n`));
        controller.enqueue(message);
      },
    }),
  );
  return { writable, readable, inject: (message: acp.AnyMessage) => writer.write(message) };
}

export async function openEditor(dial: () => acp.Stream, wire: Wire, app: App): Promise<Chat> {
  let view = new View();
  const ask = (shown: SeenAsk, signal: AbortSignal) =>
    new Promise<boolean | string | undefined>((settle) => {
      view.open.push({ ...shown, settle });
      signal.addEventListener("abort", () => settle(undefined));
    });
  const editor = acp
    .client({ name: "editor" })
    .onNotification("session/update", ({ params }) => view.apply(params.update))
    .onRequest("session/request_permission", async ({ params, signal }) => {
      const answer = await ask({ call: view.call(params.toolCall) }, signal);
      const option = params.options.find(({ kind }) => kind === (answer ? "allow_once" : "reject_once"));
      if (answer === undefined || !option) return { outcome: { outcome: "cancelled" } };
      return { outcome: { outcome: "selected", optionId: option.optionId } };
    })
    .onRequest("elicitation/create", async ({ params, signal }) => {
      const answer = await ask({ prompt: params.message }, signal);
      const [field = ""] = Object.keys(
        (params as { requestedSchema?: acp.ElicitationSchema }).requestedSchema?.properties ?? {},
      );
      return answer === undefined ? { action: "cancel" } : { action: "accept", content: { [field]: answer } };
    });
  const connect = async () => {
    const stream = tap(dial(), wire);
    const connection = editor.connect(stream);
    const clientCapabilities = app.prefersWords ? {} : { elicitation: { form: {} } };
    await connection.agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
    return { agent: connection.agent, inject: stream.inject, close: () => connection.close() };
  };

  let link = await connect();
  const place = { cwd: "/", mcpServers: [] };
  const { sessionId } = await link.agent.request<acp.NewSessionResponse>("session/new", place);
  const rest = async () => {
    await until("the prompt ends or asks", () => view.over || view.open.length > 0);
    // Requests that were sent together are all in once a later one has been answered.
    if (!view.over) await link.agent.request("_ping", {}).catch(() => {});
  };
  const send = (text: string, files: Attachment[] = []) => {
    const own = (view = new View());
    const prompt: acp.ContentBlock[] = [{ type: "text", text }, ...files.map(block)];
    void link.agent
      .request<acp.PromptResponse>("session/prompt", { sessionId, prompt, _meta: app.properties })
      .then(({ usage }) => usage && (own.seen.usage = { input: usage.inputTokens, output: usage.outputTokens }))
      .catch((error: Error) => (own.seen.error = error.message))
      .finally(() => (own.over = true));
    return rest();
  };

  return {
    send(text, files) {
      view.open.length = 0; // left unanswered, for the agent to withdraw
      return send(text, files);
    },
    answer(...answers) {
      for (const [i, { settle }] of view.open.splice(0).entries()) settle(answers[i]);
      return rest();
    },
    async cancel() {
      await link.agent.notify("session/cancel", { sessionId });
      for (const { settle } of view.open.splice(0)) settle();
    },
    edit: cannot("edit"),
    regenerate: cannot("regenerate"),
    async forge(text) {
      await link.inject({ jsonrpc: "2.0", id: 1, result: { outcome: { outcome: "selected", optionId: "allow" } } });
      await send(text);
    },
    async resume() {
      link = await connect();
      view = new View();
      await link.agent.request("session/load", { sessionId, ...place });
      await rest();
    },
    seen: () =>
      Object.assign(view.seen, {
        calls: [...view.calls.values()],
        asks: view.open.map(({ call, prompt }) => ({ call, prompt })),
      }),
    close: () => link.close(),
  };
}
