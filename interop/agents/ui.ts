// Agents with generative UI: one form in each version of A2UI, and an MCP server with an app.
import { randomUUID } from "node:crypto";
import { HttpAgent, type RunAgentInput } from "@ag-ui/client";
import { MCPAppsMiddleware } from "@ag-ui/mcp-apps-middleware";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { AgentCard, StreamResponse, Message as A2AMessage } from "a2a-1";
import { DefaultRequestHandler, InMemoryTaskStore, type AgentExecutionEvent } from "a2a-1/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "a2a-1/server/express";
import { EventEncoder } from "agui-1-encoder";
import { serve, type RunningAgent } from "./agent.ts";

export type Version = "1.0" | "v0.9" | "0.8";

export interface Action {
  name: string;
  context: { guest: string };
}

const surfaceId = "booking";

/** The messages that draw the form, and the one that confirms a booking on it. */
export function form(version: Version): { draw: object[]; confirm(guest: string): object } {
  if (version === "0.8") return form08;
  const bind = (path: string) => (version === "1.0" ? { "@path": path } : { path });
  const catalogId = `https://a2ui.org/specification/${version === "1.0" ? "v1_0" : "v0_9"}/catalogs/basic/catalog.json`;
  const book = version === "1.0" ? "book" : "book-button"; // only 1.0 demands an identifier
  const event = { name: "book", context: { guest: bind("/form/guest") } };
  const components = [
    { id: "root", component: "Column", children: ["status", "guest", book] },
    { id: "status", component: "Text", text: bind("/status/text"), variant: version === "1.0" ? "body" : "h2" },
    { id: "guest", component: "TextField", label: "Guest", value: bind("/form/guest") },
    { id: book, component: "Button", child: "label", action: { event } },
    { id: "label", component: "Text", text: "Book" },
  ];
  const dataModel = { status: { text: "A table is free" }, form: { guest: "" } };
  return {
    draw:
      version === "1.0"
        ? [{ version, createSurface: { surfaceId, catalogId, components, dataModel } }]
        : [
            { version, createSurface: { surfaceId, catalogId } },
            { version, updateComponents: { surfaceId, components } },
            { version, updateDataModel: { surfaceId, value: dataModel } },
          ],
    confirm: (guest) => ({
      version,
      updateDataModel: { surfaceId, path: "/status/text", value: `Booked for ${guest}` },
    }),
  };
}

const status08 = (text: string) => ({
  dataModelUpdate: { surfaceId, path: "/status", contents: [{ key: "text", valueString: text }] },
});
const book08 = { name: "book", context: [{ key: "guest", value: { path: "/form/guest" } }] };
const components08 = Object.entries({
  page: { Column: { children: { explicitList: ["status", "guest", "book"] } } },
  status: { Text: { text: { path: "/status/text" }, usageHint: "h2" } },
  guest: { TextField: { label: { literalString: "Guest" }, text: { path: "/form/guest" } } },
  book: { Button: { child: "label", primary: true, action: book08 } },
  label: { Text: { text: { literalString: "Book" } } },
}).map(([id, component]) => ({ id, component }));
const form08 = {
  draw: [
    { surfaceUpdate: { surfaceId, components: components08 } },
    status08("A table is free"),
    { beginRendering: { surfaceId, root: "page" } },
  ],
  confirm: (guest: string) => status08(`Booked for ${guest}`),
};

/** It sends increments, and reads an action only in its own version. */
export function a2aForm(version: Version, actions: Action[]): Promise<RunningAgent> {
  const { draw, confirm } = form(version);
  return serve((app, url) => {
    const card = AgentCard.fromJSON({
      name: "Booking",
      capabilities: {
        streaming: true,
        extensions: [{ uri: `https://a2ui.org/a2a-extension/a2ui/v${version.replace("v", "")}` }],
      },
      supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    });
    const metadata = { mimeType: "application/a2ui+json" };
    const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), {
      async execute({ contextId, userMessage }, bus) {
        type Sent = { version?: string; action?: Action; userAction?: Action };
        const { parts } = A2AMessage.toJSON(userMessage) as { parts: { data?: Sent[]; metadata?: typeof metadata }[] };
        const sent = parts.find((part) => part.metadata?.mimeType === metadata.mimeType)?.data?.[0];
        const action = sent?.version === version ? sent.action : version === "0.8" ? sent?.userAction : undefined;
        if (action) actions.push(action);
        const data = action ? [confirm(action.context.guest)] : draw;
        const message = { messageId: randomUUID(), contextId, role: "ROLE_AGENT", parts: [{ data, metadata }] };
        bus.publish({
          kind: "message",
          data: StreamResponse.fromJSON({ message }).payload?.value,
        } as AgentExecutionEvent);
        bus.finished();
      },
      cancelTask: async () => {},
    });
    app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
    app.use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  });
}

