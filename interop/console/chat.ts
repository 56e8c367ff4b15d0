// Talking to an agent, and looking at what passed.
import assert from "node:assert/strict";
import { exec, execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { promisify } from "node:util";
import { generate } from "../../internal/daemon/console/web/build.ts";
import { binary, startBridge } from "../bridge.ts";
import { until } from "../peer.ts";
import { button, log, open, picture, say, signIn } from "./page.ts";
import { actions, agent, base } from "./stage.ts";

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

  await page.locator(".client_request pre", { hasText: "ready to ship" }).waitFor({ state: "attached" });
  await page.locator(".agent_request summary", { hasText: "threadId" }).waitFor();

  const saving = page.waitForEvent("download");
  await page.getByRole("button", { name: "Save this run" }).click();
  const saved = await saving;
  assert.match(saved.suggestedFilename(), /\.agui\.txt$/);
  const translated = await promisify(execFile)(binary, [
    "translate",
    "--from",
    "agui",
    "--to",
    "aisdk",
    await saved.path(),
  ]);
  assert.match(translated.stdout, /tool-approval-request/);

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
  await log(page).getByText("Caf\u00e9 \u2014 \u2713 &copy; <i>").waitFor();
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
  await button(page, "Delete the thread").press("Enter");
  await page.getByText("Talk to release").waitFor();
  await page.getByRole("link", { name: "markup" }).waitFor({ state: "detached" });
});

test("surfaces are drawn, sent and restored, and only supported controls are there", async (t) => {
  const page = await open(t, `${base}#agent=demo`);
  await say(page, "Hello");
  await button(page, "Deny").click();
  await log(page).getByText('the note was not saved. Say "form" to see a form').waitFor();
  assert.equal(await button(page, "Attach files").count(), 0);
  await page.reload();
  await log(page).getByText("Denied").waitFor();
  await say(page, "Show me a form");
  await log(page).getByRole("textbox", { name: "Your name" }).fill("Ada");
  await button(page, "Retry").waitFor();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  const ring =
    "(({ outlineStyle, outlineOffset }) => `${outlineStyle} ${outlineOffset}`)(getComputedStyle(document.activeElement))";
  assert.equal(await page.evaluate(ring), "solid 2px");
  await page.keyboard.press("Enter");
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
  await page.locator(".snippet", { hasText: "--allow-origin" }).waitFor();
  await page.getByRole("radio", { name: "AI SDK" }).press("ArrowDown");
  await page.getByText(`new HttpAgent({ url: "${base}agents/demo/agui", headers:`).waitFor();
  for (const name of ["A2A", "OpenAI"]) {
    await page.getByRole("radio", { name }).check();
    const command = await page.locator(".snippet pre", { hasText: name === "A2A" ? "A2A-Version" : "/v1" }).innerText();
    const env = { PATH: process.env.PATH, TOKEN: "bobs-token" };
    const run = async () => (await promisify(exec)(command, { env })).stdout;
    const [first, second] = [await run(), await run()];
    assert.match(first, /May I save/);
    assert.notEqual(
      /"id":"[^"]+"/.exec(first)?.[0],
      /"id":"[^"]+"/.exec(second)?.[0],
      "the second run replayed the first",
    );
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
  await say(page, "Hello");
  await button(page, "Approve").click();
  await log(page).getByText("the note is saved").waitFor();
});
