// A connection is cut after each event of a reply in turn. The client gets back to the run in its protocol's own way,
// and must end with what it would have shown anyway.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { after, describe, test } from "node:test";
import { WebSocket, WebSocketServer } from "ws";
import { agents } from "../agents/index.ts";
import { startBridge } from "../bridge.ts";
import type { Client } from "../clients/client.ts";
import { clients } from "../clients/index.ts";
import { listen, until } from "../peer.ts";
import { Play, same } from "../scenarios/scenario.ts";

const agent = agents.find(({ name }) => name.startsWith("ag-ui-1")) ?? assert.fail("no AG-UI 1 agent");
const running = await agent.start();
// Some cuts come after the bridge has sent the whole reply, which only replay_time makes up for.
const bridge = await startBridge({
  on_disconnect: "continue",
  replay_time: "1m",
  agents: { a: `agui:${running.target}` },
});
after(() => Promise.all([bridge.stop(), running.close()]));

/** How many runs the bridge has logged the end of. */
const finished = () => bridge.output().split('"outcome":"finished"').length;

/** A proxy that breaks the first reply after some of its events, and passes on everything else. */
async function cutter(client: Client, events: number) {
  const frame = client.format === "v4" ? /.*\n/gy : /(?:.+\n)+\n/gy;
  const state = { posts: 0, passed: "", count: 0, cut: false, resumed: false };
  const proxy = await listen((incoming, outgoing) => {
    const first = incoming.method === "POST" && state.posts++ === 0;
    const upstream = request(bridge.url + incoming.url, { method: incoming.method, headers: incoming.headers });
    incoming.pipe(upstream).on("response", (reply) => {
      outgoing.writeHead(reply.statusCode ?? 502, reply.headers);
      state.resumed = state.cut;
      if (!first) return void reply.pipe(outgoing);
      let text = "";
      reply.setEncoding("utf8").on("data", (chunk: string) => {
        text += chunk;
        for (const [event] of text.slice(state.passed.length).matchAll(frame)) {
          if (state.count === events) break;
          state.passed += event;
          state.count++;
          outgoing.write(event);
        }
        if (state.count < events || state.cut) return;
        state.cut = true;
        upstream.destroy();
        // Only the connection is closed, so that what was written arrives but the body has no end.
        outgoing.write("", () => outgoing.socket?.end());
      });
      reply.on("end", () => state.cut || outgoing.end()).on("error", () => {});
    });
  });
  // On a WebSocket, the reply begins with the prompt, and each message is an event.
  new WebSocketServer({ server: proxy.server }).on("connection", (socket, { url }) => {
    const upstream = new WebSocket(bridge.url.replace("http", "ws") + url);
    const opened = once(upstream, "open");
    const first = !state.cut;
    socket.on("close", () => upstream.terminate());
    socket.on("message", (data) => {
      if (String(data).includes("session/prompt")) state.posts++;
      void opened.then(() => upstream.send(String(data)));
    });
    upstream.on("message", (data) => {
      if (first && state.cut) return;
      socket.send(String(data));
      state.resumed ||= !first && String(data).includes("user_message_chunk");
      if (!first || state.posts === 0) return;
      state.passed += String(data);
      if (++state.count < events) return;
      state.cut = true;
      socket.close(1011);
    });
  });
  return { ...proxy, state };
}

/**
 * Plays the scene with a cut, and returns false if the reply had fewer events than that. The agent holds halfway, and
 * goes on either once the client is back or, if `late`, before it tries.
 */
async function cutAndResume(client: Client, events: number, late: boolean): Promise<boolean> {
  const { url, state, close } = await cutter(client, events);
  const run = async (play: Play) => {
    const { chat, journal } = play;
    const before = finished();
    let stopped = false;
    const sent = chat.send(play.cue("eventful")).then(() => (stopped = true));
    await until("the cut, or the hold", () => state.cut || /"ha"[^]*"ha"/.test(state.passed));
    if (late || !state.cut) journal.release();
    await until("the client has stopped, or come back by itself", () => stopped || state.resumed);
    if (!state.cut) return;
    if (late) await until("the run is over", () => finished() > before);
    const resumed = state.resumed ? sent : chat.resume?.();
    await until("the client is back", () => state.resumed);
    journal.release();
    await resumed;
    const { text, reasoning, calls } = play.seen();
    same(
      { events, text, reasoning, calls, runs: journal.runs.length },
      {
        events,
        text: "Looking now. haha It is mild.",
        reasoning: "Ask the tool.",
        calls: [{ name: "weather", input: { city: "Oslo" }, output: { city: "Oslo", celsius: 14 } }],
        runs: 1,
      },
    );
  };
  await Play.run({ name: "resume", title: "", run }, client, agent, `${url}/agents/a${client.route}`).finally(close);
  return state.cut;
}

// The AG-UI 0.x client leaves a promise rejected when its stream breaks, which would end this process.
describe("a cut at every event", () => {
  for (const client of clients.filter(({ name }) => /^(ai-|ag-ui-1|a2a-js-|acp-)[\d.]+$/.test(name))) {
    for (const late of [false, true]) {
      test(
        `${client.name}, back ${late ? "after the run's end" : "during the run"}`,
        { timeout: 120_000 },
        async (t) => {
          let events = 1;
          while (await cutAndResume(client, events, late)) events++;
          assert.ok(events > 10);
          t.diagnostic(`${events - 1} cuts`);
        },
      );
    }
  }
});
