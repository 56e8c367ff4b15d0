// What MCP hosts and servers say, as far as both generations of the SDK share it, and the bridge's keys in _meta.
export const tool = "delegate_task";

export type Meta = Record<string, unknown>;

export interface Block {
  type: string;
  text?: string;
  data?: string;
  mimeType?: string;
  uri?: string;
  name?: string;
  title?: string;
  resource?: { mimeType?: string; text?: string };
  _meta?: Meta;
}

export interface Result {
  content: Block[];
  structuredContent?: Record<string, unknown>;
  isError?: boolean;
  _meta?: Meta;
}

export interface Progress {
  progress: number;
  message?: string;
  _meta?: Meta;
}

export interface Elicitation {
  message: string;
  requestedSchema: { type: "object"; properties: Record<string, unknown>; required?: string[] };
  _meta?: Meta;
}

export interface Reply {
  action: "accept" | "decline" | "cancel";
  content?: Record<string, string>;
}

export interface Update {
  type: "text" | "reasoning" | "tool_call" | "tool_progress" | "tool_result" | "activity";
  id?: string;
  name?: string;
  input?: unknown;
  output?: unknown;
  error?: string;
  denied?: boolean;
}

export const keys = {
  update: "agentbridge/update",
  approval: "agentbridge/approval",
  outcome: "agentbridge/outcome",
  part: "agentbridge/part",
  properties: "agentbridge/properties",
};

export const inProgress = "`_meta` of a progress notification";
export const inMeta = "`_meta` of the call or its result";
