// The history of a link, a device or a fabric: charts and marks on one axis, and a list of what happened.

import { severityOf } from "./alerts.js";
import { getSlowly, literal } from "./api.js";
import { onAxis } from "./axis.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { count, counted, fullTime, placeName, scaled } from "./format.js";
import { lanes, unwatched } from "./lanes.js";
import { later, waiting } from "./later.js";
import { linkTo, placeLink, refined } from "./navigation.js";
import { MINUTE, rangeControls, rangeOf, RANGES, timesAround, timesOf, windowOf } from "./range.js";
import { liveCharts } from "./recent.js";
import { badge, empty, heading, panel } from "./widgets.js";

const MAX_ALERTS = 200;
const LISTED = 6; // the rest of what happened is folded away
// A chart has a line for each of its measures and each track.
const CHARTS = [
  { title: "Traffic", unit: "bytes/s", summary: "mean", measures: { sent: "sent", received: "received" } },
  { title: "Time held back", unit: "seconds/s", summary: "highest", measures: { held: "held back", holding: "holding its peer" }, ofMany: "worst port" },
  { title: "Receive errors", unit: "count", summary: "total", measures: { errors: "" } },
  { title: "Discards", unit: "count", summary: "total", measures: { discards: "" }, onlyIfAny: true },
  { title: "Flaps", unit: "count", summary: "total", measures: { flaps: "" }, onlyIfAny: true, onlyOfMany: true },
  { title: "Ports down", unit: "count", summary: "highest", measures: { down: "" }, onlyIfAny: true, onlyOfMany: true },
  { title: "Least light received", unit: "dBm", summary: "lowest", measures: { light: "" }, ofMany: "worst port, by the hour", ofOne: "by the hour" },
  { title: "Highest module temperature", unit: "celsius", summary: "highest", measures: { heat: "" }, ofMany: "worst port, by the hour", ofOne: "by the hour" },
];

/** `subject` has a `fabric`, and may have a `device` and a `port`. A link also gives its live `ends`. */
export function historyPanel({ params, status }, subject, ends) {
  const usual = ends ? "live" : "1h";
  const range = rangeOf(params, usual);
  const controls = (shown) => rangeControls({ ...(ends && { live: "Live" }), ...RANGES }, range, shown, status.now);
  if (range === "live") return panel("History", { class: "history" }, controls(), liveCharts(ends, status.now));

  const window = windowOf(params, usual, status.now);
  const maxAge = range === "1h" ? 1 : 5;
  const asked = later([subject, range ?? window], (signal) => load(subject, window, signal), maxAge * MINUTE);
  const history = asked.value ?? asked.previous;
  const aside = history && h("a", { href: reportLink(subject, history) }, "Report on this range");
  return panel("History", { class: "history", aside }, controls(history),
    history ? h("div", { class: !asked.value && "outdated" }, drawn(subject, history, status)) : waiting(asked, "Loading…"));
}

export const fabricHistoryScreen = (context, fabric) => ({
  title: `History of ${fabric}`,
  content: [
    heading(h("a", { href: linkTo(["fabrics", fabric]) }, fabric), `History of ${fabric}`),
    historyPanel(context, { fabric }),
  ],
});

async function load(subject, window, signal) {
  const history = await (await getSlowly("history", { ...subject, ...window }, signal)).json();
  const { from, to, tracks } = history;
  const device = tracks.map((track) => literal(track.device)).join(",");
  const wanted = { fabric: literal(subject.fabric), device, from, to, brief: true, limit: MAX_ALERTS };
  const page = await (await getSlowly("alerts", wanted, signal)).json();
  // A link also has the alerts about the whole device at either end.
  const isHere = ({ device: name, port }) => tracks.some((end) => end.device === name && (end.port === port || !port));
  const alerts = page.alerts.filter((alert) => !alert.superseded_by && (!subject.port || alert.members.some(isHere)));
  return { ...history, alerts, hasMoreAlerts: Boolean(page.next) };
}

function reportLink({ fabric, device, port }, { from, to }) {
  const names = { fabric: literal(fabric), device: literal(device), port: literal(port) };
  return linkTo(["reports"], { report: "errors", group: "link", ...names, from, to });
}

