// Markdown goes from the parser's tokens straight to elements. No HTML is ever parsed, so none can get in.
import { decodeHTMLStrict } from "entities/decode";
import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";

export function markdown(text: string) {
  return guard([text], () => draw(Lexer.lex(text)));
}

/** An address that is not on the web, or for mail, stays text. */
export function link(address: string, content: unknown) {
  if (!/^(https?:\/\/|mailto:)/i.test(address)) return content;
  return html`<a href=${address} title=${address} target="_blank" rel="noopener noreferrer">${content}</a>`;
}

function draw(tokens: Token[] = []): unknown[] {
  return (tokens as MarkedToken[]).map(drawToken);
}

function drawToken(token: MarkedToken): unknown {
  switch (token.type) {
    case "space":
    case "def":
      return nothing;
    case "text":
      if (token.tokens) return draw(token.tokens);
      return decodeHTMLStrict(token.raw);
    case "escape":
      return token.text;
    case "paragraph":
      return html`<p>${draw(token.tokens)}</p>`;
    case "heading":
      return html`<p role="heading" aria-level=${token.depth + 1}>${draw(token.tokens)}</p>`;
    case "strong":
      return html`<strong>${draw(token.tokens)}</strong>`;
    case "em":
      return html`<em>${draw(token.tokens)}</em>`;
    case "del":
      return html`<del>${draw(token.tokens)}</del>`;
    case "codespan":
      return html`<code>${token.text}</code>`;
    case "code":
      return html`<pre tabindex="0">${token.text}</pre>`;
    case "blockquote":
      return html`<blockquote>${draw(token.tokens)}</blockquote>`;
    case "br":
      return html`<br />`;
    case "hr":
      return html`<hr />`;
    case "link":
      return link(decodeHTMLStrict(token.href), draw(token.tokens));
    case "image": // loading it would tell its host what the agent put into the address
      return link(decodeHTMLStrict(token.href), `[image: ${decodeHTMLStrict(token.text)}]`);
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list": {
      const items = token.items.map((item) => html`<li>${draw(item.tokens)}</li>`);
      return token.ordered
        ? html`<ol start=${token.start || 1}>
            ${items}
          </ol>`
        : html`<ul>
            ${items}
          </ul>`;
    }
    case "table":
      return table(token);
    case "html":
      return token.block ? html`<p class="verbatim">${token.raw.trimEnd()}</p>` : token.raw;
    default:
      return token.raw;
  }
}

function table({ header, rows }: Tokens.Table) {
  const cell = ({ header, align, tokens }: Tokens.TableCell) =>
    header ? html`<th data-align=${align}>${draw(tokens)}</th>` : html`<td data-align=${align}>${draw(tokens)}</td>`;
  return html`<table tabindex="0">
    ${[header, ...rows].map(
      (row) =>
        html`<tr>
          ${row.map(cell)}
        </tr>`,
    )}
  </table>`;
}
