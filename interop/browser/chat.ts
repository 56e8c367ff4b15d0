// The official AG-UI and AI SDK clients, behind what a page needs of either.
import { HttpAgent } from "agui-1";
import { DefaultChatTransport, isToolUIPart, readUIMessageStream, type UIMessage, type UIMessageChunk } from "ai-7";
import type { Message } from "./renderer.ts";

type Params = Record<string, unknown>;

/** An MCP App, with the way to its server. */
export interface View {
  uri: string;
  input: unknown;
  result: unknown;
  request(method: string, params: Params): Promise<unknown>;
}

export interface Chat {
  say(text: string): Promise<void>;
  act(message: Message): Promise<void>;
  /** Fetches the conversation from the bridge, as after a reload. */
  restore(): Promise<void>;
  /** All the messages of each surface, by an id that stays the same. */
  surfaces(): Map<string, Message[]>;
  views(): View[];
}

/** `agent` is the address of the agent's routes, and `properties` go with every request. */
export type Open = (agent: string, thread: string, properties: Params) => Chat;

export const agui: Open = (agent, threadId, properties) => {
  const connect = () => new HttpAgent({ url: `${agent}/agui`, threadId });
  const client = connect();
  const run = async (more?: Params) => void (await client.runAgent({ forwardedProps: { ...properties, ...more } }));
  const activities = (type: string) =>
    client.messages.flatMap((m) => (m.role === "activity" && m.activityType === type ? [m] : []));
  return {
    say(content) {
      client.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return run();
    },
    act: ({ action }) => run({ a2uiAction: { userAction: action } }),
    restore: run,
    surfaces: () => new Map(activities("a2ui-surface").map(({ id, content }) => [id, content.a2ui_operations])),
    views: () =>
      activities("mcp-apps").map(({ content: { resourceUri, toolInput, result, serverHash } }) => ({
        uri: resourceUri,
        input: toolInput,
        result,
        async request(method, params) {
          const forwardedProps = { __proxiedMCPRequest: { serverHash, method, params } };
          const { result: answer } = await connect().runAgent({ forwardedProps });
          if (answer.error) throw new Error(answer.error);
          return answer;
        },
      })),
  };
};

export const aisdk: Open = (agent, chatId, body) => {
  const transport = new DefaultChatTransport({ api: `${agent}/aisdk`, body });
  const messages: UIMessage[] = [];
  const read = async (stream: ReadableStream<UIMessageChunk> | null) => {
    const place = messages.length;
    if (stream) for await (const m of readUIMessageStream({ stream, terminateOnError: true })) messages[place] = m;
  };
  const send = async (part: UIMessage["parts"][number]) => {
    messages.push({ id: crypto.randomUUID(), role: "user", parts: [part] });
    const how = { trigger: "submit-message", messageId: undefined, abortSignal: undefined } as const;
    await read(await transport.sendMessages({ chatId, messages, ...how }));
  };
  const parts = () => messages.flatMap((m) => (m.role === "assistant" ? m.parts : []));
  const request = async (method: string, params: Params) => {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const mcp = new Client({ name: "page", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });
    await mcp.connect(new StreamableHTTPClientTransport(new URL(`${agent}/mcp`)));
    const answer = method === "tools/call" ? mcp.callTool(params as never) : mcp.readResource(params as never);
    return answer.finally(() => mcp.close());
  };
  return {
    say: (text) => send({ type: "text", text }),
    act: (message) => send({ type: "data-a2ui", data: [message] }),
    restore: async () => read(await transport.reconnectToStream({ chatId })),
    surfaces: () =>
      new Map(parts().flatMap((p) => (p.type === "data-a2ui" ? [[p.id ?? "", p.data as Message[]]] : []))),
    views: () =>
      parts()
        .filter(isToolUIPart)
        .flatMap(({ toolMetadata, input, output }) => {
          const app = toolMetadata?.app as { resourceUri: string } | undefined;
          return app ? [{ uri: app.resourceUri, input, result: output, request }] : [];
        }),
  };
};
