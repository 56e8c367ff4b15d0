// What the tests of apps share: a bridge in front of a scripted agent, and pages in a browser.
import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { Browser, Page } from "playwright-core";
import { agui1Agent } from "../agents/agui.ts";
import { Journal } from "../agents/journal.ts";
import { startBridge, type Bridge } from "../bridge.ts";
import { listen } from "../peer.ts";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** Serves the scripted AG-UI agent as "a", until the file's tests end. */
export async function serveScript(settings: object = {}): Promise<Bridge> {
  const agent = await agui1Agent.start();
  const bridge = await startBridge({ ...settings, agents: { a: { target: `agui:${agent.target}` } } });
  after(() => bridge.stop().finally(agent.close));
  return bridge;
}

let conversations = 0;

/** Returns the agent's side of a new conversation, and the message that calls for a scene in it. */
export function conversation(): { journal: Journal; cue: (scene: string) => string } {
  const number = ++conversations;
  return { journal: Journal.open(number), cue: (scene) => `${scene} #${number}` };
}

const bare = `<!doctype html><div id="root" style="height: 90vh"></div><script type="module" src="main.js"></script>`;

/** Serves a page's bundle as main.js, beside other files by path, and returns its origin. */
export async function servePage(entry: string, files: Record<string, () => string> = {}): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: { main: here(entry) },
    bundle: true,
    splitting: true,
    write: false,
    outdir: "/",
    format: "esm",
    jsx: "automatic",
    nodePaths: [here("node_modules")],
    loader: { ".css": "empty" },
    define: { "process.env.NODE_ENV": '"production"' },
    logLevel: "error",
  });
  const { url, close } = await listen((request, response) => {
    const path = new URL(request.url ?? "", "http://page").pathname;
    const body = files[path]?.() ?? (path === "/" ? bare : outputFiles.find((file) => file.path === path)?.text);
    const type = { js: "text/javascript", css: "text/css" }[path.split(".").at(-1) ?? ""] ?? "text/html";
    response.writeHead(body ? 200 : 404, { "content-type": `${type}; charset=utf-8` }).end(body);
  });
  after(close);
  return url;
}

/** Opens a page that can reach only this machine. The test fails on an error in it. */
export async function openPage(t: TestContext, browser: Browser, address: string): Promise<Page> {
  const page = await browser.newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 15_000));
  page.on("pageerror", (error) => faults.push(error.message));
  await page.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => route.abort(),
  );
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  return page;
}

/** An approval and a refusal: the button, what the agent then says, and what it has removed. */
export const decisions = [
  { approved: true, button: "Approve", reply: "Removed a.txt.", removed: ["a.txt"] },
  { approved: false, button: "Refuse", reply: "Kept a.txt.", removed: [] },
];
