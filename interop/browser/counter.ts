// An MCP App: it shows the count in its tool's result, and has a button for each of three tools.
import { App } from "@modelcontextprotocol/ext-apps";

const output = document.body.appendChild(document.createElement("output"));
const show = ({ structuredContent }: { structuredContent?: unknown }) =>
  void (output.textContent = `Count: ${(structuredContent as { count: number }).count}`);

const app = new App({ name: "counter", version: "1.0.0" });
app.ontoolresult = show;
for (const name of ["add", "reset", "audit"]) {
  const button = document.body.appendChild(document.createElement("button"));
  button.textContent = name;
  button.onclick = () =>
    app
      .callServerTool({ name, arguments: { step: 2 } })
      .then(show, (error: Error) => (output.textContent = error.message));
}
void app.connect();
