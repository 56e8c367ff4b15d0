import { generateId } from "ai";
import { useEffect, useState } from "react";
import { deleteThread, listThreads, renameThread, type Thread, type ThreadPage } from "./bridge.ts";

const badges: Record<string, string> = { running: "working", queued: "working", paused: "needs you", failed: "failed" };

const newChat = () => void (location.hash = generateId());

/** The list is read again whenever `changes` does. */
export function Sidebar({ open, changes, onChange }: { open: string; changes: number; onChange: () => void }) {
  const [search, setSearch] = useState("");
  const [page, setPage] = useState<ThreadPage>({ threads: [] });
  const [error, setError] = useState<Error>();

  useEffect(() => {
    let latest = true;
    listThreads(search).then((first) => {
      if (!latest) return;
      setPage(first);
      setError(undefined);
    }, setError);
    return () => void (latest = false);
  }, [search, changes]);

  async function showMore() {
    const next = await listThreads(search, page.next_cursor);
    setPage((shown) => (shown === page ? { ...next, threads: [...page.threads, ...next.threads] } : shown));
  }

  async function rename({ id, title }: Thread) {
    const chosen = prompt("Title", title);
    if (chosen) await renameThread(id, chosen);
  }

  async function remove({ id, title }: Thread) {
    if (!confirm(`Delete "${title}"?`)) return;
    await deleteThread(id);
    if (id === open) newChat();
  }

  return (
    <nav>
      <button onClick={newChat}>New chat</button>
      <input type="search" placeholder="Search" value={search} onChange={(event) => setSearch(event.target.value)} />
      {error && <p role="alert">{error.message}</p>}
      <ul>
        {page.threads.map((thread) => (
          <li key={thread.id}>
            <a href={`#${encodeURIComponent(thread.id)}`} aria-current={thread.id === open}>
              {thread.title || "Untitled"}
            </a>
            <small>{badges[thread.status]}</small>
            <button onClick={() => rename(thread).then(onChange, setError)}>Rename</button>
            <button onClick={() => remove(thread).then(onChange, setError)}>Delete</button>
          </li>
        ))}
      </ul>
      {page.next_cursor && <button onClick={() => showMore().catch(setError)}>Show more</button>}
    </nav>
  );
}