function drawn({ fabric, port }, history, { now }) {
  if (!history.tracks.length) return empty("Nothing is stored about it yet.");
  const axis = {
    start: Date.parse(history.from), end: Date.parse(history.to), step: history.step * 1000, now: Date.parse(now),
    stairs: true, zoom: (start, end) => refined(timesOf(start, end)),
  };
  const tracks = history.tracks.map((track) => ({ ...track, name: track.device ? placeName(track) : fabric }));
  const charts = CHARTS.map((kind) => chartOf(kind, tracks, axis, Boolean(port))).filter(Boolean);
  const draw = (time) => [
    lanes(tracks, history.alerts, axis, time),
    charts.map((each) => chart(each, axis, time, unwatched(axis, each.tracks))),
  ];
  const notes = [
    `From ${fullTime(history.from)} to ${fullTime(history.to)}, in steps of ${stepName(history.step)}.`,
    history.hourly_rates && "Where minutes are not kept, traffic and stalls are the mean of the hour.",
    axis.start < Date.parse(history.kept_since) && `History begins at ${fullTime(history.kept_since)}.`,
    h("span.with-mouse", "Drag across a chart to zoom in."),
  ];
  return [
    onAxis("div.charts.stacked", axis, draw),
    h("p.chart-note", notes.map((note) => note && [note, " "])),
    happenings(fabric, history),
  ];
}

function stepName(seconds) {
  if (seconds < 3600) return counted(seconds / 60, "minute");
  return seconds < 86400 ? counted(seconds / 3600, "hour") : counted(seconds / 86400, "day");
}

function chartOf({ measures, onlyIfAny, onlyOfMany, ofOne, ofMany, ...kind }, tracks, axis, isLink) {
  if (isLink && onlyOfMany) return null; // its lanes say it all
  let names = Object.keys(measures);
  // Where both ends count the first measure, the second only repeats the other end's.
  if (tracks.filter(({ series }) => series[names[0]]).length > 1) names = names.slice(0, 1);
  const lines = tracks.flatMap((track, end) => names.filter((name) => track.series[name]).map((name, n) => ({
    track,
    style: end + (isLink ? 2 * n : n),
    label: `${isLink ? track.device : ""} ${measures[name]}`.trim(),
    points: track.series[name]
      .map((value, at) => [axis.start + at * axis.step, value])
      .filter(([, value], at) => value || (value === 0 && track.series.watched[at] > 0)), // a zero that nobody saw is none
  }))).filter(({ points }) => points.length);
  if (!lines.some(({ points }) => !onlyIfAny || points.some(([, value]) => value))) return null;
  return { ...kind, note: isLink ? ofOne : ofMany ?? "all ports", lines, tracks: lines.map((line) => line.track) };
}

function eventText({ kind, detail }) {
  const speed = (when) => (detail[`${when}_bps`] ? scaled(detail[`${when}_bps`], "b/s") : `${detail[`${when}_width`]}X`);
  if (kind === "part_swap") return `New ${detail.part}: ${detail.now}, in place of ${detail.was}`;
  if (kind === "speed") return `Speed changed from ${speed("was")} to ${speed("now")}`;
  if (kind === "restart") return "The device restarted";
  const why = detail.planned ? " in a maintenance window" : ", explained by a shutdown, swap, restart or outage";
  const what = detail.planned || detail.excused ? counted(detail.count, "drop") + why : counted(detail.count, "flap");
  return detail.gap ? `${what}, at some time in the unwatched period that starts here` : what;
}

/** The alerts and events, newest first. Each time leads to the minutes around it. */
function happenings(fabric, { alerts, hasMoreAlerts, events, event_count: eventCount }) {
  const entries = [
    ...alerts.map((alert) => ({
      time: alert.began_at,
      place: alert.culprit,
      what: [badge(severityOf(alert)), " ", h("a", { href: linkTo(["alerts", alert.id]) }, alert.summary)],
    })),
    ...events.map((event) => ({ time: event.time, place: event.kind === "restart" ? { device: event.device } : event, what: eventText(event) })),
  ].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  const item = ({ time, place, what }) => {
    const around = timesAround(time);
    const there = placeLink(fabric, place, around);
    return h("li", h("a", { href: refined(around) }, fullTime(time)), h("a.name", { href: there }, placeName(place)), h("span", what));
  };
  const list = (some) => h("ul.happenings", some.map(item));
  const cut = [
    eventCount > events.length && `the latest ${events.length} of ${count(eventCount)} events`,
    hasMoreAlerts && `the latest ${MAX_ALERTS} alerts`,
  ].filter(Boolean);
  return entries.length > 0 && [
    list(entries.slice(0, LISTED)),
    entries.length > LISTED && h("details.folded", h("summary", `${count(entries.length - LISTED)} earlier`), list(entries.slice(LISTED))),
    cut.length > 0 && h("p.chart-note", `Only ${cut.join(" and ")} are listed. Zoom in, or use a report, for the rest.`),
  ];
}
