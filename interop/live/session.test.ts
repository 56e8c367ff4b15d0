// What a thread's session adds to its turns, with each real coding agent: commands, modes, restarts and a remote editor.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { binary, startBridge } from "../bridge.ts";
import { until } from "../peer.ts";
import { contains, same } from "../scenarios/scenario.ts";
import { chosenAgents, newPlace, type RealAgent } from "./agents.ts";
import { Editor, type Loose } from "./editor.ts";
import { startModel } from "./model.ts";

process.env.PATIENCE_MS ??= "60000";
const model = await startModel();
after(() => model.close());

/** A bridge with one user, and the agent under the name "coder". */
async function serve(t: TestContext, agent: RealAgent, more: object = {}) {
  const place = await newPlace(model.url);
  const running = await agent.start(place);
  const tokens = join(place.root, "tokens");
  await writeFile(tokens, "alice alices-token\n");
  const config = { token_file: tokens, agents: { coder: { ...running.settings, cwd: place.project, ...more } } };
  let bridge = await startBridge(config);
  t.after(async () => {
    await bridge.stop();
    await running.close?.();
    if (process.env.SHOW_LOG) console.log(bridge.output());
    await rm(place.root, { recursive: true, force: true, maxRetries: 5 });
  });
  const request = (method: string, path: string, body?: object) =>
    fetch(bridge.url + path, {
      method,
      headers: { authorization: "Bearer alices-token", "content-type": "application/json" },
      ...(body && { body: JSON.stringify(body) }),
    });
  const get = async (path: string): Promise<Loose> => (await request("GET", `/admin/agents/coder${path}`)).json();
  const turn = async (thread: string, index: number, status: string) => {
    for (const deadline = Date.now() + Number(process.env.PATIENCE_MS); ; await sleep(100)) {
      const found = (await get(`/threads/${thread}`)).turns?.[index];
      if (found?.status === status) return found;
      const over = ["finished", "failed", "cancelled"].includes(found?.status);
      assert.ok(!over && Date.now() < deadline, `the turn is not ${status}: ${JSON.stringify(found)}`);
    }
  };
  return {
    get,
    turn,
    request,
    log: () => bridge.output(),
    has: (file: string) => existsSync(join(place.project, file)),
    path: (file: string) => join(place.project, file),
    /** Returns the stream that an AG-UI client gets, and its text. */
    async say(threadId: string, content: string, forwardedProps = {}) {
      const id = crypto.randomUUID();
      const input = { threadId, runId: id, messages: [{ id, role: "user", content }], forwardedProps };
      const stream = await (await request("POST", "/agents/coder/agui", input)).text();
      const events = [...stream.matchAll(/^data: (.*)/gm)].map(([, data]) => JSON.parse(String(data)));
      const deltas = events.filter(({ type }) => type === "TEXT_MESSAGE_CONTENT").map(({ delta }) => delta);
      return { stream, text: deltas.join("") };
    },
    /** Approves a turn's ask as the console does, and returns the turn once it has finished. */
    async approve(thread: string, index: number, pick?: (options: Loose[]) => string) {
      const [ask] = (await turn(thread, index, "paused")).asks;
      const answer = { approved: true, option: pick?.(ask.options) };
      const response = await request("POST", `/admin/agents/coder/threads/${thread}/asks/${ask.id}`, answer);
      assert.equal(response.status, 200, await response.text());
      return turn(thread, index, "finished");
    },
    /** An editor on another machine, whose command is the manual's. */
    editor() {
      const target = `coder=${bridge.url.replace("http", "ws")}/agents/coder/acp`;
      const env = { ...process.env, XDG_STATE_HOME: join(place.root, "laptop") };
      return new Editor([binary, "stdio", "--as", "acp", "--agent", target, "--token-file", tokens], place.home, env);
    },
    async restart() {
      bridge = await bridge.restart(config);
    },
  };
}

type Served = Awaited<ReturnType<typeof serve>>;

const settingOf = (session: Loose, wanted: string) =>
  session.options.find(({ category }: Loose) => category === wanted);
const valuesOf = (setting: Loose): string[] => setting.choices.map(({ value }: Loose) => value);

