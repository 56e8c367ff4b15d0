// What an editor does beside prompting: it starts the bridge on stdio, and lists and loads sessions.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { after, describe, test } from "node:test";
import * as acp from "@agentclientprotocol/sdk/unstable";
import { agui1Agent } from "../agents/agui.ts";
import { binary, startBridge } from "../bridge.ts";
import { acpClient, openEditor, socketTo } from "../clients/acp.ts";
import { aisdkClient } from "../clients/aisdk.ts";
import type { Client } from "../clients/client.ts";
import { scenarios } from "../scenarios/index.ts";
import { Play, same } from "../scenarios/scenario.ts";

const running = await agui1Agent.start();
const bridge = await startBridge({ agents: { a: `agui:${running.target}` } });
const exits: Promise<unknown[]>[] = [];
after(() => Promise.all([bridge.stop(), running.close()]));

/** Each conversation has a process of its own, on the store of the daemon. */
const onStdio: Client = {
  ...acpClient,
  async open(_, wire, app) {
    const args = ["stdio", "--as", "acp", "--data", bridge.data, "--agent", `a=agui:${running.target}`];
    const child = spawn(binary, args, { stdio: ["pipe", "pipe", "ignore"] });
    let output = "";
    child.stdout.on("data", (chunk) => (output += chunk));
    exits.push(once(child, "close").then(([status]) => [status, output]));
    const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
    return { ...(await openEditor(() => stream, wire, app)), close: () => child.stdin.end() };
  },
};

describe("stdio --as acp, several at once beside a daemon", { concurrency: 3 }, () => {
  const chosen =
    /^(text|tool|attachments|large-attachment|failure|turns|cancel|approval|denial|approvals-together|question)$/;
  for (const scenario of scenarios.filter(({ name }) => chosen.test(name))) {
    test(scenario.name, { timeout: 30_000 }, async () => void (await Play.run(scenario, onStdio, agui1Agent, "")));
  }
});

test("each wrote nothing but protocol, and ended with its input", async () => {
  assert.equal(exits.length, 11);
  for (const [status, output] of await Promise.all(exits)) {
    assert.equal(status, 0);
    for (const line of String(output).trimEnd().split("\n")) assert.equal(JSON.parse(line).jsonrpc, "2.0");
  }
});

test("an editor lists and loads a conversation that a web page had", async () => {
  const page = aisdkClient(7);
  const run = async (play: Play) => void [await play.say("listed"), await play.say("tool")];
  await Play.run({ name: "history", title: "", run }, page, agui1Agent, `${bridge.url}/agents/a${page.route}`, 900);

  const replayed: string[] = [];
  const editor = acp
    .client()
    .onNotification("session/update", ({ params: { update } }) => {
      const { content, name, status } = update as { content?: { text?: string }; name?: string; status?: string };
      const shown = content?.text ?? name ?? status;
      if (shown) replayed.push(`${update.sessionUpdate}: ${shown}`);
    })
    .connect(socketTo(`${bridge.url}/agents/a/acp`));
  after(() => editor.close());
  await editor.agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  const { sessions } = await editor.agent.request("session/list", {});
  const { sessionId } = sessions.find(({ title }) => title === "listed #900") ?? assert.fail("it is not listed");
  await editor.agent.request("session/load", { sessionId, cwd: "/", mcpServers: [] });
  same(replayed, [
    "user_message_chunk: listed #900",
    "agent_message_chunk: You said listed.",
    "user_message_chunk: tool #900",
    "agent_message_chunk: Looking. ",
    "tool_call: weather",
    "tool_call_update: completed",
    "agent_message_chunk: It is mild.",
  ]);
});

test("an approval outlives the editor's connection", async () => {
  const run = async (play: Play) => {
    await play.say("approval");
    play.chat.close();
    await play.chat.resume?.();
    await play.chat.answer(true);
    same([play.seen().text, play.journal.removed], ["Removed a.txt.", ["a.txt"]]);
  };
  await Play.run({ name: "reload", title: "", run }, acpClient, agui1Agent, `${bridge.url}/agents/a/acp`);
});
