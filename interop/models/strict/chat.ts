// Chat Completions, as OpenAI, Azure, DeepSeek, OpenRouter and Mistral each enforce it.
import { createAzure } from "@ai-sdk/azure";
import { createDeepSeek } from "@ai-sdk/deepseek";
import { createMistral } from "@ai-sdk/mistral";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenRouter } from "@openrouter/ai-sdk-provider";
import { combines, key, type Provider, type Reply, type Rule, type Schema, sse } from "./provider.ts";

interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string | { text?: string }[] | null;
  tool_calls?: { id: string }[];
  tool_call_id?: string;
  reasoning_content?: string;
  reasoning_details?: { text?: string; signature?: string }[];
}

interface Body {
  messages: Message[];
  tools?: { function: { name: string; parameters: Schema } }[];
}

const assistants = (body: Body) => body.messages.filter((message) => message.role === "assistant");

/** What both of OpenAI's APIs demand of a function. */
export function functionRules<B>(functions: (body: B) => { name: string; parameters: Schema }[]): Rule<B>[] {
  return [
    {
      says: "Invalid function name: string does not match pattern '^[a-zA-Z0-9_-]+$'",
      source: "openai-go, shared.FunctionDefinitionParam",
      broken: (body) => functions(body).some(({ name }) => !/^[\w-]{1,64}$/.test(name)),
      spoil: (body) => (functions(body)[0]!.name = "a.b"),
    },
    {
      says: "Invalid schema for function: schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.",
      source: "https://github.com/nspady/google-calendar-mcp/issues/39",
      broken: (body) => functions(body).some(({ parameters }) => parameters.type !== "object" || combines(parameters)),
      spoil: (body) => (functions(body)[0]!.parameters.oneOf = []),
    },
  ];
}

const rules: Rule<Body>[] = [
  ...functionRules<Body>((body) => body.tools?.map((tool) => tool.function) ?? []),
  {
    says: "Each call must be followed by a tool message with its id",
    source: "https://github.com/charmbracelet/crush/issues/279",
    broken: ({ messages }) =>
      messages.some(({ tool_calls: calls = [] }, i) => {
        const next = messages.slice(i + 1, i + 1 + calls.length);
        return calls.some((call) => !next.some((message) => message.tool_call_id === call.id));
      }),
    spoil: (body) => body.messages.splice(3, 0, { role: "user", content: "Wait." }),
  },
];

function stream({ text, calls }: Reply, thoughts: object[], content: unknown = text): string {
  const deltas = [
    ...thoughts,
    ...(text ? [{ content }] : []),
    ...calls.map(({ id, name, input }, index) => ({
      tool_calls: [{ index, id, type: "function", function: { name, arguments: JSON.stringify(input) } }],
    })),
  ];
  const chunks = [
    ...deltas.map((delta) => ({ id: "c", choices: [{ index: 0, delta: { role: "assistant", ...delta } }] })),
    {
      id: "c",
      choices: [{ index: 0, delta: {}, finish_reason: text ? "stop" : "tool_calls" }],
      usage: { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 },
    },
  ];
  return `: ping\n\n${sse(chunks)}data: [DONE]\n\n`;
}

const textOf = ({ content }: Message) =>
  Array.isArray(content) ? content.map((part) => part.text ?? "").join("\n") : (content ?? "");

const automatic = { "^tool_choice$": "auto is the default" };
const compatible = {
  ...automatic,
  "^messages.[34].name$": "the id names the call",
  "^stream_options$": "we ask for usage until a server refuses that",
};

export const openai: Provider<Body> = {
  name: "OpenAI",
  target: (url) => `openai:${url}/v1#gpt-4.1`,
  reference: (url) => createOpenAI({ baseURL: `${url}/v1`, apiKey: key }).chat("gpt-4.1"),
  differences: automatic,
  path: /^\/v1\/chat\/completions$/,
  rules,
  tooLong: "This model's maximum context length is 128000 tokens.",
  error: (message) => ({ error: { message, type: "invalid_request_error", param: null, code: null } }),
  read: (body) => body.messages.flatMap((m) => (m.role === "system" ? [] : { from: m.role, text: textOf(m) })),
  write: (reply) => stream(reply, []),
};

export const azure: Provider<Body> = {
  ...openai,
  name: "Azure",
  target: (url) => `openai:${url}/openai/deployments/mine?api-version=2024-10-21#mine`,
  reference: (url) =>
    createAzure({ baseURL: `${url}/openai`, apiKey: key, apiVersion: "2024-10-21", useDeploymentBasedUrls: true }).chat(
      "mine",
    ),
  path: /^\/openai\/deployments\/mine\/chat\/completions(\?|$)/,
  rules: [
    ...rules,
    {
      says: "Resource not found",
      source: "@ai-sdk/azure, src/azure-openai-provider.ts",
      broken: (_, { url, headers }) => !url!.endsWith("?api-version=2024-10-21") || headers["api-key"] !== key,
      spoil: (_, url) => (url.search = ""),
    },
  ],
};

