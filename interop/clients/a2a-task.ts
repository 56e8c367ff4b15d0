import jsonPatch, { type Operation } from "fast-json-patch";
import { confirmation, type Event, type Message, type Part, type Status } from "../a2a.ts";
import { Seen, type SeenCall } from "./client.ts";

interface FunctionCall {
  id: string;
  name: string;
  args: { originalFunctionCall?: FunctionCall; message?: string };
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

  constructor(contextId: string | undefined) {
    this.#contextId = contextId;
  }

  /** Where the next message goes: to the same task if that waits for input. */
  address(): Pick<Message, "contextId" | "taskId"> {
    return { contextId: this.#contextId, taskId: this.#waiting ? this.id : undefined };
  }

  /** The view for what follows the user's next text. */
  next(): TaskView {
    const view = new TaskView(this.#contextId);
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
      this.#content.set(artifactId, [
        ...(artifactUpdate.append ? (this.#content.get(artifactId) ?? []) : []),
        ...parts,
      ]);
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
    return parts
      .filter((part) => part.metadata?.adk_is_long_running)
      .map((part) => part.data as unknown as FunctionCall);
  }

  /** The bridge puts each ask both as a call and as text. An app shows one of the two. */
  read(prefersWords = false): Seen {
    const seen = new Seen();
    const calls = new Map<unknown, SeenCall>();
    for (const [id, parts] of this.#content) {
      if (this.#earlier.has(id)) continue;
      for (const part of parts) if (prefersWords || extensionType(part) !== "question") readPart(part, seen, calls);
    }
    seen.calls = [...calls.values()];
    seen.error = this.error;
    for (const { name, args } of prefersWords ? [] : this.pending()) {
      const call = args.originalFunctionCall;
      if (name === confirmation) seen.asks.push({ call: call && { name: call.name, input: call.args } });
      else if (name === "adk_request_input") seen.asks.push({ prompt: args.message });
    }
    const usage = this.#metadata.adk_usage_metadata as Record<string, number> | undefined;
    if (usage) seen.usage = { input: usage.promptTokenCount, output: usage.candidatesTokenCount };
    return seen;
  }
}

function extensionType({ metadata }: Part): string | undefined {
  return (metadata?.agentbridge as { type?: string } | undefined)?.type;
}

function readPart(part: Part, seen: Seen, calls: Map<unknown, SeenCall>): void {
  const { text, raw, data, mediaType = "", metadata = {} } = part;
  const noted = extensionType(part);
  if (text !== undefined) seen[metadata.adk_thought ? "reasoning" : "text"] += text;
  else if (raw !== undefined) seen.files.push({ mediaType, base64: raw });
  else if (!data || String(data.name).startsWith("adk_request_")) return;
  else if (noted) readExtension(noted, data, seen);
  else if (metadata.adk_type === "function_call")
    calls.set(data.id, { ...calls.get(data.id), name: String(data.name), input: data.args });
  else if (metadata.adk_type === "function_response") {
    const response = data.response as { error?: string };
    Object.assign(calls.get(data.id) ?? {}, response.error ? { error: response.error } : { output: response });
  } else seen.data.push(data);
}

/** Reads a data part of the bridge's extension. */
function readExtension(type: string, { value, ...note }: Record<string, unknown>, seen: Seen): void {
  const patched = (document: unknown) => jsonPatch.applyPatch(document, value as Operation[], true, false).newDocument;
  if (type === "tool_input") seen.inputChunks.push(String(note.text));
  else if (type === "tool_progress") seen.progress.push(value);
  else if (type === "source") seen.sources.push({ url: String(note.url), title: String(note.title) });
  else if (type === "state") seen.state = value;
  else if (type === "state_delta") seen.state = patched(seen.state);
  else if (type === "activity")
    seen.activities = [value]; // a scene has one, which each snapshot replaces
  else if (type === "activity_delta") seen.activities.push(patched(seen.activities.pop()));
  else if (type === "subagent_start") seen.subagents.push(String(note.name));
}
