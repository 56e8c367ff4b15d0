import type { AbstractAgent, CustomEvent } from "agui-1";
import { fromDataURL, jsonOrText } from "../peer.ts";
import { Seen, type SeenCall } from "./client.ts";

/** Reads what an AG-UI app would show: the agent object's messages and state, and events that leave no trace there. */
export class Watcher {
  /** What events alone have told of this turn. */
  seen = new Seen();
  started = false;
  readonly #agent: AbstractAgent;
  #errors = new Map<string, string>();
  #customInterrupt: string | undefined;

  constructor(agent: AbstractAgent) {
    this.#agent = agent;
    agent.subscribe({
      onRunStartedEvent: () => {
        this.started = true;
        this.#customInterrupt = undefined;
      },
      onToolCallArgsEvent: ({ event }) => void this.seen.inputChunks.push(event.delta),
      onToolCallResultEvent: ({ event }) => {
        if (event.metadata?.["ag-ui:tool-result"]?.error) this.#errors.set(event.toolCallId, String(event.content));
      },
      onSubagentStartedEvent: ({ event }) => void this.seen.subagents.push(event.name),
      onCustomEvent: ({ event }) => this.#custom(event),
      onRunFinishedEvent: ({ event }) => {
        const [usage] = event.usage ?? [];
        if (usage) this.seen.usage = { input: usage.inputTokens, output: usage.outputTokens };
      },
      onRunErrorEvent: ({ event }) => void (this.seen.error = event.message),
      onRunFailed: ({ error }) => {
        this.seen.error ??= error.message;
        // The client would print the error too. Its types leave this member out, but it obeys it.
        return { stopPropagation: true } as object;
      },
    });
  }

  startTurn(): void {
    this.seen = new Seen();
    this.started = false;
  }

  #custom({ name, value }: CustomEvent): void {
    if (name === "on_interrupt") this.#customInterrupt = String(value);
    else if (name === "file") this.seen.files.push(fromDataURL(value.url));
    else if (name === "source") this.seen.sources.push({ url: value.url, title: value.title });
    else if (name === "tool_progress") this.seen.progress.push(value.output);
    else if (name === "subagent_started") this.seen.subagents.push(value.name);
    else this.seen.data.push(value);
  }

  read(): Seen {
    const { messages, state, pendingInterrupts } = this.#agent;
    const seen = Object.assign(new Seen(), structuredClone(this.seen), { state });
    const calls = new Map<string | undefined, SeenCall>();
    for (const message of messages.slice(messages.findLastIndex((m) => m.role === "user") + 1)) {
      if (message.role === "reasoning") seen.reasoning += message.content;
      else if (message.role === "activity") seen.activities.push(message.content);
      else if (message.role === "assistant") {
        seen[message.subagentRunId ? "subagentText" : "text"] += message.content ?? "";
        for (const { id, function: f } of message.toolCalls ?? []) {
          const call = { name: f.name, input: jsonOrText(f.arguments) };
          calls.set(id, call);
          seen.calls.push(call);
        }
      } else if (message.role === "tool") {
        const error = this.#errors.get(message.toolCallId);
        Object.assign(
          calls.get(message.toolCallId) ?? {},
          error ? { error } : { output: jsonOrText(String(message.content)) },
        );
      }
    }
    seen.asks = pendingInterrupts.map(({ toolCallId, message }) => ({ call: calls.get(toolCallId), prompt: message }));
    if (seen.asks.length === 0 && this.#customInterrupt) seen.asks = [{ prompt: this.#customInterrupt }];
    return seen;
  }
}
