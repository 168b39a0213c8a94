// A line chart in SVG that stretches to its box. Lines differ in dashes as well as in colour.
// A line is `{ label, points }`, and a point `[time, value]`. On an axis with `stairs`, a value lasts for one step.

import { plot, readoutTime, timeLabels, xOf } from "./axis.js";
import { h, svg } from "./dom.js";
import { count, quantity, words } from "./format.js";

const GAP_STEPS = 2.5; // a longer wait between points than this many usual ones breaks the line
const SUMMARIES = {
  total: (values) => values.reduce((sum, value) => sum + value),
  mean: (values) => SUMMARIES.total(values) / values.length,
  highest: (values) => Math.max(...values),
  lowest: (values) => Math.min(...values),
};

/**
 * The key shows each line at `time`. With none, it shows the `summary` of each, or else its value at
 * the end of the axis. `behind` is drawn under the lines.
 */
export function chart({ title, note, unit, lines, summary }, axis, time, behind) {
  const values = lines.flatMap((line) => line.points.map(([, value]) => value));
  const [low, high] = range(values, unit);
  const y = (value) => 100 - ((value - low) / (high - low)) * 100;
  const shown = (value) => (value === undefined ? "no data" : unit === "count" ? count(value) : quantity(value, unit));
  const reading = ({ points }) => {
    if (time) return valueAt(points, time, usualWait(points, axis));
    if (summary) return SUMMARIES[summary](points.map(([, value]) => value));
    return valueAt(points, axis.end, usualWait(points, axis) * GAP_STEPS);
  };
  const styleOf = (line, n) => `line-${(line.style ?? n) % 4}`;
  const entry = (line, n) => h("span",
    svg("svg", { viewBox: "0 0 20 6", "aria-hidden": "true" }, svg("path", { class: styleOf(line, n), d: "M0 3H20" })),
    line.label, h("b", shown(reading(line))));
  const label = `${title}${note ? ` of ${note}` : ""}, between ${shown(Math.min(...values))} and ${shown(Math.max(...values))}`;

  return h("figure.chart", { "data-key": `${title} ${note}` },
    h("figcaption", h("b", title), h("span.soft", note)),
    h("div.y", [high, (high + low) / 2, low].map((level) => h("span", quantity(level, unit)))),
    plot(axis, time, label, behind,
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        [0, 50, 100].map((level) => svg("line.grid", { x2: 100, y1: level, y2: level })),
        lines.map((line, n) => svg("path", { class: styleOf(line, n), d: trace(line.points, axis, y) })))),
    timeLabels(axis),
    h("div.key", readoutTime(axis, time) || (summary && h("span.at", words(summary))), lines.map(entry)));
}

function usualWait(points, { step, stairs }) {
  const waits = points.slice(1).map(([time], n) => time - points[n][0]);
  return stairs || !waits.length ? step : Math.min(...waits);
}

const valueAt = (points, time, reach) => points.findLast(([at]) => at <= time && time - at < reach)?.[1];

/** Round limits for the axis. Rates and counts start from zero; levels such as light are framed. */
function range(values, unit) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  if (unit !== "count" && !unit.endsWith("/s")) return [Math.floor(least / 2 - 0.25) * 2, Math.ceil(most / 2 + 0.25) * 2];
  const factor = { "bytes/s": 8, "events/s": 60 }[unit] ?? 1; // shown in bits, and by the minute
  const top = Math.max(most * factor, { count: 2, "bytes/s": 2000, "seconds/s": 0.01 }[unit] ?? 0) || 1;
  const power = 10 ** Math.floor(Math.log10(top));
  return [0, ([1, 2, 3, 4, 6, 8, 10].find((step) => step * power * 1.02 >= top) * power) / factor];
}

function trace(points, axis, y) {
  const x = (time) => xOf(axis, time).toFixed(2);
  const longest = usualWait(points, axis) * (axis.stairs ? 1 : GAP_STEPS);
  const steps = points.map(([time, value], n) => {
    const joins = n > 0 && time - points[n - 1][0] <= longest;
    // The short stroke keeps a lone point visible.
    const stroke = axis.stairs ? `H${x(time + axis.step)}` : joins ? "" : "h.4";
    return `${joins ? "L" : "M"}${x(time)} ${y(value).toFixed(2)}${stroke}`;
  });
  return steps.join("");
}
