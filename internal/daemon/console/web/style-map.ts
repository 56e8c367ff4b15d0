// Stands in for Lit's styleMap in the A2UI renderer. Lit's writes a style attribute, which the page's policy forbids.
import { noChange } from "lit";
import { directive, Directive, type AttributePart } from "lit/directive.js";

type Styles = Record<string, string | undefined>;

export const styleMap = directive(
  class extends Directive {
    render(_styles: Styles) {
      return noChange;
    }

    override update({ element }: AttributePart, [styles]: [Styles]) {
      element.removeAttribute("style");
      Object.assign(element.style, styles);
      return noChange;
    }
  },
);
