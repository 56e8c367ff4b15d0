import { randomUUID } from "node:crypto";
import {
  pipeDataStreamToResponse,
  streamText,
  type DataStreamWriter,
  type JSONValue,
  type LanguageModelV1,
  type LanguageModelV1Prompt,
  type LanguageModelV1StreamPart,
  type Message,
  type ToolSet,
} from "ai-4";
import type { Request, Response } from "express";
import { z } from "zod";
import { fromDataURL } from "../peer.ts";
import { inputChunks, nextActs, type Act, type Outcomes, type ToolName } from "../script.ts";
import { versioned } from "../sdks.ts";
import { disconnection, serve, type Agent } from "./agent.ts";
import { aisdkExtensions, aisdkLacks, contextIn } from "./aisdk.ts";
import { Journal } from "./journal.ts";

export const aisdkV4Agent: Agent = {
  name: versioned("ai", "ai-4"),
  kind: "aisdk",
  format: "v4",
  lacks: {
    ...aisdkLacks,
    approvals: "tool approval came with AI SDK 6",
    progress: "an AI SDK 4 tool has one result",
    "tool errors": "in AI SDK 4 a tool's error fails the run",
    metadata: "AI SDK 4 messages have no metadata",
  },
  extensions: aisdkExtensions,
  start: () => serve((app) => app.post("/", chat)),
};

function chat(request: Request, response: Response): void {
  const { message, messages = [message], ...properties } = request.body as { message: Message; messages?: Message[] };
  const { cue, journal } = Journal.hear({
    texts: messages.filter((m) => m.role !== "system").map((m) => m.content),
    files:
      messages.findLast((m) => m.role === "user")?.experimental_attachments?.map(({ url }) => fromDataURL(url)) ?? [],
    instructions: messages
      .filter((m) => m.role === "system")
      .map((m) => m.content)
      .concat(contextIn(properties))
      .join("\n"),
    properties,
  });
  const abortSignal = disconnection(response);
  const parameters = z.record(z.string());
  const own = (name: ToolName) => ({
    parameters,
    execute: (input: Record<string, string>) => journal.result({ name, input }),
  });
  const tools: ToolSet = { weather: own("weather"), locate: { parameters } };

  pipeDataStreamToResponse(response, {
    onError: (error) => (error instanceof Error ? error.message : String(error)),
    execute(writer) {
      const model: LanguageModelV1 = {
        specificationVersion: "v1",
        provider: "script",
        modelId: cue,
        defaultObjectGenerationMode: undefined,
        doGenerate: () => Promise.reject(new Error("this model only streams")),
        doStream: async ({ prompt }) => ({
          stream: ReadableStream.from(
            generate(nextActs(cue, outcomesIn(prompt)), writer, () => journal.hold(abortSignal)),
          ),
          rawCall: { rawPrompt: prompt, rawSettings: {} },
        }),
      };
      const result = streamText({
        model,
        messages,
        tools,
        maxSteps: 5,
        toolCallStreaming: true,
        abortSignal,
        experimental_generateMessageId: randomUUID,
      });
      result.mergeIntoDataStream(writer, { sendReasoning: true, sendSources: true });
    },
  });
}

function outcomesIn(prompt: LanguageModelV1Prompt): Outcomes {
  const turn = prompt.slice(prompt.findLastIndex((m) => m.role === "user"));
  return new Map(
    turn.flatMap((m) => (m.role === "tool" ? m.content : [])).map((part) => [part.toolCallId, { output: part.result }]),
  );
}

async function* generate(
  acts: Act[],
  writer: DataStreamWriter,
  hold: () => Promise<void>,
): AsyncGenerator<LanguageModelV1StreamPart> {
  let usage = { promptTokens: 0, completionTokens: 0 };
  for (const act of acts) {
    switch (act.type) {
      case "text":
      case "reasoning":
        for (const textDelta of act.chunks) yield { type: act.type === "text" ? "text-delta" : "reasoning", textDelta };
        break;
      case "call": {
        const call = { toolCallType: "function", toolCallId: act.call.id, toolName: act.call.name } as const;
        for (const argsTextDelta of inputChunks(act.call)) yield { type: "tool-call-delta", ...call, argsTextDelta };
        yield { type: "tool-call", ...call, args: JSON.stringify(act.call.input) };
        break;
      }
      case "file":
        yield { type: "file", mimeType: act.file.mediaType, data: act.file.base64 };
        break;
      case "source":
        yield { type: "source", source: { sourceType: "url", id: "source-1", url: act.url, title: act.title } };
        break;
      case "data":
        writer.writeData(act.value as JSONValue);
        break;
      case "usage":
        usage = { promptTokens: act.input, completionTokens: act.output };
        break;
      case "hold":
        await hold();
        break;
      case "fail":
        return yield { type: "error", error: new Error(act.message) };
      default:
        throw new Error(`an AI SDK 4 agent cannot perform "${act.type}"`);
    }
  }
  yield { type: "finish", finishReason: acts.some((act) => act.type === "call") ? "tool-calls" : "stop", usage };
}