/** It sends the whole surface each time, as AG-UI's middleware does. */
export function aguiForm(version: Version, actions: Action[]): Promise<RunningAgent> {
  const { draw, confirm } = form(version);
  return serve((app) =>
    app.post("/", ({ body: { threadId, runId, forwardedProps } }, response) => {
      const action = forwardedProps?.a2uiAction?.userAction as Action | undefined;
      if (action) actions.push(action);
      const content = { a2ui_operations: action ? [...draw, confirm(action.context.guest)] : draw };
      const encoder = new EventEncoder();
      response.type(encoder.getContentType());
      for (const event of [
        { type: "RUN_STARTED", threadId, runId },
        { type: "ACTIVITY_SNAPSHOT", messageId: surfaceId, activityType: "a2ui-surface", content, replace: true },
        { type: "RUN_FINISHED", threadId, runId },
      ])
        response.write(encoder.encode(event as never));
      response.end();
    }),
  );
}

export const counterPage = {
  uri: "ui://counter/view.html",
  mimeType: "text/html;profile=mcp-app",
  _meta: { ui: { csp: { connectDomains: ["https://api.example"] }, permissions: { clipboardWrite: {} } } },
};

/** `show` has the view. `add` and `reset` are for the view, and `audit` only for models. Each call goes into `calls`. */
export function counterServer(html: string, calls: string[]): Promise<RunningAgent> {
  const inputSchema = fromJsonSchema<{ step?: number }>({ type: "object", properties: { title: { type: "string" } } });
  const tools = {
    show: { resourceUri: counterPage.uri },
    add: { visibility: ["app"] },
    reset: { visibility: ["app"] },
    audit: { visibility: ["model"] },
  };
  const handler = toNodeHandler(
    createMcpHandler(() => {
      const server = new McpServer({ name: "counter", version: "1.0.0" });
      for (const [name, ui] of Object.entries(tools))
        server.registerTool(name, { inputSchema, _meta: { ui } }, ({ step = 0 }) => {
          calls.push(name);
          return { content: [{ type: "text", text: "Counted." }], structuredContent: { count: 40 + step } };
        });
      server.registerResource("view", counterPage.uri, {}, () => ({ contents: [{ ...counterPage, text: html }] }));
      return server;
    }),
  );
  return serve((app) => app.use((request, response) => handler(request, response, request.body)));
}

/** It calls `show` once for each message, behind AG-UI's own middleware for MCP Apps. */
export function aguiCounter(url: string): Promise<RunningAgent> {
  const middleware = new MCPAppsMiddleware({ mcpServers: [{ type: "http", url, serverId: "counter" }] });
  const encoder = new EventEncoder();
  const reply = ({ threadId, runId, messages }: RunAgentInput) => {
    const toolCallId = randomUUID();
    const call = [
      { type: "TOOL_CALL_START", toolCallId, toolCallName: "show" },
      { type: "TOOL_CALL_ARGS", toolCallId, delta: "{}" },
      { type: "TOOL_CALL_END", toolCallId },
    ];
    const work = messages.at(-1)?.role === "user" ? call : [];
    const events = [{ type: "RUN_STARTED", threadId, runId }, ...work, { type: "RUN_FINISHED", threadId, runId }];
    const headers = { "content-type": encoder.getContentType() };
    return new Response(events.map((event) => encoder.encode(event as never)).join(""), { headers });
  };
  return serve((app) =>
    app.post("/", ({ body }, response) => {
      const agent = new HttpAgent({
        url,
        initialMessages: body.messages,
        fetch: async (_, init) => reply(JSON.parse(init.body as string)),
      });
      response.type(encoder.getContentType());
      middleware.run(body, agent).subscribe({
        next: (event) => response.write(encoder.encode(event as never)),
        error: (error) => response.destroy(error),
        complete: () => response.end(),
      });
    }),
  );
}
