// The React components of assistant-ui and CopilotKit, in a browser.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, test, type TestContext } from "node:test";
import type { Page } from "playwright-core";
import { startCopilotRuntime } from "../clients/copilotkit.ts";
import { startBrowser } from "../issuer.ts";
import { conversation, decisions, openPage, servePage, serveScript } from "./stage.ts";

const [assistantUI, copilotKit, browser] = await Promise.all([
  servePage("pages/assistant-ui.tsx"),
  servePage("pages/copilotkit.tsx"),
  startBrowser(),
]);
after(() => browser.close());
const bridge = await serveScript({ allow_origins: [assistantUI, copilotKit] });

describe("assistant-ui", () => {
  const open = (t: TestContext) => openPage(t, browser, `${assistantUI}/?api=${bridge.url}/agents/a/aisdk`);
  async function say(page: Page, text: string): Promise<void> {
    await page.getByRole("textbox").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  }

  test("the agent gets the page's instructions and tool", async (t) => {
    const [page, { cue, journal }] = [await open(t), conversation()];
    await say(page, cue("client-tool"));
    await page.getByText("You are in Lisbon.").waitFor();
    assert.deepEqual(journal.runs[0]?.tools, ["locate"]);
    assert.match(journal.runs[0]?.instructions ?? "", /Answer in one line/);
  });

  for (const { button, reply, removed } of decisions) {
    test(button, async (t) => {
      const [page, { cue, journal }] = [await open(t), conversation()];
      await say(page, cue("approval"));
      await page.getByRole("button", { name: button }).click();
      await page.getByText(reply).waitFor();
      assert.deepEqual(journal.removed, removed);
      assert.deepEqual(journal.runs[0]?.texts, [cue("approval")]);
    });
  }
});

const agent = `${bridge.url}/agents/a/agui`;
const runtime = await startCopilotRuntime(agent);
after(runtime.close);

for (const [way, query] of Object.entries({
  "through its runtime": `runtime=${runtime.url}`,
  "with no runtime": `agent=${agent}`,
})) {
  test(`CopilotKit ${way}: text, a frontend tool, an approval and a refusal, with reloads`, async (t) => {
    for (const { button, reply, removed } of decisions) {
      const page = await openPage(t, browser, `${copilotKit}/?${query}&thread=${randomUUID()}`);
      const { cue, journal } = conversation();
      const say = async (scene: string, expected: string) => {
        await page.getByRole("textbox").fill(cue(scene));
        await page.locator('[data-testid="copilot-send-button"]:enabled:has(.lucide-arrow-up)').click();
        await page.getByText(expected).waitFor();
      };
      await say("hello", "You said hello.");
      await say("client-tool", "You are in Lisbon.");
      await say("approval", button);
      await page.reload();
      await page.getByRole("button", { name: button }).click();
      await page.getByText(reply).waitFor();
      await page.reload();
      await page.getByText(reply).waitFor();
      for (const text of ["You said hello.", "You are in Lisbon."]) assert.equal(await page.getByText(text).count(), 1);
      await say("thanks", "You said thanks.");
      assert.deepEqual([journal.removed, journal.runs.length], [removed, 6]);
    }
  });
}
