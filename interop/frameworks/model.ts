// A scripted model on the Chat Completions API, and the ledger in which tools note that they ran.
import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { listen, type Listener } from "../peer.ts";

interface Message {
  role: string;
  content?: string | { text?: string }[] | null;
  tool_calls?: { id: string }[];
  tool_call_id?: string;
}

interface Reply {
  text: string;
  calls?: { name: string; order: string }[];
  endless?: boolean;
}

export interface Model extends Listener {
  /** The tools that ran, each as "refund A1". */
  ledger: string[];
}

const textOf = ({ content }: Message) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("");

/** Says why a provider would refuse a history: every call needs one result, straight after it. */
function fault(messages: Message[]): string | undefined {
  const open = new Set<string>();
  for (const message of messages) {
    if (message.role !== "tool" && open.size > 0) break;
    if (message.role === "tool" && !open.delete(String(message.tool_call_id)))
      return "a tool message follows no tool call";
    for (const { id } of message.tool_calls ?? []) open.add(id);
  }
  return open.size > 0 ? "a tool call has no tool message" : undefined;
}

function script(messages: Message[]): Reply {
  if (messages.at(-1)?.role === "tool") return { text: "That is settled." };
  const heard = messages.filter(({ role }) => role === "user").map(textOf);
  // A session that starts afresh has the transcript in front of the message.
  const said = heard.at(-1)?.split("The new message follows.").at(-1) ?? "";
  const calls = (name: string) => (said.match(/\b[A-Z]\d+\b/g) ?? []).map((order) => ({ name, order }));
  if (/refund/i.test(said)) return { text: "One moment. ", calls: calls("refund") };
  if (/look up/i.test(said)) return { text: "One moment. ", calls: calls("lookup") };
  if (/count/i.test(said)) return { text: "Counting ", endless: true };
  if (/who am i/i.test(said)) {
    const names = [...heard.join("\n").matchAll(/I am (\w+)/g)].map(([, name]) => name);
    return { text: `You are ${names.join(" and ") || "a stranger"}.` };
  }
  return { text: "Hello there." };
}

async function answer({ text, calls = [], endless }: Reply, streams: boolean, response: ServerResponse): Promise<void> {
  const head = { id: `chatcmpl-${randomUUID()}`, created: 1, model: "scripted" };
  const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 };
  const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
  const toolCalls = calls.map(({ name, order }, index) => ({
    index,
    id: `call_${randomUUID().slice(0, 8)}`,
    type: "function",
    function: { name, arguments: JSON.stringify({ order }) },
  }));
  if (!streams) {
    const message = { role: "assistant", content: text, tool_calls: calls.length > 0 ? toolCalls : undefined };
    const choices = [{ index: 0, message, finish_reason }];
    response.writeHead(200, { "content-type": "application/json" });
    return void response.end(JSON.stringify({ ...head, object: "chat.completion", choices, usage }));
  }
  const send = (delta: object, last = false) => {
    const choices = [{ index: 0, delta, finish_reason: last ? finish_reason : null }];
    const chunk = { ...head, object: "chat.completion.chunk", choices, usage: last ? usage : undefined };
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  };
  response.writeHead(200, { "content-type": "text/event-stream" });
  send({ role: "assistant", content: "" });
  for (const content of text.split(/(?<= )/)) send({ content });
  // Some frameworks never hang up on their model, so the count has an end.
  for (let n = 1; endless && n <= 30 && !response.destroyed; n++) {
    send({ content: `${n} ` });
    await sleep(100);
  }
  for (const { function: f, ...call } of toolCalls) {
    send({ tool_calls: [{ ...call, function: { name: f.name, arguments: "" } }] });
    send({ tool_calls: [{ index: call.index, function: { arguments: f.arguments } }] });
  }
  send({}, true);
  response.end("data: [DONE]\n\n");
}

export async function startModel(): Promise<Model> {
  const ledger: string[] = [];
  const listener = await listen(async (request, response) => {
    const body = (await json(request)) as { messages: Message[]; stream?: boolean; entry: string };
    if (request.url === "/ledger") {
      ledger.push(body.entry);
      return response.end();
    }
    const message = fault(body.messages);
    if (!message) return answer(script(body.messages), body.stream === true, response);
    response.writeHead(400, { "content-type": "application/json" });
    response.end(JSON.stringify({ error: { type: "invalid_request_error", message } }));
  });
  return { ...listener, ledger };
}
