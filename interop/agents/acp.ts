// An ACP agent on the official SDK, over WebSocket and over stdio.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import * as acp from "@agentclientprotocol/sdk/unstable";
import { WebSocketServer } from "ws";
import { listen, type Attachment } from "../peer.ts";
import type { Call, Question } from "../script.ts";
import { versioned } from "../sdks.ts";
import type { Agent } from "./agent.ts";
import { Journal } from "./journal.ts";
import { perform, type Beat, type Turn } from "./perform.ts";

const beforePrompt = "text before the prompt";

export const acpAgent: Agent = {
  name: versioned("acp", "@agentclientprotocol/sdk"),
  kind: "acp",
  lacks: {
    "streamed input": "ACP sends a call's input whole",
    data: "ACP has no data parts",
    state: "ACP has no shared state",
    "state in": "ACP has no shared state",
    activity: "ACP has only plans, in a form of its own",
    "sub-agents": "ACP has no sub-agents within a session",
    "client tools": "an ACP agent takes tools only from MCP servers",
    "declared tools": "an ACP agent takes tools only from MCP servers",
    metadata: "an ACP prompt has one `_meta`, which takes the app's properties",
    statuses: "a failed prompt is an error in ACP, and not an HTTP status",
    headers: "all callers share one connection to an ACP agent",
  },
  extensions: { system: beforePrompt, context: beforePrompt, properties: "the prompt's `_meta`" },
  async start() {
    const { url, close, server } = await listen((_, response) => response.writeHead(426).end());
    const agents = new AcpServer({ createAgent: scripted });
    server.on("upgrade", createNodeWebSocketUpgradeHandler(agents, new WebSocketServer({ noServer: true })));
    return { target: url.replace("http", "ws"), close: () => void agents.close().then(close) };
  },
};

