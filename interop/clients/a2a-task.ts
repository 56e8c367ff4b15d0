import { confirmation, type Event, type Message, type Part, type Status } from "../a2a.ts";
import { Seen, type SeenCall } from "./client.ts";

interface FunctionCall {
  id: string;
  name: string;
  args: { originalFunctionCall?: FunctionCall };
}

/** A task as a client builds it from events, since the SDKs leave that to the app. */
export class TaskView {
  id: string | undefined;
  error: string | undefined;
  #contextId: string | undefined;
  #status: Status | undefined;
  #metadata: Record<string, unknown> = {};
  /** The parts of artifacts and of the agent's messages, by id, in the order of their arrival. */
  #content = new Map<string, Part[]>();
  /** What an earlier turn on this task has shown already. */
  #earlier = new Set<string>();

  /** Where the next message goes: to the same task if that waits for input. */
  address(): Pick<Message, "contextId" | "taskId"> {
    return { contextId: this.#contextId, taskId: this.#waiting ? this.id : undefined };
  }

  /** The view for what follows the user's next text. */
  next(): TaskView {
    const view = new TaskView();
    view.#contextId = this.#contextId;
    if (this.#waiting) view.#earlier = new Set([...this.#earlier, ...this.#content.keys()]);
    return view;
  }

  get #waiting(): boolean {
    return this.#status?.state === "TASK_STATE_INPUT_REQUIRED";
  }

  apply({ task, message, statusUpdate, artifactUpdate }: Event): void {
    const update = statusUpdate ?? artifactUpdate;
    this.id = task?.id ?? update?.taskId ?? this.id;
    this.#contextId = (task ?? update ?? message)?.contextId ?? this.#contextId;
    this.#status = (task ?? statusUpdate)?.status ?? this.#status;
    Object.assign(this.#metadata, (task ?? update)?.metadata);
    const add = (m?: Message) => m?.role === "ROLE_AGENT" && this.#content.set(m.messageId, m.parts);
    task?.history?.forEach(add);
    for (const { artifactId, parts } of task?.artifacts ?? []) this.#content.set(artifactId, parts);
    if (artifactUpdate) {
      const { artifactId, parts } = artifactUpdate.artifact;
      this.#content.set(artifactId, [...(artifactUpdate.append ? (this.#content.get(artifactId) ?? []) : []), ...parts]);
    }
    const status = (task ?? statusUpdate)?.status;
    if (status?.state !== "TASK_STATE_FAILED") add(message ?? status?.message);
    else {
      this.error = status.message?.parts.map((part) => part.text ?? "").join("") ?? "failed";
      this.#content.delete(status.message?.messageId ?? "");
    }
  }

  /** The calls that the task waits on. */
  pending(): FunctionCall[] {
    const parts = this.#waiting ? (this.#status?.message?.parts ?? []) : [];
    return parts.filter((part) => part.metadata?.adk_is_long_running).map((part) => part.data as unknown as FunctionCall);
  }

  read(): Seen {
    const seen = new Seen();
    const calls = new Map<unknown, SeenCall>();
    for (const [id, parts] of this.#content) {
      if (!this.#earlier.has(id)) for (const part of parts) readPart(part, seen, calls);
    }
    seen.calls = [...calls.values()];
    seen.error = this.error;
    for (const { name, args } of this.pending()) {
      const call = args.originalFunctionCall;
      if (name === confirmation) seen.asks.push({ call: call && { name: call.name, input: call.args } });
    }
    const usage = this.#metadata.adk_usage_metadata as Record<string, number> | undefined;
    if (usage) seen.usage = { input: usage.promptTokenCount, output: usage.candidatesTokenCount };
    return seen;
  }
}

function readPart({ text, raw, data, mediaType = "", metadata = {} }: Part, seen: Seen, calls: Map<unknown, SeenCall>): void {
  if (text !== undefined) seen[metadata.adk_thought ? "reasoning" : "text"] += text;
  else if (raw !== undefined) seen.files.push({ mediaType, base64: raw });
  else if (!data || data.name === confirmation) return;
  else if (metadata.adk_type === "function_call") calls.set(data.id, { ...calls.get(data.id), name: String(data.name), input: data.args });
  else if (metadata.adk_type === "function_response") {
    const response = data.response as { error?: string };
    Object.assign(calls.get(data.id) ?? {}, response.error ? { error: response.error } : { output: response });
  } else seen.data.push(data);
}
