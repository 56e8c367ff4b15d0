import { generateId } from "ai";
import { useReducer, useSyncExternalStore } from "react";
import { createRoot } from "react-dom/client";
import { ChatView } from "./chat.tsx";
import { Sidebar } from "./sidebar.tsx";

function onNavigation(changed: () => void) {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

function openChat(): string {
  if (!location.hash) history.replaceState(null, "", `#${generateId()}`);
  return decodeURIComponent(location.hash.slice(1));
}

function App() {
  const id = useSyncExternalStore(onNavigation, openChat);
  const [changes, onChange] = useReducer((n: number) => n + 1, 0);
  return (
    <>
      <Sidebar open={id} changes={changes} onChange={onChange} />
      <ChatView key={id} id={id} onChange={onChange} />
    </>
  );
}

createRoot(document.getElementById("root")!).render(<App />);
