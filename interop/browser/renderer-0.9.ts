import { A2uiSurface, basicCatalog } from "@a2ui/lit/v0_9";
import { MessageProcessor } from "@a2ui/web_core/v0_9";
import type { Renderer } from "./renderer.ts";

export const renderer: Renderer = {
  capabilities: { a2uiClientCapabilities: { "v0.9": { supportedCatalogIds: [basicCatalog.id] } } },
  draw(into, messages, send) {
    const processor = new MessageProcessor([basicCatalog], (action) => send({ version: "v0.9", action }));
    processor.processMessages(messages as never);
    const surfaces = [...processor.model.surfacesMap.values()];
    into.replaceChildren(...surfaces.map((surface) => Object.assign(new A2uiSurface(), { surface })));
  },
};