async function offersCommandsAndModes(served: Served, agent: RealAgent) {
  const session = await served.get("/session");
  const listed = session.commands.map(({ name }: Loose) => `/${name}`);
  assert.ok(listed.includes(agent.command), `${agent.command} is not among ${listed}`);
  const mode = settingOf(session, "mode");
  same(valuesOf(mode), [mode.value, agent.otherMode]);
  assert.ok(valuesOf(settingOf(session, "model")).includes(agent.second[0]));

  const first = await served.say("offer", "scene:say:first", { mode: agent.otherMode });
  contains(first.stream, "agentbridge.session");
  same(first.text, "You said first.");
  contains((await served.say("offer", "scene:say:no", { mode: "yolo" })).stream, "may not use it");

  const heard = model.heard.length;
  contains((await served.say("offer", agent.command)).stream, "RUN_FINISHED");
  assert.ok(!model.heard.slice(heard).some((body) => body.includes(`${agent.command}"`)), "the model got the command");
}

async function outlivesTheEditor(served: Served) {
  const opening = { cwd: "/on/the/laptop", mcpServers: [] };
  const first = served.editor();
  first.choose = () => undefined;
  await first.initialize();
  const { sessionId } = await first.call("session/new", opening);
  first.prompt(sessionId, "scene:shell:remote").catch(() => "the editor quits before the answer");
  await until("the editor is asked", () => first.heard.some(({ method }) => method === "session/request_permission"));
  await first.quit();

  await served.approve(sessionId, 0);
  assert.ok(served.has("remote"));

  const second = served.editor();
  try {
    await second.initialize();
    const { sessions } = await second.call("session/list", { cwd: opening.cwd });
    assert.ok(sessions.some((session: Loose) => session.sessionId === sessionId));
    await second.call("session/load", { sessionId, ...opening });
    assert.match(JSON.stringify(second.heard), /scene:shell:remote.*touch remote.*"completed".*Done\./);
    await second.prompt(sessionId, "scene:say:back");
    contains(second.said(), "You said back.");
  } finally {
    await second.quit();
  }
}

async function outlastsARestart(served: Served) {
  await served.say("restart", "scene:say:before");
  await served.say("restart", "scene:shell:restarted");
  await served.restart();
  assert.ok(!served.has("restarted"));
  await served.approve("restart", 1);
  assert.ok(served.has("restarted"));
}

for (const agent of chosenAgents()) {
  test(`the session of ${agent.name}`, async (t) => {
    const served = await serve(t, agent, { modes: [agent.otherMode] });
    await t.test("offers commands and modes to any client", () => offersCommandsAndModes(served, agent));
    await t.test("is deleted with its thread", async () => {
      assert.ok((await served.request("DELETE", "/admin/agents/coder/threads/offer")).ok);
      same((await served.say("offer", "scene:say:anew")).text, "You said anew.");
      assert.doesNotMatch(served.log() + model.heard.at(-1), /could not be deleted|You said first/);
    });
    await t.test("outlives a remote editor", () => outlivesTheEditor(served));
    if (agent.kind === "acp") await t.test("keeps an approval over a restart", () => outlastsARestart(served));
  });
}

const claude = chosenAgents().find(({ name }) => name === "claude");

if (claude) {
  test("Claude reports and asks between turns, and is not idle meanwhile", async (t) => {
    const served = await serve(t, claude, { idle_timeout: "1ms" });
    await served.say("build", "scene:background:built");
    const { messages } = await served.approve("build", 1);
    assert.ok(messages.every(({ role }: Loose) => role !== "user"));
    assert.match(JSON.stringify(messages), /The build has ended.*The build is green/);
    assert.ok(served.has("built"));
  });

  test("Claude is put back to what the config allows", async (t) => {
    const served = await serve(t, claude, { model: "haiku", models: ["haiku"], modes: ["plan"] });
    await served.say("model", "/model opus");
    await served.say("model", "scene:say:cheaply");
    contains(model.heard.at(-1), '"model":"claude-haiku');

    await served.say("mode", "scene:plan:it", { mode: "plan" });
    const planned = await served.approve("mode", 0, (options) => options.find((o) => o.allow && o.always).id);
    contains(JSON.stringify(planned), "put back");
    await served.say("mode", `scene:write:${served.path("unasked")}`);
    await served.turn("mode", 1, "paused");
    assert.ok(!served.has("unasked"));
  });

  test("Claude writes files unasked unless its mode is set, as the manual warns", async (t) => {
    const served = await serve(t, claude, { mode: undefined });
    await served.say("write", `scene:write:${served.path("unasked")}`);
    assert.ok(served.has("unasked"));
  });
}
