// AG-UI agents: the SDK's schema checks the request, and its encoder writes the events.
import { randomUUID } from "node:crypto";
import * as agui0 from "agui-0";
import { EventEncoder as Encoder0 } from "agui-0-encoder";
import type { RunAgentInput } from "agui-1";
import { RunAgentInputSchema } from "agui-1-core/schemas";
import { EventEncoder as Encoder1 } from "agui-1-encoder";
import type { Request, Response } from "express";
import { fromDataURL, jsonOrText, type Attachment, type Notes } from "../peer.ts";
import { inputChunks, type Outcome } from "../script.ts";
import { versioned } from "../sdks.ts";
import { disconnection, serve, type Agent } from "./agent.ts";
import { Journal } from "./journal.ts";
import { perform, type Beat, type Turn } from "./perform.ts";

/** "langgraph" is a 0.x agent that pauses with a custom event, and is resumed through forwardedProps. */
type Dialect = "1" | "0" | "langgraph";
type Event = { type: string } & Record<string, unknown>;

const lacks: Notes = {
  progress: "an AG-UI tool call has one result",
  "files out": "no AG-UI event carries an assistant's file",
  sources: "no AG-UI event carries a source",
};
const lacksBefore1: Notes = {
  ...lacks,
  "tool errors": "AG-UI 0.x cannot mark a result as an error",
  "sub-agents": "sub-agents came with AG-UI 1.0",
  usage: "usage came with AG-UI 1.0",
  metadata: "message metadata came with AG-UI 1.0",
};

function agent(dialect: Dialect, name: string, rest: Pick<Agent, "lacks" | "extensions">): Agent {
  return {
    name,
    kind: "agui",
    ...rest,
    start: () => serve((app) => app.post("/", (request, response) => run(dialect, request, response))),
  };
}

export const agui1Agent = agent("1", versioned("ag-ui", "agui-1"), {
  lacks,
  extensions: { "tool errors": "event metadata" },
});
export const agui0Agent = agent("0", versioned("ag-ui", "agui-0"), { lacks: lacksBefore1, extensions: {} });
export const langGraphAgent = agent("langgraph", `${agui0Agent.name}-on-interrupt`, {
  lacks: { ...lacksBefore1, approvals: "`on_interrupt` asks a free-form question, not for approval of a call" },
  extensions: { questions: "`on_interrupt` event" },
});

async function run(dialect: Dialect, request: Request, response: Response): Promise<void> {
  const parsed = (dialect === "1" ? RunAgentInputSchema : agui0.RunAgentInputSchema).safeParse(request.body);
  if (!parsed.success) return void response.status(400).send(parsed.error.message);
  const input = parsed.data as RunAgentInput;
  const { turn, approvals } = read(input);

  const encoder = dialect === "1" ? new Encoder1() : new Encoder0();
  const write = (event: Event) => response.write(encoder.encodeSSE(event as never));
  const ids = { threadId: input.threadId, runId: input.runId };
  response.writeHead(200, { "content-type": encoder.getContentType() });
  write({ type: "RUN_STARTED", ...ids, ...(dialect === "1" && { protocolVersion: "1.0" }) });
  const reply: Reply = { dialect, messageId: randomUUID(), ending: { type: "RUN_FINISHED", ...ids } };
  for await (const beat of perform(turn, approvals, disconnection(response))) {
    for (const event of events(beat, reply)) write(event);
  }
  write(reply.ending);
  response.end();
}

function read(input: RunAgentInput): { turn: Turn; approvals: Map<string, boolean> } {
  const { messages } = input;
  const start = messages.findLastIndex((m) => m.role === "user");
  const user = messages[start];
  const texts = (...roles: string[]) => messages.filter((m) => roles.includes(m.role)).map((m) => textOf(m.content));
  const turn: Turn = {
    ...Journal.hear({
      texts: texts("user", "assistant"),
      files: Array.isArray(user?.content) ? user.content.flatMap(attachmentsIn) : [],
      instructions: [
        ...texts("system", "developer"),
        ...(input.context ?? []).map((c) => `${c.description}: ${c.value}`),
      ].join("\n"),
      properties: input.forwardedProps,
      metadata: user?.metadata,
      state: input.state,
      tools: input.tools?.map((tool) => tool.name),
    }),
    announced: new Set(),
    outcomes: new Map(),
  };
  for (const message of messages.slice(start)) {
    if (message.role === "assistant") for (const call of message.toolCalls ?? []) turn.announced.add(call.id);
    if (message.role !== "tool") continue;
    const content = textOf(message.content);
    turn.outcomes.set(
      message.toolCallId,
      content === denial ? { denied: true } : { output: jsonOrText(content), error: message.error },
    );
  }
  const approvals = new Map<string, boolean>();
  for (const { interruptId, status, payload } of input.resume ?? []) {
    const [kind, id = ""] = interruptId.split(":");
    if (kind === "approve") approvals.set(id, status === "resolved" && payload?.approved === true);
    else turn.outcomes.set(id, { output: payload });
  }
  const resumed: unknown = input.forwardedProps?.command?.resume;
  if (resumed !== undefined) turn.outcomes.set("colour", { output: resumed });
  return { turn, approvals };
}

