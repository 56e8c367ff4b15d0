import { DefaultChatTransport, type UIMessage } from "ai";

const setting = (name: string) => document.querySelector<HTMLMetaElement>(`meta[name=${name}]`)?.content;
const api = `${setting("bridge")}/agents/${setting("agent")}/aisdk`;
const threads = `${setting("bridge")}/admin/agents/${setting("agent")}/threads`;
const headers: Record<string, string> = {};

const chatAt = (id: string) => `${api}/${encodeURIComponent(id)}`;
const threadAt = (id: string) => `${threads}/${encodeURIComponent(id)}`;

// With on_disconnect=continue a reply goes on while the page reloads.
export const transport = new DefaultChatTransport({
  api: `${api}?on_disconnect=continue`,
  headers,
  prepareReconnectToStreamRequest: ({ id }) => ({ api: `${chatAt(id)}/stream` }),
});

async function call<T>(method: string, url: string, body?: object): Promise<T> {
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error(`The bridge cannot be reached. Is it running with --allow-origin ${location.origin}?`);
  });
  if (response.ok) return (response.status === 204 ? undefined : await response.json()) as T;
  const isJSON = response.headers.get("content-type") === "application/json";
  throw new Error(isJSON ? (await response.json()).error.message : await response.text());
}

export interface Thread {
  id: string;
  title: string;
  status: string;
}

export interface ThreadPage {
  threads: Thread[];
  next_cursor?: string;
}

export const listThreads = (q: string, cursor = "") =>
  call<ThreadPage>("GET", `${threads}?${new URLSearchParams({ q, cursor, limit: "30" })}`);
export const renameThread = (id: string, title: string) => call<void>("PATCH", threadAt(id), { title });
export const deleteThread = (id: string) => call<void>("DELETE", threadAt(id));
export const loadMessages = (id: string) => call<UIMessage[]>("GET", `${chatAt(id)}/messages`);
export const cancelRun = (id: string) => call<void>("DELETE", `${chatAt(id)}/stream`);

/** Says why a chat's last turn failed, if it did. Messages have no place for that. */
export async function loadFailure(id: string): Promise<string | undefined> {
  const { turns } = await call<{ turns: { error?: { message: string } }[] }>("GET", threadAt(id));
  return turns.at(-1)?.error?.message;
}
