import { createHash } from "node:crypto";
import { createAnthropic } from "@ai-sdk/anthropic";
import { combines, key, type Line, type Provider, type Schema, sse } from "./provider.ts";

interface Block {
  type: string;
  text?: string;
  id?: string;
  tool_use_id?: string;
  content?: string;
  signature?: string;
  cache_control?: object;
}

interface Body {
  max_tokens: number;
  system?: Block[];
  tools?: { name: string; input_schema: Schema }[];
  thinking?: { budget_tokens?: number; block_binding?: { prefix_mismatch_behavior: string } };
  messages: { role: "user" | "assistant"; content: Block[] }[];
}

const beta = "thinking-binding-controls-2026-08-01";
const blocks = (body: Body) => body.messages.flatMap((message) => message.content);

/** A signature covers the system prompt, the tools, and the messages before its own. */
function sign(body: Body, messages: number): string {
  const prefix = [body.system, body.tools, body.messages.slice(0, messages)];
  const plain = JSON.stringify(prefix, (name, value) => (name === "cache_control" ? undefined : value));
  return createHash("sha256").update(plain).digest("base64");
}

export const anthropic: Provider<Body> = {
  name: "Anthropic",
  target: (url) => `anthropic:${url}#claude-sonnet-5-5`,
  reference: (url) => createAnthropic({ baseURL: `${url}/v1`, apiKey: key })("claude-sonnet-5-5"),
  differences: {
    "^tool_choice$": "auto is the default",
    "^max_tokens$": "ours suits every model from 4.5 on, with no table of models to keep current",
    cache_control$: "we ask for prompt caching",
    "^thinking$": "we have stale thinking dropped, not refused",
    signature$: "the stand-in signs the bytes of a request, whose order of members differs",
    eager_input_streaming$: "without it the API checks that the arguments are JSON",
  },
  path: /^\/v1\/messages$/,
  tooLong: "prompt is too long: 200082 tokens > 200000 maximum",
  error: (message) => ({ type: "error", error: { type: "invalid_request_error", message } }),
  rules: [
    {
      says: "messages: text content blocks must contain non-whitespace text",
      source: "https://github.com/home-assistant/core/issues/175637",
      broken: (body) => blocks(body).some((block) => block.type === "text" && !block.text?.trim()),
      spoil: (body) => body.messages[0]!.content.push({ type: "text", text: "\n" }),
    },
    {
      says: "`tool_use` ids were found without `tool_result` blocks immediately after",
      source: "https://github.com/anthropics/claude-code/issues/2697",
      broken: ({ messages }) =>
        messages.some(({ content }, i) => {
          const calls = content.filter((block) => block.type === "tool_use");
          const first = messages[i + 1]?.content.slice(0, calls.length) ?? [];
          return calls.some((call) => !first.some((block) => block.tool_use_id === call.id));
        }),
      spoil: (body) => body.messages[2]!.content.shift(),
    },
    {
      says: "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
      source: "https://github.com/anthropics/claude-code/issues/5319",
      broken: (body) => body.tools?.some((tool) => combines(tool.input_schema)),
      spoil: (body) => (body.tools![0]!.input_schema.anyOf = []),
    },
    {
      says: "tools.0.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'",
      source: "not confirmed: OpenAI documents the same characters, and Anthropic's SDK names none",
      broken: (body) => body.tools?.some((tool) => !/^[\w-]{1,128}$/.test(tool.name)),
      spoil: (body) => (body.tools![0]!.name = "a.b"),
    },
    {
      says: "A maximum of 4 blocks with cache_control may be provided",
      source: "@ai-sdk/anthropic, src/get-cache-control.ts",
      broken: (body) => JSON.stringify(body).split('"cache_control"').length > 5,
      spoil: (body) => blocks(body).forEach((block) => (block.cache_control = { type: "ephemeral" })),
    },
    {
      says: "`max_tokens` must be greater than `thinking.budget_tokens`",
      source: "anthropic-sdk-go, ThinkingConfigEnabledParam",
      broken: (body) => !(body.max_tokens > (body.thinking?.budget_tokens ?? 0)),
      spoil: (body) => (body.thinking = { budget_tokens: body.max_tokens }),
    },
    {
      says: "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
      source: "https://github.com/anomalyco/opencode/issues/48637, and anthropic-sdk-go, BetaThinkingBlockBindingParam",
      broken(body, { headers }) {
        const drops = body.thinking?.block_binding?.prefix_mismatch_behavior === "drop_block";
        if (drops && headers["anthropic-beta"]?.includes(beta)) return false;
        return body.messages.some(({ content }, i) =>
          content.some((b) => b.signature && b.signature !== sign(body, i)),
        );
      },
      spoil: (body) => Object.assign(body, { thinking: undefined, system: [{ type: "text", text: "Other." }] }),
    },
  ],
  read: (body) =>
    body.messages
      .flatMap(({ role, content }) =>
        content.map((block): Line => ({
          from: block.tool_use_id ? "tool" : role,
          text: block.text ?? block.content ?? "",
        })),
      )
      .filter((line, i, all) => line.from !== "assistant" || all[i - 1]?.from !== "assistant"),
  write({ text, calls }, body) {
    const content: [object, ...object[]][] = [
      [
        { type: "thinking", thinking: "" },
        { type: "thinking_delta", thinking: "Hm." },
        { type: "signature_delta", signature: sign(body, body.messages.length) },
      ],
    ];
    if (text)
      content.push([
        { type: "text", text: "" },
        { type: "text_delta", text },
      ]);
    for (const { id, name, input } of calls) {
      content.push([
        { type: "tool_use", id, name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(input) },
      ]);
    }
    return sse([
      {
        type: "message_start",
        message: { id: "msg_1", role: "assistant", usage: { input_tokens: 7, output_tokens: 1 } },
      },
      { type: "ping" },
      ...content.flatMap(([content_block, ...deltas], index) => [
        { type: "content_block_start", index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ]),
      { type: "message_delta", delta: { stop_reason: text ? "end_turn" : "tool_use" }, usage: { output_tokens: 3 } },
      { type: "message_stop" },
    ]);
  },
};
