import { basicCatalog, ComponentContext, MessageProcessor, renderA2uiNode } from "a2ui-1/v1_0";
import { render } from "lit";
import type { Renderer } from "./renderer.ts";

export const renderer: Renderer = {
  capabilities: { a2uiRendererCapabilities: { "1.0": { supportedCatalogIds: [basicCatalog.id] } } },
  draw(into, messages, send) {
    const processor = new MessageProcessor([basicCatalog], (action) => send({ version: "1.0", action }));
    processor.processMessages(messages as never);
    const holder = document.createElement("div");
    for (const surface of processor.model.surfacesMap.values())
      if (surface.componentsModel.get("root"))
        render(renderA2uiNode(new ComponentContext(surface, "root"), basicCatalog), holder);
    into.replaceChildren(holder);
  },
};
