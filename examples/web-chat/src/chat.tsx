import { Chat, useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart, lastAssistantMessageIsCompleteWithApprovalResponses, type UIMessage } from "ai";
import { useEffect, useState } from "react";
import { cancelRun, loadFailure, loadMessages, transport } from "./bridge.ts";

/** Shows a chat's history, and then follows its reply if one is in progress. */
async function restore(chat: Chat<UIMessage>, onLoaded: () => void): Promise<string | undefined> {
  chat.messages = await loadMessages(chat.id);
  onLoaded();
  if (chat.messages.length === 0) return;
  await chat.resumeStream();

  // The run may have ended between those two requests.
  const held = chat.messages;
  const [messages, failure] = await Promise.all([loadMessages(chat.id), loadFailure(chat.id)]);
  if (chat.messages !== held) return;
  chat.messages = messages;
  return failure;
}

export function ChatView({ id, onChange }: { id: string; onChange: () => void }) {
  const [chat] = useState(
    () => new Chat({ id, transport, sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses }),
  );
  const { messages, status, error } = useChat({ chat });
  const [loaded, setLoaded] = useState(false);
  const [failure, setFailure] = useState<string>();
  const [draft, setDraft] = useState(sessionStorage.getItem(id) ?? "");
  const busy = status === "submitted" || status === "streaming";
  const fail = (cause: Error) => setFailure(cause.message);

  useEffect(() => {
    restore(chat, () => setLoaded(true)).then(setFailure, fail);
    return () => void chat.stop();
  }, [chat]);
  useEffect(() => sessionStorage.setItem(id, draft), [id, draft]);
  useEffect(onChange, [onChange, status]);

  function send() {
    void chat.sendMessage({ text: draft });
    setDraft("");
    setFailure(undefined);
  }

  return (
    <main aria-busy={busy || !loaded}>
      <div role="log">
        <div>
          {messages.map((message) => (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, i) => (
                <Part key={i} part={part} chat={chat} />
              ))}
            </article>
          ))}
          {(error ?? failure) && <p role="alert">{error?.message ?? failure}</p>}
        </div>
      </div>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (loaded && !busy && draft.trim()) send();
        }}
      >
        <input placeholder="Message" value={draft} onChange={(event) => setDraft(event.target.value)} autoFocus />
        {/* The bridge ends the stream when it has stopped the run, so the page has all that was said. */}
        {busy && (
          <button type="button" onClick={() => cancelRun(id).catch(fail)}>
            Stop
          </button>
        )}
        <button disabled={busy || !loaded}>Send</button>
      </form>
    </main>
  );
}

const states: Record<string, string> = {
  "approval-requested": "needs your approval",
  "output-available": "done",
  "output-error": "failed",
  "output-denied": "refused",
};

function Part({ part, chat }: { part: UIMessage["parts"][number]; chat: Chat<UIMessage> }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning")
    return (
      <details>
        <summary>Reasoning</summary>
        <p>{part.text}</p>
      </details>
    );
  if (part.type === "file")
    return (
      <a href={part.url} download>
        {part.filename ?? part.mediaType}
      </a>
    );
  if (!isToolUIPart(part)) return null;
  const answer = (approved: boolean) =>
    part.approval && chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <fieldset>
      <legend>
        {getToolName(part)}: {states[part.state] ?? "running"}
      </legend>
      <pre>{JSON.stringify(part.input, null, 2)}</pre>
      <pre>{part.errorText ?? JSON.stringify(part.output, null, 2)}</pre>
      {part.state === "approval-requested" && (
        <p>
          <button onClick={() => answer(true)}>Approve</button> <button onClick={() => answer(false)}>Refuse</button>
        </p>
      )}
    </fieldset>
  );
}
