// An agent as one tool of an MCP server, on each generation of the SDK.
import { randomUUID } from "node:crypto";
import { toNodeHandler } from "@modelcontextprotocol/node";
import * as sdk2 from "@modelcontextprotocol/server";
import type { Express } from "express";
import jsonPatch from "fast-json-patch";
import { McpServer } from "mcp-1/server/mcp.js";
import { StreamableHTTPServerTransport } from "mcp-1/server/streamableHttp.js";
import { ElicitResultSchema } from "mcp-1/types.js";
import { z } from "zod";
import { inMeta, inProgress, keys, tool } from "../mcp.ts";
import type { Block, Elicitation, Meta, Progress, Reply, Result, Update } from "../mcp.ts";
import { versioned } from "../sdks.ts";
import { serve, type Agent } from "./agent.ts";
import { Journal } from "./journal.ts";
import { perform, type Turn } from "./perform.ts";

const onlyText = "an MCP tool gets only the user's text";

async function start(mount: (app: Express, closed: AbortSignal) => void) {
  const life = new AbortController();
  const { target, close } = await serve((app) => mount(app, life.signal));
  life.signal.addEventListener("abort", close);
  return { target: `${target}/#${tool}`, close: () => life.abort() };
}

export const mcp2026Agent: Agent = {
  name: versioned("mcp-2026", "@modelcontextprotocol/server"),
  kind: "mcp",
  config: { thread_argument: "thread" },
  lacks: {
    "streamed input": "MCP shows a call once it is whole",
    "files in": onlyText,
    system: onlyText,
    context: onlyText,
    metadata: onlyText,
    state: "MCP has no shared state",
    "state in": "MCP has no shared state",
    "sub-agents": "MCP has no sub-agents",
    "client tools": "an MCP server cannot call its host's tools",
  },
  extensions: {
    streaming: inProgress,
    reasoning: inProgress,
    tools: inProgress,
    "tool errors": inProgress,
    progress: inProgress,
    activity: inProgress,
    usage: inMeta,
    properties: inMeta,
  },
  start: () => start(mount2026),
};

export const mcp2025Agent: Agent = {
  ...mcp2026Agent,
  name: versioned("mcp-2025", "mcp-1"),
  start: () => start(mount2025),
};

const info = { name: "script", version: "1.0.0" };
const description = "Performs the script";

interface Arguments {
  task: string;
  thread?: string;
}

function mount2026(app: Express): void {
  const threads = new Map<string, string[]>();
  const paused = new Map<string, Task>();
  const inputSchema = sdk2.fromJsonSchema<Arguments>({
    type: "object",
    properties: { task: { type: "string" }, thread: { type: "string" } },
    required: ["task"],
  });
  const handler = toNodeHandler(
    sdk2.createMcpHandler(() => {
      const server = new sdk2.McpServer(info);
      server.registerTool(tool, { description, inputSchema }, async (args, { mcpReq }) => {
        const { _meta: meta, inputResponses = {}, signal } = mcpReq;
        const task = paused.get(String(mcpReq.requestState())) ?? new Task(threads, args, meta);
        const round = await task.round(inputResponses as Record<string, Reply>, signal, (params) =>
          mcpReq.notify({
            method: "notifications/progress",
            params: { ...params, progressToken: meta?.progressToken },
          }),
        );
        if (!Array.isArray(round)) return round as sdk2.CallToolResult;
        const requestState = randomUUID();
        paused.set(requestState, task);
        const requests = round.map(([key, params]) => [key, sdk2.inputRequired.elicit(params as never)]);
        return sdk2.inputRequired({ requestState, inputRequests: Object.fromEntries(requests) });
      });
      return server;
    }),
  );
  app.use((request, response) => handler(request, response, request.body));
}

function mount2025(app: Express, closed: AbortSignal): void {
  const threads = new Map<string, string[]>();
  const sessions = new Map<string, StreamableHTTPServerTransport>();
  // A question that nobody answers would keep the process alive until it times out.
  closed.addEventListener("abort", () => sessions.forEach((transport) => void transport.close()));
  const open = async () => {
    const server = new McpServer(info);
    const inputSchema = { task: z.string(), thread: z.string().optional() };
    server.registerTool(tool, { description, inputSchema }, async (args, extra) => {
      const { _meta: meta, signal } = extra;
      const task = new Task(threads, args, meta);
      for (let replies = {}; ;) {
        const round = await task.round(replies, signal, (params) =>
          extra.sendNotification({
            method: "notifications/progress",
            params: { ...params, progressToken: meta?.progressToken ?? 0 },
          }),
        );
        if (!Array.isArray(round)) return round as never;
        const asked = round.map(async ([key, params]) => [
          key,
          await extra.sendRequest({ method: "elicitation/create", params } as never, ElicitResultSchema),
        ]);
        replies = Object.fromEntries(await Promise.all(asked));
      }
    });
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await server.connect(transport);
    return transport;
  };
  app.use(async (request, response) => {
    const transport = sessions.get(String(request.headers["mcp-session-id"])) ?? (await open());
    await transport.handleRequest(request, response, request.body);
  });
}

