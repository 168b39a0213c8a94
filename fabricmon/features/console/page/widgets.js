// The small parts that screens share. A state always has a shape or a word beside its colour.

import { h, svg, update } from "./dom.js";
import { between, fullTime, placeName, words } from "./format.js";
import { SETTLE_MS } from "./guards.js";
import { currentRoute, placeLink, refined, refresh } from "./navigation.js";

const ICONS = {
  critical: "M5 1h6l4 4v6l-4 4H5l-4-4V5zM7 4v5h2V4zm0 6.5v2h2v-2z",
  warning: "M8 1l8 14H0zM7.1 6v4.5h1.8V6zm0 5.5v1.8h1.8v-1.8z",
  info: "M8 1a7 7 0 100 14A7 7 0 008 1zM7 4v2h2V4zm0 3v5h2V7z",
  good: "M8 1a7 7 0 100 14A7 7 0 008 1zm3 4L7 9 5 7 3.8 8.2 7 11.4l5.2-5.2z",
  down: "M4 2.5L8 6.5l4-4L13.5 4l-4 4 4 4-1.5 1.5-4-4-4 4L2.5 12l4-4-4-4z",
  unknown: "M8 1a7 7 0 100 14A7 7 0 008 1zm0 2a5 5 0 110 10A5 5 0 018 3zM5.5 7v2h5V7z",
};
const STATES = {
  up: ["good", "Up"],
  down: ["down", "Down"],
  init: ["warning", "Not active"],
  admin_down: ["unknown", "Shut"],
  unused: ["unknown", "Unused"],
  unknown: ["unknown", "No data"],
};
const TOAST_MS = 6000;
let toastTimer;

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const badge = (tone, text = words(tone)) => h("span.badge", { class: tone }, icon(tone), text);
export const stateBadge = (state) => badge(...STATES[state ?? "unknown"]);
export const stateName = (state) => STATES[state][1];
export const tag = (text, title) => h("span.tag", { title }, text);
export const empty = (...text) => h("p.empty", text);

export const place = (fabric, where) =>
  h("a.name", { href: placeLink(fabric, where) }, placeName(where));

export const ago = (time, now) =>
  h("time", { datetime: time, title: fullTime(time) }, `${between(time, now)} ago`);

export function panel(title, { aside, key = title, ...attributes }, ...content) {
  const heading = h("header", h("h2", title), aside && h("div.aside", aside));
  return h("section.panel", { "data-key": key, ...attributes }, heading, content);
}

export const heading = (above, title, ...below) =>
  h("div.heading", above && h("p.above", above), h("h1", title), below);

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** A heading that starts with `#` is over numbers. It scrolls sideways where it must. */
export function table(label, headings, rows) {
  const align = (n) => (headings[n].startsWith("#") ? "number" : null);
  const head = headings.map((text, n) => h("th", { scope: "col", class: align(n) }, text.replace("#", "")));
  const body = rows.map(({ key, cells }) =>
    h("tr", { "data-key": key }, cells.map((cell, n) => h("td", { class: align(n) }, cell))));
  const region = { role: "region", "aria-label": label, tabindex: 0 };
  return h("div.scroll", region, h("table.rows", h("thead", h("tr", head)), h("tbody", body)));
}

/** Links that set one parameter of this screen. The first choice is the default. */
export function choices(label, name, options) {
  const chosen = currentRoute().params[name] ?? Object.keys(options)[0];
  const links = Object.entries(options).map(([value, text]) =>
    h("a", { href: refined({ [name]: value }), "aria-current": value === chosen && "true" }, text));
  return h("div.choices", { role: "group", "aria-label": label }, links);
}

export const field = (label, control) => h("label.field", h("span", label), control);

export function select(name, options, chosen) {
  const each = ([value, text]) => h("option", { value, selected: value === chosen, "data-key": value }, text);
  return h("select", { name }, options.map(each));
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

/** A form whose fields are parameters of this screen. */
export function filters(...fields) {
  const apply = (event) => {
    event.preventDefault();
    location.hash = refined(valuesOf(event.currentTarget));
  };
  return h("form.filters", { onsubmit: apply, onchange: apply }, fields, h("button", "Filter"));
}

export function pager(next) {
  const first = currentRoute().params.cursor && h("a", { href: refined({}) }, "First page");
  const onward = next && h("a", { href: refined({ cursor: next }) }, "Next page");
  return (first || onward) && h("p.pager", first, onward);
}

/**
 * An event handler that makes a change once, however often it is pressed meanwhile. It says how it
 * went in the words that `work` returns, which may be a `caveat`.
 */
export function action(work) {
  return async (event) => {
    event.preventDefault();
    const source = event.currentTarget;
    if (source.hasAttribute("aria-busy") || event.detail > 1) return; // a double-click's second half
    source.setAttribute("aria-busy", "true");
    try {
      const outcome = await work(source, event);
      toast(outcome.caveat ? "warning" : "good", outcome.caveat ?? outcome);
      setTimeout(() => source.removeAttribute("aria-busy"), SETTLE_MS);
    } catch (error) {
      const doubt = error.status === 0 ? ". This may still have been done, so check before you try again." : "";
      toast("critical", error.message + doubt);
      source.removeAttribute("aria-busy");
    }
    refresh();
  };
}

/** The outcome of an action that was done, but not as the user may think. */
export const caveat = (text) => ({ caveat: text });

function toast(tone, text) {
  const box = document.getElementById("toast");
  update(box, h("p", { class: tone }, icon(tone), text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update(box), tone === "good" ? TOAST_MS : 3 * TOAST_MS);
}
