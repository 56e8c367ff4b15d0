// The console in a real browser: with sign-in, behind a proxy that puts it below a prefix.
// SCREENSHOTS names a folder for pictures. The README's is chat-light.png.
import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { promisify } from "node:util";
import type { Page } from "playwright-core";
import { releaseAgent } from "../agents/console.ts";
import { a2aForm, type Action } from "../agents/ui.ts";
import { startBridge } from "../bridge.ts";
import { generate } from "../../internal/daemon/console/web/build.ts";
import { startBrowser } from "../issuer.ts";
import { listen, until } from "../peer.ts";

const starting = startBrowser();
const folder = await mkdtemp(join(tmpdir(), "agentbridge-console-"));
await writeFile(join(folder, "tokens"), "alice alices-token\nbob bobs-token\n", { mode: 0o600 });
const agent = await releaseAgent();
const actions: Action[] = [];
const booking = await a2aForm("v0.9", actions);
const down = await listen((_, response) => response.writeHead(503).end("closed for the night"));

let behind = "";
const proxy = await listen((incoming, response) => {
  const { url = "", method, headers } = incoming;
  if (!url.startsWith("/bridge/")) return void response.writeHead(404).end();
  const outgoing = request(behind + url.slice("/bridge".length), { method, headers }, (reply) => {
    response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
    reply.pipe(response);
  });
  incoming.pipe(outgoing).on("error", () => response.destroy());
  response.on("close", () => outgoing.destroy());
});
const base = `${proxy.url}/bridge/`;
const bridge = await startBridge({
  capture: true,
  public_url: base,
  token_file: join(folder, "tokens"),
  agents: {
    booking: { target: `a2a:${booking.target}` },
    demo: { target: "demo:" },
    planner: { target: `a2a:${down.url}` },
    release: { target: `agui:${agent.url}`, description: "Checks a release, and rolls it out." },
  },
});
behind = bridge.url;
const browser = await starting;
after(async () => {
  await Promise.all([browser.close(), bridge.stop(), rm(folder, { recursive: true })]);
  for (const server of [proxy, agent, booking, down]) server.close();
});

/** Every test also fails on an error in the page, a breach of its policy, or a request to anywhere else. */
async function open(t: TestContext, address: string, token: string | null = "alices-token"): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1360, height: 800 } });
  const faults: string[] = [];
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 15_000));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (sent) => sent.url().startsWith(address.split("#")[0]!) || faults.push(sent.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  if (token) await signIn(page, token);
  return page;
}

