// The route that an app would have without the bridge, for the side-by-side benchmark: an AI SDK chat
// comes in, an AG-UI agent is called, and nothing is stored. Its arguments are HOST:PORT and the agent's URL.
import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { HttpAgent, type BaseEvent } from "agui-1";
import { createUIMessageStream, pipeUIMessageStreamToResponse, type UIMessage, type UIMessageChunk } from "ai-7";

const [address = "", url = ""] = process.argv.slice(2);

function toChunk(event: BaseEvent): UIMessageChunk | undefined {
  const {
    type,
    messageId: id,
    delta,
    message,
  } = event as unknown as Record<"type" | "messageId" | "delta" | "message", string>;
  switch (type) {
    case "TEXT_MESSAGE_CONTENT":
      return { type: "text-delta", id, delta };
    case "TEXT_MESSAGE_START":
      return { type: "text-start", id };
    case "TEXT_MESSAGE_END":
      return { type: "text-end", id };
    case "RUN_STARTED":
      return { type: "start" };
    case "RUN_FINISHED":
      return { type: "finish" };
    case "RUN_ERROR":
      return { type: "error", errorText: message };
    default:
      return undefined;
  }
}

async function chat(request: IncomingMessage, response: ServerResponse) {
  const body = (await json(request)) as { id: string; messages: UIMessage[] };
  const messages = body.messages.map(({ id, parts }) => ({
    id,
    role: "user" as const,
    content: parts.map((part) => (part.type === "text" ? part.text : "")).join(""),
  }));
  const agent = new HttpAgent({ url, threadId: body.id });
  response.on("close", () => response.writableFinished || agent.abortRun());
  const stream = createUIMessageStream({
    // run() is the client's cheapest way, since it keeps no messages.
    execute: ({ writer }) =>
      new Promise<void>((complete, error) => {
        const next = (event: BaseEvent) => {
          const chunk = toChunk(event);
          if (chunk) writer.write(chunk);
        };
        const input = {
          threadId: body.id,
          runId: randomUUID(),
          messages,
          tools: [],
          context: [],
          state: {},
          forwardedProps: {},
        };
        agent.run(input).subscribe({ next, error, complete });
      }),
  });
  await pipeUIMessageStreamToResponse({ response, stream });
}

const [host, port] = address.split(":");
createServer((request, response) => {
  if (request.url === "/healthz") response.end("ok");
  else chat(request, response).catch(() => response.destroy());
}).listen({ host, port: Number(port), backlog: 4096 });
