// The user's tokens. They last as long as the tab.
import type { Tokens } from "./oauth.ts";

const key = `tokens ${location.pathname}`;
/** A token is renewed this long before it expires. */
const marginMs = 30_000;
let renewing: Promise<void> | undefined;

function held(): Tokens | null {
  return JSON.parse(sessionStorage.getItem(key) ?? "null");
}

/** Where that fails, the token serves until the bridge refuses it. */
async function renew(tokens: Tokens, refresh: string): Promise<void> {
  const oauth = await import("./oauth.ts");
  session.begin(await oauth.renew(refresh).catch(() => ({ access: tokens.access })));
}

export const session = {
  /** Set once the bridge has answered 401. */
  refused: false,

  get signedIn(): boolean {
    return held() !== null;
  },

  async token(): Promise<string | undefined> {
    const tokens = held();
    if (tokens?.refresh && tokens.expires && tokens.expires - marginMs < Date.now())
      await (renewing ??= renew(tokens, tokens.refresh).finally(() => (renewing = undefined)));
    return held()?.access;
  },

  begin(tokens: Tokens): void {
    sessionStorage.setItem(key, JSON.stringify(tokens));
  },

  /** Drafts go too. */
  end(): void {
    sessionStorage.clear();
    location.reload();
  },
};