async function signIn(page: Page, token: string): Promise<void> {
  await page.locator("#token:focus").fill(token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

/** Types into whatever has the focus, which must be the message box. */
async function say(page: Page, text: string): Promise<void> {
  await page.locator("#message:focus").waitFor();
  await page.getByRole("button", { name: "Send", disabled: false }).waitFor();
  await page.keyboard.insertText(text);
  await page.keyboard.press("Enter");
}

async function picture(page: Page, name: string): Promise<void> {
  if (!process.env.SCREENSHOTS) return;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`) });
  }
}

const log = (page: Page) => page.getByRole("log");
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

test("the committed assets are what the sources build", async () => {
  for (const [path, text] of await generate())
    assert.ok(
      text === (await readFile(new URL(`../../internal/daemon/console/${path}`, import.meta.url), "utf8")),
      `${path} is stale: run make console`,
    );
});

test("a reply goes on after a reload, stops on Escape, and takes a file", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await say(page, "Please hold the release notes");
  await log(page).getByText("Before.").waitFor();
  await page.reload();
  await log(page).getByText("Before.").waitFor();
  await button(page, "Stop").waitFor();
  agent.release();
  await log(page).getByText("Before. After.", { exact: true }).waitFor();
  assert.deepEqual([agent.requests.length, agent.hangUps], [1, 0]);

  await say(page, "hold again");
  await log(page).getByText("Before.", { exact: true }).waitFor();
  await page.keyboard.press("Escape");
  await log(page).getByText("Stopped.").waitFor();
  await until("the agent is told", () => agent.hangUps === 1);

  await page
    .locator("#files")
    .setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("tides") });
  await say(page, "Keep this");
  await log(page).getByText("Noted.").waitFor();
  assert.ok(agent.requests.at(-1)?.includes(btoa("tides")));
  await page.reload();
  await log(page).getByRole("link", { name: "notes.txt" }).waitFor();
  assert.equal(await log(page).getByRole("article").count(), 6);
});

test("an approval survives a reload, and the inspector shows both sides and the repair", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await say(page, "Is v2.4.0 ready to ship?");
  await log(page).getByRole("cell", { name: "1,284 passed" }).waitFor();
  await log(page).getByText("Look at the checks first.").waitFor();
  await button(page, "Approve").waitFor();
  await page.locator(".repair", { hasText: "missing_start" }).waitFor();
  await page.locator(".got summary", { hasText: "tool-approval-request" }).waitFor();
  await picture(page, "chat");
  await page.locator(".sent summary", { hasText: "TOOL_CALL_RESULT" }).press("Enter");
  await page.locator(".sent pre", { hasText: 'data: {"type":"TOOL_CALL_RESULT"' }).waitFor();

  await page.reload();
  await page.getByRole("group", { name: "Approval" }).getByText("Deploy v2.4.0 to staging?").waitFor();
  await button(page, "Approve").press("Enter");
  await log(page).getByText("It is live on staging.").waitFor();
  await page.locator("#message:focus").waitFor();
  await page.reload();
  await log(page).getByText("It is live on staging.").waitFor();
  await say(page, "Thanks");
  await log(page).getByText("Noted.").waitFor();
  assert.equal(await log(page).getByRole("article").count(), 4);
});

test("an agent's text never becomes markup, and a failure shows", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await say(page, "<s>markup</s>");
  await log(page).getByText("[image: a dot]").waitFor();
  await say(page, "fail");
  await log(page).getByText("<u>overloaded</u>").waitFor();
  await page.reload();
  await log(page).getByText("<u>overloaded</u>").waitFor();
  await log(page).getByText("Inline <b>bold</b>, a script, a page").waitFor();
  await log(page).getByText("Drawn <img src=x> <b>too</b> here").waitFor();
  await page.getByLabel("Run", { exact: true }).selectOption({ index: 0 });
  await page.locator(".sent .gist", { hasText: "<i>odd</i>" }).waitFor();
  assert.equal(await page.locator("body :is(script, b, i, s, u), main img").count(), 0);
  const links = await log(page).getByRole("link").all();
  assert.deepEqual(await Promise.all(links.map((a) => a.getAttribute("href"))), [
    "https://example.com/",
    "https://example.com/dot.png",
  ]);

  page.once("dialog", (dialog) => dialog.accept());
  await button(page, "Delete <s>markup</s>").press("Enter");
  await page.getByText("Talk to release").waitFor();
  await page.getByRole("link", { name: "markup" }).waitFor({ state: "detached" });
});

test("surfaces are drawn, sent and restored, and only supported controls are there", async (t) => {
  const page = await open(t, `${base}#agent=demo`);
  await say(page, "Hello");
  await button(page, "Deny").click();
  await log(page).getByText("the note was not saved.").waitFor();
  assert.equal(await button(page, "Attach files").count(), 0);
  await page.reload();
  await log(page).getByText("Denied").waitFor();
  await say(page, "Show me a form");
  await log(page).getByRole("textbox").fill("Ada");
  await button(page, "Retry").waitFor();
  await button(page, "Greet me").press("Enter");
  await log(page).getByText("Hello, Ada.").waitFor();
  await picture(page, "surface");

  await page.getByRole("link", { name: "booking" }).click();
  await page.getByText("Talk to booking").waitFor();
  await say(page, "A table, please");
  await button(page, "Book").waitFor();
  await button(page, "Send").waitFor();
  await page.reload();
  await log(page).getByRole("textbox").fill("Room 7");
  await button(page, "Book").click();
  await log(page).getByText("Booked for Room 7").waitFor();
  assert.deepEqual(
    actions.map(({ context }) => context),
    [{ guest: "Room 7" }],
  );
  assert.equal(await button(page, "Book").count(), 1);
});

test("signing in, the page about an agent, and the theme", async (t) => {
  const page = await open(t, `${base}#agent=demo&view=about`, "nobodys-token");
  await page.getByRole("alert").getByText("not one that the bridge accepts").waitFor();
  await picture(page, "sign-in");
  await signIn(page, "bobs-token");
  await page.getByRole("row", { name: "attachments unsupported the script has no use for it" }).waitFor();
  await page.getByText("None yet.").waitFor(); // the threads above are Alice's
  await picture(page, "about");
  await page.getByRole("radio", { name: "AI SDK" }).press("ArrowDown");
  await page.getByText(`new HttpAgent({ url: "${base}agents/demo/agui", headers:`).waitFor();
  for (const name of ["A2A", "OpenAI"]) {
    await page.getByRole("radio", { name }).check();
    const command = await page.locator(".snippet pre", { hasText: name === "A2A" ? "A2A-Version" : "/v1" }).innerText();
    const env = { PATH: process.env.PATH, TOKEN: "bobs-token" };
    assert.match((await promisify(exec)(command, { env })).stdout, /May I save/);
  }
  assert.ok(!(await page.content()).includes("bobs-token"));
  await page.getByRole("link", { name: "unavailable planner" }).click();
  await page.getByRole("alert").getByText("HTTP 503").waitFor();
  await page.getByRole("link", { name: "release" }).click();
  await page.getByRole("row", { name: "reasoning unknown" }).waitFor();

  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  assert.equal(await background(), "rgb(255, 255, 255)");
  await button(page, "Switch between light and dark").press("Enter");
  assert.equal(await background(), "rgb(21, 24, 28)");
});

test("with no settings, the banner's address leads to a chat, and capture is off", async (t) => {
  const plain = await startBridge({});
  t.after(() => plain.stop());
  const page = await open(t, /console is at (\S+)/.exec(plain.output())?.[1] ?? "", null);
  await page.getByText("Capture is off").waitFor();
  await picture(page, "first");
  await page.setViewportSize({ width: 390, height: 800 });
  await button(page, "Inspector").click();
  await page.locator("#message").focus();
  await say(page, "Hello");
  await button(page, "Approve").waitFor();
  await picture(page, "narrow");
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 390);
});