/** One call of the tool, through all its rounds of questions. */
class Task {
  readonly #texts: string[];
  readonly #turn: Turn;
  readonly #result: Result = { content: [] };
  #text = "";
  #progress = 0;

  constructor(threads: Map<string, string[]>, { task, thread = randomUUID() }: Arguments, meta?: Meta) {
    this.#texts = [...(threads.get(thread) ?? []), task];
    threads.set(thread, this.#texts);
    const found = Journal.hear({ texts: [...this.#texts], files: [], properties: meta?.[keys.properties] as Meta });
    this.#turn = { ...found, announced: new Set(), outcomes: new Map() };
  }

  /** Goes on until there is a result, or questions by their keys. */
  async round(
    replies: Record<string, Reply>,
    signal: AbortSignal,
    notify: (progress: Progress) => Promise<void>,
  ): Promise<Result | [string, Elicitation][]> {
    const update = (message: string, detail?: Update) =>
      notify({ progress: ++this.#progress, message, ...(detail && { _meta: { [keys.update]: detail } }) });
    const add = (block: Block) => this.#result.content.push(block);
    const approvals = new Map<string, boolean>();
    for (const [key, { action, content }] of Object.entries(replies)) {
      if (this.#turn.announced.has(key)) approvals.set(key, action === "accept");
      else this.#turn.outcomes.set(key, { output: content?.choice });
    }
    // In this scene it is a tool that knows nothing of the bridge: a word of progress, and then the answer.
    const plain = this.#turn.cue === "text";
    if (plain) await update("Thinking");

    for await (const beat of perform(this.#turn, approvals, signal)) {
      switch (beat.type) {
        case "text":
        case "reasoning":
          if (beat.type === "text") this.#text += beat.chunks.join("");
          for (const chunk of plain ? [] : beat.chunks) await update(chunk, { type: beat.type });
          break;
        case "call":
          await update(`Calling ${beat.call.name}`, { type: "tool_call", ...beat.call });
          if (beat.call.name === "search")
            for await (const output of this.#turn.journal.run(beat.call))
              await update("Searching", { type: "tool_progress", id: beat.call.id, output });
          break;
        case "result":
          await update(`Finished ${beat.call.name}`, { type: "tool_result", id: beat.call.id, ...beat.outcome });
          break;
        case "activity":
          for (const output of [beat.content, jsonPatch.applyPatch(beat.content, beat.patch, false, false).newDocument])
            await update(beat.name, { type: "activity", id: beat.name, name: beat.name, output });
          break;
        case "file":
          add({ type: "image", mimeType: beat.file.mediaType, data: beat.file.base64 });
          break;
        case "source":
          add({ type: "resource_link", uri: beat.url, name: beat.title });
          break;
        case "data":
          this.#result.structuredContent = beat.value;
          break;
        case "usage":
          Object.assign(this.#result, {
            _meta: { [keys.outcome]: { status: "finished", usage: [{ input: beat.input, output: beat.output }] } },
          });
          break;
        case "fail":
          return { isError: true, content: [{ type: "text", text: beat.message }] };
        case "pause":
          return [
            ...beat.approvals.map((call): [string, Elicitation] => [
              call.id,
              {
                message: `Remove ${call.input.path}?`,
                requestedSchema: { type: "object", properties: {} },
                _meta: { [keys.approval]: { call } },
              },
            ]),
            ...beat.questions.map(({ id, prompt, choices }): [string, Elicitation] => [
              id,
              {
                message: prompt,
                requestedSchema: {
                  type: "object",
                  properties: { choice: { type: "string", enum: choices } },
                  required: ["choice"],
                },
              },
            ]),
          ];
        default:
          throw new Error(`an MCP tool cannot perform "${beat.type}"`);
      }
    }
    this.#texts.push(this.#text);
    return { ...this.#result, content: [{ type: "text", text: this.#text }, ...this.#result.content] };
  }
}
