import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { key, type Line, type Provider, sse } from "./provider.ts";

interface Part {
  text?: string;
  thoughtSignature?: string;
  functionCall?: { name: string };
  functionResponse?: { name: string; response: object };
}

interface Body {
  contents: { role: "user" | "model"; parts: Part[] }[];
  tools?: { functionDeclarations: { name: string }[] }[];
}

const model = "gemini-3-pro";
const callsOf = (parts: Part[] = []) => parts.filter((part) => part.functionCall);
const bytes = (base64 = "") => Buffer.from(base64, "base64").toString("hex");
const signatures = ["c2ln", "skip_thought_signature_validator"].map(bytes);
const members = ["contents", "tools", "toolConfig", "systemInstruction", "generationConfig", "safetySettings"];

export const gemini: Provider<Body> = {
  name: "Gemini",
  target: (url) => `gemini:${url}/v1beta#${model}`,
  reference: (url) => createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey: key })(model),
  differences: {
    "^toolConfig$": "auto is the default",
    "\\.id$": "we send back only ids that Gemini gave",
    "functionResponse.response": "Google's SDK documents the members output and error",
    "^systemInstruction.role$": "Google's SDK adds it",
  },
  path: /^\/v1beta\/models\/gemini-3-pro:streamGenerateContent\?alt=sse$/,
  tooLong: "The input token count (1196265) exceeds the maximum number of tokens allowed (1048576).",
  error: (message) => ({ error: { code: 400, message, status: "INVALID_ARGUMENT" } }),
  rules: [
    {
      says: "Function call is missing a thought_signature in functionCall parts.",
      source:
        "https://github.com/mpfaffenberger/code_puppy/issues/165, and @ai-sdk/google, src/convert-to-google-messages.ts",
      broken: (body) =>
        body.contents.some(
          ({ parts }) => callsOf(parts)[0] && !signatures.includes(bytes(callsOf(parts)[0]!.thoughtSignature)),
        ),
      spoil: (body) => delete callsOf(body.contents[1]!.parts)[0]!.thoughtSignature,
    },
    {
      says: "The number of function response parts must equal that of the function call parts before them.",
      source: "not confirmed: @ai-sdk/google sends them so",
      broken: ({ contents }) =>
        contents.some(
          ({ parts }, i) =>
            parts.filter((part) => part.functionResponse).length !== callsOf(contents[i - 1]?.parts).length,
        ),
      spoil: (body) => body.contents[2]!.parts.pop(),
    },
    {
      says: "Turns must alternate between user and model, and begin with the user's.",
      source: "not confirmed: stricter than the service may be",
      broken: ({ contents }) => contents.some(({ role }, i) => role !== (i % 2 ? "model" : "user")),
      spoil: (body) => body.contents.push({ role: "user", parts: [{ text: "And?" }] }),
    },
    {
      says: "Invalid function name. Must start with a letter or an underscore.",
      source: "google.golang.org/genai, FunctionDeclaration",
      broken: (body) => body.tools?.[0]?.functionDeclarations.some(({ name }) => !/^[a-z_][\w.:-]{0,127}$/i.test(name)),
      spoil: (body) => (body.tools![0]!.functionDeclarations[0]!.name = "1st"),
    },
    {
      says: "Invalid JSON payload received. Unknown name: Cannot find field.",
      source: "google.golang.org/genai, which sends temperature and its like in generationConfig",
      broken: (body) => Object.keys(body).some((name) => !members.includes(name)),
      spoil: (body) => Object.assign(body, { temperature: 0 }),
    },
  ],
  read: (body) =>
    body.contents.flatMap(({ role, parts }): Line[] => {
      if (role === "model") return [{ from: "assistant", text: "" }];
      return parts.map(({ text = "", functionResponse: result }) =>
        result ? { from: "tool", text: String(Object.values(result.response).at(-1)) } : { from: "user", text },
      );
    }),
  write({ text, calls }) {
    const parts: object[] = text
      ? [{ text }]
      : calls.map(({ name, input }) => ({ functionCall: { name, args: input } }));
    parts[0] = { ...parts[0], thoughtSignature: "c2ln" };
    return sse([
      {
        candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }],
        usageMetadata: { promptTokenCount: 7, candidatesTokenCount: 3, totalTokenCount: 10 },
      },
    ]);
  },
};

/** Vertex AI in express mode, which takes a key and so looks for no other credentials. */
export const vertex: Provider<Body> = {
  ...gemini,
  name: "Vertex AI",
  target: (url) => `vertex:${url}#${model}`,
  reference: (url) => createGoogleGenerativeAI({ baseURL: `${url}/v1beta1/publishers/google`, apiKey: key })(model),
  path: /^\/v1beta1\/publishers\/google\/models\/gemini-3-pro:streamGenerateContent\?alt=sse$/,
};
