// What to write in each kind of client.
export interface Snippet {
  title: string;
  code: string;
}

/** `signed` adds the header for a bridge that needs a token. The token itself is never written. */
export function snippets(name: string, urls: Record<string, string>, signed: boolean): Record<string, Snippet> {
  const url = (kind: string) => JSON.stringify(urls[kind]);
  const shell = (text = "") => `'${text.replaceAll("'", `'\\''`)}'`;
  const headers = signed ? ["headers: { Authorization: `Bearer ${token}` }"] : [];
  const options = (indent: string, first: string) =>
    `{\n${[first, ...headers].map((line) => `${indent}  ${line},\n`).join("")}${indent}}`;
  const origin = `// For a page at another address, start the bridge with that address: --allow-origin http://localhost:3000\n`;
  const curl = (address: string, header: string, body: object) =>
    [
      `curl -N ${shell(address)}`,
      ...(signed ? ['-H "Authorization: Bearer $TOKEN"'] : []),
      `-H ${shell(header)}`,
      `-d ${shell(JSON.stringify(body))}`,
    ].join(" \\\n  ");
  const socket = urls.acp?.replace(/^http/, "ws");
  const json = (value: object) => JSON.stringify(value, null, 2);
  return {
    aisdk: {
      title: "AI SDK",
      code: `${origin}import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";

const chat = useChat({
  transport: new DefaultChatTransport(${options("  ", `api: ${url("aisdk")}`)}),
  sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
});`,
    },
    agui: {
      title: "AG-UI",
      code: `${origin}import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent(${options("", `url: ${url("agui")}`)});
agent.addMessage({ id: crypto.randomUUID(), role: "user", content: "Hello" });
const { newMessages } = await agent.runAgent();`,
    },
    a2a: {
      title: "A2A",
      code: curl(`${urls.a2a?.replace("/.well-known/agent-card.json", "")}/a2a`, "A2A-Version: 1.0", {
        jsonrpc: "2.0",
        id: 1,
        method: "SendStreamingMessage",
        params: { message: { messageId: "NEW_ID", role: "ROLE_USER", parts: [{ text: "Hello" }] } },
      }).replace('"NEW_ID"', () => `"'"$(date +%s)-$$-$RANDOM"'"`), // an id that was used before gets its old reply
    },
    acp: {
      title: "ACP",
      code: signed
        ? `# agentbridge.yaml, for an editor that starts: agentbridge stdio --as acp --config agentbridge.yaml
agents:
  ${JSON.stringify(name)}:
    target: ${JSON.stringify(`acp:${socket}`)}
    headers: {Authorization: "Bearer \${TOKEN}"}`
        : `# The command for an editor to start
agentbridge stdio --as acp --agent ${shell(`${name}=acp:${socket}`)}`,
    },
    mcp: {
      title: "MCP",
      code: json({
        mcpServers: {
          [name]: { type: "http", url: urls.mcp, headers: signed ? { Authorization: "Bearer TOKEN" } : undefined },
        },
      }),
    },
    openai: {
      title: "OpenAI",
      code: curl(`${urls.openai}/chat/completions`, "Content-Type: application/json", {
        model: name,
        stream: true,
        messages: [{ role: "user", content: "Hello" }],
      }),
    },
  };
}
