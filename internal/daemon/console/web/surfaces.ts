// A2UI's official renderer, which is loaded with the first surface.
import { setMarkdownRenderer } from "@a2ui/web_core/catalogs/basic/v1";
import { basicCatalog, ComponentContext, MessageProcessor, renderA2uiNode } from "@a2ui/web_core/v1_0";
import { render } from "lit";
import { markdown } from "./markdown.ts";

/** A message of A2UI, in either direction. */
export type Message = Record<string, unknown>;

/** Draws a surface from all its messages. */
export function drawSurface(messages: Message[], send: (message: Message) => void): HTMLElement {
  const processor = new MessageProcessor([basicCatalog], (action) => send({ version: "1.0", action }));
  processor.processMessages(messages as never);
  const holder = Object.assign(document.createElement("div"), { className: "surface" });
  new MutationObserver(() => labelFields(holder)).observe(holder, {
    childList: true,
    characterData: true,
    subtree: true,
  });
  for (const surface of processor.model.surfacesMap.values())
    if (surface.componentsModel.get("root"))
      render(renderA2uiNode(new ComponentContext(surface, "root"), basicCatalog), holder);
  return holder;
}

/** The renderer puts a label beside its field, and does not tie the two. */
function labelFields(holder: HTMLElement): void {
  for (const label of holder.querySelectorAll("label")) {
    if (label.control) continue;
    const fields = label.parentElement?.querySelectorAll<HTMLInputElement>("input, textarea") ?? [];
    for (const field of fields) if (field.labels?.length === 0) field.ariaLabel = label.textContent;
  }
}

// The renderer takes only a string. This one is written by the browser, from elements that we made.
setMarkdownRenderer(async (text) => {
  const holder = document.createElement("div");
  render(markdown(text), holder);
  return holder.innerHTML;
});
