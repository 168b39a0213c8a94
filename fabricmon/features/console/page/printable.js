// Show one of the daemon's printable pages within this one, and save files.
// A plain link would not do for either, since the token travels only in a header.

import { getSlowly } from "./api.js";
import { h } from "./dom.js";
import { action } from "./widgets.js";

// This is the only HTML that the page parses. The daemon has escaped all text in it, and this
// page's security policy would run no script from it.
const rules = { createHTML: (text) => text };
const fromDaemon = globalThis.trustedTypes?.createPolicy("printable", rules) ?? rules;
let loaded = 0;

/** Load a printable page as `{ id, html }`. */
export async function loadPrintable(path, params, signal) {
  const response = await getSlowly(path, params, signal);
  return { id: ++loaded, html: await response.text() };
}

/** The page on a sheet of its own, which is all that gets printed. */
export function sheet({ id, html }, orientation) {
  const host = h("div.sheet", { class: orientation, "data-key": id });
  if (document.querySelector(`.sheet[data-key="${id}"]`)) return host; // the one on screen stays

  const [, css, content] = html.match(/<style>(.*?)<\/style>.*?<body>(.*)<\/body>/s);
  const [styles, parsed] = [new CSSStyleSheet(), h("template")];
  styles.replaceSync(css);
  parsed.innerHTML = fromDaemon.createHTML(content);
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = [styles];
  root.append(h("body", parsed.content));
  // The address belongs to this page, so a link within the sheet only scrolls.
  root.addEventListener("click", (event) => {
    const target = event.target.closest("a[href^='#']")?.hash.slice(1);
    if (!target) return;
    event.preventDefault();
    root.getElementById(target)?.scrollIntoView();
  });
  return host;
}

function save(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
  return `Saved ${name}`;
}

export const downloadButton = (text, name, path, params) =>
  h("button", { onclick: action(async () => save(name, await (await getSlowly(path, params)).blob())) }, text);

export const sheetButtons = (name, { html }) => [
  h("button.primary", { onclick: () => print() }, "Print"),
  h("button", { onclick: action(() => save(`${name}.html`, new Blob([html], { type: "text/html" }))) }, "Save as HTML"),
];
