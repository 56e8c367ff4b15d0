/** A message of A2UI, in either direction. */
export type Message = Record<string, unknown>;

/** One version of A2UI on its official renderer. The versions define the same elements, so a page loads only one. */
export interface Renderer {
  /** The members of a request that declare it. */
  capabilities: Record<string, unknown>;
  /** Draws a surface from all its messages, in place of what the element holds. */
  draw(into: HTMLElement, messages: Message[], send: (message: Message) => void): void;
}

export async function loadRenderer(version: string): Promise<Renderer> {
  return (await (version === "0.9" ? import("./renderer-0.9.ts") : import("./renderer-1.0.ts"))).renderer;
}
