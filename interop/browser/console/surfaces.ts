// A2UI's official renderer, which is loaded with the first surface.
import { setMarkdownRenderer } from "a2ui-1/catalogs/basic/v1";
import { render } from "lit";
import { markdown } from "./markdown.ts";

export { renderer } from "../renderer-1.0.ts";

// The renderer takes only a string. This one is written by the browser, from elements that we made.
setMarkdownRenderer(async (text) => {
  const holder = document.createElement("div");
  render(markdown(text), holder);
  return holder.innerHTML;
});
