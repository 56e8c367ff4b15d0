// A bridge with one model-backed agent on a strict server, and an AG-UI thread with it.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { TestContext } from "node:test";
import { startBridge } from "../bridge.ts";
import { key, type Provider, serve } from "./strict/provider.ts";

process.env.STRICT_KEY = key;
delete process.env.GOOGLE_CLOUD_PROJECT; // with it, Vertex AI would look for Google's credentials

interface Event {
  type: string;
  delta?: string;
  message?: string;
  toolCallId?: string;
  toolCallName?: string;
  outcome?: { interrupts?: { id: string; message?: string }[] };
}

export async function start(t: TestContext, provider: Provider, settings: object = {}) {
  const server = await serve(provider);
  const agent = { target: provider.target(server.url), key_variable: "STRICT_KEY", instructions: "Be brief." };
  let bridge = await startBridge({ agents: { a: { ...agent, ...settings } } });
  t.after(async () => {
    await bridge.stop();
    server.close();
  });

  function thread() {
    const threadId = randomUUID();
    /** What the app sends with each run. */
    const app = { tools: [] as object[], context: [] as object[] };
    const messages: object[] = [];
    async function run(...added: object[]) {
      messages.push(...added.map((message) => ({ id: randomUUID(), ...message })));
      const response = await fetch(`${bridge.url}/agents/a/agui`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({
          threadId,
          runId: randomUUID(),
          protocolVersion: "1.0",
          messages: messages.splice(0),
          ...app,
        }),
      });
      const body = await response.text();
      assert.equal(response.status, 200, body);
      const events = [...body.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data!) as Event);
      const all = (type: string) => events.filter((event) => event.type === type);
      return {
        body,
        text: all("TEXT_MESSAGE_CONTENT")
          .map((event) => event.delta)
          .join(""),
        calls: all("TOOL_CALL_START"),
        interrupts: events.at(-1)?.outcome?.interrupts ?? [],
        error: all("RUN_ERROR")[0]?.message,
      };
    }
    return {
      app,
      say: (content: string | object[]) => run({ role: "user", content }),
      /** Gives each call of a client's tool the same result. */
      supply: (calls: Event[], content: string) =>
        run(...calls.map(({ toolCallId }) => ({ role: "tool", toolCallId, content }))),
    };
  }

  return {
    server,
    thread,
    async restart(changed: object = {}) {
      bridge = await bridge.restart({ agents: { a: { ...agent, ...settings, ...changed } } });
    },
  };
}

export const image = (value: string) => ({ type: "image", source: { type: "data", value, mimeType: "image/png" } });
