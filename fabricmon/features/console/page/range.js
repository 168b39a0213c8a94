// The time range of a screen: `?range=24h`, or `?from=...&to=...`. All times are UTC.

import { h } from "./dom.js";
import { refined } from "./navigation.js";
import { field, valuesOf } from "./widgets.js";

export const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const LENGTHS = { "1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY };
export const RANGES = { "1h": "1 h", "6h": "6 h", "24h": "24 h", "7d": "7 days", "30d": "30 days", all: "All" };

const apiTime = (time) => new Date(time).toISOString().replace(".000", "");

/** Grafana's links give milliseconds. The daemon reads anything else, or says what is wrong with it. */
const given = (text) => (/^\d{12,13}$/.test(text) ? apiTime(Number(text)) : text);

/** A time with no zone is in UTC. */
export const milliseconds = (text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : given(text));

/** The name of the range that the address asks for. It is null if the address has times. */
export function rangeOf({ range, from, to }, usual) {
  if (from || to) return null;
  return Object.hasOwn(RANGES, range) ? range : usual;
}

/** The `from` and `to` to ask the daemon for. Either may be left open. */
export function windowOf(params, usual, now) {
  const range = rangeOf(params, usual);
  if (!range) return { from: given(params.from), to: given(params.to) };
  return range in LENGTHS ? { from: apiTime(Math.floor(Date.parse(now) / MINUTE) * MINUTE - LENGTHS[range]) } : {};
}

export const timesOf = (start, end) => ({ range: null, from: apiTime(start), to: apiTime(end) });

/** From a little before one time to a little after another. */
export const timesAround = (first, last = first) => timesOf(Date.parse(first) - 30 * MINUTE, Date.parse(last) + 30 * MINUTE);

/** The fields `from` and `to`. A browser gives them with no zone, which the daemon reads as UTC. */
export function timeFields({ from, to }) {
  const input = (name, text = "") => {
    const time = milliseconds(text);
    return h("input", { name, type: "datetime-local", value: time ? apiTime(time).slice(0, 16) : "" });
  };
  return [field("From (UTC)", input("from", from)), field("To (UTC)", input("to", to))];
}

/** `shown` is the `from` and `to` of what is on screen, if anything is. */
export function rangeControls(ranges, chosen, shown, now) {
  const choice = ([range, text]) =>
    h("a", { href: refined({ range, from: null, to: null }), "aria-current": range === chosen && "true" }, text);
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = refined({ range: null, ...valuesOf(event.currentTarget) });
  };
  return h("div.range",
    h("div.choices", { role: "group", "aria-label": "Time range" }, Object.entries(ranges).map(choice)),
    shown && moves(Date.parse(shown.from), Date.parse(shown.to), Date.parse(now), !chosen),
    h("details", { "data-key": location.hash },
      h("summary", "Other times"),
      h("form", { onsubmit }, timeFields(shown ?? {}), h("button", "Show"))));
}

function moves(start, end, now, isFixed) {
  const length = end - start;
  const move = (text, first, last) => h("a", { href: refined(timesOf(Math.max(0, first), last)) }, text);
  return h("div.choices", { role: "group", "aria-label": "Move in time" },
    move("Earlier", start - length, start),
    move("Zoom out", start - length, Math.min(now, end + length)),
    isFixed && end < now && move("Later", Math.min(end, now - length), Math.min(now, end + length)));
}
