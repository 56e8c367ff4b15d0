// Approvals, questions, commands and options.
import assert from "node:assert/strict";
import { test } from "node:test";
import { box, button, log, open, picture, sameAfterReload, say } from "./page.ts";
import { base } from "./stage.ts";

test("an approval shows a command or a diff, with the agent's own options", async (t) => {
  const page = await open(t, `${base}#agent=coder`);
  const approval = page.getByRole("group", { name: "Approval" });
  await say(page, "Please fix the backoff");
  assert.equal(await approval.locator(".removed").innerText(), "-\treturn time.Second");
  assert.equal(await approval.locator(".added").innerText(), "+\treturn time.Second << n");
  assert.match((await approval.getByRole("button").allInnerTexts()).join("|"), /^Reject\|Always allow.*\|Allow$/);
  await button(page, "Inspector").click();
  await picture(page, "diff");
  await button(page, "Allow").click();
  await log(page).getByText("You chose once.").waitFor();

  await say(page, "Now test it");
  assert.equal(await approval.locator(".command").innerText(), "go test ./... -run 'Retry*' && rm -rf *.out");
  await approval.getByText('"timeout": 120').waitFor();
  await picture(page, "command");
  await button(page, "Reject").click();
  await log(page).getByText("You chose no.").waitFor();
  await sameAfterReload(page);
  assert.deepEqual(await log(page).locator(".call .state").allInnerTexts(), ["Done", "Denied"]);
});

test("an answer has the type that the question wants, and both outlast a reload", async (t) => {
  const page = await open(t, `${base}#agent=release`);
  await say(page, "Send a parcel");
  await page.getByRole("textbox", { name: "Answer" }).fill("90210");
  await page.keyboard.press("Enter");
  await log(page).getByText('The code is "90210".').waitFor();
  await sameAfterReload(page);
  await log(page).getByText("Which ZIP code?").waitFor();
  await log(page).locator(".answered", { hasText: "90210" }).waitFor();
});

test("a question is a form with its choices", async (t) => {
  const page = await open(t, `${base}#agent=coder`);
  await say(page, "Add a database");
  await button(page, "Inspector").click();
  await page.getByRole("radio", { name: "SQLite" }).check();
  await page.getByRole("checkbox", { name: "metrics" }).check();
  await page.getByRole("spinbutton", { name: "Replicas" }).fill("2");
  await picture(page, "form");
  await button(page, "Answer").click();
  const reply = JSON.parse(await log(page).locator(".prose code", { hasText: "accept" }).innerText());
  assert.deepEqual(reply, { action: "accept", content: { engine: "lite", extras: ["metrics"], replicas: 2 } });
});

test("commands, modes and options are there before the first message, and hold after a reload", async (t) => {
  const page = await open(t, `${base}#agent=coder`);
  await button(page, "Inspector").click();
  await page.getByRole("combobox", { name: "Mode" }).selectOption("Plan");
  await page.getByRole("combobox", { name: "Effort" }).selectOption("High");
  const modes = await page.getByRole("combobox", { name: "Mode" }).locator("option").allTextContents();
  assert.deepEqual(
    modes.map((mode) => mode.trim()),
    ["Ask", "Plan"],
  );
  await box(page).fill("/");
  await page.getByRole("option", { name: "/compact", selected: true }).waitFor();
  await picture(page, "commands");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await say(page, "main");
  await log(page).getByText("Heard /review main, in plan mode with high effort.").waitFor();

  await page.reload();
  await page.locator("option:checked", { hasText: "Plan" }).waitFor({ state: "attached" });
  await say(page, "again");
  await log(page).getByText("Heard again, in plan mode with high effort.").waitFor();
});
