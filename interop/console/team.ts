// The inbox, usage, the audit trail, and signing in at an issuer.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startBridge } from "../bridge.ts";
import { startIssuer } from "../issuer.ts";
import { button, log, open, picture, say } from "./page.ts";
import { base, post } from "./stage.ts";

test("a notice's link opens the inbox, where an ask is answered, and the trail and usage show it", async (t) => {
  await post("coder", "backoff", "Please fix the backoff", "carol");
  const page = await open(t, `${base}#view=inbox`, "carols-token");
  const titled = (title: string) =>
    page.waitForFunction((wanted) => Reflect.get(globalThis, "document").title === wanted, title);
  await titled("(1) Inbox · agentbridge");
  await post("release", "ship", "Is v2.4.0 ready to ship?", "carol");
  await titled("(2) Inbox · agentbridge");
  await picture(page, "inbox");
  await button(page, "Allow").dblclick({ delay: 100 });
  await titled("(1) Inbox · agentbridge");
  await button(page, "Deny").click();
  await page.getByText("Nothing waits for you").waitFor();
  await page.goto(`${base}#agent=coder&thread=backoff`);
  await log(page).getByText("You chose once.").waitFor();

  await page.getByRole("link", { name: "Audit trail" }).click();
  await page.locator("summary", { hasText: "deploy" }).getByText("Declined").waitFor();
  assert.equal(await page.locator(".audit summary").count(), 2);

  await post("coder", "other", "Hello", "bob");
  const operator = await open(t, `${base}#view=usage`, "olives-token");
  await operator.getByRole("row", { name: "carol coder 1,200 34 1,234" }).waitFor();
  await operator.getByRole("row", { name: "bob coder" }).waitFor();
  await picture(operator, "usage");
  await operator.getByRole("link", { name: "Audit trail" }).click();
  await operator.locator("summary", { hasText: "by carol · coder" }).click();
  await picture(operator, "audit");

  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByRole("row", { name: "coder 1,200 34 1,234" }).waitFor();
  assert.equal(await page.getByRole("row").count(), 2);
});

test("with an issuer, the user signs in there, comes back to the same place, and stays signed in", async (t) => {
  // A native client's address on loopback may have any port, which the bridge has yet to pick.
  const issuer = await startIssuer({
    client_id: "console",
    application_type: "native",
    token_endpoint_auth_method: "none",
    grant_types: ["authorization_code", "refresh_token"],
    redirect_uris: ["http://127.0.0.1/"],
  });
  t.after(() => issuer.close());
  const bridge = await startBridge({
    issuer: issuer.url,
    console_client_id: "console",
    agents: { demo: { target: "demo:", allow: { scopes: ["agents"] } } },
  });
  t.after(() => bridge.stop());
  issuer.life = 20; // so short that it is due for renewal at once

  const page = await open(t, `${bridge.url}/#agent=demo&thread=kept`, null, issuer.url, "https://fonts.googleapis.com");
  await page.locator("#issuer").waitFor();
  await picture(page, "issuer");
  const asking = page.waitForRequest((sent) => sent.url().startsWith(`${issuer.url}/auth?`));
  await page.keyboard.press("Enter");
  assert.equal(new URL((await asking).url()).searchParams.get("code_challenge_method"), "S256");
  await page.getByText("Cancel").click();
  await page.getByRole("alert").getByText("The issuer refused").waitFor();

  await page.locator("#issuer").click();
  await page.fill("[name=login]", "erin");
  await page.fill("[name=password]", "any");
  await button(page, "Sign-in").click();
  await button(page, "Continue").click();
  await say(page, "Hello");
  await button(page, "Approve").waitFor();
  assert.equal(page.url(), `${bridge.url}/#agent=demo&thread=kept`);
  assert.deepEqual([...new Set(issuer.grants)], ["authorization_code", "refresh_token"]);
  assert.equal(issuer.revocations, 0, "a refresh token was used twice");
});
