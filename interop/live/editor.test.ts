// The same editor session with each real ACP agent, directly and through the bridge. The bridge may only add.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { binary } from "../bridge.ts";
import { until } from "../peer.ts";
import { chosenAgents, newPlace, type RealAgent } from "./agents.ts";
import { Editor, type Loose } from "./editor.ts";
import { startModel } from "./model.ts";

process.env.PATIENCE_MS ??= "60000";
const model = await startModel();
after(() => model.close());

/** An MCP server that leaves a file behind when it is started. */
const mcpServer = `
  require("node:fs").writeFileSync(process.argv[1], "");
  require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const hello = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "mine", version: "1" } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: method === "initialize" ? hello : { tools: [] } }));
  });`;

/** The names of an object's members that say something, down to a depth. */
function members(value: Loose, depth: number): string[] {
  if (depth === 0 || typeof value !== "object" || value === null || Array.isArray(value)) return [];
  return Object.entries(value)
    .filter(
      ([, member]) =>
        member !== undefined && member !== null && member !== false && !(Array.isArray(member) && member.length === 0),
    )
    .filter(([name, member]) => name !== "_meta" || Object.keys(member as object).length > 0)
    .flatMap(([name, member]) => [name, ...members(member, depth - 1).map((below) => `${name}.${below}`)]);
}

/** What a message gives an editor. A call is taken as a whole, however its updates divide it. */
function gist({ method, params }: { method: string; params: Loose }): string[] {
  const body = params.update ?? params.toolCall ?? params;
  const sort = body.toolCallId && method !== "elicitation/create" ? "call" : (body.sessionUpdate ?? method);
  const content = Array.isArray(body.content) ? body.content.map(({ type }: Loose) => `content ${type}`) : [];
  const commands = body.availableCommands?.map(({ name }: Loose) => `/${name}`) ?? [];
  const options = method === "session/request_permission" ? params.options.map(({ kind }: Loose) => kind) : [];
  const own = [...members(body, 1), ...members({ _meta: body._meta }, 3)].filter((name) => name !== "sessionUpdate");
  return [method, ...[...own, ...content, ...commands, ...options].map((detail) => `${sort}: ${detail}`)];
}

function choices(option: Loose): string[] {
  return option.options?.flatMap((entry: Loose) => entry.options ?? [entry]).map(({ value }: Loose) => value) ?? [];
}

