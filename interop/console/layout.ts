// A phone's screen, and a keyboard alone.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { button, log, narrow, open, picture, say } from "./page.ts";
import { base, post } from "./stage.ts";

/** Fails if a control is beyond the screen's edge, or a view can be scrolled sideways. */
async function fits(page: Page): Promise<void> {
  const beyond = await page.evaluate(`[
    ...[...document.querySelectorAll("button, a, input, select")].filter((e) => e.getBoundingClientRect().right > innerWidth),
    ...[...document.querySelectorAll("html, .page, .scroller, .frames")].filter((e) => e.scrollWidth > e.clientWidth),
  ].map((e) => e.outerHTML.slice(0, 80))`);
  assert.deepEqual(beyond, []);
}

test("every view fits 360 pixels", async (t) => {
  await post("release", "phone", "On my phone");
  const page = await open(t, `${base}#agent=release`, "alices-token");
  await page.setViewportSize(narrow);
  await say(page, "Is v2.4.0 ready to ship?");
  await button(page, "Approve").waitFor();
  await fits(page);
  await picture(page, "approval");
  await button(page, "Inspector").click();
  await page.locator(".repair").waitFor();
  assert.ok((await page.getByRole("region", { name: "Inspector" }).boundingBox())!.height > 600);
  await fits(page);
  await picture(page, "inspector");
  await button(page, "Inspector").click();

  await button(page, "Menu").click();
  await picture(page, "drawer");
  await page.getByRole("link", { name: "On my phone" }).locator("time").click();
  await log(page).getByText("Noted.").waitFor();
  await page.getByRole("link", { name: "Connect" }).click();
  await page.getByText("Connect a client").waitFor();
  await fits(page);
  for (const [view, content] of [
    ["Inbox", ".ask"],
    ["Usage", "table"],
    ["Audit trail", "summary"],
  ] as const) {
    await button(page, "Menu").click();
    await page.getByRole("link", { name: view }).click();
    await page.getByRole("region", { name: view }).locator(content).first().waitFor();
    await fits(page);
  }
});

test("among 40 threads, New is a few keys away, and the arrows move through the list", async (t) => {
  for (let n = 1; n <= 40; n++) await post("release", `t${n}`, `Thread ${n}`, "dave");
  const page = await open(t, `${base}#agent=release&thread=t40`, "daves-token");
  await page.getByRole("link", { name: "Thread 40" }).press("ArrowDown");
  await page.keyboard.press("Enter");
  await log(page).getByText("Thread 39").waitFor();

  await page.locator("#message:focus").waitFor();
  let presses = 0;
  while (presses < 100 && (await page.locator("#new:focus").count()) === 0) {
    await page.keyboard.press("Shift+Tab");
    presses++;
  }
  assert.ok(presses <= 25, `${presses} presses`);
  await page.keyboard.press("Control+Shift+O");
  await page.getByText("Talk to release").waitFor();
});
