import { createOpenAI } from "@ai-sdk/openai";
import { functionRules, openai } from "./chat.ts";
import { key, type Line, type Provider, type Schema, sse } from "./provider.ts";

interface Item {
  type?: string;
  role?: string;
  content?: string | { text?: string }[];
  call_id?: string;
  output?: string;
  encrypted_content?: string;
}

interface Body {
  model: string;
  store?: boolean;
  include?: string[];
  input: Item[];
  tools?: { name: string; parameters: Schema }[];
}

const reasons = (body: Body) => !body.model.startsWith("gpt-4");
const ofType = (body: Body, type: string) => body.input.filter((item) => item.type === type);

function line(item: Item): Line[] {
  const text = Array.isArray(item.content) ? item.content.map((part) => part.text ?? "").join("\n") : item.content;
  if (item.output !== undefined) return [{ from: "tool", text: item.output }];
  if (item.role === "user") return [{ from: "user", text: text ?? "" }];
  return item.role === "assistant" || item.type === "function_call" ? [{ from: "assistant", text: "" }] : [];
}

function responsesOf(name: string, model: string): Provider<Body> {
  return {
    name,
    target: (url) => `openai-responses:${url}/v1#${model}`,
    reference: (url) => createOpenAI({ baseURL: `${url}/v1`, apiKey: key }).responses(model),
    differences: {
      "^tool_choice$": "auto is the default",
      detail$: "the API's reference requires it",
      "^input.\\d.type$": "llama.cpp needs the type of a message",
    },
    path: /^\/v1\/responses$/,
    tooLong: "Your input exceeds the context window of this model.",
    error: openai.error,
    rules: [
      ...functionRules<Body>((body) => body.tools ?? []),
      {
        says: "Encrypted content is not supported with this model.",
        source: "https://github.com/pydantic/pydantic-ai/issues/2865",
        broken: (body) => !reasons(body) && body.include?.includes("reasoning.encrypted_content"),
        spoil: (body) => Object.assign(body, { model: "gpt-4o", include: ["reasoning.encrypted_content"] }),
      },
      {
        says: "Items are not persisted when `store` is set to false.",
        source: "https://github.com/can1357/oh-my-pi/pull/50",
        broken: (body) => body.store === false && ofType(body, "reasoning").some((item) => !item.encrypted_content),
        spoil: (body) => body.input.push({ type: "reasoning" }),
      },
      {
        says: "No tool output found for function call",
        source: "not confirmed: the rule of Chat Completions, in the terms of this API",
        broken: (body) =>
          ofType(body, "function_call").some(
            (call) => !ofType(body, "function_call_output").some((output) => output.call_id === call.call_id),
          ),
        spoil: (body) => (ofType(body, "function_call_output")[0]!.call_id = "other"),
      },
    ],
    read: (body) => body.input.flatMap(line),
    write({ text, calls }, body) {
      const events: object[] = [];
      const n = body.input.flatMap(line).length;
      const add = (item: { id: string; [member: string]: unknown }, ...deltas: object[]) => {
        const output_index = events.length;
        events.push(
          { type: "response.output_item.added", output_index, item },
          ...deltas.map((delta) => ({ ...delta, item_id: item.id, output_index })),
          { type: "response.output_item.done", output_index, item },
        );
      };
      if (reasons(body)) {
        const encrypted_content = body.include?.includes("reasoning.encrypted_content") ? "c2ln" : undefined;
        add(
          { type: "reasoning", id: `rs_${n}`, summary: [{ type: "summary_text", text: "Hm." }], encrypted_content },
          { type: "response.reasoning_summary_text.delta", summary_index: 0, delta: "Hm." },
        );
      }
      if (text)
        add(
          { type: "message", id: `msg_${n}`, phase: "final_answer" },
          { type: "response.output_text.delta", delta: text },
        );
      for (const { id, name, input } of calls) {
        add({
          type: "function_call",
          id: `fc_${id}`,
          call_id: id,
          name,
          arguments: JSON.stringify(input),
          status: "completed",
        });
      }
      return sse([
        ...events,
        { type: "response.completed", response: { usage: { input_tokens: 7, output_tokens: 3 } } },
      ]);
    },
  };
}

export const responses = responsesOf("Responses", "gpt-5.6");
export const plainResponses = responsesOf("Responses without reasoning", "gpt-4.1");
