// An AI SDK route as apps write it: streamText with real tools, on a model that follows the script.
import { randomUUID } from "node:crypto";
import type { LanguageModel, ToolSet, UIMessage, UIMessageStreamWriter } from "ai-7";
import type { MockLanguageModelV4 } from "ai-7/test";
import type { Request, Response } from "express";
import { z } from "zod";
import { fromDataURL, type Notes } from "../peer.ts";
import { inputChunks, nextActs, type Act, type Outcomes, type ToolName } from "../script.ts";
import { ai, versioned, type AIMajor } from "../sdks.ts";
import { disconnection, serve, type Agent } from "./agent.ts";
import { Journal } from "./journal.ts";

type Prompt = Parameters<MockLanguageModelV4["doStream"]>[0]["prompt"];

export const aisdkLacks: Notes = {
  state: "the AI SDK has no shared state",
  "state in": "the AI SDK has no shared state",
  activity: "the AI SDK has no activity or plans",
  "sub-agents": "the AI SDK has no sub-agents",
  questions: "an AI SDK agent asks only for approval, or through a client-side tool",
  "declared tools": "an AI SDK request declares no tools",
};

export const aisdkExtensions: Notes = { context: "body key `context`" };

/** The context that the bridge puts in a request's body, as lines of instructions. */
export function contextIn({ context = [] }: { context?: { description: string; value: string }[] }): string[] {
  return context.map(({ description, value }) => `${description}: ${value}`);
}

export function aisdkAgent(major: AIMajor): Agent {
  return {
    name: versioned("ai", `ai-${major}`),
    kind: "aisdk",
    lacks: { ...aisdkLacks, ...(major === 5 && { approvals: "tool approval came with AI SDK 6" }) },
    extensions: { ...aisdkExtensions, usage: "message metadata" },
    start: () => serve((app) => app.post("/", (request, response) => chat(major, request, response))),
  };
}

async function chat(major: AIMajor, request: Request, response: Response): Promise<void> {
  const sdk = ai[major];
  const {
    message,
    messages = [message],
    ...properties
  } = request.body as { message: UIMessage; messages?: UIMessage[] };
  const texts = (some: UIMessage[]) =>
    some.flatMap((m) => m.parts).flatMap((part) => (part.type === "text" ? [part.text] : []));
  const user = messages.findLast((m) => m.role === "user");
  const { cue, journal } = Journal.hear({
    texts: texts(messages.filter((m) => m.role !== "system")),
    files: user?.parts.flatMap((part) => (part.type === "file" ? [fromDataURL(part.url)] : [])) ?? [],
    instructions: [...texts(messages.filter((m) => m.role === "system")), ...contextIn(properties)].join("\n"),
    metadata: user?.metadata,
    properties,
  });
  const abortSignal = disconnection(response);
  const onError = (error: unknown) => (error instanceof Error ? error.message : String(error));

  const execute = async ({ writer }: { writer: UIMessageStreamWriter }) => {
    const model = {
      specificationVersion: `v${major - 3}`,
      provider: "script",
      modelId: cue,
      supportedUrls: {},
      doStream: async ({ prompt }: { prompt: Prompt }) => ({
        stream: ReadableStream.from(
          generate(major, nextActs(cue, outcomesIn(prompt)), writer, () => journal.hold(abortSignal)),
        ),
      }),
    };
    const result = sdk.streamText({
      model: model as unknown as LanguageModel,
      messages: await sdk.convertToModelMessages(await sdk.validateUIMessages({ messages })),
      allowSystemInMessages: true,
      tools: tools(journal),
      stopWhen: sdk.stepCountIs(5),
      abortSignal,
      onError: () => {}, // it reaches the client; the default would also print it
      _internal: { generateId: randomUUID },
    });
    writer.merge(
      result.toUIMessageStream({
        sendSources: true,
        onError,
        messageMetadata: ({ part }) =>
          part.type === "finish" && cue === "usage" ? { usage: part.totalUsage } : undefined,
      }),
    );
  };
  const stream = sdk.createUIMessageStream({ execute, onError, originalMessages: messages, generateId: randomUUID });
  await sdk.pipeUIMessageStreamToResponse({ response, stream });
}

function tools(journal: Journal): ToolSet {
  const inputSchema = z.record(z.string());
  const own = (name: ToolName) => ({
    inputSchema,
    execute: (input: Record<string, string>) => journal.result({ name, input }),
  });
  return {
    weather: own("weather"),
    broken: own("broken"),
    remove: { ...own("remove"), needsApproval: true },
    search: { inputSchema, execute: (input: Record<string, string>) => journal.run({ name: "search", input }) },
    locate: { inputSchema },
  };
}

function outcomesIn(prompt: Prompt): Outcomes {
  const outcomes: Outcomes = new Map();
  for (const message of prompt) {
    if (message.role === "user") outcomes.clear();
    if (message.role !== "tool" && message.role !== "assistant") continue;
    for (const part of message.content) {
      if (part.type !== "tool-result") continue;
      const { output } = part;
      if (output.type === "execution-denied") outcomes.set(part.toolCallId, { denied: true });
      else if (output.type === "error-text") outcomes.set(part.toolCallId, { error: output.value });
      else outcomes.set(part.toolCallId, { output: output.value });
    }
  }
  return outcomes;
}

/** Yields the stream parts of the provider specification that goes with a major version. */
async function* generate(
  major: AIMajor,
  acts: Act[],
  writer: UIMessageStreamWriter,
  hold: () => Promise<void>,
): AsyncGenerator<object> {
  let usage = { input: 0, output: 0 };
  yield { type: "stream-start", warnings: [] };
  for (const [index, act] of acts.entries()) {
    // Real providers number their blocks from 0 in every step, so ids repeat within a message.
    const id = String(index);
    switch (act.type) {
      case "text":
      case "reasoning":
        yield { type: `${act.type}-start`, id };
        for (const delta of act.chunks) yield { type: `${act.type}-delta`, id, delta };
        yield { type: `${act.type}-end`, id };
        break;
      case "call":
        yield { type: "tool-input-start", id: act.call.id, toolName: act.call.name };
        for (const delta of inputChunks(act.call)) yield { type: "tool-input-delta", id: act.call.id, delta };
        yield { type: "tool-input-end", id: act.call.id };
        yield {
          type: "tool-call",
          toolCallId: act.call.id,
          toolName: act.call.name,
          input: JSON.stringify(act.call.input),
        };
        break;
      case "file":
        yield {
          type: "file",
          mediaType: act.file.mediaType,
          data: major === 7 ? { type: "data", data: act.file.base64 } : act.file.base64,
        };
        break;
      case "source":
        yield { type: "source", sourceType: "url", id: "source-1", url: act.url, title: act.title };
        break;
      case "data":
        writer.write({ type: `data-${act.name}`, data: act.value });
        break;
      case "usage":
        usage = act;
        break;
      case "hold":
        await hold();
        break;
      case "fail":
        return yield { type: "error", error: new Error(act.message) };
      default:
        throw new Error(`an AI SDK agent cannot perform "${act.type}"`);
    }
  }
  const reason = acts.some((act) => act.type === "call") ? "tool-calls" : "stop";
  const { input, output } = usage;
  yield major === 5
    ? {
        type: "finish",
        finishReason: reason,
        usage: { inputTokens: input, outputTokens: output, totalTokens: input + output },
      }
    : {
        type: "finish",
        finishReason: { unified: reason },
        usage: { inputTokens: { total: input }, outputTokens: { total: output } },
      };
}
