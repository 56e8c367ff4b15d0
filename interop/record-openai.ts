// Records the requests of the official openai client, as the demo agent answers them.
import { mkdir, writeFile } from "node:fs/promises";
import OpenAI from "openai";
import { VERSION } from "openai/version";
import { startBridge } from "./bridge.ts";

const folder = new URL(`../fixtures/openai/openai-${VERSION}/`, import.meta.url);
await mkdir(folder, { recursive: true });
const bridge = await startBridge({});

function completions(scenario: string) {
  const record: typeof fetch = async (url, init) => {
    const body = JSON.stringify(JSON.parse(init?.body as string), null, 2).replaceAll(/Code \w{8}/g, "Code AAAAAAAA");
    await writeFile(new URL(`${scenario}.request.json`, folder), `${body}\n`);
    return fetch(url, init);
  };
  return new OpenAI({ baseURL: `${bridge.url}/v1`, apiKey: "unused", maxRetries: 0, fetch: record }).chat.completions;
}

const model = "demo";
const hello = { role: "user", content: "Hi" } as const;
const asked = await completions("text")
  .stream({ model, messages: [{ role: "developer", content: "Be brief." }, hello], metadata: { app: "chat" } })
  .finalMessage();
await completions("approval").create({ model, messages: [hello, asked, { role: "user", content: "yes" }] });
await completions("attachments").create({
  model,
  messages: [
    {
      role: "user",
      content: [
        { type: "text", text: "What are these?" },
        { type: "image_url", image_url: { url: "data:image/png;base64,cGl4" } },
        { type: "input_audio", input_audio: { format: "mp3", data: "c291bmQ=" } },
        { type: "file", file: { filename: "a.pdf", file_data: "data:application/pdf;base64,cGRm" } },
      ],
    },
  ],
});
const call = { id: "call_1", type: "function", function: { name: "locate", arguments: '{"precise":true}' } } as const;
await completions("client-tool").create({
  model,
  tools: [{ type: "function", function: { name: "locate", description: "Finds.", parameters: { type: "object" } } }],
  messages: [
    hello,
    { role: "assistant", content: null, tool_calls: [call] },
    { role: "tool", tool_call_id: call.id, content: "Oslo" },
    { role: "user", content: "Thanks" },
  ],
});
await bridge.stop();
