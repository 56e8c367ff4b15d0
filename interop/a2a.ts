// A2A agents and clients are written once, against the JSON of 1.0. These convert to and from 0.3.
import type * as v03 from "a2a-0";

export interface Part {
  text?: string;
  raw?: string;
  url?: string;
  data?: Record<string, unknown>;
  mediaType?: string;
  metadata?: Record<string, unknown>;
}

export interface Message {
  messageId: string;
  role: string;
  parts: Part[];
  taskId?: string;
  contextId?: string;
  metadata?: Record<string, unknown>;
}

export interface Artifact {
  artifactId: string;
  parts: Part[];
  metadata?: Record<string, unknown>;
}

export interface Status {
  state: string;
  message?: Message;
}

interface Update {
  taskId: string;
  contextId: string;
  metadata?: Record<string, unknown>;
}

export interface Event {
  task?: {
    id: string;
    contextId: string;
    status: Status;
    history?: Message[];
    artifacts?: Artifact[];
    metadata?: Record<string, unknown>;
  };
  message?: Message;
  statusUpdate?: Update & { status: Status };
  artifactUpdate?: Update & { artifact: Artifact; append?: boolean; lastChunk?: boolean };
}

/** A part in Google ADK's convention for tool calls. */
export function adkPart(
  type: "function_call" | "function_response",
  data: Record<string, unknown>,
  metadata = {},
): Part {
  return { data, metadata: { adk_type: type, ...metadata } };
}

export const confirmation = "adk_request_confirmation";

function partTo03({ text, raw, data, mediaType, metadata }: Part): v03.Part {
  if (raw !== undefined) return { kind: "file", file: { bytes: raw, mimeType: mediaType }, metadata };
  return data ? { kind: "data", data, metadata } : { kind: "text", text: text ?? "", metadata };
}

function partFrom03(part: v03.Part): Part {
  if (part.kind !== "file") return part;
  const { file, metadata } = part;
  return { ...("bytes" in file ? { raw: file.bytes } : { url: file.uri }), mediaType: file.mimeType, metadata };
}

export function messageTo03(message: Message): v03.Message {
  return {
    kind: "message",
    ...message,
    role: message.role === "ROLE_USER" ? "user" : "agent",
    parts: message.parts.map(partTo03),
  };
}

export function messageFrom03(message: v03.Message): Message {
  return { ...message, role: `ROLE_${message.role.toUpperCase()}`, parts: message.parts.map(partFrom03) };
}

type Event03 = v03.Task | v03.Message | v03.TaskStatusUpdateEvent | v03.TaskArtifactUpdateEvent;

export function eventTo03({ task, statusUpdate, artifactUpdate }: Event): Event03 {
  const status = ({ state, message }: Status): v03.TaskStatus => ({
    state: state.replace("TASK_STATE_", "").replace("_", "-").toLowerCase() as v03.TaskState,
    message: message && messageTo03(message),
  });
  if (task)
    return {
      kind: "task",
      id: task.id,
      contextId: task.contextId,
      status: status(task.status),
      history: task.history?.map(messageTo03),
    };
  if (statusUpdate) {
    return {
      kind: "status-update",
      ...statusUpdate,
      status: status(statusUpdate.status),
      final: statusUpdate.status.state !== "TASK_STATE_WORKING",
    };
  }
  if (!artifactUpdate) throw new Error("an empty event");
  const { artifact } = artifactUpdate;
  return { kind: "artifact-update", ...artifactUpdate, artifact: { ...artifact, parts: artifact.parts.map(partTo03) } };
}

export function eventFrom03(event: Event03): Event {
  const status = ({ state, message }: v03.TaskStatus): Status => ({
    state: `TASK_STATE_${state.replace("-", "_").toUpperCase()}`,
    message: message && messageFrom03(message),
  });
  const artifact = (a: v03.Artifact): Artifact => ({ ...a, parts: a.parts.map(partFrom03) });
  switch (event.kind) {
    case "task":
      return {
        task: {
          ...event,
          status: status(event.status),
          history: event.history?.map(messageFrom03),
          artifacts: event.artifacts?.map(artifact),
        },
      };
    case "message":
      return { message: messageFrom03(event) };
    case "status-update":
      return { statusUpdate: { ...event, status: status(event.status) } };
    case "artifact-update":
      return { artifactUpdate: { ...event, artifact: artifact(event.artifact) } };
  }
}
