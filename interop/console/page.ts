// What a person does on the page.
import assert from "node:assert/strict";
import { join } from "node:path";
import type { TestContext } from "node:test";
import type { Page } from "playwright-core";
import { browser } from "./stage.ts";

const wide = { width: 1360, height: 800 };
export const narrow = { width: 360, height: 740 };

/** Every test also fails on an error in the page, a breach of its policy, or a request to anywhere else. */
export async function open(
  t: TestContext,
  address: string,
  token: string | null = "alices-token",
  ...others: string[]
) {
  const page = await browser.newPage({ viewport: wide });
  const allowed = [address.split("#")[0]!, "blob:", ...others];
  const faults: string[] = [];
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 15_000));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (sent) => allowed.some((start) => sent.url().startsWith(start)) || faults.push(sent.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  if (token) await signIn(page, token);
  return page;
}

export async function signIn(page: Page, token: string): Promise<void> {
  await page.locator("#token:focus").fill(token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

export function idle(page: Page): Promise<void> {
  return page.getByRole("button", { name: "Send", disabled: false }).waitFor();
}

/** Types into whatever has the focus, which must be the message box. */
export async function say(page: Page, text: string): Promise<void> {
  await page.locator("#message:focus").waitFor();
  await idle(page);
  await page.keyboard.insertText(text);
  await page.keyboard.press("Enter");
}

/** Fails unless a reload shows just what is shown now. */
export async function sameAfterReload(page: Page): Promise<void> {
  await idle(page);
  const live = await log(page).innerText();
  await page.reload();
  await log(page).getByRole("article").first().waitFor();
  assert.equal(await log(page).innerText(), live);
}

export async function picture(page: Page, name: string): Promise<void> {
  if (!process.env.SCREENSHOTS) return;
  const inspecting = await page.getByRole("region", { name: "Inspector" }).isVisible();
  const size = page.viewportSize()!;
  for (const [suffix, viewport] of [
    ["", size],
    ["-narrow", narrow],
  ] as const) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}${suffix}-${colorScheme}.png`) });
    }
  }
  await page.setViewportSize(size);
  if (inspecting && size.width > narrow.width) await button(page, "Inspector").dispatchEvent("click"); // the narrow window has closed it
}

export const log = (page: Page) => page.getByRole("log");
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const box = (page: Page) => page.getByRole("textbox", { name: "Message" });
