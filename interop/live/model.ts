// A scripted language model in the four APIs that the real agents call. The last cue in a request picks the reply.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { listen } from "../peer.ts";

interface Call {
  id: string;
  name: string;
  input: unknown;
}

interface Reply {
  text?: string;
  calls?: Call[];
  /** The reply never ends. */
  hangs?: boolean;
}

interface API {
  /** How a tool's result shows in a request. */
  result: RegExp;
  shell(command: string): Omit<Call, "id">;
  /** Makes a file that says "hello". */
  write(path: string): Omit<Call, "id">;
  read?(path: string): Omit<Call, "id">;
  /** The tool that puts a question to the user. */
  question?: string;
  events(reply: Reply): Iterable<object | string>;
}

const thought = "Let me think.";

const chat: API = {
  result: /"role":"tool"/,
  shell: (command) => ({ name: "bash", input: { command, description: "Makes a file" } }),
  write: (filePath) => ({ name: "write", input: { filePath, content: "hello\n" } }),
  read: (filePath) => ({ name: "read", input: { filePath } }),
  question: "question",
  *events({ text, calls = [], hangs }) {
    const chunk = (delta: object, more = {}) => ({ id: "c", choices: [{ index: 0, delta, ...more }] });
    yield chunk({ role: "assistant", reasoning_content: thought });
    for (const content of words(text)) yield chunk({ content });
    for (const [index, { id, name, input }] of calls.entries())
      yield chunk({
        tool_calls: [{ index, id, type: "function", function: { name, arguments: JSON.stringify(input) } }],
      });
    if (hangs) return;
    const usage = { prompt_tokens: 12, completion_tokens: 5, total_tokens: 17 };
    yield { ...chunk({}, { finish_reason: calls.length > 0 ? "tool_calls" : "stop" }), usage };
    yield "[DONE]";
  },
};

const gemini: API = {
  result: /"functionResponse"/,
  shell: (command) => ({ name: "run_shell_command", input: { command } }),
  write: (path) => ({ name: "write_file", input: { file_path: path, content: "hello\n" } }),
  read: (path) => ({ name: "read_file", input: { file_path: path } }),
  *events({ text, calls = [], hangs }) {
    const chunk = (parts: object[], more = {}) => ({ candidates: [{ content: { role: "model", parts }, ...more }] });
    yield chunk([{ text: thought, thought: true }]);
    for (const word of words(text)) yield chunk([{ text: word }]);
    if (hangs) return;
    const parts = calls.map(({ name, input: args }) => ({ functionCall: { name, args } }));
    const usageMetadata = { promptTokenCount: 12, candidatesTokenCount: 5, totalTokenCount: 17 };
    yield { ...chunk(parts, { finishReason: "STOP" }), usageMetadata };
  },
};

// Qwen Code has Gemini CLI's tools, and calls them in Chat Completions.
const qwen: API = { ...gemini, result: chat.result, events: chat.events, question: "ask_user_question" };

const messages: API = {
  result: /"tool_result"/,
  shell: (command) => ({ name: "Bash", input: { command, description: "Makes a file" } }),
  write: (path) => ({ name: "Write", input: { file_path: path, content: "hello\n" } }),
  read: (path) => ({ name: "Read", input: { file_path: path } }),
  question: "AskUserQuestion",
  *events({ text, calls = [], hangs }) {
    const message = { id: `msg_${randomUUID()}`, type: "message", role: "assistant", model: "claude-sonnet-4-5" };
    yield {
      type: "message_start",
      message: { ...message, content: [], usage: { input_tokens: 12, output_tokens: 1 } },
    };
    const thinking = [
      { type: "thinking_delta", thinking: thought },
      { type: "signature_delta", signature: "signed" },
    ];
    const blocks: [object, object[]][] = [[{ type: "thinking", thinking: "" }, thinking]];
    if (text)
      blocks.push([{ type: "text", text: "" }, words(text).map((word) => ({ type: "text_delta", text: word }))]);
    for (const { id, name, input } of calls)
      blocks.push([
        { type: "tool_use", id, name, input: {} },
        [{ type: "input_json_delta", partial_json: JSON.stringify(input) }],
      ]);
    for (const [index, [block, deltas]] of blocks.entries()) {
      yield { type: "content_block_start", index, content_block: block };
      for (const delta of deltas) yield { type: "content_block_delta", index, delta };
      if (hangs && index > 0) return;
      yield { type: "content_block_stop", index };
    }
    const delta = { stop_reason: calls.length > 0 ? "tool_use" : "end_turn" };
    yield { type: "message_delta", delta, usage: { output_tokens: 5 } };
    yield { type: "message_stop" };
  },
};

