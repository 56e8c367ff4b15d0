// An editor with unsaved buffers and terminals. It keeps each message as it was sent, where the SDK would drop unknown members.
import * as acp from "@agentclientprotocol/sdk/unstable";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

/** A message is read loosely, since the tests look for what agents put beside the schema. */
// oxlint-disable-next-line no-explicit-any
export type Loose = any;

const capabilities: acp.ClientCapabilities = {
  fs: { readTextFile: true, writeTextFile: true },
  terminal: true,
  elicitation: { form: {} },
  session: { notices: {}, configOptions: { boolean: {} } },
  _meta: { terminal_output: true },
};

export class Editor {
  /** The requests and notifications that it has had. */
  readonly heard: { method: string; params: Loose }[] = [];
  /** Files that are open with changes, by path. */
  readonly buffers = new Map<string, string>();
  /** Picks an option of a request for permission. With none, the user is still thinking. */
  choose = (options: acp.PermissionOption[]) => options.find(({ kind }) => kind === "allow_once");
  log = "";

  readonly #child;
  readonly #closed;
  readonly #waiting = new Map<number, PromiseWithResolvers<Loose>>();
  readonly #terminals: { output: string; exit: Promise<acp.TerminalExitStatus> }[] = [];

  constructor([program = "", ...words]: string[], cwd: string, env = process.env) {
    this.#child = spawn(program, words, { cwd, env, detached: true });
    this.#closed = once(this.#child, "exit");
    this.#child.stderr.on("data", (chunk) => (this.log += chunk));
    createInterface({ input: this.#child.stdout }).on("line", (line) => void this.#take(line));
  }

  call(method: string, params: object): Promise<Loose> {
    const id = this.#waiting.size + 1;
    const reply = Promise.withResolvers<Loose>();
    this.#waiting.set(id, reply);
    this.#send({ id, method, params });
    const late = setTimeout(
      () => reply.reject(new Error(`no answer to ${method}`)),
      Number(process.env.PATIENCE_MS ?? 60000),
    );
    return reply.promise.finally(() => clearTimeout(late));
  }

  initialize(): Promise<Loose> {
    const clientInfo = { name: "editor", version: "1" };
    return this.call("initialize", {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientCapabilities: capabilities,
      clientInfo,
    });
  }

  prompt(sessionId: string, text: string): Promise<Loose> {
    return this.call("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  }

  updates(kind: string): Loose[] {
    return this.heard.map(({ params }) => params?.update).filter((update) => update?.sessionUpdate === kind);
  }

  said(): string {
    return this.updates("agent_message_chunk")
      .map(({ content }) => content.text)
      .join("");
  }

  async quit(grace = 1000): Promise<void> {
    this.#child.stdin.end();
    // With an MCP server running, Gemini CLI outlives its input, in a second process.
    await Promise.race([this.#closed, sleep(grace, undefined, { ref: false })]);
    try {
      process.kill(-Number(this.#child.pid), "SIGKILL");
    } catch {
      // Nothing was left of it.
    }
    await this.#closed;
  }

  #send(message: object): void {
    if (this.#child.stdin.writable) this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  async #take(line: string): Promise<void> {
    if (process.env.SHOW_LOG) console.log(line);
    const { id, method, params, result, error } = JSON.parse(line);
    if (method === undefined) {
      const reply = this.#waiting.get(id);
      return error ? reply?.reject(new Error(JSON.stringify(error))) : reply?.resolve(result);
    }
    this.heard.push({ method, params });
    if (id === undefined) return;
    try {
      const answer = await this.#answer(method, params);
      if (answer) this.#send({ id, result: answer });
    } catch (failure) {
      const code = (failure as NodeJS.ErrnoException).code === "ENOENT" ? -32002 : -32601;
      this.#send({ id, error: { code, message: String(failure) } });
    }
  }

  async #answer(method: string, params: Loose): Promise<object | undefined> {
    const terminal = this.#terminals[Number(params?.terminalId)];
    switch (method) {
      case "session/request_permission": {
        const option = this.choose(params.options);
        return option && { outcome: { outcome: "selected", optionId: option.optionId } };
      }
      case "elicitation/create":
        return { action: "accept", content: { [String(Object.keys(params.requestedSchema.properties)[0])]: "Blue" } };
      case "fs/read_text_file":
        return { content: this.buffers.get(params.path) ?? (await readFile(params.path, "utf8")) };
      case "fs/write_text_file":
        await writeFile(params.path, params.content);
        return {};
      case "terminal/create":
        return { terminalId: String(this.#run(params)) };
      case "terminal/wait_for_exit":
        return terminal?.exit;
      case "terminal/output":
        return { output: terminal?.output, truncated: false };
      case "terminal/release":
        return {};
      default:
        throw new Error(`no method ${method}`);
    }
  }

  #run({ command, args = [], cwd }: acp.CreateTerminalRequest): number {
    const child = spawn(command, args, { cwd: cwd ?? undefined, shell: args.length === 0 });
    const terminal = { output: "", exit: once(child, "close").then(([exitCode]) => ({ exitCode })) };
    child.stdout.on("data", (chunk) => (terminal.output += chunk));
    return this.#terminals.push(terminal) - 1;
  }
}