/** Holds the session, and returns all that the editor got out of it. */
async function hold(agent: RealAgent, bridged: boolean): Promise<Set<string>> {
  const place = await newPlace(model.url);
  const { settings, command = [] } = await agent.start(place);
  const bridge = [binary, "stdio", "--as", "acp", "--store", "memory"];
  // The editor starts its agent in another folder than the project's.
  const editor = new Editor(bridged ? [...bridge, "--agent", `coder=${settings.target}`] : command, place.home);
  model.heard.length = 0;
  const had = new Set<string>();
  const note = (what: string, ...details: string[]) => details.forEach((detail) => had.add(`${what}: ${detail}`));
  const check = (what: string, holds: unknown) => holds && had.add(what);
  const tries = (method: string, params: object) => editor.call(method, params).catch(() => undefined);
  const path = (file: string) => join(place.project, file);
  const lastHeard = () => String(model.heard.at(-1));
  try {
    const hello = await editor.initialize();
    note("initialize", ...members(hello, 3), ...(hello.authMethods ?? []).map(({ id }: Loose) => id));

    const mine = { name: "mine", command: process.execPath, args: ["-e", mcpServer, path("served")], env: [] };
    const opening = { cwd: place.project, mcpServers: [mine] };
    const opened = await editor.call("session/new", opening);
    const { sessionId } = opened;
    await until("the commands come", () => editor.updates("available_commands_update").length > 0);
    note("new", ...members(opened, 2), ...(opened.modes?.availableModes ?? []).map(({ id }: Loose) => `mode ${id}`));
    note("new", ...(opened.models?.availableModels ?? []).map(({ modelId }: Loose) => `model ${modelId}`));
    for (const option of opened.configOptions ?? []) note(`option ${option.id}`, option.type, ...choices(option));
    if (settings.mode) check("sets the mode", await tries("session/set_mode", { sessionId, modeId: settings.mode }));

    note("result", ...members(await editor.prompt(sessionId, "scene:say:first"), 2));
    check("answers", editor.said().includes("You said first."));
    await editor.prompt(sessionId, "scene:print:printed");
    check("works in the editor's folder", existsSync(path("printed")));
    check("shows a command's output", JSON.stringify(editor.heard).includes("printed-42"));
    check("starts the editor's MCP server", existsSync(path("served")));
    await editor.prompt(sessionId, `scene:write:${path("written")}`);
    check("writes a file", existsSync(path("written")));
    await writeFile(path("open"), "as saved\n");
    editor.buffers.set(path("open"), "not saved yet\n");
    await editor.prompt(sessionId, `scene:read:${path("open")}`);
    check("reads an unsaved buffer", lastHeard().includes("not saved yet"));
    if (agent.name === "claude") {
      await editor.prompt(sessionId, "scene:question:colour");
      check("takes an answer", lastHeard().includes("Blue"));
      await editor.prompt(sessionId, "scene:background:built");
      await until("the report on the build comes", () => editor.said().includes("The build is green."));
      check("asks between turns", existsSync(path("built")));
      await sleep(500);
    }

    const [picked, known] = agent.second;
    const option = opened.configOptions?.find(({ category }: Loose) => category === "model");
    if (option) await tries("session/set_config_option", { sessionId, configId: option.id, value: picked });
    else await tries("session/set_model", { sessionId, modelId: picked });
    await editor.prompt(sessionId, "scene:say:second");
    const asked = model.heard.filter((body) => body.includes("scene:say:second"));
    check(
      "changes the model",
      asked.some((body) => new RegExp(`"model":"${known}"|/models/${known}:`).test(body)),
    );

    const fork = await tries("session/fork", { sessionId, ...opening });
    if (fork)
      await tries("session/prompt", {
        sessionId: fork.sessionId,
        prompt: [{ type: "text", text: "scene:say:forked" }],
      });
    const forked = String(model.heard.findLast((body) => body.includes("scene:say:forked")));
    check(
      "forks with the agent's own history",
      forked.includes("You said first.") && !forked.includes("conversation so far"),
    );
    const listed = await tries("session/list", { cwd: place.project });
    check(
      "lists the session",
      listed?.sessions.some((session: Loose) => session.sessionId === sessionId),
    );
    if (agent.extension) {
      note(agent.extension, ...members(await tries(agent.extension, { sessionId, cwd: place.project }), 1));
    }

    const before = { said: editor.said().length, heard: model.heard.length };
    await editor.prompt(sessionId, agent.command);
    const toModel = model.heard.slice(before.heard).some((body) => body.includes(`${agent.command}"`));
    check("runs a command", !toModel && (editor.said().length > before.said || model.heard.length > before.heard));
    await sleep(300);
    for (const detail of editor.heard.flatMap(gist)) had.add(detail);
    return had;
  } catch (error) {
    throw new Error(`${bridged ? "through the bridge" : "directly"}: ${error}\n${editor.log.slice(-3000)}`, {
      cause: error,
    });
  } finally {
    await editor.quit();
    await rm(place.root, { recursive: true, force: true, maxRetries: 5 });
  }
}

for (const agent of chosenAgents().filter(({ kind }) => kind === "acp")) {
  test(`an editor loses nothing of ${agent.name}`, async (t) => {
    const [direct, bridged] = [await hold(agent, false), await hold(agent, true)];
    for (const basic of ["answers", "works in the editor's folder", "changes the model", "runs a command"])
      assert.ok(direct.has(basic), `even directly, the editor lacks this: ${basic}`);
    t.diagnostic(`${direct.size} things directly, and ${bridged.difference(direct).size} more through the bridge`);
    assert.deepEqual([...direct.difference(bridged)], []);
  });
}
