// Generative UI through the real binary, drawn by the official renderers in a real browser.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { after, test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { HttpAgent } from "agui-1";
import { build, type BuildOptions } from "esbuild";
import { a2aForm, aguiCounter, aguiForm, counterPage, counterServer, form, type Action } from "../agents/ui.ts";
import { startBridge } from "../bridge.ts";
import { startBrowser } from "../issuer.ts";
import { listen } from "../peer.ts";

async function bundle(name: string, options?: BuildOptions): Promise<Map<string, string>> {
  const entryPoints = [fileURLToPath(new URL(`../browser/${name}.ts`, import.meta.url))];
  const { outputFiles = [] } = await build({ entryPoints, bundle: true, write: false, outdir: "/", ...options });
  return new Map(outputFiles.map(({ path, text }) => [`/${basename(path)}`, text]));
}

const starting = startBrowser();
const scripts = await bundle("page", { format: "esm", splitting: true });
const site = await listen(({ url = "" }, response) => {
  response.setHeader("content-type", scripts.has(url) ? "text/javascript" : "text/html");
  response.end(
    scripts.get(url) ?? '<!doctype html><meta charset="utf-8"><script type="module" src="/page.js"></script>',
  );
});

const actions: Action[] = [];
const calls: string[] = [];
const html = `<!doctype html><body><script>${(await bundle("counter", { minify: true })).get("/counter.js")}</script>`;
const forms = {
  "a2a-10": await a2aForm("1.0", actions),
  "a2a-09": await a2aForm("v0.9", actions),
  "a2a-08": await a2aForm("0.8", actions),
  "agui-10": await aguiForm("1.0", actions),
  "agui-09": await aguiForm("v0.9", actions),
};
const counter = await counterServer(html, calls);
const middleware = await aguiCounter(`${counter.target}/`);
const bridge = await startBridge({
  allow_origins: [site.url],
  replay_time: "1m",
  agents: {
    ...Object.fromEntries(
      Object.entries(forms).map(([name, { target }]) => [name, { target: `${name.split("-")[0]}:${target}` }]),
    ),
    demo: { target: "demo:" },
    middleware: { target: `agui:${middleware.target}`, policy: [{ tool: "add", action: "allow" }] },
    counter: {
      target: `mcp:${counter.target}/#show`,
      policy: ["add", "audit"].map((tool) => ({ tool, action: "allow" })),
    },
  },
});
const browser = await starting;
after(async () => {
  await Promise.all([browser.close(), bridge.stop()]);
  for (const server of [site, counter, middleware, ...Object.values(forms)]) server.close();
});

async function open(t: TestContext, agent: string, client: string, version: string, say = "Hello") {
  const page = await browser.newPage();
  t.after(() => page.close());
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 15_000));
  page.on("pageerror", (error) => t.diagnostic(`in the page: ${error.message}`));
  await page.goto(
    `${site.url}/?${new URLSearchParams({ agent: `${bridge.url}/agents/${agent}`, client, version, say })}`,
  );
  return page;
}

for (const [agent, client, version] of [
  ["a2a-10", "agui", "0.9"],
  ["a2a-09", "agui", "1.0"],
  ["a2a-08", "agui", "0.9"],
  ["agui-09", "aisdk", "1.0"],
  ["agui-10", "aisdk", "0.9"],
] as const) {
  test(`a form from ${agent} is drawn in ${version} through ${client}, sent, and restored`, async (t) => {
    const page = await open(t, agent, client, version);
    await page.getByText("A table is free").waitFor();
    for (const guest of ["Room 7", "Room 8"]) {
      await page.getByRole("textbox").fill(guest);
      await page.getByRole("button", { name: "Book" }).click();
      await page.getByText(`Booked for ${guest}`).waitFor();
      assert.deepEqual(
        actions.splice(0).map(({ name, context }) => [name, context]),
        [["book", { guest }]],
      );
    }
    await page.reload();
    await page.getByText("Booked for Room 8").waitFor();
    assert.equal(await page.getByRole("textbox").count(), 1);
  });
}

test("the demo's form is drawn and answered", async (t) => {
  const page = await open(t, "demo", "aisdk", "1.0", "Show me a form");
  await page.getByRole("textbox").fill("Room 7");
  const reply = page.waitForResponse((response) => response.request().method() === "POST");
  await page.getByRole("button", { name: "Greet me" }).click();
  assert.match(await (await reply).text(), /"delta":"7\."/);
});

for (const client of ["agui", "aisdk"]) {
  test(`an MCP App loads through ${client}, and calls only what it may`, async (t) => {
    const app = (await open(t, "counter", client, "1.0")).frameLocator("iframe");
    await app.getByText("Count: 40").waitFor();
    for (const [name, outcome] of Object.entries({
      add: "Count: 42",
      reset: "policy allows it by name",
      audit: "no tool for views",
    })) {
      await app.getByRole("button", { name }).click();
      await app.getByText(outcome).waitFor();
    }
    assert.deepEqual(calls.splice(0), ["show", "add"]);
  });
}

