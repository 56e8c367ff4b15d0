// The page's place is in the fragment of its address, so it survives a reload and needs nothing of the server.
const views = ["about", "inbox", "usage", "audit"] as const;

export interface Route {
  agent?: string;
  thread?: string;
  /** What is shown in place of the chat. */
  view?: (typeof views)[number];
}

export function address({ agent, thread, view }: Route): string {
  return `#${new URLSearchParams({ ...(agent && { agent }), ...(thread && { thread }), ...(view && { view }) })}`;
}

export function currentRoute(): Route {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    agent: fields.get("agent") ?? undefined,
    thread: fields.get("thread") ?? undefined,
    view: views.find((view) => view === fields.get("view")),
  };
}
