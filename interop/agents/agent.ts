import express, { type Express, type Response } from "express";
import { listen, type Peer } from "../peer.ts";
import { Journal } from "./journal.ts";

export interface Agent extends Peer {
  /** Settings that it needs in the bridge's configuration. */
  config?: Record<string, unknown>;
  start(): Promise<RunningAgent>;
}

export interface RunningAgent {
  /** What follows "KIND:" in the bridge's configuration. */
  target: string;
  close(): void;
}

/**
 * Serves an agent over HTTP, and puts its requests into the journal. Two cues never reach it:
 * "refuse-429" gets that status, and "nonsense" a web page.
 */
export async function serve(mount: (app: Express, url: string) => void): Promise<RunningAgent> {
  const app = express();
  app.use(express.json({ limit: "1mb" }), (request, response, next) => {
    const found = Journal.find(JSON.stringify(request.body ?? null));
    found?.journal.requests.push({ headers: request.headers, body: structuredClone(request.body) });
    if (found?.cue === "nonsense") return void response.type("html").send("<h1>It works!</h1>");
    const status = found?.cue.match(/^refuse-(\d+)$/)?.[1];
    if (!status) return next();
    response.status(Number(status)).set("retry-after", "7").json({ error: "not now" });
  });
  const { url, close } = await listen(app);
  mount(app, url);
  return { target: url, close };
}

/** Aborts when the caller drops the connection. */
export function disconnection(response: Response): AbortSignal {
  const controller = new AbortController();
  response.on("close", () => response.writableFinished || controller.abort());
  return controller.signal;
}
