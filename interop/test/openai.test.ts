// The official openai client talks to the demo, and to the agent of examples/assistant, whose model is scripted and
// whose MCP server is the real server-everything.
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import OpenAI from "openai";
import { startBridge } from "../bridge.ts";
import { listen } from "../peer.ts";

type Message = OpenAI.ChatCompletionMessageParam;
const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const user = (content: string): Message => ({ role: "user", content });

// The model makes the calls that the user lists as JSON, and then repeats their results.
const model = await listen(async (request, response) => {
  const { messages } = (await json(request)) as { messages: { role: string; content: string }[] };
  const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  const wanted = JSON.parse(messages.find(({ role }) => role === "user")?.content ?? "") as [string, object][];
  const tool_calls = wanted.map(([name, input], index) => ({
    index,
    id: `call_${index}`,
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  }));
  const choice = results.length
    ? { delta: { content: results.join("\n") }, finish_reason: "stop" }
    : { delta: { tool_calls }, finish_reason: "tool_calls" };
  const chunk = { choices: [{ index: 0, ...choice }], usage: { prompt_tokens: 5, completion_tokens: 2 } };
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
});
const peer = await startBridge({});
Object.assign(process.env, {
  MODEL: `openai:${model.url}/v1#scripted`,
  PEER: peer.url,
  EVERYTHING: `'${process.execPath}' '${here("../node_modules/@modelcontextprotocol/server-everything/dist/index.js")}'`,
});
const bridge = await startBridge(here("../../examples/assistant/agentbridge.yaml"));
after(() => Promise.all([bridge.stop(), peer.stop(), model.close()]));
const client = new OpenAI({ baseURL: `${bridge.url}/v1`, apiKey: "unused", maxRetries: 0 });

/** Returns the history with the agent's streamed reply. */
async function chat(agent: string, ...messages: Message[]): Promise<Message[]> {
  return [...messages, await client.chat.completions.stream({ model: agent, messages }).finalMessage()];
}
const last = (messages: Message[]) => messages.at(-1)?.content as string;
const calls = (...list: [string, object][]) => user(JSON.stringify(list));

test("agents are models", async () => {
  const names = (await client.models.list()).data.map(({ id }) => id);
  assert.deepEqual(names, ["assistant", "demo", "planner", "scribe"]);
  await assert.rejects(chat("nobody", user("Hi")), { status: 404, message: /no agent named "nobody"/ });
  await assert.rejects(chat("demo"), { status: 400, message: /messages must end with/ });
});

test("an answer counts once, and only in a history with its code", async () => {
  const asked = await chat("demo", user("Hi"));
  const code = /Code (\w{8})/.exec(last(asked))?.[1] ?? assert.fail(last(asked));
  const mistyped: Message = { role: "assistant", content: last(asked).replace(code, "AAAAAAAA") };
  const [twin, stray] = await Promise.all([chat("demo", user("Hi")), chat("demo", user("Hi"), mistyped, user("yes"))]);
  assert.match(last(stray), /^Hello!/);
  assert.match(last(await chat("demo", ...asked, user("yes"))), /You approved/);
  assert.match(last(await chat("demo", ...asked, user("yes"))), /^Hello!/);
  assert.match(last(await chat("demo", ...twin, user("no"))), /You said no/);
});

test("the request's tools are the client's, also without streaming", async () => {
  const tools: OpenAI.ChatCompletionTool[] = [{ type: "function", function: { name: "locate" } }];
  const messages = [calls(["locate", { precise: true }])];
  const first = await client.chat.completions.create({ model: "assistant", messages, tools });
  const { message, finish_reason } = first.choices[0] ?? assert.fail();
  assert.deepEqual([finish_reason, first.usage?.total_tokens], ["tool_calls", 7]);
  assert.deepEqual(message.tool_calls, [
    { id: "call_0", type: "function", function: { name: "locate", arguments: '{"precise":true}' } },
  ]);
  messages.push(message, { role: "tool", tool_call_id: "call_0", content: "Oslo" });
  for (const continuation of ["first", "forked"]) {
    const next = await client.chat.completions.create({ model: "assistant", messages, tools });
    assert.equal(next.choices[0]?.message.content, "Oslo", continuation);
  }
});

test("the example uses its skill, its documents and an allowed tool unasked", async () => {
  const request = calls(
    ["load_capability", { id: "release-notes" }],
    ["search_knowledge", { query: "freeze" }],
    ["everything_echo", { message: "ping" }],
  );
  assert.match(last(await chat("assistant", request)), /^# Skill: release-notes\n.*Tuesdays.*Echo: ping$/s);
});

test("another tool needs approval, and its elicitation reaches the user", async () => {
  const asked = await chat("assistant", calls(["everything_trigger-elicitation-request", {}]));
  assert.match(last(asked), /wants to run "everything_trigger-elicitation-request"/);
  const elicited = await chat("assistant", ...asked, user("yes"));
  assert.match(last(await chat("assistant", ...elicited, user("Ada"))), /Name: Ada/);
});

test("the approvals of sub-agents of two protocols reach the user", async () => {
  const request = calls(
    ["delegate_task", { agent_name: "planner", task: "Plan" }],
    ["delegate_task", { agent_name: "scribe", task: "Note" }],
  );
  const asked = await chat("assistant", request);
  assert.match(last(asked), /allow all 2/);
  assert.equal(last(await chat("assistant", ...asked, user("yes"))).split("You approved").length, 3);
});
