// What takes long to load, such as a report. A screen shows the rest meanwhile, and is redrawn when it comes.

import { h } from "./dom.js";
import { currentRoute, refresh } from "./navigation.js";
import { recall } from "./storage.js";
import { badge, empty } from "./widgets.js";

const RETRY_MS = 15000;
let held = null; // a screen has one such thing

/**
 * Give `{ value, error, previous }` at once. `load` takes an abort signal, and runs when `about` is
 * new or the value is `maxAge` ms old. `previous` is the value of what was asked before.
 */
export function later(about, load, maxAge = Infinity) {
  const key = JSON.stringify([about, recall("token")]);
  if (held?.key !== key) {
    held?.stop.abort();
    held = { key, path: currentRoute().path, stop: new AbortController(), due: 0, previous: held?.value };
  }
  if (performance.now() >= held.due) fill(held, load, maxAge);
  return held;
}

async function fill(entry, load, maxAge) {
  entry.due = Infinity;
  try {
    Object.assign(entry, { value: await load(entry.stop.signal), error: null, due: performance.now() + maxAge });
  } catch (error) {
    const isRefused = error.status >= 400 && error.status < 500 && error.status !== 404;
    Object.assign(entry, { value: null, previous: null, error, due: isRefused ? Infinity : performance.now() + RETRY_MS });
  }
  if (entry === held) refresh();
}

/** Stop loading, so that the daemon stops too. The screen then loads it afresh. */
export function forget() {
  held?.stop.abort();
  held = null;
}

/** What to show in place of a value that has not come. */
export const waiting = ({ error }, text) =>
  error ? h("p.empty.refusal", { role: "alert" }, badge("warning", "Cannot show this:"), " ", error.message) : empty(text);

addEventListener("hashchange", () => held?.path === currentRoute().path || forget());
