// A stored thread, which any client may have written, as the AI SDK's messages.
import type { UIMessage } from "ai";
import type { Part, Turn } from "./api.ts";

export function messagesOf(turn: Turn): UIMessage[] {
  return turn.messages.map(({ id, role, parts }) => ({ id, role, parts: parts.map(partOf) }));
}

function partOf(part: Part): UIMessage["parts"][number] {
  const { id = "", name, title, text = "", url = "", value: data } = part;
  switch (part.type) {
    case "text":
    case "reasoning":
      return { type: part.type, text };
    case "step":
      return { type: "step-start" };
    case "file":
      return { type: "file", url, filename: name, mediaType: part.media_type ?? "application/octet-stream" };
    case "source":
      return { type: "source-url", sourceId: id, url, title };
    case "surface":
      return { type: "data-a2ui", id, data };
    case "activity":
      return { type: "data-activity", id: `agentbridge:${id}`, data: { activityType: name, content: data } };
    case "data":
      return { type: `data-${name}`, id: part.id, data };
    case "tool": {
      const call = { type: `tool-${name}`, toolCallId: id, title, input: part.input ?? {} } as const;
      if (part.denied) return { ...call, state: "output-denied", approval: { id, approved: false } };
      if (part.error) return { ...call, state: "output-error", errorText: part.error };
      return { ...call, state: "output-available", output: part.output ?? null };
    }
  }
}