const responses: API = {
  result: /"function_call_output"/,
  shell: (cmd) => ({
    name: "exec_command",
    input: { cmd, sandbox_permissions: "require_escalated", justification: "Makes a file" },
  }),
  write: (path) => ({
    name: "exec_command",
    input: { cmd: `apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${path}\n+hello\n*** End Patch\nEND` },
  }),
  *events({ text, calls = [], hangs }) {
    const id = randomUUID();
    const item = (stage: string, value: object) => ({ type: `response.output_item.${stage}`, item: value });
    yield { type: "response.created", response: { id } };
    const reasoning = { type: "reasoning", id: `rs_${id}`, summary: [] };
    yield item("added", reasoning);
    yield { type: "response.reasoning_summary_text.delta", item_id: reasoning.id, summary_index: 0, delta: thought };
    yield item("done", { ...reasoning, summary: [{ type: "summary_text", text: thought }] });
    if (text) {
      const message = { type: "message", role: "assistant", id: `msg_${id}`, content: [] };
      yield item("added", message);
      for (const delta of words(text)) yield { type: "response.output_text.delta", item_id: message.id, delta };
      if (hangs) return;
      yield item("done", { ...message, content: [{ type: "output_text", text }] });
    }
    for (const { id: callId, name, input } of calls)
      yield item("done", { type: "function_call", call_id: callId, name, arguments: JSON.stringify(input) });
    const usage = { input_tokens: 12, output_tokens: 5, total_tokens: 17 };
    yield { type: "response.completed", response: { id, usage } };
  },
};

function words(text = ""): string[] {
  return text.match(/\S+\s*/g) ?? [];
}

const options = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label.toLowerCase()}` }));
const questions = [{ question: "Which colour?", header: "Colour", options, multiSelect: false }];

/** A cue is "scene:NAME:ARGUMENT". The argument is a word, or a path with no dot. */
function replyTo(api: API, body: string): Reply | undefined {
  const cues = [...body.matchAll(/scene:(\w+):([\w/-]+)/g)];
  const cue = cues.at(-1);
  const [, scene = "", argument = ""] = cue ?? [];
  // After a restart, the bridge tells the agent to repeat an approved call.
  const since = body.slice(Math.max(cue?.index ?? 0, body.lastIndexOf("make it again")));
  const calling = (...calls: Omit<Call, "id">[]): Reply =>
    api.result.test(since)
      ? { text: "Done." }
      : { calls: calls.map((call) => ({ id: `call_${randomUUID().slice(0, 8)}`, ...call })) };
  switch (scene) {
    case "fail":
      return undefined;
    case "hang":
      return { text: "So far and ", hangs: true };
    case "shell":
      return calling(api.shell(`touch ${argument}`));
    case "script":
      return calling(api.shell(`sh ${argument}.sh`));
    case "git":
      return calling(api.shell(`git ${argument}`));
    case "shells":
      return calling(api.shell(`touch ${argument}a`), api.shell(`touch ${argument}b`));
    case "write":
      return calling(api.write(argument));
    case "sleep":
      return calling(api.shell(`echo $$ > ${argument}; exec sleep 60`));
    case "read":
      return api.read ? calling(api.read(argument)) : calling(api.shell(`cat ${argument}`));
    case "print":
      return calling(api.shell(`touch ${argument}; echo printed-$((6*7))`));
    case "question":
      return calling({ name: String(api.question), input: { questions } });
    case "plan":
      return calling({ name: "ExitPlanMode", input: { plan: "Paint it." } });
    case "background":
      return inBackground(api, since, argument);
    default:
      return { text: `You said ${argument}.` };
  }
}

/** Claude starts a command in the background. When it is told of the end, it makes a file and reports. */
function inBackground(api: API, since: string, file: string): Reply {
  const id = `call_${randomUUID().slice(0, 8)}`;
  const ended = since.indexOf("<status>completed</status>");
  if (ended >= 0 && api.result.test(since.slice(ended))) return { text: "The build is green." };
  if (ended >= 0) return { text: "The build has ended.", calls: [{ id, ...api.shell(`touch ${file}`) }] };
  if (api.result.test(since)) return { text: "I will report." };
  return { calls: [{ id, name: "Bash", input: { command: "sleep 4", run_in_background: true } }] };
}

function apiOf(path: string, body: string): API | undefined {
  if (!path.startsWith("/")) return undefined;
  if (path.includes("/chat/completions")) return body.includes('"run_shell_command"') ? qwen : chat;
  return Object.entries({ ":streamGenerate": gemini, "/responses": responses, "/v1/messages": messages }).find(
    ([part]) => path.includes(part),
  )?.[1];
}

function json(response: ServerResponse, status: number, value: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
}

export async function startModel() {
  /** The requests that could call tools, and the ones among them that the agent has broken off. */
  const heard: string[] = [];
  const dropped: string[] = [];
  const listener = await listen(async (request, response) => {
    const [body, path] = [await readText(request), String(request.url)];
    const api = apiOf(path, body);
    if (path.includes("/count_tokens")) return json(response, 200, { input_tokens: 1 });
    if (path.includes(":countTokens")) return json(response, 200, { totalTokens: 1 });
    if (path.includes(":generateContent"))
      return json(response, 200, { candidates: [{ content: { parts: [{ text: "{}" }] }, finishReason: "STOP" }] });
    if (!api) return json(response, 404, {});

    const isTitle = !/"tools":\[\{/.test(body) || body.includes('"json_schema"');
    if (!isTitle) heard.push(path + body);
    const reply = isTitle ? { text: "A title" } : replyTo(api, body);
    if (!reply)
      return json(response, 400, { error: { code: 400, message: "the model refuses", status: "INVALID_ARGUMENT" } });
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of api.events(reply)) {
      if (api === messages) response.write(`event: ${(event as { type: string }).type}\n`);
      response.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
    }
    if (!reply.hangs) return void response.end();
    await once(response, "close");
    dropped.push(body);
  });
  return { ...listener, heard, dropped };
}
