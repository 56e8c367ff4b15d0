// AI SDK 4 has no class behind useChat, so this renders the hook itself.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { UIMessage } from "ai-4";
import { useChat } from "ai-4-react";
import { createElement } from "react";
import renderer from "react-test-renderer";
import { dataURL, until } from "../peer.ts";
import { locate, location } from "../script.ts";
import { versioned } from "../sdks.ts";
import { readData } from "./aisdk-data.ts";
import { aisdkLacks } from "./aisdk.ts";
import { askedInText, cannot, Seen, type App, type Chat, type Client } from "./client.ts";
import { replyText, type Wire } from "./wire.ts";

export const aisdkV4Client: Client = {
  name: versioned("ai", "ai-4"),
  kind: "aisdk",
  format: "v4",
  route: "/aisdk/v4",
  lacks: {
    ...aisdkLacks,
    metadata: "AI SDK 4 messages have no metadata",
    forgery: "AI SDK 4 has no approval to forge",
  },
  extensions: {
    state: "data item",
    activity: "data item",
    "sub-agents": "data item",
    progress: "data item",
    "tool errors": "result with an `error` member",
    ...askedInText,
  },
  inWords: true,
  open,
};

async function open(api: string, wire: Wire, app: App): Promise<Chat> {
  let chat!: ReturnType<typeof useChat>;
  let usage: Seen["usage"];
  const options: Parameters<typeof useChat>[0] = {
    api,
    id: randomUUID(),
    fetch: wire.fetch,
    maxSteps: 20,
    body: app.properties,
    initialMessages: app.system ? [{ id: randomUUID(), role: "system", content: app.system }] : [],
    experimental_prepareRequestBody: app.sendsLastMessageOnly
      ? ({ id, messages }) => ({ id, message: messages.at(-1) })
      : undefined,
    onToolCall: ({ toolCall }) => (toolCall.toolName === locate.name ? location : undefined),
    onFinish: (_, finish) => (usage = { input: finish.usage.promptTokens, output: finish.usage.completionTokens }),
  };
  const root = renderer.create(createElement(() => void (chat = useChat(options))));

  const rest = async (action?: unknown) => {
    await action;
    // React runs the hook's effects in a later task.
    do {
      await until("the chat is idle", () => !chat.isLoading);
      await sleep(2);
    } while (chat.isLoading);
  };
  const lastUser = () => chat.messages.findLastIndex((m) => m.role === "user");
  const turn = () => chat.messages.slice(lastUser() + 1).flatMap((m) => m.parts);
  const send: Chat["send"] = (content, files = []) =>
    rest(
      chat.append({
        role: "user",
        content,
        experimental_attachments: files.map((file) => ({ contentType: file.mediaType, url: dataURL(file) })),
      }),
    );
  await rest();

  return {
    send,
    answer: cannot("answer but in words"),
    cancel: () => rest(chat.stop()),
    edit(text) {
      chat.setMessages(chat.messages.slice(0, lastUser()));
      return send(text);
    },
    regenerate: () => rest(chat.reload()),
    forge: cannot("forge an approval"),
    async resume() {
      // The hook adds to the message that it has.
      await rest(chat.setMessages(chat.messages.slice(0, lastUser() + 1)));
      await rest(chat.experimental_resume());
    },
    seen: () => Object.assign(read(turn(), chat.data ?? [], wire), { usage, error: chat.error?.message }),
    close: () => root.unmount(),
  };
}

function read(parts: UIMessage["parts"], data: unknown[], wire: Wire): Seen {
  const seen = new Seen();
  for (const part of parts) {
    if (part.type === "text") seen.text += part.text;
    else if (part.type === "reasoning") seen.reasoning += part.reasoning;
    else if (part.type === "file") seen.files.push({ mediaType: part.mimeType, base64: part.data });
    else if (part.type === "source") seen.sources.push({ url: part.source.url, title: part.source.title });
    else if (part.type === "tool-invocation") {
      const call = part.toolInvocation;
      const result = call.state === "result" ? (call.result as { error?: string } | null) : undefined;

      seen.calls.push({
        name: call.toolName,
        input: call.args,
        output: result?.error ? undefined : result,
        error: result?.error,
      });
    }
  }
  // As with later versions' data parts, an item replaces an earlier one of the same type and id.
  const items = data as { type?: string; id?: string; data?: unknown }[];
  for (const item of items) {
    if (!item.type?.startsWith("data-")) seen.data.push(item);
    else if (item.type === "data-progress") seen.progress.push(item.data);
    else if (!item.id || item === items.findLast(({ type, id }) => type === item.type && id === item.id)) {
      readData(seen, item.type.slice("data-".length), item.data);
    }
  }
  for (const [, json = ""] of wire.exchanges
    .map(replyText)
    .join("")
    .matchAll(/^c:(.*)\n/gm)) {
    seen.inputChunks.push((JSON.parse(json) as { argsTextDelta: string }).argsTextDelta);
  }
  return seen;
}
