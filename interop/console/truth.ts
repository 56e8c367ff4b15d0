// The page shows what the bridge has stored, whatever went wrong and whoever else writes, and loses nothing typed.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { box, button, idle, log, open, picture, sameAfterReload, say } from "./page.ts";
import { agent, base, network, post } from "./stage.ts";

test("an answer that did not reach the agent can be given again", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await say(page, "Is it ready?");
  await idle(page);
  for (const answer of ["Deny", "Approve"]) {
    await button(page, answer).waitFor();
    agent.close();
    await button(page, answer).click();
    await log(page).getByRole("alert").first().waitFor();
    await idle(page);
    await once(agent.server.listen(Number(new URL(agent.url).port), "127.0.0.1"), "listening");
    await page.reload();
    await button(page, "Approve").waitFor();
    assert.equal(await log(page).locator(".call", { hasText: "deploy" }).count(), 0);
  }
  await button(page, "Approve").click();
  await log(page).locator(".call", { hasText: "deploy" }).getByText("Done").waitFor();
  await sameAfterReload(page);
});

test("turns of another client appear, and a tab that has missed some removes none", async (t) => {
  const page = await open(t, `${base}#agent=release&thread=shared`);
  await say(page, "One");
  await log(page).getByText("Noted.").waitFor();
  await idle(page);
  const holding = post("release", "shared", "Two: hold");
  await log(page).getByText("Before.").waitFor();
  agent.release();
  await holding;
  await log(page).getByText("Before. After.").waitFor();
  await idle(page);

  await page.route("**/messages", (route) => route.fulfill({ status: 304 }));
  await post("release", "shared", "Three");
  await Promise.all([page.waitForResponse(/on_disconnect/), say(page, "Four")]);
  await page.unrouteAll({ behavior: "wait" });
  await log(page).getByText("Three").waitFor();
  await sameAfterReload(page);
  assert.deepEqual(await log(page).getByLabel("You").allInnerTexts(), ["One", "Two: hold", "Three", "Four"]);
});

test("a typed yes leaves one card, and Retry warns that it ran and keeps the turn", async (t) => {
  const page = await open(t, `${base}#agent=demo`);
  await say(page, "Hello");
  await button(page, "Approve").waitFor();
  await say(page, "yes");
  await log(page).getByText("the note is saved").waitFor();
  await sameAfterReload(page);
  const states = log(page).locator(".call", { hasText: "save_note" }).locator(".state");
  assert.deepEqual(await states.allInnerTexts(), ["Done"]);

  const warnings: string[] = [];
  page.on("dialog", (dialog) => (warnings.push(dialog.message()) === 1 ? dialog.dismiss() : dialog.accept()));
  await button(page, "Retry").click();
  assert.match(warnings[0] ?? "", /ran count_words, save_note/);
  assert.deepEqual(await states.allInnerTexts(), ["Done"]);
  await button(page, "Retry").click();
  await button(page, "Approve").waitFor();
  await sameAfterReload(page);
  await log(page).getByText("1 turn was replaced").click();
  await log(page).locator(".replaced").getByText("the note is saved").waitFor();
  await picture(page, "replaced");
});

test("a message that could not be sent is kept", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await page.getByText("Talk to release").waitFor();
  t.after(() => (network.down = false));
  network.down = true;
  await say(page, "Keep me");
  await log(page).getByText("Your message was not sent. The bridge cannot be reached.").waitFor();
  await picture(page, "down");
  await button(page, "Reconnect").click();
  network.down = false;
  await button(page, "Reconnect").waitFor({ state: "detached" });
  assert.equal(await box(page).inputValue(), "Keep me");
  await button(page, "Send").click();
  await log(page).getByText("Noted.").waitFor();
  assert.equal(await log(page).getByRole("alert").count(), 0);
});

test("a file that is too large does not block the next message", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await page.locator("#files").setInputFiles({ name: "big.bin", mimeType: "video/mp4", buffer: Buffer.alloc(1 << 20) });
  await button(page, "Send").click();
  await log(page).getByRole("alert").getByText("without big.bin").waitFor();
  await say(page, "Short");
  await log(page).getByText("Noted.").waitFor();
});

test("a draft outlasts another thread and a reload, and a double click sends once", async (t) => {
  await post("release", "elsewhere", "Elsewhere");
  const page = await open(t, `${base}#agent=release`);
  await box(page).fill("Please hold this");
  await page.getByRole("link", { name: "Elsewhere" }).click();
  await log(page).getByText("Noted.").waitFor();
  assert.equal(await box(page).inputValue(), "");
  await page.getByRole("link", { name: "New" }).click();
  await page.getByText("Talk to release").waitFor();
  await page.reload();
  assert.equal(await box(page).inputValue(), "Please hold this");

  const [requests, hangUps] = [agent.requests.length, agent.hangUps];
  await button(page, "Send").dblclick({ delay: 120 });
  await log(page).getByText("Before.").waitFor();
  agent.release();
  await log(page).getByText("Before. After.").waitFor();
  assert.deepEqual([agent.requests.length, agent.hangUps], [requests + 1, hangUps]);
});

test("a thread is renamed, and found by its words", async (t) => {
  await post("release", "tides", "About spring tides");
  const page = await open(t, `${base}#agent=release&thread=tides`);
  page.once("dialog", (dialog) => dialog.accept("The moon"));
  await button(page, "Rename the thread").click();
  const threads = page.getByRole("navigation", { name: "Threads" });
  await threads.getByRole("link", { name: "The moon" }).waitFor();
  await threads.getByRole("searchbox").fill("nowhere");
  await threads.getByText("No thread has these words.").waitFor();
  await threads.getByRole("searchbox").fill("spring");
  await threads.getByRole("link", { name: "The moon" }).waitFor();
  assert.equal(await threads.getByRole("link").count(), 1);
});
