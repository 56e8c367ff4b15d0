// The page for someone whom the bridge does not know.
import { html, nothing } from "lit";
import type { Issuer } from "./oauth.ts";
import { session } from "./session.ts";
import { brand, focus, messageOf, problem, redraw } from "./view.ts";

let asked = false;
/** It is null if the user has to paste a token, and undefined until that is known. */
let issuer: Issuer | null | undefined;
let trouble: string | undefined;

function fail(error: unknown): null {
  trouble = messageOf(error);
  redraw();
  return null;
}

/** Completes a sign-in, if the issuer has just sent the user back. */
export async function finishSignIn(): Promise<void> {
  if (!new URLSearchParams(location.search).has("state")) return;
  await (await import("./oauth.ts")).comeBack().then(session.begin, fail);
}

async function askForIssuer(): Promise<void> {
  asked = true;
  issuer = (await (await import("./oauth.ts")).findIssuer().catch(fail)) ?? null;
  focus("#issuer, #token");
}

export function drawSignIn(refusal?: string) {
  if (!asked) void askForIssuer();
  if (issuer === undefined) return nothing;
  return html`<main class="sign-in">
    ${brand}
    <h1>Sign in</h1>
    ${problem(trouble ?? (session.signedIn ? (refusal ?? "The token is no longer accepted.") : undefined))}
    ${issuer ? drawIssuer(issuer) : drawTokenForm()}
  </main>`;
}

function drawIssuer(known: Issuer) {
  const go = async () => (await import("./oauth.ts")).leaveForIssuer(known).catch(fail);
  return html`<button id="issuer" class="primary" @click=${go}>Sign in at ${new URL(known.issuer).host}</button>
    <details>
      <summary class="muted">Use a token instead</summary>
      ${drawTokenForm()}
    </details>`;
}

function drawTokenForm() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    session.begin({ access: String(new FormData(event.target as HTMLFormElement).get("token")).trim() });
    location.reload(); // so that nothing of another principal stays
  };
  return html`<form @submit=${submit}>
    <p class="muted">
      Paste a token from this bridge's token file, or an access token of its issuer. It is kept until you close this
      tab.
    </p>
    <input
      id="token"
      name="token"
      type="password"
      aria-label="Token"
      placeholder="Token"
      pattern="\\s*[!-~]+\\s*"
      autocomplete="off"
      required
    />
    <button class=${issuer ? "" : "primary"}>Sign in</button>
  </form>`;
}
