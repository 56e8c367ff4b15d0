// The clients with which three frameworks call other agents.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { conversation, decisions, serveScript } from "./stage.ts";

// The frameworks read these as they load, which is why they are imported late.
Object.assign(process.env, { MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false", DO_NOT_TRACK: "1" });
const { A2AAgent } = await import("@mastra/core/a2a");
const { InMemoryRunner, RemoteA2AAgent } = await import("@google/adk");
const { Annotation, Command, MemorySaver, StateGraph } = await import("@langchain/langgraph");
const { createMCPElicitationResume, MultiServerMCPClient } = await import("@langchain/mcp-adapters");

const bridge = await serveScript();
const card = /http:\S+agent-card\.json/.exec(bridge.output())?.[0] ?? assert.fail("serve printed no card");
const lead = "Removing it.";
const count = (text: string, part: string) => text.split(part).length - 1;

for (const { approved, button, reply, removed } of decisions) {
  test(`Mastra's A2AAgent: ${button}`, async () => {
    const agent = new A2AAgent({ url: card });
    const { cue, journal } = conversation();
    const { runId } = await agent.generate(cue("announced-approval"));
    assert.deepEqual(journal.removed, []);
    const { text } = await agent.resumeGenerate({ approved }, { runId });
    assert.deepEqual([count(text, reply), journal.removed], [1, removed]);
  });

  test(`Mastra's A2AAgent, streaming: ${button}`, async () => {
    const agent = new A2AAgent({ url: card });
    const { cue, journal } = conversation();
    const runId = randomUUID();
    const shown = async ({ fullStream }: Awaited<ReturnType<typeof agent.stream>>) =>
      (await Array.fromAsync(fullStream)).map((c) => (c.type === "text-delta" ? c.payload.text : "")).join("");
    let text = await shown(await agent.stream(cue("announced-approval"), { runId }));
    text += await shown(await agent.resumeStream({ approved }, { runId }));
    assert.deepEqual([count(text, lead), count(text, reply), journal.removed], [1, 1, removed], text);
  });

  test(`ADK's RemoteA2AAgent: ${button}`, async () => {
    const runner = new InMemoryRunner({ agent: new RemoteA2AAgent({ name: "remote", agentCard: card }) });
    const { id: sessionId } = await runner.sessionService.createSession({ appName: runner.appName, userId: "u" });
    const send = async (part: object) => {
      const events = await Array.fromAsync(
        runner.runAsync({ userId: "u", sessionId, newMessage: { role: "user", parts: [part] } }),
      );
      assert.deepEqual(
        events.flatMap((event) => event.errorMessage ?? []),
        [],
      );
      return events.filter((event) => !event.partial).flatMap((event) => event.content?.parts ?? []);
    };
    const { cue, journal } = conversation();
    const asked = await send({ text: cue("announced-approval") });
    const { id, name } = asked.findLast((part) => part.functionCall)?.functionCall ?? {};
    assert.equal(name, "adk_request_confirmation");
    const rest = await send({ functionResponse: { id, name, response: { confirmed: approved } } });
    const text = [...asked, ...rest].map((part) => part.text).join("");
    assert.deepEqual([count(text, lead), count(text, reply), journal.removed], [1, 1, removed], text);
  });

  test(`LangChain's MCP adapter, with two approvals: ${button} the second`, async (t) => {
    const client = new MultiServerMCPClient({
      mcpServers: { bridge: { url: `${bridge.url}/mcp`, elicitation: true } },
    });
    t.after(() => client.close());
    const [tool] = await client.getTools();
    const { cue, journal } = conversation();
    const graph = new StateGraph(Annotation.Root({ answer: Annotation<unknown> }))
      .addNode("delegate", async () => ({ answer: await tool?.invoke({ task: cue("approvals-in-sequence") }) }))
      .addEdge("__start__", "delegate")
      .compile({ checkpointer: new MemorySaver() });
    const config = { configurable: { thread_id: "t" } };
    let state = await graph.invoke({}, config);
    for (const action of ["accept", approved ? "accept" : "decline"] as const) {
      const pending = (await graph.getState(config)).tasks[0]?.interrupts[0] ?? assert.fail("the graph has not paused");
      const keys = Object.keys((pending.value as { requests: object }).requests);
      const resume = createMCPElicitationResume(pending, Object.fromEntries(keys.map((key) => [key, { action }])));
      state = await graph.invoke(new Command({ resume }), config);
    }
    assert.match(JSON.stringify(state.answer), approved ? /Removed b\.txt/ : /Kept b\.txt/);
    assert.deepEqual([journal.removed, journal.runs.length], [approved ? ["a.txt", "b.txt"] : ["a.txt"], 3]);
  });
}
