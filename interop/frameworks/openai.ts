// A chat front end on the official openai client. It sends the whole history, and shows only text.
import OpenAI from "openai";
import { cannot, Seen, type Client } from "../clients/client.ts";

export const openAIClient: Client = {
  name: "openai",
  kind: "openai",
  route: "",
  lacks: {},
  extensions: {},
  inWords: true,
  async open(url) {
    const { origin, pathname } = new URL(url);
    const client = new OpenAI({ baseURL: `${origin}/v1`, apiKey: "none", maxRetries: 0 });
    const messages: { role: "user" | "assistant"; content: string }[] = [];
    let seen = new Seen();
    let stop = new AbortController();
    const send = async (content: string) => {
      seen = new Seen();
      stop = new AbortController();
      messages.push({ role: "user", content });
      try {
        const request = { model: String(pathname.split("/").at(-1)), messages, stream: true } as const;
        for await (const chunk of await client.chat.completions.create(request, { signal: stop.signal }))
          seen.text += chunk.choices[0]?.delta.content ?? "";
      } catch (error) {
        seen.error = (error as Error).message;
      }
      messages.push({ role: "assistant", content: seen.text });
    };
    return {
      send,
      edit(text) {
        messages.length -= 2;
        return send(text);
      },
      cancel: async () => stop.abort(),
      answer: cannot("answer but in words"),
      regenerate: cannot("regenerate"),
      forge: cannot("forge"),
      seen: () => seen,
      close: () => stop.abort(),
    };
  },
};
