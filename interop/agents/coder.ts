// An ACP agent for the console's tests, on the official SDK: a command, an edit, a question, modes and options.
import { randomUUID } from "node:crypto";
import { createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import * as acp from "@agentclientprotocol/sdk/unstable";
import { WebSocketServer } from "ws";
import { listen } from "../peer.ts";

const options: acp.PermissionOption[] = [
  { optionId: "always", name: "Always allow", kind: "allow_always" },
  { optionId: "once", name: "Allow", kind: "allow_once" },
  { optionId: "no", name: "Reject", kind: "reject_once" },
];

const calls: Record<string, Omit<acp.ToolCall, "toolCallId">> = {
  test: {
    title: "Run the tests",
    kind: "execute",
    rawInput: { command: "go test ./... -run 'Retry*' && rm -rf *.out", timeout: 120 },
  },
  fix: {
    title: "Edit retry.go",
    kind: "edit",
    rawInput: {
      file_path: "internal/retry.go",
      old_string: "func wait(n int) time.Duration {\n\treturn time.Second\n}",
      new_string: "func wait(n int) time.Duration {\n\treturn time.Second << n\n}",
    },
  },
};

const form = {
  type: "object",
  required: ["engine"],
  properties: {
    engine: {
      type: "string",
      title: "Database",
      oneOf: [
        { const: "pg", title: "PostgreSQL" },
        { const: "lite", title: "SQLite" },
      ],
    },
    extras: { type: "array", title: "Extras", items: { type: "string", enum: ["backups", "metrics"] } },
    replicas: { type: "integer", title: "Replicas", description: "Beside the primary.", minimum: 0 },
    name: { type: "string", title: "Name" },
  },
} satisfies acp.ElicitationSchema;

const choices = (...names: string[]) => names.map((name) => ({ value: name.toLowerCase(), name }));

function configOptions(values: Record<string, string>): acp.SessionConfigOption[] {
  return [
    {
      id: "mode",
      name: "Mode",
      category: "mode",
      type: "select",
      currentValue: values.mode!,
      options: choices("Ask", "Plan", "Bypass"),
    },
    { id: "effort", name: "Effort", type: "select", currentValue: values.effort!, options: choices("Low", "High") },
  ];
}

async function reply(text: string, sessionId: string, client: acp.AgentContext): Promise<string | undefined> {
  const update = (change: acp.SessionUpdate) => client.notify("session/update", { sessionId, update: change });
  if (text.includes("database")) {
    const request = { sessionId, mode: "form" as const, message: "How shall I set it up?", requestedSchema: form };
    return `You chose \`${JSON.stringify(await client.request("elicitation/create", request))}\``;
  }
  const call = Object.entries(calls).find(([word]) => text.includes(word))?.[1];
  if (!call) return undefined;
  const toolCall = { ...call, toolCallId: randomUUID() };
  await update({ sessionUpdate: "tool_call", ...toolCall });
  const { outcome } = await client.request("session/request_permission", { sessionId, toolCall, options });
  const chosen = outcome.outcome === "selected" ? outcome.optionId : "nothing";
  const status = chosen === "once" || chosen === "always" ? "completed" : "failed";
  await update({ sessionUpdate: "tool_call_update", toolCallId: toolCall.toolCallId, status, rawOutput: status });
  return `You chose ${chosen}.`;
}

function coder() {
  const sessions = new Map<string, Record<string, string>>();
  return acp
    .agent({ name: "coder" })
    .onRequest("initialize", () => ({ protocolVersion: acp.PROTOCOL_VERSION }))
    .onRequest("session/new", ({ client }) => {
      const sessionId = randomUUID();
      const availableCommands = [
        { name: "compact", description: "Shorten the conversation" },
        { name: "review", description: "Review a change", input: { hint: "branch" } },
      ];
      sessions.set(sessionId, { mode: "ask", effort: "low" });
      const update = { sessionUpdate: "available_commands_update" as const, availableCommands };
      setTimeout(() => void client.notify("session/update", { sessionId, update }));
      return { sessionId, configOptions: configOptions(sessions.get(sessionId)!) };
    })
    .onRequest("session/set_config_option", ({ params: { sessionId, configId, value } }) => ({
      configOptions: configOptions(Object.assign(sessions.get(sessionId)!, { [configId]: value })),
    }))
    .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
      const said = prompt.map((block) => (block.type === "text" ? block.text : "")).join("");
      const { mode, effort } = sessions.get(sessionId)!;
      const text =
        (await reply(said, sessionId, client)) ?? `Heard ${said.trim()}, in ${mode} mode with ${effort} effort.`;
      const update = { sessionUpdate: "agent_message_chunk" as const, content: { type: "text" as const, text } };
      await client.notify("session/update", { sessionId, update });
      return { stopReason: "end_turn", usage: { inputTokens: 1200, outputTokens: 34, totalTokens: 1234 } };
    });
}

export async function coderAgent() {
  const { url, close, server } = await listen((_, response) => response.writeHead(426).end());
  const agents = new AcpServer({ createAgent: coder });
  server.on("upgrade", createNodeWebSocketUpgradeHandler(agents, new WebSocketServer({ noServer: true })));
  return { target: url.replace("http", "ws"), close: () => void agents.close().then(close) };
}