function textOf(content: unknown): string {
  if (Array.isArray(content)) return content.map((part: { text?: string }) => part.text ?? "").join("");
  return typeof content === "string" ? content : "";
}

function attachmentsIn(part: {
  type: string;
  source?: { type: string; value: string; mimeType?: string };
  mimeType?: string;
  data?: string;
}): Attachment[] {
  if (part.type === "text") return [];
  if (part.source?.type === "url") return [fromDataURL(part.source.value)];
  return [
    { mediaType: String(part.source?.mimeType ?? part.mimeType), base64: String(part.source?.value ?? part.data) },
  ];
}

const denial = "The user did not approve this.";

interface Reply {
  dialect: Dialect;
  /** The assistant message that calls join. */
  messageId: string;
  ending: Event;
}

function* message(
  prefix: string,
  start: { messageId: string; role: string },
  chunks: string[],
  tags = {},
): Generator<Event> {
  const { messageId } = start;
  yield { type: `${prefix}_START`, ...start, ...tags };
  for (const delta of chunks) yield { type: `${prefix}_CONTENT`, messageId, delta, ...tags };
  yield { type: `${prefix}_END`, messageId, ...tags };
}

function result({ output, error, denied }: Outcome): Record<string, unknown> {
  if (error) return { content: error, metadata: { "ag-ui:tool-result": { error } } };
  return { content: denied ? denial : JSON.stringify(output) };
}

function* events(beat: Beat, reply: Reply): Generator<Event> {
  const messageId = randomUUID();
  switch (beat.type) {
    case "text":
      reply.messageId = messageId;
      return yield* message("TEXT_MESSAGE", { messageId, role: "assistant" }, beat.chunks);
    case "reasoning":
      yield { type: "REASONING_START", messageId };
      yield* message("REASONING_MESSAGE", { messageId, role: "reasoning" }, beat.chunks);
      return yield { type: "REASONING_END", messageId };
    case "call": {
      const toolCallId = beat.call.id;
      yield { type: "TOOL_CALL_START", toolCallId, toolCallName: beat.call.name, parentMessageId: reply.messageId };
      for (const delta of inputChunks(beat.call)) yield { type: "TOOL_CALL_ARGS", toolCallId, delta };
      return yield { type: "TOOL_CALL_END", toolCallId };
    }
    case "result":
      reply.messageId = randomUUID();
      return yield {
        type: "TOOL_CALL_RESULT",
        messageId,
        toolCallId: beat.call.id,
        role: "tool",
        ...result(beat.outcome),
      };
    case "data":
      return yield { type: "CUSTOM", name: beat.name, value: beat.value };
    case "state":
      yield { type: "STATE_SNAPSHOT", snapshot: beat.snapshot };
      return yield { type: "STATE_DELTA", delta: beat.patch };
    case "activity":
      yield { type: "ACTIVITY_SNAPSHOT", messageId, activityType: beat.name, content: beat.content };
      return yield { type: "ACTIVITY_DELTA", messageId, activityType: beat.name, patch: beat.patch };
    case "subagent": {
      const tags = { subagentRunId: randomUUID() };
      yield { type: "SUBAGENT_STARTED", name: beat.name, ...tags };
      yield* message("TEXT_MESSAGE", { messageId, role: "assistant" }, [beat.text], tags);
      return yield { type: "SUBAGENT_FINISHED", ...tags };
    }
    case "usage":
      reply.ending.usage = [
        { inputTokens: beat.input, outputTokens: beat.output, totalTokens: beat.input + beat.output },
      ];
      return;
    case "fail":
      reply.ending = { type: "RUN_ERROR", message: beat.message };
      return;
    case "pause": {
      if (reply.dialect === "langgraph") {
        for (const { prompt } of beat.questions) yield { type: "CUSTOM", name: "on_interrupt", value: prompt };
        return;
      }
      const interrupts = [
        ...beat.approvals.map((call) => ({
          id: `approve:${call.id}`,
          reason: "tool_call",
          toolCallId: call.id,
          message: `Remove ${call.input.path}?`,
          responseSchema: { type: "object", properties: { approved: { type: "boolean" } }, required: ["approved"] },
        })),
        ...beat.questions.map(({ id, prompt, choices }) => ({
          id: `ask:${id}`,
          reason: "input_required",
          message: prompt,
          responseSchema: { type: "string", enum: choices },
        })),
      ];
      if (interrupts.length > 0) reply.ending.outcome = { type: "interrupt", interrupts };
      return;
    }
    default:
      throw new Error(`an AG-UI agent cannot perform "${beat.type}"`);
  }
}
