// The page is one function of its state, drawn again after each change.
import { html, nothing, render, svg, type TemplateResult } from "lit";

let page: () => unknown;
let due = false;

export function show(view: () => unknown): void {
  page = view;
  redraw();
}

export function redraw(): void {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    render(page(), document.body);
  });
}

/** Moves the focus, once the next drawing is done. */
export function focus(selector: string): void {
  redraw();
  requestAnimationFrame(() => document.querySelector<HTMLElement>(selector)?.focus());
}

const paths = {
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8z",
  attach: "M20 11l-8 8a5 5 0 01-7-7l8-8a3.3 3.3 0 014.7 4.7l-8 8a1.6 1.6 0 01-2.3-2.3l7-7",
  close: "M7 7l10 10M17 7L7 17",
  trash: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  retry: "M19 12a7 7 0 11-2.5-5.4M17 3v4h-4",
  theme: "M20 14.5A8.5 8.5 0 019.5 4 8.5 8.5 0 1020 14.5z",
  columns: "M4 5h16v14H4zM13 5v14",
  menu: "M4 7h16M4 12h16M4 17h16",
  rename: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  save: "M12 4v11M7 10l5 5 5-5M5 20h14",
  inbox: "M4 13l2-8h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  usage: "M6 19v-7M12 19V5M18 19v-10",
  audit: "M6 4h12v16H6zM9 9h6M9 13h6",
};

export const brand = html`<div class="brand"><img src="console/icon.svg" alt="" />agentbridge</div>`;

export function icon(name: keyof typeof paths): TemplateResult {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">${svg`<path d=${paths[name]} />`}</svg>`;
}

export function iconButton(name: keyof typeof paths, label: string, act: () => unknown): TemplateResult {
  return html`<button type="button" class="quiet square" title=${label} aria-label=${label} @click=${act}>
    ${icon(name)}
  </button>`;
}

export function copyButton(label: string, text: string): TemplateResult {
  const copy = async (event: Event) => {
    const button = event.currentTarget as HTMLElement;
    try {
      await navigator.clipboard.writeText(text);
      button.dataset.said = "Copied";
    } catch {
      // A page on plain HTTP has no clipboard.
      getSelection()?.selectAllChildren(button.previousElementSibling ?? button);
      button.dataset.said = "Selected";
    }
    setTimeout(() => (button.dataset.said = "Copy"), 1500);
  };
  return html`<button class="copy" data-said="Copy" aria-label="Copy ${label}" @click=${copy}></button>`;
}

export function problem(text: string | undefined) {
  return text ? html`<p class="problem" role="alert">${text}</p>` : nothing;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function field(label: string, value: unknown) {
  if (value === undefined) return nothing;
  return html`<div class="field">
    <span>${label}</span>
    <pre tabindex="0">${typeof value === "string" ? value : JSON.stringify(value, null, 2)}</pre>
  </div>`;
}

export function age(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}
