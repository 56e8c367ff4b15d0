// The recipe in examples/team, as it is shipped: two users of Gemini CLI under bubblewrap, on two replicas.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac, randomBytes } from "node:crypto";
import { cpSync, existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { binary, startBridge, type Bridge } from "../bridge.ts";
import { listen, until } from "../peer.ts";
import { modules, realAgents } from "./agents.ts";
import { startModel } from "./model.ts";
import { startPostgres } from "./postgres.ts";

process.env.PATIENCE_MS ??= "90000";

interface Notice {
  type: string;
  data: { principal: string; agent: string; thread: string; ask?: string; outcome?: string; link: string };
}

/** A webhook that keeps the notices whose signature is good. */
async function startReceiver(t: TestContext): Promise<Notice[]> {
  const key = randomBytes(32);
  const notices: Notice[] = [];
  const { url, close } = await listen(async (request, response) => {
    const { "webhook-id": id, "webhook-timestamp": time, "webhook-signature": signature } = request.headers;
    const body = await text(request);
    const expected = createHmac("sha256", key).update(`${id}.${time}.${body}`).digest("base64");
    if (signature === `v1,${expected}`) notices.push(JSON.parse(body) as Notice);
    response.end();
  });
  t.after(close);
  Object.assign(process.env, { NOTIFY_URL: url, NOTIFY_SECRET: `whsec_${key.toString("base64")}` });
  return notices;
}

/** Lays out the team's folder as the manual does. Its repository has a job that reports what it can reach. */
async function setUp(team: string, model: string): Promise<void> {
  cpSync(fileURLToPath(new URL("../../examples/team", import.meta.url)), team, { recursive: true });
  writeFileSync(join(team, "tokens"), "alice alices-token\nbob bobs-token\nolga olgas-token\n");
  const repository = join(team, "repository");
  mkdirSync(repository);
  writeFileSync(
    join(repository, "job.sh"),
    `exec > report.txt 2>/dev/null
git branch --show-current
find ${team} -type f ! -path "$PWD/*"
env | grep -e whsec_ -e postgres://
touch /repository/changed && echo wrote the repository
exit 0`,
  );
  const git = (...args: string[]) => execFileSync("git", ["-C", repository, ...args]);
  git("init", "--quiet", "--initial-branch=main");
  git("add", ".");
  git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Add a job");

  // Each home gets the settings that keep the agent offline.
  for (const user of ["alice", "bob"]) {
    const home = join(team, "users", user, "home");
    await realAgents.find(({ name }) => name === "gemini-cli")?.start({ home, model, project: "", tape: "" });
  }
  Object.assign(process.env, {
    TEAM: team,
    SANDBOX_PROGRAMS: `${dirname(dirname(process.execPath))}:${modules}`,
    PATH: `${join(modules, ".bin")}:${dirname(process.execPath)}:${process.env.PATH}`,
    GEMINI_API_KEY: "dummy",
    GOOGLE_GEMINI_BASE_URL: model,
    METADATA_SERVER_DETECTION: "none",
    HTTP_PROXY: model,
    HTTPS_PROXY: model,
    NO_PROXY: "127.0.0.1,localhost",
  });
}

function as(user: string, bridge: Bridge) {
  const send = (method: string, path: string, body?: object, signal?: AbortSignal) =>
    fetch(bridge.url + path, {
      method,
      signal,
      headers: { authorization: `Bearer ${user}s-token`, "content-type": "application/json" },
      ...(body && { body: JSON.stringify(body) }),
    });
  return {
    status: async (method: string, path: string, body?: object) => (await send(method, path, body)).status,
    list: async (path: string, member: string) =>
      ((await (await send("GET", path)).json()) as Record<string, Record<string, unknown>[]>)[member],
    say: (threadId: string, content: string, signal?: AbortSignal) => {
      const id = crypto.randomUUID();
      const messages = [{ id, role: "user", content }];
      return send("POST", "/agents/coder/agui", { threadId, runId: id, messages }, signal);
    },
  };
}

test("one user's job is approved from the inbox, and another user has no part in it", async (t) => {
  const team = realpathSync(mkdtempSync(join(tmpdir(), "agentbridge-team-")));
  const [model, postgres, notices] = await Promise.all([startModel(), startPostgres(), startReceiver(t)]);
  const replicas: Bridge[] = [];
  t.after(async () => {
    await Promise.all(replicas.map((replica) => replica.stop()));
    model.close();
    postgres.stop();
    rmSync(team, { recursive: true });
  });
  await setUp(team, model.url);
  process.env.STORE = postgres.url;
  const config = join(team, "agentbridge.yaml");
  const [first, second] = [await startBridge(config), await startBridge(config)];
  replicas.push(first, second);
  const [alice, bob, olga] = [as("alice", second), as("bob", second), as("olga", first)];
  const noticed = async (principal: string, type: string) => {
    const find = () => notices.find((n) => n.type === `agentbridge.${type}` && n.data.principal === principal);
    await until(`${principal} is told of ${type}`, find);
    return find()?.data;
  };
  const reportOf = (user: string) => globSync(join(team, "users", user, "threads/*/report.txt"));

  // Alice starts a job on the first replica, and leaves. Bob starts one under the same thread id, and stays.
  const leaving = new AbortController();
  await as("alice", first).say("job", "scene:script:job", leaving.signal);
  leaving.abort();
  assert.match(await (await bob.say("job", "scene:shell:bobs")).text(), /interrupt/);
  const opened = await noticed("alice", "ask.opened");
  assert.equal(opened?.link, "http://127.0.0.1:8787/#view=inbox");
  assert.doesNotMatch(JSON.stringify(notices), /scene|job\.sh|bobs/);

  // Bob's answer, for always, reaches only his own ask, though that has the same id.
  const thread = "/admin/agents/coder/threads/job";
  const ask = `${thread}/asks/${opened?.ask}`;
  assert.doesNotMatch(JSON.stringify(await bob.list("/admin/asks", "asks")), /job\.sh/);
  assert.equal(await bob.status("POST", `${ask}?principal=alice`, { approved: true, option: "proceed_always" }), 200);
  await noticed("bob", "run.ended");
  assert.equal(globSync(join(team, "users/bob/threads/*/bobs")).length, 1);
  assert.equal(await bob.status("POST", `${thread}/stop?principal=alice`), 403);
  assert.equal(await bob.status("DELETE", `${thread}?principal=alice`), 403);
  assert.equal(await bob.status("GET", "/admin/audit?principal=alice"), 403);
  assert.deepEqual(reportOf("alice"), []);

  // Alice approves through the other replica, once.
  assert.match(JSON.stringify(await alice.list("/admin/asks", "asks")), /sh job\.sh/);
  assert.equal(await alice.status("POST", ask, { approved: true }), 200);
  assert.equal(await alice.status("POST", ask, { approved: true }), 409);
  assert.equal((await noticed("alice", "run.ended"))?.outcome, "finished");

  // The job ran on a branch of its own, and found no file of the bridge's or of Bob's, and no secret.
  const [report = ""] = reportOf("alice");
  assert.match(readFileSync(report, "utf8"), /^thread\/[\w-]+\n$/);
  assert.ok(!existsSync(join(team, "repository/changed")));
  const unconfined = execFileSync("find", [team, "-type", "f"], { encoding: "utf8" });
  for (const file of ["tokens", "agentbridge.yaml", "bobs"])
    assert.ok(unconfined.includes(`/${file}\n`), `${file} is not there to find`);

  // A folder that has been cleared away is made again from its branch.
  const cwd = dirname(report);
  rmSync(cwd, { recursive: true });
  mkdirSync(cwd);
  const env = { SANDBOX_HOME: join(team, "users/alice/home"), SANDBOX_REPOSITORY: join(team, "repository") };
  const listing = execFileSync(join(team, "sandbox.sh"), ["ls"], { cwd, env: { ...env, PATH: process.env.PATH } });
  assert.equal(listing.toString(), "job.sh\n");

  // A rule sees this agent's commands.
  assert.doesNotMatch(await (await bob.say("job", "scene:git:push")).text(), /interrupt/);

  const trail = await olga.list("/admin/audit", "entries");
  assert.deepEqual(
    trail?.map((e) =>
      [e.principal, e.protocol, e.tool, e.title, e.verdict, e.option, e.decided_by, e.delivered].join(),
    ),
    [
      "bob,agui,run_shell_command,git push,declined,cancel,rule,yes",
      "alice,admin,run_shell_command,sh job.sh,granted,proceed_once,person,yes",
      "bob,admin,run_shell_command,touch bobs,granted,proceed_always,person,yes",
    ],
  );
  assert.doesNotMatch(JSON.stringify(await bob.list("/admin/audit", "entries")), /alice/);
  const usage = await olga.list("/admin/usage?principal=alice", "usage");
  assert.equal(usage?.[0]?.total_tokens, 34);

  const threads = (...args: string[]) =>
    execFileSync(binary, ["threads", ...args, "--config", config, "--principal", "alice"], { encoding: "utf8" });
  assert.match(threads("export"), /scene:script:job[^]*"decided_by": "person"[^]*"total_tokens": 34/);
  threads("delete", "--all");
  assert.deepEqual(await alice.list("/admin/threads", "threads"), []);
  assert.equal((await olga.list("/admin/audit", "entries"))?.length, 2);
});
