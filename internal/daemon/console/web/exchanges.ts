// Sorts a chat's messages into its turns, with each call, question and surface once.
import { isToolUIPart, type DynamicToolUIPart, type ToolUIPart, type UIMessage } from "ai";
import type { Turn } from "./api.ts";

export type Part = UIMessage["parts"][number];
export type Call = ToolUIPart | DynamicToolUIPart;

export interface Exchange {
  /** It is missing only before the first turn is stored. */
  turn?: Turn;
  messages: UIMessage[];
}

export function arrange(messages: UIMessage[], turns: Turn[]): Exchange[] {
  const exchanges: Exchange[] = turns.length > 0 ? turns.map((turn) => ({ turn, messages: [] })) : [{ messages: [] }];
  let at = 0;
  for (const message of withLatestSurfaces(messages)) {
    const empty = exchanges[at]!.messages.length === 0;
    if (!empty || !begins(message, turns[at])) at = turnOf(message, turns, at);
    exchanges[at]!.messages.push(message);
  }
  return exchanges.map(({ turn, messages }) => ({
    turn,
    messages: withEachCallOnce(messages.map(withoutWordedQuestions)),
  }));
}

/** A message stays in the turn of the one before it, unless it begins the next. A turn may have no message. */
function turnOf(message: UIMessage, turns: Turn[], current: number): number {
  for (let next = current + 1; next < turns.length; next++) {
    if (begins(message, turns[next])) return next;
    if (firstOf(turns[next])) break;
  }
  return current;
}

function begins(message: UIMessage, turn?: Turn): boolean {
  return message.id === turn?.id || message.id === firstOf(turn)?.id;
}

function firstOf(turn?: Turn) {
  return turn?.messages.find(({ role }) => role !== "system");
}

/** After a typed answer a call comes again, with its result. It stays where it was asked about, in its latest state. */
function withEachCallOnce(messages: UIMessage[]): UIMessage[] {
  const latest = new Map(callsIn(messages).map((call) => [call.toolCallId, call]));
  const once = (part: Part): Part[] => {
    if (!isToolUIPart(part)) return [part];
    const call = latest.get(part.toolCallId);
    latest.delete(part.toolCallId);
    return call ? [call] : [];
  };
  return messages.map((message) => ({ ...message, parts: message.parts.flatMap(once) }));
}

/** The bridge also puts a question into words, for apps with no form. Those stand just before its `data-ask`. */
function withoutWordedQuestions(message: UIMessage): UIMessage {
  const questions = new Set(
    callsIn([message])
      .filter(isQuestion)
      .map(({ toolCallId }) => toolCallId),
  );
  const isWorded = (part: Part, next?: Part) =>
    part.type === "text" && next?.type === "data-ask" && questions.has(next.id ?? "");
  return { ...message, parts: message.parts.filter((part, at) => !isWorded(part, message.parts[at + 1])) };
}

/** The ids of the calls that the bridge makes up for an ask that has none begin so. */
export const madeUp = "agentbridge:";

export function isQuestion(call: Call): boolean {
  return call.type === "tool-request_input" && call.toolCallId.startsWith(madeUp);
}

export function callsIn(messages: UIMessage[]): Call[] {
  return messages.flatMap(({ parts }) => parts.filter(isToolUIPart));
}

/** A surface belongs to the thread, so it is drawn only where it last changed. */
function withLatestSurfaces(messages: UIMessage[]): UIMessage[] {
  const latest = new Map<string | undefined, Part>();
  for (const { role, parts } of messages)
    for (const part of parts) if (role === "assistant" && part.type === "data-a2ui") latest.set(part.id, part);
  const current = (part: Part) => part.type !== "data-a2ui" || latest.get(part.id) === part;
  return messages.map((message) =>
    message.role === "assistant" ? { ...message, parts: message.parts.filter(current) } : message,
  );
}
