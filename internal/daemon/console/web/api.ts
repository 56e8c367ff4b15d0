// The admin API, as docs/admin.md describes it.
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

export interface Thread {
  id: string;
  title: string;
  updated: string;
}

export interface Part {
  type: "text" | "reasoning" | "tool" | "file" | "source" | "data" | "activity" | "surface" | "step";
  id?: string;
  name?: string;
  title?: string;
  text?: string;
  url?: string;
  media_type?: string;
  value?: unknown;
  input?: unknown;
  output?: unknown;
  error?: string;
  denied?: boolean;
}

export interface Turn {
  status: "queued" | "running" | "paused" | "awaiting" | "finished" | "failed" | "cancelled";
  messages: { id: string; role: "user" | "assistant" | "system"; parts: Part[] }[];
  error?: { message: string };
}

export interface Frame {
  ms: number;
  kind: "agent" | "client" | "repair" | "loss";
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

/** The token lasts as long as the tab, and goes only to the bridge. */
export const session = {
  /** Set once the bridge has answered 401. */
  refused: false,
  get token(): string | null {
    return sessionStorage.getItem(`token ${location.pathname}`);
  },
  set token(token: string | null) {
    if (token) sessionStorage.setItem(`token ${location.pathname}`, token);
    else sessionStorage.removeItem(`token ${location.pathname}`);
  },
};

/** Paths are relative to the page, so that a proxy may put it below a prefix. */
export const signedFetch: typeof fetch = async (path, init) => {
  const headers = new Headers(init?.headers);
  if (session.token) headers.set("Authorization", `Bearer ${session.token}`);
  const response = await fetch(path, { ...init, headers });
  if (response.status === 401 && response.headers.get("WWW-Authenticate")?.includes('realm="agentbridge"')) {
    session.refused = true;
    redraw();
  }
  return response;
};

export class Refusal extends Error {
  status = 0;
}

export async function call<T>(path: string, method = "GET"): Promise<T> {
  const response = await signedFetch(path, { method });
  const body = response.headers.get("Content-Type") === "application/json" ? await response.json() : undefined;
  if (response.ok) return body;
  const reason = body?.error.message ?? ((await response.text()).trim() || `HTTP ${response.status}`);
  throw Object.assign(new Refusal(reason), { status: response.status });
}

export function threadsPath(agent: string, thread?: string): string {
  const list = `admin/agents/${encodeURIComponent(agent)}/threads`;
  return thread === undefined ? list : `${list}/${encodeURIComponent(thread)}`;
}

/** A feature that the agent does not speak of gets the benefit of the doubt. */
export function offers(agent: Agent, feature: string): boolean {
  const state = agent.capabilities[feature]?.state;
  return state !== "unsupported" && state !== "unavailable";
}