for (const client of ["agui", "aisdk"]) {
  test(`the view of an AG-UI agent's own middleware loads through ${client}`, async (t) => {
    const app = (await open(t, "middleware", client, "1.0")).frameLocator("iframe");
    await app.getByText("Count: 40").waitFor();
    await app.getByRole("button", { name: "add" }).click();
    await app.getByText("Count: 42").waitFor();
    assert.deepEqual(calls.splice(0), ["show", "add"]);
  });
}

async function mcpHost(t: TestContext, agent: string, mode: "auto" | "legacy"): Promise<Client> {
  const host = new Client(
    { name: "host", version: "1.0.0" },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
  );
  await host.connect(new StreamableHTTPClientTransport(new URL(`${bridge.url}/agents/${agent}/mcp`)));
  t.after(() => host.close());
  return host;
}

for (const mode of ["auto", "legacy"] as const) {
  test(`an MCP host (${mode}) gets the view, with its CSP and permissions`, async (t) => {
    const host = await mcpHost(t, "counter", mode);
    const { tools } = await host.listTools();
    assert.deepEqual(
      tools.map(({ name, _meta: meta }) => [name, meta?.ui]),
      [
        ["delegate_task", { resourceUri: counterPage.uri }],
        ["add", { visibility: ["app"] }],
      ],
    );
    assert.deepEqual((await host.readResource({ uri: counterPage.uri })).contents, [{ ...counterPage, text: html }]);
    await assert.rejects(host.readResource({ uri: "file:///notes" }), /policy allows it by name/);
    const { structuredContent } = await host.callTool({ name: "delegate_task", arguments: { task: "Count" } });
    assert.deepEqual([structuredContent, calls.splice(0)], [{ count: 40 }, ["show"]]);
  });

  test(`an MCP host (${mode}) gets the view of an AG-UI agent's own middleware, under policy`, async (t) => {
    const host = await mcpHost(t, "middleware", mode);
    const { _meta: meta, structuredContent } = await host.callTool({
      name: "delegate_task",
      arguments: { task: "Go" },
    });
    assert.deepEqual([meta?.ui, structuredContent], [{ resourceUri: counterPage.uri }, { count: 40 }]);
    assert.deepEqual((await host.readResource({ uri: counterPage.uri })).contents, [{ ...counterPage, text: html }]);
    assert.deepEqual((await host.callTool({ name: "add", arguments: { step: 1 } })).structuredContent, { count: 41 });
    await assert.rejects(host.callTool({ name: "reset" }), /policy allows it by name/);
    await assert.rejects(host.readResource({ uri: "file:///notes" }), /policy allows it by name/);
    assert.deepEqual(calls.splice(0), ["show", "add"]);
  });

  test(`an MCP host (${mode}) fills in a form by elicitation`, async (t) => {
    const host = await mcpHost(t, "a2a-09", mode);
    host.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { "form/guest": "Room 7" } }));
    const { content } = await host.callTool({ name: "delegate_task", arguments: { task: "Hello" } });
    assert.deepEqual(
      actions.splice(0).map(({ context }) => context),
      [{ guest: "Room 7" }],
    );
    assert.match(JSON.stringify(content[0]), /## Booked for Room 7/);
  });
}

test("an AG-UI client with no renderer gets Markdown, and the form as an interrupt", async () => {
  const client = new HttpAgent({ url: `${bridge.url}/agents/a2a-10/agui` });
  client.addMessage({ id: randomUUID(), role: "user", content: "Hello" });
  await client.runAgent();
  assert.match(String(client.messages.at(-1)?.content), /A table is free\n\n\*\*Guest:\*\*/);
  const interruptId = String(client.pendingInterrupts[0]?.id);
  await client.runAgent({ resume: [{ interruptId, status: "resolved", payload: { "form/guest": "Room 7" } }] });
  assert.deepEqual(
    actions.splice(0).map(({ context }) => context),
    [{ guest: "Room 7" }],
  );
});

test("the middleware shows a view as an activity", async () => {
  const messages = [{ id: "1", role: "user", content: "Hello" }];
  const reply = await fetch(middleware.target, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ threadId: "t", runId: "r", messages, tools: [], context: [] }),
  });
  const ids: string[] = [];
  const text = (await reply.text())
    .replaceAll(/[0-9a-f-]{36}/g, (id) => `id-${ids.indexOf(id) + 1 || ids.push(id)}`)
    .replace(/"serverHash":"\w+"/, `"serverHash":"${"0".repeat(32)}"`); // it depends on the port
  assert.match(text, /"activityType":"mcp-apps"/);
  assert.deepEqual(calls.splice(0), ["show"]);
  if (!process.env.RECORD) return;
  const folder = new URL("../../fixtures/agui/mcp-apps-middleware-0.1.3/", import.meta.url);
  await mkdir(folder, { recursive: true });
  await writeFile(new URL("view.sse", folder), text);
});

// What the renderers above have drawn, for the golden tests.
if (process.env.RECORD) {
  const folder = new URL("../../fixtures/a2ui/booking/", import.meta.url);
  await mkdir(folder, { recursive: true });
  for (const version of ["1.0", "v0.9", "0.8"] as const) {
    const { draw, confirm } = form(version);
    await writeFile(
      new URL(`${version.replace("v", "")}.jsonl`, folder),
      [draw, [confirm("Room 7")]].map((list) => `${JSON.stringify(list)}\n`).join(""),
    );
  }
}
