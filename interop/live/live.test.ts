// Real coding agents, offline against a scripted model, from a client of each web protocol.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { logged, startBridge } from "../bridge.ts";
import { a2a1Client } from "../clients/a2a.ts";
import { acpClient } from "../clients/acp.ts";
import { agui1Client } from "../clients/agui.ts";
import { aisdkClient } from "../clients/aisdk.ts";
import type { App, Chat, Client } from "../clients/client.ts";
import { mcp2026Client } from "../clients/mcp.ts";
import { Wire } from "../clients/wire.ts";
import { until } from "../peer.ts";
import { contains, same } from "../scenarios/scenario.ts";
import { chosenAgents, modules, newPlace, version, type RealAgent } from "./agents.ts";
import { startModel } from "./model.ts";

process.env.PATIENCE_MS ??= "60000";
const model = await startModel();
after(() => model.close());
const page = aisdkClient(7);
const clients = [page, agui1Client, a2a1Client];

interface Stage {
  agent: RealAgent;
  chat: Chat;
  /** A word that no other conversation has. */
  word: string;
  path(file: string): string;
}

async function says(chat: Chat, word: string): Promise<void> {
  await chat.send(`scene:say:${word}`);
  const { text, error } = chat.seen();
  same({ text, error }, { text: `You said ${word}.` });
}

/** Checks that the user is shown exactly these commands, and that none has run. */
function asked({ chat, path }: Stage, ...files: string[]): void {
  const { asks, error } = chat.seen();
  const shown = asks.map(({ call }) => /touch (\w+)/.exec(JSON.stringify(call?.input))?.[1]);
  same({ error, shown: shown.toSorted() }, { shown: files });
  for (const file of files) assert.ok(!existsSync(path(file)), `${file} was made before the answer`);
}

function settled({ chat }: Stage): void {
  const { asks, error } = chat.seen();
  same({ asks, error }, { asks: [] });
}

const scenes: Record<string, (stage: Stage) => Promise<void>> = {
  async text({ chat, word }) {
    await says(chat, word);
    contains(chat.seen().reasoning, "Let me think.");
  },
  async "second-turn"({ chat, word }) {
    await says(chat, word);
    await says(chat, `${word}again`);
    remembers(word);
  },
  async approval(stage) {
    const { chat, word, path } = stage;
    await chat.send(`scene:shell:${word}`);
    asked(stage, word);
    await chat.answer(true);
    settled(stage);
    same([existsSync(path(word)), chat.seen().text], [true, "Done."]);
  },
  async denial(stage) {
    const { chat, word, path } = stage;
    await chat.send(`scene:shell:${word}`);
    await chat.answer(false);
    settled(stage);
    await says(chat, `${word}again`);
    assert.ok(!existsSync(path(word)));
  },
  async "approvals-together"(stage) {
    const { agent, chat, word, path } = stage;
    const [a, b] = [`${word}a`, `${word}b`];
    await chat.send(`scene:shells:${word}`);
    const approved = /touch (\w+)/.exec(JSON.stringify(chat.seen().asks.at(-1)?.call))?.[1];
    if (agent.oneAtATime) {
      await chat.answer(true);
      await chat.answer(false);
    } else {
      asked(stage, a, b);
      await chat.answer(false, true);
    }
    settled(stage);
    same(
      [a, b].filter((file) => existsSync(path(file))),
      [approved],
    );
  },
  async cancel({ chat, word }) {
    const turn = chat.send(`scene:hang:${word}`);
    await until("the first words show", () => chat.seen().text.startsWith("So far"));
    await chat.cancel();
    await turn;
    await until("the agent hangs up on its model", () => model.dropped.some((body) => body.includes(word)));
    await says(chat, `${word}again`);
  },
  async failure({ chat, word }) {
    await chat.send(`scene:fail:${word}`);
    contains(chat.seen().error, "the model refuses");
    await says(chat, `${word}again`);
  },
};

/** Checks that the agent's own session, and no transcript of the bridge's, gave the model the earlier turn. */
function remembers(word: string): void {
  const request = String(model.heard.findLast((body) => body.includes(`${word}again`)));
  contains(request, `You said ${word}.`);
  assert.doesNotMatch(request, /The conversation so far, for context/);
}

function alive(pid: number): boolean {
  try {
    return process.kill(pid, 0) && !/\) Z /.test(existsSync("/proc") ? readFileSync(`/proc/${pid}/stat`, "utf8") : "");
  } catch {
    return false;
  }
}

let count = 1000;

