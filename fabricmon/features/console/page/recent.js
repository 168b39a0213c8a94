// Charts of the half minutes that the daemon holds in memory: of a link now, and around an alert's onset.

import { band, onAxis, rule } from "./axis.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { clockTime, fullTime, placeName, words } from "./format.js";
import { empty } from "./widgets.js";

const STEP = 30e3;
const KEPT = 13 * 60e3;
const MAX_LINES = 4; // in one chart, since there are so many kinds of dashes
const TITLES = {
  tx_bytes: "Traffic",
  rx_bytes: "Traffic",
  pfc_rx_seconds: "Time paused by the peer",
  pfc_tx_seconds: "Time pausing the peer",
  xmit_wait_ticks: "Ticks waiting for credit",
  fec_bit_errors: "Bits corrected by FEC",
  optic_rx_dbm: "Light received",
  optic_temperature_celsius: "Module temperature",
};
// Packets and priorities repeat the shape of the bytes, and FEC's histogram is many lines.
const UNCHARTED = /^([rt]x_(\w*packets|priority_bytes)|fec_codewords)$/;

function lineOf({ signal, label, unit, points }, place) {
  return {
    title: TITLES[signal] ?? words(signal),
    owner: placeName(place),
    label: { tx_bytes: "sent", rx_bytes: "received" }[signal] ?? label.split(signal).at(-1).trim(),
    unit,
    points: points.map(([time, value]) => [Date.parse(time), value]),
  };
}

const grouped = (lines, key) => [...Map.groupBy(lines, (line) => line[key]).values()];

const chartsByOwner = (lines) =>
  grouped(lines, "owner").map((own) => ({ title: own[0].title, note: own[0].owner, unit: own[0].unit, lines: own }));

/** `series` is an alert's evidence of that type. */
export function onsetCharts(series, began) {
  const lines = series.filter((each) => each.points?.length).map((each) => lineOf({ ...each, label: each.text }, each));
  if (!lines.length) return empty("No readings were kept.");
  const times = lines.flatMap((line) => line.points.map(([time]) => time));
  const axis = { start: Math.min(...times), end: Math.max(...times) + 1, step: STEP };
  const onset = Date.parse(began);
  const marked = onset >= axis.start && onset <= axis.end;
  const charts = grouped(lines, "title").flatMap(chartsByOwner);
  const shade = () => marked && [band(axis, "since", onset, axis.end), rule(axis, "onset", onset)];
  return [
    onAxis("div.charts", axis, (time) => charts.map((each) => chart(each, axis, time, shade()))),
    h("p.chart-note", "Times are UTC.", marked && ` The shade starts at the onset, ${clockTime(onset)}.`),
  ];
}

/** Both ends of a link, up to this moment. So the line of an end that went quiet stops short. */
export function liveCharts(ends, now) {
  const axis = { start: Date.parse(now) - KEPT, end: Date.parse(now), step: STEP };
  let lines = ends.flatMap((end, style) => end.series
    .filter(({ signal }) => !UNCHARTED.test(signal))
    .map((each) => ({ ...lineOf(each, end), device: end.device, style }))
    .map((line) => ({ ...line, points: line.points.filter(([time]) => time > axis.start - STEP) }))
    .filter((line) => line.points.length));
  if (!lines.length) return empty("Neither end was read in the last 13 minutes. Choose a longer range.");
  // What one end sends, the other receives.
  if (lines.filter(({ label }) => label === "sent").length > 1) lines = lines.filter(({ label }) => label !== "received");

  const charts = grouped(lines, "title").flatMap((own) => {
    const isOneEach = grouped(own, "owner").length === own.length;
    const styled = own.map((line) => ({ ...line, style: isOneEach ? line.style : null }));
    if (own.length > MAX_LINES) return chartsByOwner(styled);
    const named = styled.map((line) => ({ ...line, label: `${line.device} ${line.label}` }));
    return { title: own[0].title, unit: own[0].unit, lines: named };
  });
  // Each end dates a drop a little differently, so take those of the end that saw more.
  const [drops] = ends
    .map((end) => [...new Set([...end.downs, end.last_drop])].map(Date.parse).filter((time) => time >= axis.start))
    .sort((a, b) => b.length - a.length);
  const quiet = ends.filter((end) => end.stale && end.heard_at).map((end) => ` Nothing was read from ${placeName(end)} since ${fullTime(end.heard_at)}.`);
  const rules = () => drops.map((time) => rule(axis, "drop", time));
  return [
    onAxis("div.charts", axis, (time) => charts.map((each) => chart(each, axis, time, rules()))),
    h("p.chart-note", "Times are UTC.", drops.length > 0 && " An upright red line is a drop.", quiet),
  ];
}
