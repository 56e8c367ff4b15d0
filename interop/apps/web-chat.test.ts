// examples/web-chat, and with it @ai-sdk/react, in a browser.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import { logged } from "../bridge.ts";
import { startBrowser } from "../issuer.ts";
import { until } from "../peer.ts";
import { conversation, decisions, openPage, servePage, serveScript } from "./stage.ts";

const read = (path: string) => readFile(new URL(path, import.meta.url), "utf8");
const example = "../../examples/web-chat/";
const [html, style] = await Promise.all([read(`${example}index.html`), read(`${example}style.css`)]);
const files = {
  "/": () => html.replace("http://127.0.0.1:8787", bridge.url).replace('"demo"', '"a"'),
  "/style.css": () => style,
};
const origin: string = await servePage(`${example}src/main.tsx`, files);
const bridge = await serveScript({ allow_origins: [origin] });
const browser = await startBrowser();
after(() => browser.close());

const idle = (page: Page) => page.locator("main[aria-busy=false]").waitFor();
const click = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();

async function say(page: Page, text: string): Promise<void> {
  await idle(page);
  await page.getByPlaceholder("Message").fill(text);
  await click(page, "Send");
}

/** Reloads, and waits until the chat reads as it did before. */
async function reload(page: Page): Promise<void> {
  const before = await page.getByRole("log").innerHTML();
  await page.reload();
  await page.waitForFunction((was) => document.querySelector("[role=log]")?.innerHTML === was, before);
}

test("the example names the versions that are tested", async () => {
  const [{ dependencies }, { devDependencies }] = [
    JSON.parse(await read(`${example}package.json`)),
    JSON.parse(await read("package.json")),
  ];
  for (const [name, version] of Object.entries(dependencies)) assert.equal(version, devDependencies[name], name);
});

for (const { button, reply, removed } of decisions) {
  test(`${button}, between reloads`, async (t) => {
    const [page, { cue, journal }] = [await openPage(t, browser, origin), conversation()];
    await say(page, cue("approval"));
    await page
      .getByRole("listitem")
      .filter({ hasText: cue("approval") })
      .getByText("needs you")
      .waitFor();
    await idle(page);
    await reload(page);
    await click(page, button);
    await page.getByText(reply).waitFor();
    await idle(page);
    await reload(page);
    await say(page, cue("thanks"));
    await page.getByText("You said thanks.").waitFor();
    assert.deepEqual(journal.removed, removed);
    assert.equal(journal.runs.length, 3);
  });
}

test("a reply goes on through a reload, and so does a draft", async (t) => {
  const [page, { cue, journal }] = [await openPage(t, browser, origin), conversation()];
  await say(page, cue("eventful"));
  await page.getByText("haha").waitFor();
  await page.getByPlaceholder("Message").fill("half a thought");
  await reload(page);
  journal.release();
  await page.getByText("It is mild.").waitFor();
  assert.equal(await page.getByText("Looking now.").count(), 1);
  assert.equal(await page.getByPlaceholder("Message").inputValue(), "half a thought");
  assert.deepEqual([journal.runs.length, journal.cancelled], [1, false]);
});

test("stop, and a failure, are there after a reload", async (t) => {
  const [page, { cue, journal }] = [await openPage(t, browser, origin), conversation()];
  await say(page, cue("held"));
  await page.getByText("Before.").waitFor();
  await click(page, "Stop");
  await until("the agent is cancelled", () => journal.cancelled);
  await idle(page);
  await reload(page);
  await say(page, cue("failure"));
  await page.getByText("the model is overloaded").waitFor();
  await reload(page);
});

test("the sidebar searches, opens, renames and deletes", async (t) => {
  const [page, { cue }] = [await openPage(t, browser, origin), conversation()];
  for (const word of ["walrus", "heron"]) {
    await click(page, "New chat");
    await page.getByRole("article").first().waitFor({ state: "detached" });
    await say(page, cue(word));
    await page.getByText(`You said ${word}.`).waitFor();
  }
  await page.getByPlaceholder("Search").fill("said walrus");
  await page.getByRole("link", { name: "heron" }).waitFor({ state: "detached" });
  await page.getByRole("link", { name: "walrus" }).click();
  await page.getByText("You said walrus.").waitFor();

  page.on("dialog", (dialog) => dialog.accept("<b>Tusks</b>"));
  await click(page, "Rename");
  await page.getByRole("link", { name: "<b>Tusks</b>" }).waitFor();
  await page.reload();
  await page.getByRole("listitem").filter({ hasText: "Tusks" }).getByText("Delete").click();
  await page.getByRole("link", { name: "Tusks" }).waitFor({ state: "detached" });
  await page.getByText("You said walrus.").waitFor({ state: "detached" });
});

test("a page at another origin is told of the flag, as the log is", async (t) => {
  const page = await openPage(t, browser, await servePage(`${example}src/main.tsx`, files));
  await page.getByRole("navigation").getByText("--allow-origin").waitFor();
  await logged(bridge, /--allow-origin/);
});
