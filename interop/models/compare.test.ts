// One conversation goes through the bridge and through the AI SDK's own provider. Their last requests must be
// the same, but for the differences that the provider explains.
import assert from "node:assert/strict";
import { test } from "node:test";
import { jsonSchema, type ModelMessage, stepCountIs, streamText, tool } from "ai";
import { providers } from "./strict/index.ts";
import { type Exchange, type Provider, serve } from "./strict/provider.ts";
import { image, start } from "./thread.ts";

const weather = {
  description: "Tells the weather.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
} as const;
const opening = 'call weather {"city":"Oslo"}\ncall weather {"city":"Rome"}';
const pixel = "iVBORw0KGgo=";

async function throughTheSDK(provider: Provider): Promise<Exchange> {
  const server = await serve(provider);
  const inputSchema = jsonSchema(structuredClone(weather.parameters) as object);
  const messages: ModelMessage[] = [];
  const first = [
    { type: "text", text: opening },
    { type: "file", data: pixel, mediaType: "image/png" },
  ] as const;
  try {
    for (const content of [[...first], "Thanks."]) {
      messages.push({ role: "user", content });
      const result = streamText({
        model: provider.reference(server.url),
        messages,
        tools: { weather: tool({ description: weather.description, inputSchema, execute: () => "cold" }) },
        stopWhen: stepCountIs(2),
        ...(provider.path.source.includes("responses")
          ? { providerOptions: { openai: { store: false, instructions: "Be brief." } } }
          : { instructions: "Be brief." }),
      });
      messages.push(...(await result.responseMessages));
    }
  } finally {
    server.close();
  }
  assert.deepEqual(server.refusals(), [], "the strict server refuses the AI SDK");
  return server.exchanges.at(-1)!;
}

/** Returns the paths at which two values differ, with what each has there. */
function differences(ours: unknown, theirs: unknown, path = ""): [string, string][] {
  if (ours && theirs && typeof ours === "object" && typeof theirs === "object") {
    const names = new Set([...Object.keys(ours), ...Object.keys(theirs)]);
    return [...names].flatMap((name) =>
      differences(Reflect.get(ours, name), Reflect.get(theirs, name), path ? `${path}.${name}` : name),
    );
  }
  return ours === theirs ? [] : [[path, `ours ${JSON.stringify(ours)}, theirs ${JSON.stringify(theirs)}`]];
}

for (const provider of providers) {
  test(provider.name, async (t) => {
    const { server, thread } = await start(t, provider);
    const { app, say, supply } = thread();
    app.tools = [{ name: "weather", ...weather }];
    const { calls } = await say([{ type: "text", text: opening }, image(pixel)]);
    assert.equal((await supply(calls, "cold")).text, "Got: cold | cold");
    assert.equal((await say("Thanks.")).text, "Heard: Thanks.");
    const ours = server.exchanges.at(-1)!;

    await t.test("gets the request that the AI SDK sends", async () => {
      const theirs = await throughTheSDK(provider);
      assert.equal(ours.url, theirs.url);
      const found = differences(ours.body, theirs.body);
      const reasons = Object.keys(provider.differences).map((pattern) => new RegExp(pattern));
      assert.deepEqual(
        found.filter(([path]) => !reasons.some((reason) => reason.test(path))).map((pair) => pair.join(": ")),
        [],
      );
      assert.deepEqual(
        reasons.filter((reason) => !found.some(([path]) => reason.test(path))),
        [],
        "a reason is not needed",
      );
    });

    await t.test("enforces each of its rules", async () => {
      const { "content-length": _, ...headers } = ours.headers as Record<string, string>;
      for (const rule of provider.rules) {
        const [body, url] = [structuredClone(ours.body) as never, new URL(ours.url, server.url)];
        rule.spoil(body, url);
        await (await fetch(url, { method: "POST", headers, body: JSON.stringify(body) })).text();
        assert.equal(server.exchanges.at(-1)!.refusal, rule.says);
      }
    });
  });
}
