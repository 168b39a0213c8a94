// The lanes above a history's charts: its alerts, and for each track what happened and when nobody watched.

import { severityOf } from "./alerts.js";
import { band, plot, readoutTime, timeLabels, xOf } from "./axis.js";
import { h, svg } from "./dom.js";
import { counted } from "./format.js";
import { linkTo } from "./navigation.js";

const WELL_WATCHED = 0.99; // as in the reports
// Each measure's shape, and its name.
const MARKS = {
  flaps: ["M0 6L-4.5 -4h9z", "flap"],
  excused: ["M0 5L-3.5 -3h7z", "explained drop"],
  swaps: ["M0 -6l5 6-5 6-5-6z", "part swap"],
};

/** Bands over the runs of steps whose value passes the test. */
function bands(axis, kind, values = [], test, more) {
  const runs = [];
  values.forEach((value, n) => {
    if (!test(value)) return;
    if (runs.at(-1)?.[1] === n) runs.at(-1)[1]++;
    else runs.push([n, n + 1]);
  });
  return runs.map((run) => band(axis, kind, ...run.map((n) => axis.start + n * axis.step), more));
}

/** Shade the time in which none of these tracks was watched, and more lightly that with a gap. */
export function unwatched(axis, tracks) {
  const best = tracks[0].series.watched.map((_, n) => Math.max(...tracks.map(({ series }) => series.watched[n])));
  return [
    bands(axis, "unwatched", best, (share) => share === 0),
    bands(axis, "partly", best, (share) => share > 0 && share < WELL_WATCHED),
  ];
}

const mark = (kind, x) => svg("svg", { x, y: "50%" }, svg("path", { class: `mark ${kind}`, d: MARKS[kind][0] }));

/** What a track's marks add up to, or what they say at `time`. */
function inWords({ port, series }, axis, time) {
  const n = (time - axis.start) / axis.step;
  const part = (name) => (time ? [series[name]?.[n] ?? 0] : series[name] ?? [0]);
  const total = (name) => part(name).reduce((sum, value) => sum + value);
  const marks = Object.entries(MARKS).map(([kind, [, noun]]) => total(kind) > 0 && counted(total(kind), noun));
  const mostDown = Math.max(...part("down"));
  const down = mostDown > 0 && (port ? (time ? "down" : "was down") : `${time ? "" : "up to "}${counted(mostDown, "port")} down`);
  const share = total("watched") / part("watched").length;
  const watched = share ? `${Math.floor(share * 1000 + 1e-6) / 10}% watched` : "not watched";
  return [...marks, down, watched].filter(Boolean).join(", ");
}

function trackLane(track, axis, time) {
  // The later ones are drawn on top, so an explained drop never hides a flap.
  const marks = ["excused", "flaps", "swaps"].map((kind) =>
    track.series[kind]?.map((number, n) => number > 0 && mark(kind, `${xOf(axis, axis.start + (n + 0.5) * axis.step)}%`)));
  return lane(track.name, inWords(track, axis, time),
    plot(axis, time, `${track.name}: ${inWords(track, axis)}`,
      unwatched(axis, [track]),
      bands(axis, "was-down", track.series.down, Boolean, { y: "70%", height: "30%" }),
      marks));
}

function alertLane(alerts, axis, time, none) {
  const spanOf = (alert) => [Date.parse(alert.began_at), Date.parse(alert.resolved_at) || axis.now];
  const bar = (alert) => svg("a", { href: linkTo(["alerts", alert.id]), tabindex: -1 },
    svg("title", alert.summary), band(axis, `fired ${severityOf(alert)}`, ...spanOf(alert), { y: "20%", height: "60%" }));
  const isPointed = ([start, end]) => !time || (start < time + axis.step && end >= time);
  const own = alerts.filter((alert) => isPointed(spanOf(alert)));
  const text = time && own.length === 1 ? own[0].summary : String(own.length || none);
  const mildestFirst = alerts.toSorted((a, b) => (severityOf(a) === "critical") - (severityOf(b) === "critical"));
  return lane("Alerts", text, plot(axis, time, counted(alerts.length, "alert"), mildestFirst.map(bar)));
}

const lane = (name, text, drawn) => [h("p.lane-name", h("b", name), " ", h("span.soft", text)), drawn];

/** A track needs a `name`. */
export function lanes(tracks, alerts, axis, time) {
  const sample = (shape, text) => h("span", svg("svg.sample", { "aria-hidden": "true" }, shape), text);
  const swatch = (kind) => svg("rect", { class: kind, width: "100%", height: "100%" });
  return h("figure.chart.lanes", { "data-key": "lanes" },
    alertLane(alerts, axis, time, tracks[0].device ? "none with its cause here" : "none"), // a victim's are not listed
    tracks.map((track) => trackLane(track, axis, time)),
    timeLabels(axis),
    h("div.key",
      Object.entries(MARKS).map(([kind, [, noun]]) => sample(mark(kind, "50%"), noun)),
      sample(swatch("was-down"), "down"),
      sample(swatch("unwatched"), "not watched"),
      sample(swatch("partly"), "partly watched"),
      readoutTime(axis, time)));
}