export const acpStdioAgent: Agent = {
  ...acpAgent,
  name: `${acpAgent.name}-stdio`,
  async start() {
    const server = createServer({ noDelay: true }, (socket) => {
      scripted().connect(acp.ndJsonStream(Writable.toWeb(socket.unref()), Readable.toWeb(socket)));
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    const relay = fileURLToPath(new URL("../relay.ts", import.meta.url));
    const { port } = server.address() as AddressInfo;
    return { target: `'${process.execPath}' '${relay}' ${port}`, close: () => server.close() };
  },
};

interface Session {
  id: string;
  texts: string[];
  prompt?: AbortController;
}

function scripted() {
  const sessions = new Map<string, Session>();
  return acp
    .agent({ name: "script" })
    .onRequest("initialize", () => ({
      protocolVersion: acp.PROTOCOL_VERSION,
      agentCapabilities: { promptCapabilities: { image: true, embeddedContext: true } },
    }))
    .onRequest("session/new", () => {
      const id = randomUUID();
      sessions.set(id, { id, texts: [] });
      return { sessionId: id };
    })
    .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.prompt?.abort())
    .onRequest("session/prompt", ({ params, client }) => {
      const session = sessions.get(params.sessionId);
      if (!session) throw acp.RequestError.resourceNotFound(params.sessionId);
      return new Prompt(session, client).run(params);
    });
}

function attachments(block: acp.ContentBlock): Attachment[] {
  if (block.type === "image") return [{ mediaType: block.mimeType, base64: block.data }];
  if (block.type !== "resource" || !("blob" in block.resource)) return [];
  return [{ mediaType: String(block.resource.mimeType), base64: block.resource.blob }];
}

class Prompt {
  readonly #session: Session;
  readonly #client: acp.AgentContext;

  constructor(session: Session, client: acp.AgentContext) {
    this.#session = session;
    this.#client = client;
  }

  async run(params: acp.PromptRequest): Promise<acp.PromptResponse> {
    const { prompt, _meta: properties } = params;
    const session = this.#session;
    const { signal } = (session.prompt = new AbortController());
    const text = prompt.map((block) => (block.type === "text" ? block.text : "")).join("");
    session.texts.push(text);
    const { cue, journal } = Journal.hear({
      texts: [...session.texts],
      files: prompt.flatMap(attachments),
      instructions: text,
      properties: properties ?? undefined,
    });
    journal.requests.push({ headers: {}, body: { params } });
    if (cue === "nonsense") return {} as acp.PromptResponse;

    const turn: Turn = { cue, journal, announced: new Set(), outcomes: new Map() };
    let usage: acp.Usage | undefined;
    for (let approvals: Map<string, boolean> | undefined = new Map(); approvals && !signal.aborted;) {
      const beats: AsyncGenerator<Beat> = perform(turn, approvals, signal);
      approvals = undefined;
      for await (const beat of beats) {
        if (beat.type === "fail") throw new acp.RequestError(-32603, beat.message);
        if (beat.type === "usage")
          usage = { inputTokens: beat.input, outputTokens: beat.output, totalTokens: beat.input + beat.output };
        if (beat.type === "pause") {
          for (const question of beat.questions) turn.outcomes.set(question.id, { output: await this.#ask(question) });
          approvals = new Map(await Promise.all(beat.approvals.map((call) => this.#permit(call))));
        }
        for await (const update of this.#updates(beat, journal))
          await this.#client.notify("session/update", { sessionId: session.id, update });
      }
    }
    return { stopReason: signal.aborted ? "cancelled" : "end_turn", usage };
  }

  async *#updates(beat: Beat, journal: Journal): AsyncGenerator<acp.SessionUpdate> {
    switch (beat.type) {
      case "text":
        this.#session.texts.push(beat.chunks.join(""));
        return yield* beat.chunks.map((text) => chunk({ type: "text", text }));
      case "reasoning":
        for (const text of beat.chunks) yield { sessionUpdate: "agent_thought_chunk", content: { type: "text", text } };
        return;
      case "file":
        return yield chunk({ type: "image", mimeType: beat.file.mediaType, data: beat.file.base64 });
      case "source":
        return yield chunk({ type: "resource_link", uri: beat.url, name: beat.title });
      case "call": {
        const { id: toolCallId, name, input: rawInput } = beat.call;
        yield { sessionUpdate: "tool_call", toolCallId, name, title: `Run ${name}`, status: "pending", rawInput };
        if (name !== "search") return;
        for await (const rawOutput of journal.run(beat.call))
          yield { sessionUpdate: "tool_call_update", toolCallId, status: "in_progress", rawOutput };
        return;
      }
      case "result": {
        const { output, error, denied } = beat.outcome;
        const update = { sessionUpdate: "tool_call_update", toolCallId: beat.call.id } as const;
        if (!error && !denied) return yield { ...update, status: "completed", rawOutput: output };
        const content = { type: "text", text: error ?? "The user said no." } as const;
        return yield { ...update, status: "failed", content: [{ type: "content", content }] };
      }
    }
  }

  async #permit({ id }: Call): Promise<[string, boolean]> {
    const { outcome } = await this.#client.request("session/request_permission", {
      sessionId: this.#session.id,
      toolCall: { toolCallId: id },
      options: [
        { optionId: "always", name: "Always", kind: "allow_always" },
        { optionId: "once", name: "Once", kind: "allow_once" },
        { optionId: "no", name: "No", kind: "reject_once" },
      ],
    });
    if (outcome.outcome === "cancelled") this.#session.prompt?.abort();
    return [id, outcome.outcome === "selected" && outcome.optionId === "once"];
  }

  async #ask({ id, prompt, choices }: Question): Promise<unknown> {
    const reply = await this.#client.request("elicitation/create", {
      sessionId: this.#session.id,
      mode: "form",
      message: prompt,
      requestedSchema: { type: "object", properties: { [id]: { type: "string", enum: choices } }, required: [id] },
    });
    return (reply as { content?: Record<string, unknown> }).content?.[id];
  }
}

function chunk(content: acp.ContentBlock): acp.SessionUpdate {
  return { sessionUpdate: "agent_message_chunk", content };
}