export const deepseek: Provider<Body> = {
  ...openai,
  name: "DeepSeek",
  target: (url) => `openai:${url}/v1#deepseek-v4-pro`,
  reference: (url) => createDeepSeek({ baseURL: `${url}/v1`, apiKey: key })("deepseek-v4-pro"),
  rules: [
    ...rules,
    {
      says: "The `reasoning_content` in the thinking mode must be passed back to the API.",
      source: "@ai-sdk/deepseek, src/chat/convert-to-deepseek-chat-messages.ts",
      broken: (body) => body.tools && assistants(body).some((message) => message.reasoning_content === undefined),
      spoil: (body) => delete assistants(body).at(-1)!.reasoning_content,
    },
  ],
  write: (reply) => stream(reply, [{ reasoning_content: "Hm." }]),
};

const detail = { type: "reasoning.text", format: "anthropic-claude-v1", index: 0 };

export const openrouter: Provider<Body> = {
  ...openai,
  name: "OpenRouter",
  target: (url) => `openai:${url}/v1#anthropic/claude-sonnet-5.5`,
  reference: (url) => createOpenRouter({ baseURL: `${url}/v1`, apiKey: key }).chat("anthropic/claude-sonnet-5.5"),
  differences: {
    ...compatible,
    "^messages.0.content$": "text may be a string",
    "^messages.5.reasoning_details": "the AI SDK drops a repeated signature, and the stand-in has only one",
  },
  rules: [
    ...rules,
    {
      says: "Invalid `signature` in `thinking` block",
      source: "@openrouter/ai-sdk-provider, convertToOpenRouterChatMessages",
      broken: (body) =>
        assistants(body).some(({ tool_calls, reasoning_details: details }) => {
          const whole = details?.length === 1 && details[0]!.text === "Hm." && details[0]!.signature === "c2ln";
          return tool_calls && !whole;
        }),
      spoil: (body) => delete assistants(body)[0]!.reasoning_details,
    },
  ],
  error: (message) => ({
    error: {
      message: "Provider returned error",
      code: 400,
      metadata: { provider_name: "Anthropic", raw: JSON.stringify({ type: "error", error: { message } }) },
    },
  }),
  write: (reply) =>
    stream(reply, [
      { reasoning: "H", reasoning_details: [{ ...detail, text: "H" }] },
      { reasoning: "m.", reasoning_details: [{ ...detail, text: "m." }] },
      { reasoning_details: [{ ...detail, signature: "c2ln" }] },
    ]),
};

export const mistral: Provider<Body> = {
  ...openai,
  name: "Mistral",
  target: (url) => `openai:${url}/v1#magistral-medium-latest`,
  reference: (url) => createMistral({ baseURL: `${url}/v1`, apiKey: key })("magistral-medium-latest"),
  differences: {
    ...compatible,
    "^messages.6.content$": "text may be a string",
    image_url$: "we keep to the form that OpenAI defines",
  },
  tooLong: "Prompt contains 140000 tokens, too large for model with 131072 maximum context length",
  error: (message) => ({ object: "error", message, type: "invalid_request_error", param: null, code: null }),
  rules: [
    {
      says: "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.",
      source: "https://github.com/BibekBhusal0/zen-custom-js/pull/7",
      broken: (body) => assistants(body).some((m) => m.tool_calls?.some((call) => !/^[a-z\d]{9}$/i.test(call.id))),
      spoil: (body) => (assistants(body)[0]!.tool_calls![0]!.id = "call_1"),
    },
    ...rules,
    {
      says: "Unexpected role 'user' after role 'tool'",
      source: "https://github.com/mistralai/mistral-common/issues/169",
      broken: ({ messages }) => messages.some((m, i) => m.role === "user" && messages[i - 1]?.role === "tool"),
      spoil: (body) => body.messages.splice(-2, 1),
    },
    {
      says: "Conversation roles must alternate user and assistant roles",
      source: "https://github.com/charmbracelet/crush/issues/279",
      broken: ({ messages }) => messages.some((m, i) => m.role !== "tool" && m.role === messages[i - 1]?.role),
      spoil: (body) => body.messages.push({ role: "user", content: "And?" }),
    },
  ],
  write: (reply) =>
    stream(
      reply,
      [{ content: [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }] }],
      [{ type: "text", text: reply.text }],
    ),
};
