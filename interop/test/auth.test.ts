// Two bridges and a real issuer: the inner one demands tokens, and the outer one signs in to it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as mcp from "@modelcontextprotocol/client";
import * as client0 from "a2a-0/client";
import * as client1 from "a2a-1/client";
import { binary, logged, startBridge } from "../bridge.ts";
import { machine, signIn, startBrowser, startIssuer } from "../issuer.ts";
import { listen, until } from "../peer.ts";

const [issuer, browser] = await Promise.all([startIssuer(), startBrowser()]);
const inner = await startBridge({
  issuer: issuer.url,
  log_level: "debug",
  agents: { demo: { target: "demo:", allow: { scopes: ["agents"] } } },
});
const folder = await mkdtemp(join(tmpdir(), "agentbridge-logins-"));
const demo = `${inner.url}/agents/demo`;
const document = "https://bridge.example/oauth/client.json";
const config = {
  public_url: new URL(document).origin,
  logins: folder,
  log_level: "debug",
  agents: {
    code: `agui:${demo}/agui`,
    device: `a2a:${demo}`,
    tool: { target: `mcp:${inner.url}/mcp#delegate_task`, argument: "task", arguments: { agent_name: "demo" } },
    described: { target: `agui:${demo}/agui`, oauth: { client_metadata_url: document } },
    daemon: { target: `aisdk:${demo}/aisdk`, oauth: { grant: "client_credentials", issuer: issuer.url, ...machine } },
  },
};
await writeFile(join(folder, "config.yaml"), JSON.stringify(config));
const outer = await startBridge(config);
let printed = "";

after(async () => {
  await Promise.all([browser.close(), inner.stop(), outer.stop(), rm(folder, { recursive: true })]);
  issuer.close();
});

/** Runs a command, with a person who opens the link that it prints. Returns the page that they end on. */
async function command(user: string | undefined, ...args: string[]): Promise<string | undefined> {
  const child = spawn(binary, [...args, "--config", join(folder, "config.yaml")]);
  const closed = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  try {
    const link = () => /^ +(http\S+)\n/m.exec(output)?.[1];
    await until("it prints a link or ends", () => link() ?? child.exitCode !== null);
    const page = user && link() ? await signIn(browser, link()!, user) : undefined;
    await until(`it ends; the browser shows ${page?.text}`, () => child.exitCode !== null);
    await closed;
    assert.equal(child.exitCode, 0, output);
    return page?.text;
  } finally {
    child.kill();
    printed += output;
  }
}

async function say(agent: string): Promise<string> {
  const messages = [{ id: "m", role: "user", content: "Hello" }];
  const body = JSON.stringify({ threadId: randomUUID(), runId: "r", messages });
  const reply = await (await fetch(`${outer.url}/agents/${agent}/agui`, { method: "POST", body })).text();
  printed += reply;
  return reply;
}

async function health(agent: string): Promise<string> {
  const list = (await (await fetch(`${outer.url}/admin/agents`)).json()) as { agents: { name: string; health: {} }[] };
  return JSON.stringify(list.agents.find(({ name }) => name === agent)?.health);
}

const answered = /count_words/;

test("the code flow registers, signs in, refreshes once for many calls, and signs out", async () => {
  assert.match(await health("code"), /unavailable.*agentbridge login code --config/);
  assert.match(await say("code"), /agentbridge login code/);

  issuer.life = 2;
  assert.match((await command("alice", "login", "code", "--no-browser")) ?? "", /signed in/);
  await sleep(2000);
  assert.match(await say("code"), answered); // which rotates the refresh token
  const refreshes = () => issuer.grants.filter((grant) => grant === "refresh_token").length;
  const before = refreshes();
  issuer.life = 3600;
  await sleep(2000);
  for (const reply of await Promise.all(Array.from({ length: 8 }, () => say("code")))) assert.match(reply, answered);
  assert.ok(before > 0);
  assert.equal(refreshes(), before + 1);
  assert.match(await health("code"), /"available"/);
  await logged(inner, /"principal":"alice"/);

  await command(undefined, "logout", "code");
  assert.equal(issuer.revocations, 1);
  assert.match(await say("code"), /agentbridge login code/);
});

test("the device flow signs in to an agent that has a card", async () => {
  assert.match(await health("device"), /unavailable.*agentbridge login device/);
  await command("bob", "login", "device", "--device");
  assert.match(await say("device"), answered);
  assert.match(await health("device"), /"available"/);
  await logged(inner, /"principal":"bob"/);
});

test("the bridge's metadata document stands in for a registration", async () => {
  issuer.documents.set(document, `${outer.url}/oauth/client.json`);
  await command("erin", "login", "described", "--no-browser");
  assert.ok(printed.includes(`client_id=${encodeURIComponent(document)}`));
  assert.match(await say("described"), answered);
});

test("client credentials need no person", async () => {
  assert.match(await say("daemon"), answered);
  await logged(inner, /"principal":"machine"/);
});

test("A2A's official clients read the scheme from the card", async () => {
  for (const sdk of [client0, client1]) {
    const card = await new sdk.DefaultAgentCardResolver().resolve(`${demo}/`);
    assert.match(JSON.stringify(card.securitySchemes?.issuer), /"openIdConnectUrl":"[^"]*openid-configuration"/);
  }
});

test("MCP's official client signs in by itself", async (t) => {
  const back = await listen((_, response) => response.end("back"));
  t.after(back.close);
  const kept: { client?: mcp.StoredOAuthClientInformation; tokens?: mcp.StoredOAuthTokens } = {};
  let verifier = "";
  let returned = new URLSearchParams();
  const authProvider: mcp.OAuthClientProvider = {
    redirectUrl: back.url,
    clientMetadata: { redirect_uris: [back.url], token_endpoint_auth_method: "none" },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => verifier,
    saveCodeVerifier: (value) => void (verifier = value),
    redirectToAuthorization: async (url) =>
      void (returned = (await signIn(browser, url.href, "carol")).url.searchParams),
  };
  const transport = () => new mcp.StreamableHTTPClientTransport(new URL(`${demo}/mcp`), { authProvider });
  const client = () => new mcp.Client({ name: "test", version: "1" });

  const refused = transport();
  await assert.rejects(client().connect(refused), mcp.UnauthorizedError);
  await refused.finishAuth(returned);
  const signedIn = client();
  await signedIn.connect(transport());
  t.after(() => signedIn.close());
  const result = await signedIn.callTool({ name: "delegate_task", arguments: { agent_name: "demo", task: "Hello" } });
  assert.match(JSON.stringify(result.content), /I am the agentbridge demo/);
  await logged(inner, /"principal":"carol"/);
});

test("login works for an MCP server", async () => {
  assert.match(await health("tool"), /unavailable.*agentbridge login tool/);
  await command("dave", "login", "tool", "--no-browser");
  assert.match(await say("tool"), /scripted/);
  await logged(inner, /"principal":"dave"/);
});

test("no token is printed, shown or stored", async () => {
  const everything = [printed, inner.output(), outer.output(), await inner.stored(), await outer.stored()];
  assert.ok(issuer.secrets.length > 1);
  for (const secret of issuer.secrets) assert.ok(!everything.some((text) => text.includes(secret)));
});
