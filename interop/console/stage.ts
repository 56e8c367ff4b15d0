// What the console's tests run against: a bridge with sign-in, behind a proxy that puts it below a prefix.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { coderAgent } from "../agents/coder.ts";
import { releaseAgent } from "../agents/console.ts";
import { a2aForm, type Action } from "../agents/ui.ts";
import { startBridge } from "../bridge.ts";
import { startBrowser } from "../issuer.ts";
import { listen } from "../peer.ts";

const starting = startBrowser();
const folder = await mkdtemp(join(tmpdir(), "agentbridge-console-"));
const users = ["alice", "bob", "carol", "dave", "olive"];
await writeFile(join(folder, "tokens"), users.map((user) => `${user} ${user}s-token\n`).join(""), { mode: 0o600 });

export const agent = await releaseAgent();
export const actions: Action[] = [];
const booking = await a2aForm("v0.9", actions);
const coder = await coderAgent();
const closed = await listen((_, response) => response.writeHead(503).end("closed for the night"));

/** While `down` is set, the bridge cannot be reached. */
export const network = { down: false };
const proxy = await listen((incoming, response) => {
  const { url = "", method, headers } = incoming;
  if (network.down) return void response.destroy();
  if (!url.startsWith("/bridge/")) return void response.writeHead(404).end();
  const outgoing = request(bridge.url + url.slice("/bridge".length), { method, headers }, (reply) => {
    response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
    reply.pipe(response);
  });
  incoming.pipe(outgoing).on("error", () => response.headersSent || response.destroy());
  outgoing.on("close", () => incoming.resume());
  response.on("close", () => outgoing.destroy());
});
export const base = `${proxy.url}/bridge/`;

const bridge = await startBridge({
  capture: true,
  public_url: base,
  token_file: join(folder, "tokens"),
  operators: ["olive"],
  limits: { request_size: "1MiB" },
  agents: {
    booking: { target: `a2a:${booking.target}` },
    coder: { target: `acp:${coder.target}`, modes: ["ask", "plan"], description: "Works on the repository." },
    demo: { target: "demo:" },
    planner: { target: `a2a:${closed.url}` },
    release: { target: `agui:${agent.url}`, description: "Checks a release, and rolls it out." },
  },
});

export const browser = await starting;
after(async () => {
  await Promise.all([browser.close(), bridge.stop(), rm(folder, { recursive: true })]);
  for (const server of [proxy, agent, booking, coder, closed]) server.close();
});

/** Sends a message as another client would, and reads the reply to its end. */
export async function post(name: string, thread: string, text: string, user = "alice"): Promise<void> {
  const response = await fetch(`${base}agents/${name}/aisdk`, {
    method: "POST",
    headers: { Authorization: `Bearer ${user}s-token`, "Content-Type": "application/json" },
    body: JSON.stringify({
      id: thread,
      message: { id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text }] },
    }),
  });
  const reply = await response.text();
  if (!response.ok) throw new Error(reply);
}
