// The admin API, as docs/admin.md describes it.
import { session } from "./session.ts";
import { redraw } from "./view.ts";

export type State = "available" | "degraded" | "unavailable" | "unsupported" | "unknown";

export interface Capability {
  state: State;
  reason?: string;
}

export interface Agent {
  name: string;
  kind: string;
  description: string;
  health: Capability;
  urls: Record<string, string>;
  capabilities: Record<string, Capability>;
  models: string[];
  reports: Record<string, number>;
}

export interface Me {
  principal: string;
  operator: boolean;
  sign_in: boolean;
  tokens_today?: number;
  tokens_per_day?: number;
}

export type Status = "queued" | "running" | "paused" | "awaiting" | "finished" | "failed" | "cancelled";

export interface Thread {
  id: string;
  title: string;
  status: Status;
  updated: string;
}

export interface Turn {
  id: string;
  status: Status;
  messages: {
    id: string;
    role: "user" | "assistant" | "system";
    text: string;
    parts: { type: string; name?: string; denied?: boolean }[];
  }[];
  asks?: Ask[];
  error?: { message: string };
}

export interface Ask {
  id: string;
  kind: "approval" | "input" | "sign_in" | "client_tool";
  prompt?: string;
  tool?: string;
  tool_title?: string;
  input?: unknown;
  options?: { id: string; name: string; allow: boolean; always: boolean }[];
  schema?: Schema;
  url?: string;
}

/** As much of JSON Schema as a form needs. */
export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  enumNames?: string[];
  oneOf?: Schema[];
  anyOf?: Schema[];
  minimum?: number;
  maximum?: number;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

export type Answer = { approved: boolean; option?: string } | { value: unknown };

export interface Frame {
  ms: number;
  kind: "agent" | "client" | "agent_request" | "client_request" | "repair" | "loss";
  code?: string;
  data: string;
  cut?: number;
}

export interface Run {
  id: string;
  client: string;
  started: string;
  frames: Frame[];
  dropped: number;
}

/** A request that failed. Its status is 0 if no answer came. */
export class Failure extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function failedWith(error: unknown, ...statuses: number[]): boolean {
  return error instanceof Failure && statuses.includes(error.status);
}

/** Paths are relative to the page, so that a proxy may put it below a prefix. It throws a Failure. */
export const request: typeof fetch = async (path, init) => {
  const headers = new Headers(init?.headers);
  const token = await session.token();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { ...init, headers }).catch(() => {
    throw new Failure(0, "The bridge cannot be reached.");
  });
  if (response.status < 400) return response;
  if (response.status === 401 && response.headers.get("WWW-Authenticate")?.includes('realm="agentbridge"')) {
    session.refused = true;
    redraw();
  }
  throw new Failure(response.status, (await reasonIn(response)) || `The request failed with HTTP ${response.status}.`);
};

/** A proxy's page of HTML is no reason to show. */
async function reasonIn(response: Response): Promise<string | undefined> {
  const type = response.headers.get("Content-Type") ?? "";
  if (type.startsWith("application/json")) return (await response.json()).error?.message;
  return type.startsWith("text/plain") ? (await response.text()).trim() : undefined;
}

export async function call<T>(path: string, method = "GET", body?: object): Promise<T> {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await request(path, { method, ...content });
  return response.status === 204 ? (undefined as T) : response.json();
}

export function threadsPath(agent: string, thread?: string): string {
  const list = `admin/agents/${encodeURIComponent(agent)}/threads`;
  return thread === undefined ? list : `${list}/${encodeURIComponent(thread)}`;
}

export async function sendAnswer(agent: string, thread: string, ask: Ask, answer: Answer): Promise<void> {
  await call(`${threadsPath(agent, thread)}/asks/${encodeURIComponent(ask.id)}`, "POST", answer);
}

/** A feature that the agent does not speak of gets the benefit of the doubt. */
export function offers(agent: Agent, feature: string): boolean {
  const state = agent.capabilities[feature]?.state;
  return state !== "unsupported" && state !== "unavailable";
}