for (const agent of chosenAgents()) {
  test(agent.name, async (t) => {
    const place = await newPlace(model.url);
    const { root } = place;
    const running = await agent.start(place);
    const settings = { ...running.settings, cwd: place.project };
    const bridge = await startBridge({
      agents: {
        coder: settings,
        brief: { ...settings, idle_timeout: "1ms" },
        plain: { ...settings, approvals: "text" },
        ruled: { ...settings, policy: [{ kind: "execute", action: "allow" }] },
      },
    });
    t.after(async () => {
      await bridge.stop();
      await running.close?.();
      if (process.env.SHOW_LOG) console.log(bridge.output());
      await rm(root, { recursive: true, force: true, maxRetries: 5 });
    });

    const play = (name: string, client: Client, run: (stage: Stage) => Promise<void>, as = "coder", app: App = {}) =>
      t.test(`${client.name} ${name}`, { timeout: 90_000 }, async () => {
        const chat = await client.open(`${bridge.url}/agents/${as}${client.route}`, new Wire(), app);
        await run({ agent, chat, word: `w${count++}`, path: (file) => join(place.project, file) }).finally(chat.close);
      });

    for (const client of clients) {
      for (const [name, scene] of Object.entries(scenes)) {
        const before = (await readFile(place.tape, "utf8")).length;
        await play(name, client, scene);
        if (!process.env.RECORD || client !== page || name === "second-turn") continue;
        const tape = await readFile(place.tape, "utf8");
        // An ACP agent says its name once, and the decoder goes by that.
        const greeting = agent.kind === "acp" && before > 0 ? tape.slice(0, tape.indexOf("\n") + 1) : "";
        await record(
          agent,
          name,
          (greeting + firstTurn(tape.slice(before))).replaceAll(root, "").replaceAll(modules, "/"),
        );
      }
    }

    for (const client of [acpClient, mcp2026Client]) await play("approval", client, scenes.approval ?? assert.fail());
    await play("a cancel stops a running command", page, async ({ chat, word, path }) => {
      await chat.send(`scene:sleep:${word}`);
      const turn = chat.answer(true);
      const pid = () => (existsSync(path(word)) ? Number(readFileSync(path(word), "utf8")) : 0);
      await until("the command runs", pid);
      await chat.cancel();
      await turn;
      await until("the command has ended", () => !alive(pid()));
      await says(chat, `${word}again`);
    });
    await play("a change to a file is shown before it is made", page, async ({ chat, word, path }) => {
      await chat.send(`scene:write:${path(word)}`);
      for (const part of [word, "hello"]) contains(JSON.stringify(chat.seen().asks[0]?.call?.input), part);
      assert.ok(!existsSync(path(word)));
      await chat.answer(true);
      same([await readFile(path(word), "utf8"), chat.seen().text], ["hello\n", "Done."]);
    });
    await play("an ignored approval runs nothing", page, async ({ chat, word, path }) => {
      await chat.send(`scene:shell:${word}`);
      await says(chat, `${word}again`);
      assert.ok(!existsSync(path(word)));
    });
    const [picked, known] = agent.second;
    const pick = async ({ chat, word }: Stage) => {
      await says(chat, word);
      assert.match(String(model.heard.at(-1)), new RegExp(`"model":"${known}"|/models/${known}:`));
    };
    await play("a request picks the model", page, pick, "coder", { properties: { model: picked } });
    if (agent.asksQuestions) {
      await play("a question", agui1Client, async ({ chat, word }) => {
        await chat.send(`scene:question:${word}`);
        contains(chat.seen().asks[0]?.prompt, "Which colour?");
        await chat.answer("mauve");
        contains(model.heard.at(-1), "mauve");
      });
      for (const reply of ["Blue", "2"]) {
        const inWords = async ({ chat, word }: Stage) => {
          await chat.send(`scene:question:${word}`);
          assert.match(chat.seen().text, /Which colour\?[^]*1\. Red[^]*2\. Blue/);
          await chat.send(reply);
          same(chat.seen().text, "Done.");
          assert.match(String(model.heard.at(-1)), /(Which colour\?|Colour)[\\"*=: ]+Blue/);
        };
        await play(`a question in words, answered with ${reply}`, page, inWords, "plain");
      }
    }
    const allowed = async (stage: Stage) => {
      await stage.chat.send(`scene:shell:${stage.word}`);
      settled(stage);
      assert.ok(existsSync(stage.path(stage.word)));
      await logged(bridge, /"kind":"execute","verdict":"granted"/);
    };
    await play("policy allows a command, and logs that", page, allowed, "ruled");
    const reopens = async ({ chat, word }: Stage) => {
      await says(chat, word);
      if (!running.close) await logged(bridge, /"brief".*process ended/);
      await says(chat, `${word}again`);
      remembers(word);
    };
    await play("a thread reopens in a new process", page, reopens, "brief");
  });
}

/** Cuts a tape after the line that ends its first turn. */
function firstTurn(tape: string): string {
  const end =
    /"stopReason".*\n|^\{"jsonrpc":"2.0","id":\d+,"error".*\n|"turn\/completed".*\n|"busy"[^]*?"session\.idle".*\n\n/m;
  const found = end.exec(tape) ?? assert.fail("the turn has no end on the tape");
  return tape.slice(0, found.index + found[0].length);
}

async function record(agent: RealAgent, scene: string, reply: string): Promise<void> {
  const folder = new URL(`../../fixtures/${agent.kind}/${agent.name}-${version(agent)}/`, import.meta.url);
  await mkdir(folder, { recursive: true });
  reply = reply.replaceAll(/^.*"(availableCommands|configOptions|installationId)".*\n/gm, "");
  await writeFile(new URL(`${scene}.${agent.kind === "opencode" ? "sse" : "ndjson"}`, folder), reply);
}
