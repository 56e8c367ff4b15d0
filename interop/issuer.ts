// A real OAuth issuer, and a person in a real browser who signs in to it.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import Provider, { type ClientMetadata } from "oidc-provider";
import { chromium, type Browser } from "playwright-core";
import { listen, type Listener } from "./peer.ts";

export interface Issuer extends Listener {
  /** The grant type of each token that it has issued. */
  grants: string[];
  /** Every token that it has issued. */
  secrets: string[];
  /** The life of the next access tokens, in seconds. */
  life: number;
  revocations: number;
  /** Where on loopback to read each client ID metadata document. The issuer fetches nothing else. */
  documents: Map<string, string>;
}

export const machine = { client_id: "machine", client_secret: "the machine's secret: 100% + more" };

/** It issues JWTs for whichever resource is asked for, and rotates refresh tokens. */
export async function startIssuer(...clients: ClientMetadata[]): Promise<Issuer> {
  const listener = await listen((request, response) => void handle(request, response));
  const issuer: Issuer = {
    ...listener,
    grants: [],
    secrets: [machine.client_secret],
    life: 3600,
    revocations: 0,
    documents: new Map(),
  };
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer.url, {
    jwks: { keys: [key] },
    cookies: { keys: [randomUUID()] },
    scopes: ["openid", "offline_access", "agents"],
    clients: [{ ...machine, grant_types: ["client_credentials"], response_types: [], redirect_uris: [] }, ...clients],
    rotateRefreshToken: true,
    issueRefreshToken: (_, client, code) =>
      client.grantTypeAllowed("refresh_token") && (code.scopes.has("offline_access") || client.clientId === "console"),
    clientBasedCORS: (_, origin) => new URL(origin).hostname === "127.0.0.1",
    fetch: async (url) => {
      const place = issuer.documents.get(String(url));
      return place ? fetch(place) : new Response(null, { status: 404 });
    },
    features: {
      clientIdMetadataDocument: { enabled: true, ack: "draft-03" },
      clientCredentials: { enabled: true },
      deviceFlow: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: () => ({ scope: "agents", accessTokenFormat: "jwt", accessTokenTTL: issuer.life }),
      },
    },
  });
  provider.on("grant.success", (context) => {
    const reply = context.body as Record<string, string>;
    issuer.grants.push(String(context.oidc.params?.grant_type));
    issuer.secrets.push(...[reply.access_token, reply.refresh_token].filter((token) => token !== undefined));
  });
  provider.on("grant.revoked", () => issuer.revocations++);
  const handle = provider.callback();
  return issuer;
}

/** Starts the browser that CHROMIUM names, or else the one on PATH. */
export function startBrowser(): Promise<Browser> {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const places = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) => folders.map((f) => join(f, name)));
  const executablePath = process.env.CHROMIUM ?? places.find((place) => existsSync(place));
  if (!executablePath) throw new Error("install chromium, or name a browser in CHROMIUM");
  // The issuer's pages name a font on the web.
  return chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
}

/** Signs in as a user and consents. Returns the page that the browser ends on. */
export async function signIn(browser: Browser, address: string, user: string): Promise<{ url: URL; text: string }> {
  const page = await browser.newPage();
  try {
    await page.goto(address);
    const proceed = () => page.getByRole("button", { name: "Continue" }).click();
    if (address.includes("user_code")) await proceed();
    await page.fill("[name=login]", user);
    await page.fill("[name=password]", "any");
    await page.getByRole("button", { name: "Sign-in" }).click();
    await proceed();
    await page.waitForURL((url) => !url.pathname.startsWith("/interaction"));
    return { url: new URL(page.url()), text: await page.innerText("body") };
  } finally {
    await page.close();
  }
}
