import { anthropic } from "./anthropic.ts";
import { azure, deepseek, mistral, openai, openrouter } from "./chat.ts";
import { gemini, vertex } from "./gemini.ts";
import { ollama } from "./ollama.ts";
import type { Provider } from "./provider.ts";
import { plainResponses, responses } from "./responses.ts";

export const providers: Provider[] = [
  openai,
  azure,
  deepseek,
  openrouter,
  mistral,
  responses,
  plainResponses,
  anthropic,
  gemini,
  vertex,
  ollama,
];
