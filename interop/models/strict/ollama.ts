// Ollama drops much of what it does not know. The stand-in refuses that instead, so that a test sees it.
import { createOllama } from "ollama-ai-provider-v2";
import { key, type Provider, type Schema } from "./provider.ts";

interface Body {
  messages: {
    role: "system" | "user" | "assistant" | "tool";
    content: string;
    tool_calls?: { function: { arguments: unknown } }[];
  }[];
  tools?: { function: { parameters: Schema } }[];
}

const members =
  "model runner messages stream format keep_alive tools options think truncate shift logprobs top_logprobs";
const calls = (body: Body) => body.messages.flatMap((message) => message.tool_calls ?? []);

export const ollama: Provider<Body> = {
  name: "Ollama",
  target: (url) => `ollama:${url}#qwen3`,
  reference: (url) => createOllama({ baseURL: `${url}/api`, headers: { authorization: `Bearer ${key}` } })("qwen3"),
  differences: {
    "^tool_choice$|\\d.type$": "Ollama has no such member",
    "function.index$|tool_name$": "Ollama's own client sends it, and templates read it",
    "^options$": "it is empty",
    "^truncate$": "we have a full context reported, where Ollama would silently drop messages",
    "^think$": "we leave it to the model",
  },
  path: /^\/api\/chat$/,
  tooLong: "the prompt is longer than the context length currently available to the model",
  error: (error) => ({ error }),
  rules: [
    {
      says: "an option outside of options would be dropped",
      source: "ollama, api/types.go, ChatRequest",
      broken: (body) => Object.keys(body).some((name) => name !== "tool_choice" && !members.split(" ").includes(name)),
      spoil: (body) => Object.assign(body, { num_ctx: 8192 }),
    },
    {
      says: "a $ref would become an empty schema",
      source: "ollama, api/types.go, ToolProperty",
      broken: (body) => JSON.stringify(body.tools ?? []).includes('"$ref"'),
      spoil: (body) => (body.tools![0]!.function.parameters.properties = { a: { $ref: "#" } }),
    },
    {
      says: "the arguments of a call must be an object",
      source: "ollama, api/types.go, ToolCallFunction",
      broken: (body) => calls(body).some((call) => typeof call.function.arguments !== "object"),
      spoil: (body) => (calls(body)[0]!.function.arguments = "{}"),
    },
  ],
  read: (body) =>
    body.messages.flatMap(({ role, content }) => (role === "system" ? [] : { from: role, text: content })),
  write({ text = "", calls }) {
    const tool_calls = calls.map(({ id, name, input }) => ({ id, function: { name, arguments: input } }));
    const line = (message: object, rest: object) =>
      `${JSON.stringify({ model: "qwen3", created_at: "2026-01-01T00:00:00Z", message: { role: "assistant", content: "", ...message }, ...rest })}\n`;
    return (
      line({ thinking: "Hm." }, { done: false }) +
      line({ content: text, tool_calls }, { done: false }) +
      line({}, { done: true, done_reason: "stop", prompt_eval_count: 7, eval_count: 3 })
    );
  },
};
