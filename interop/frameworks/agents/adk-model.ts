// ADK for TypeScript speaks only to Gemini, so this connects it to the scripted model.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { BaseLlm, type LlmRequest, type LlmResponse } from "@google/adk";
import { modelURL } from "./support.ts";

const scripted = createOpenAICompatible({ name: "scripted", baseURL: modelURL })("scripted");

type Prompt = Parameters<typeof scripted.doStream>[0]["prompt"];
type Parts = NonNullable<LlmRequest["contents"][number]["parts"]>;

function promptOf({ contents }: LlmRequest): Prompt {
  return contents.flatMap(({ role, parts = [] }) =>
    parts.flatMap(({ text, functionResponse: result }, i): Prompt => {
      if (role === "model") return i === 0 ? [{ role: "assistant", content: replyOf(parts) }] : [];
      if (!result) return [{ role: "user", content: [{ type: "text", text: text ?? "" }] }];
      // ADK takes the ids that it made out of the history. Those of this model stay.
      const output = { type: "text", value: JSON.stringify(result.response) } as const;
      const part = {
        type: "tool-result",
        toolCallId: String(result.id),
        toolName: String(result.name),
        output,
      } as const;
      return [{ role: "tool", content: [part] }];
    }),
  );
}

function replyOf(parts: Parts) {
  return parts.map(({ text = "", functionCall: call }) =>
    call
      ? ({ type: "tool-call", toolCallId: String(call.id), toolName: String(call.name), input: call.args } as const)
      : ({ type: "text", text } as const),
  );
}

export class ScriptedLlm extends BaseLlm {
  /** As Gemini does, it streams drafts, and then gives the whole reply with its thought. */
  async *generateContentAsync(request: LlmRequest, streams?: boolean): AsyncGenerator<LlmResponse, void> {
    const thought = { text: "Thinking.", thought: true };
    const calls: Parts = [];
    let text = "";
    if (streams) yield { content: { role: "model", parts: [thought] }, partial: true };
    for await (const chunk of (await scripted.doStream({ prompt: promptOf(request) })).stream) {
      if (chunk.type === "tool-call")
        calls.push({ functionCall: { id: chunk.toolCallId, name: chunk.toolName, args: JSON.parse(chunk.input) } });
      if (chunk.type !== "text-delta") continue;
      text += chunk.delta;
      if (streams) yield { content: { role: "model", parts: [{ text: chunk.delta }] }, partial: true };
    }
    yield { content: { role: "model", parts: [thought, { text }, ...calls] } };
  }

  connect(): never {
    throw new Error("the scripted model has no live connection");
  }
}
