// Signing in at the bridge's issuer, as a public client: the code flow, with PKCE.
import * as oauth from "oauth4webapi";

export interface Tokens {
  access: string;
  refresh?: string;
  /** When the access token expires, in milliseconds since the epoch. */
  expires?: number;
}

export type Issuer = oauth.AuthorizationServer & {
  client_id: string;
  authorization_endpoint: string;
  scopes?: string[];
  /** What the issuer wants in each request, such as `resource`. */
  parameters?: Record<string, string>;
};

const attemptKey = `sign-in ${location.pathname}`;
const redirect = location.origin + location.pathname;

/** It returns undefined if the bridge has no issuer, or no client id for the console. */
export async function findIssuer(): Promise<Issuer | undefined> {
  const response = await fetch("console/sign-in.json");
  if (response.status === 404) return undefined;
  if (!response.ok) throw new Error("The bridge cannot reach its issuer.");
  return response.json();
}

async function knownIssuer(): Promise<Issuer> {
  const issuer = await findIssuer();
  if (!issuer) throw new Error("The bridge no longer has an issuer for the console.");
  return issuer;
}

/** The bridge takes an issuer on plain HTTP only if that is on loopback. */
function optionsOf({ parameters, issuer }: Issuer) {
  return { additionalParameters: parameters, [oauth.allowInsecureRequests]: issuer.startsWith("http:") };
}

export async function leaveForIssuer(issuer: Issuer): Promise<void> {
  if (!isSecureContext) throw new Error("A browser can sign in only on a page that is served over HTTPS.");
  const [verifier, state] = [oauth.generateRandomCodeVerifier(), oauth.generateRandomState()];
  sessionStorage.setItem(attemptKey, JSON.stringify({ verifier, state, place: location.hash }));
  const url = new URL(issuer.authorization_endpoint);
  const query = {
    ...issuer.parameters,
    ...(issuer.scopes?.length && { scope: issuer.scopes.join(" ") }),
    response_type: "code",
    client_id: issuer.client_id,
    redirect_uri: redirect,
    state,
    code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

/** Trades the code in the page's address for tokens, and goes back to where the user was. */
export async function comeBack(): Promise<Tokens> {
  const answer = new URL(location.href);
  const attempt = JSON.parse(sessionStorage.getItem(attemptKey) ?? "null");
  sessionStorage.removeItem(attemptKey);
  history.replaceState(null, "", redirect + (attempt?.place ?? ""));
  if (!attempt) throw new Error("This sign-in was not begun in this tab.");

  const issuer = await knownIssuer();
  const client = { client_id: issuer.client_id };
  return withReason(async () => {
    const code = oauth.validateAuthResponse(issuer, client, answer, attempt.state);
    const grant = [code, redirect, attempt.verifier, optionsOf(issuer)] as const;
    const response = await oauth.authorizationCodeGrantRequest(issuer, client, oauth.None(), ...grant);
    return tokensIn(await oauth.processAuthorizationCodeResponse(issuer, client, response));
  });
}

export async function renew(refresh: string): Promise<Tokens> {
  const issuer = await knownIssuer();
  const client = { client_id: issuer.client_id };
  const response = await oauth.refreshTokenGrantRequest(issuer, client, oauth.None(), refresh, optionsOf(issuer));
  const tokens = tokensIn(await oauth.processRefreshTokenResponse(issuer, client, response));
  return { ...tokens, refresh: tokens.refresh ?? refresh };
}

function tokensIn({ access_token, refresh_token, expires_in }: oauth.TokenEndpointResponse): Tokens {
  return { access: access_token, refresh: refresh_token, expires: expires_in && Date.now() + expires_in * 1000 };
}

async function withReason(step: () => Promise<Tokens>): Promise<Tokens> {
  try {
    return await step();
  } catch (cause) {
    if (cause instanceof oauth.AuthorizationResponseError || cause instanceof oauth.ResponseBodyError)
      throw new Error(`The issuer refused: ${cause.error_description ?? cause.error}`, { cause });
    if (cause instanceof TypeError)
      throw new Error(`The issuer cannot be reached, or does not allow the origin ${location.origin}.`, { cause });
    throw cause;
  }
}
