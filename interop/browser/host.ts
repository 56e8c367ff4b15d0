import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";
import type { View } from "./chat.ts";

interface Page {
  text: string;
  _meta?: { ui?: { csp?: { connectDomains?: string[] } } };
}

/** Shows an MCP App in a frame with no origin, which may connect only to the domains that it declares. */
export async function host(into: HTMLElement, view: View): Promise<void> {
  const { contents } = (await view.request("resources/read", { uri: view.uri })) as { contents: [Page] };
  const [{ text, _meta: meta }] = contents;
  const frame = document.createElement("iframe");
  frame.sandbox.add("allow-scripts");
  const domains = meta?.ui?.csp?.connectDomains?.join(" ") || "'none'";
  frame.setAttribute("csp", `default-src 'none'; script-src 'unsafe-inline'; connect-src ${domains}`);
  into.replaceChildren(frame);

  const bridge = new AppBridge(null, { name: "page", version: "1.0.0" }, { serverTools: {} });
  bridge.oncalltool = ({ name, arguments: args }) => view.request("tools/call", { name, arguments: args }) as never;
  bridge.oninitialized = async () => {
    await bridge.sendToolInput({ arguments: view.input as never });
    await bridge.sendToolResult(view.result as never);
  };
  const inside = frame.contentWindow as Window;
  await bridge.connect(new PostMessageTransport(inside, inside));
  frame.srcdoc = text;
}
