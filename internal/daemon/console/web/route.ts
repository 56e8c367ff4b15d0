// The page's place is in the fragment of its address, so it survives a reload and needs nothing of the server.
export interface Route {
  agent?: string;
  thread?: string;
  /** Shows the agent in place of the chat. */
  about?: boolean;
}

export function address({ agent, thread, about }: Route): string {
  return `#${new URLSearchParams({ ...(agent && { agent }), ...(thread && { thread }), ...(about && { view: "about" }) })}`;
}

export function currentRoute(): Route {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    agent: fields.get("agent") ?? undefined,
    thread: fields.get("thread") ?? undefined,
    about: fields.get("view") === "about",
  };
}
