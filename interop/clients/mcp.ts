// MCP hosts on each generation of the SDK. They show elicitations to their user, and read the bridge's keys in _meta.
import { randomUUID } from "node:crypto";
import * as sdk2 from "@modelcontextprotocol/client";
import { Client as Client1 } from "mcp-1/client/index.js";
import { StreamableHTTPClientTransport } from "mcp-1/client/streamableHttp.js";
import { ElicitRequestSchema } from "mcp-1/types.js";
import { inMeta, inProgress, keys, tool } from "../mcp.ts";
import type { Elicitation, Meta, Progress, Reply, Result, Update } from "../mcp.ts";
import { until } from "../peer.ts";
import { versioned } from "../sdks.ts";
import { cannot, Seen, type App, type Chat, type Client, type SeenCall } from "./client.ts";
import type { Wire } from "./wire.ts";

interface Host {
  call(params: Meta, options: { signal: AbortSignal; onprogress(progress: Progress): void }): Promise<unknown>;
  close(): Promise<void>;
}

type Elicit = (params: Elicitation) => Promise<Reply>;
type Connect = (url: URL, options: { fetch: typeof fetch }, elicit?: Elicit) => Promise<Host>;

const info = { name: "host", version: "1.0.0" };

const connect2026: Connect = async (url, options, elicit) => {
  const capabilities = elicit ? { elicitation: { form: {} } } : {};
  const client = new sdk2.Client(info, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
  if (elicit) client.setRequestHandler("elicitation/create", ({ params }) => elicit(params as Elicitation) as never);
  await client.connect(new sdk2.StreamableHTTPClientTransport(url, options));
  return { call: (params, how) => client.callTool(params as never, how), close: () => client.close() };
};

const connect2025: Connect = async (url, options, elicit) => {
  const client = new Client1(info, { capabilities: elicit ? { elicitation: {} } : {} });
  if (elicit) client.setRequestHandler(ElicitRequestSchema, ({ params }) => elicit(params as Elicitation) as never);
  await client.connect(new StreamableHTTPClientTransport(url, options));
  return { call: (params, how) => client.callTool(params as never, undefined, how), close: () => client.close() };
};

const onlyTask = "`delegate_task` takes only a task and files";

export const mcp2026Client: Client = {
  name: versioned("mcp-2026", "@modelcontextprotocol/client"),
  kind: "mcp",
  route: "/mcp",
  lacks: {
    "streamed input": "MCP shows a call once it is whole",
    rewind: "an MCP host cannot take a task back",
    system: onlyTask,
    context: onlyTask,
    metadata: onlyTask,
    state: "MCP has no shared state",
    "state in": "MCP has no shared state",
    "sub-agents": "MCP has no sub-agents",
    "client tools": "an MCP server cannot call its host's tools",
    statuses: "a tool's failure is a result in MCP, and not an HTTP status",
  },
  extensions: {
    reasoning: inProgress,
    tools: inProgress,
    "tool errors": inProgress,
    progress: inProgress,
    activity: inProgress,
    usage: inMeta,
    properties: inMeta,
  },
  open: (url, wire, app) => open(connect2026, url, wire, app, false),
};

export const mcp2025Client: Client = {
  ...mcp2026Client,
  name: versioned("mcp-2025", "mcp-1"),
  oneAtATime: true,
  open: (url, wire, app) => open(connect2025, url, wire, app, true),
};

/** One call of the tool, as its host shows it. */
class Task {
  readonly seen = new Seen();
  readonly abort = new AbortController();
  readonly open: { params: Elicitation; reply(reply: Reply): void }[] = [];
  readonly #calls = new Map<unknown, SeenCall>();
  over = false;

  progress({ message = "", _meta: meta }: Progress): void {
    const { seen } = this;
    const { type, id, name = "", input, output, error, denied } = (meta?.[keys.update] ?? {}) as Partial<Update>;
    if (type === "text" || type === "reasoning") seen[type] += message;
    if (type === "tool_call") this.#calls.set(id, { name, input });
    if (type === "tool_progress") seen.progress.push(output);
    if (type === "tool_result" && !denied) Object.assign(this.#calls.get(id) ?? {}, { output, error });
    if (type === "activity") seen.activities = [output];
    seen.calls = [...this.#calls.values()];
  }

  /** The result's text takes the place of what was streamed, unless it is only an error. */
  finish({ content, structuredContent, isError, _meta: outcome }: Result): void {
    const { seen } = this;
    if (isError) seen.error = content.shift()?.text;
    if (!isError || content.length > 0) seen.text = "";
    for (const { type, text, data = "", mimeType = "", uri = "", name, resource } of content) {
      if (type === "text") seen.text += text;
      if (type === "image") seen.files.push({ mediaType: mimeType, base64: data });
      if (type === "resource_link") seen.sources.push({ url: uri, title: name });
      if (resource?.mimeType === "application/json") seen.data.push(JSON.parse(String(resource.text)));
    }
    if (structuredContent) seen.data.push(structuredContent);
    const [usage] = (outcome?.[keys.outcome] as { usage?: NonNullable<Seen["usage"]>[] } | undefined)?.usage ?? [];
    seen.usage = usage && { input: usage.input, output: usage.output };
  }
}

async function open(connect: Connect, url: string, wire: Wire, app: App, oneAtATime: boolean): Promise<Chat> {
  const thread = randomUUID();
  const tasks: Task[] = [];
  let task = new Task();
  const elicit: Elicit = (params) => new Promise((reply) => task.open.push({ params, reply }));
  // The wire keeps the conversation: calls of the tool, and answers to elicitations.
  const tapped: typeof fetch = (address, init) => {
    const { method = "tools/call" } = JSON.parse(String(init?.body ?? "{}")) as { method?: string };
    return (method === "tools/call" ? wire.fetch : fetch)(address, init);
  };
  const host = await connect(new URL(url), { fetch: tapped }, app.prefersWords ? undefined : elicit);
  const rest = () => until("the call ends or asks", () => task.over || task.open.length > 0);

  const call = (args: Meta, more: Meta = {}) => {
    const own = (task = new Task());
    tasks.push(own);
    const meta = app.properties && { _meta: { [keys.properties]: app.properties } };
    void host
      .call(
        { name: tool, arguments: { ...args, thread }, ...meta, ...more },
        { signal: own.abort.signal, onprogress: (progress) => own.progress(progress) },
      )
      .then((result) => own.finish(result as Result))
      .catch((error: Error) => (own.seen.error = own.abort.signal.aborted ? undefined : error.message))
      .finally(() => (own.over = true));
    return rest();
  };

  return {
    send: (text, files) =>
      call({ task: text, files: files?.map(({ mediaType, base64 }) => ({ media_type: mediaType, data: base64 })) }),
    async answer(...answers) {
      for (const answer of answers) {
        if (oneAtATime) await rest();
        const shown = task.open.shift();
        const [field = ""] = Object.keys(shown?.params.requestedSchema.properties ?? {});
        const content = typeof answer === "string" ? { [field]: answer } : {};
        shown?.reply(answer === false ? { action: "decline" } : { action: "accept", content });
      }
      await rest();
    },
    cancel: async () => task.abort.abort(),
    edit: cannot("edit"),
    regenerate: cannot("regenerate"),
    forge: (text, { id }) => call({ task: text }, { inputResponses: { [id]: { action: "accept", content: {} } } }),
    seen() {
      const asks = task.open.map(({ params: { message, _meta: meta } }) => ({
        prompt: message,
        call: (meta?.[keys.approval] as { call?: SeenCall } | undefined)?.call,
      }));
      return Object.assign(task.seen, { asks });
    },
    close() {
      for (const { abort, over } of tasks) if (!over) abort.abort();
      void host.close();
    },
  };
}
