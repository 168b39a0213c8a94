// A line chart in SVG that stretches to its box. Lines differ in dashes as well as in colour.

import { h, svg, update } from "./dom.js";
import { clockTime, quantity, words } from "./format.js";

const GAP_STEPS = 2.5; // a longer wait between points than this many usual ones breaks the line
const TITLES = {
  pfc_rx_seconds: "Time paused by the peer",
  pfc_tx_seconds: "Time pausing the peer",
  xmit_wait_ticks: "Ticks waiting for credit",
  fec_bit_errors: "Bits corrected by FEC",
  optic_rx_dbm: "Light received",
  optic_temperature_celsius: "Module temperature",
};

/** One chart for each signal of a port, with traffic in both directions together. */
export function charts(series, onset) {
  const groups = new Map();
  for (const line of series.filter((each) => each.points.length)) {
    const subject = line.signal.replace(/^[rt]x_bytes$/, "traffic");
    const key = `${subject} ${line.owner}`;
    if (!groups.has(key)) groups.set(key, { title: TITLES[subject] ?? words(subject), owner: line.owner, lines: [] });
    const points = line.points.map(([time, value]) => [Date.parse(time), value]);
    const label = { tx_bytes: "sent", rx_bytes: "received" }[line.signal] ?? line.label.split(line.signal).at(-1);
    groups.get(key).lines[label === "sent" ? "unshift" : "push"]({ label: label.trim(), unit: line.unit, points });
  }
  // All share one span of time, so that they can be read against each other.
  const times = series.flatMap((line) => line.points.map(([time]) => Date.parse(time)));
  const span = [Math.min(...times), Math.max(...times)];
  return [...groups].map(([key, group]) => chart(key, group, span, onset && Date.parse(onset)));
}

function chart(key, { title, owner, lines }, [start, end], onset) {
  const { unit } = lines[0];
  const values = lines.flatMap((line) => line.points.map(([, value]) => value));
  const [low, high] = range(values, unit);
  const x = (time) => (end > start ? ((time - start) / (end - start)) * 100 : 50);
  const y = (value) => 100 - ((value - low) / (high - low)) * 100;
  const rule = (kind, time) => svg(`line.${kind}`, { x1: x(time), x2: x(time), y1: 0, y2: 100 });
  const times = [...new Set(lines.flatMap((line) => line.points.map(([time]) => time)))].sort((a, b) => a - b);

  const point = (plot, time) => {
    plot.pointed = time;
    update(plot.querySelector(".cursor"), time && rule("now", time));
    update(plot.closest("figure").querySelector(".key"), legend(lines, time));
  };
  const onpointermove = ({ currentTarget: plot, clientX }) => {
    const box = plot.getBoundingClientRect();
    const distance = (time) => Math.abs(x(time) - ((clientX - box.left) / box.width) * 100);
    point(plot, times.reduce((best, time) => (distance(time) < distance(best) ? time : best)));
  };
  const onkeydown = ({ currentTarget: plot, key: pressed }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[pressed];
    if (step) point(plot, times[times.indexOf(plot.pointed ?? times.at(-1)) + step]);
  };
  const marked = onset >= start && onset <= end;
  const [least, most] = [Math.min(...values), Math.max(...values)].map((v) => quantity(v, unit));
  const plot = svg("svg.plot", {
    viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", tabindex: 0,
    "aria-label": `${title} of ${owner}, between ${least} and ${most}`,
    onpointermove, onkeydown, onpointerleave: (event) => point(event.currentTarget),
  },
    [0, 50, 100].map((level) => svg("line.grid", { x1: 0, x2: 100, y1: level, y2: level })),
    marked && svg("rect.since", { x: x(onset), width: 100 - x(onset), height: 100 }),
    marked && rule("onset", onset),
    lines.map((line, n) => svg("path", { class: `line-${n % 4}`, d: trace(line.points, x, y) })),
    svg("g.cursor"));

  return h("figure.chart", { "data-key": key },
    h("figcaption", h("b", title), h("span.name", owner)),
    h("div.y", [high, (high + low) / 2, low].map((level) => h("span", quantity(level, unit)))),
    plot,
    h("div.x",
      h("span", clockTime(start).slice(0, 5)),
      marked && h("span", `shaded: since ${clockTime(onset).slice(0, 5)}`),
      h("span", `${clockTime(end).slice(0, 5)} UTC`)),
    h("div.key", legend(lines)));
}

/** Each line's latest value, or its value at `time`. */
function legend(lines, time) {
  const entries = lines.map((line, n) => {
    const found = time ? line.points.find(([at]) => at === time) : line.points.at(-1);
    const sample = svg("svg", { viewBox: "0 0 20 6", "aria-hidden": "true" },
      svg("path", { class: `line-${n % 4}`, d: "M0 3H20" }));
    return h("span", sample, line.label, h("b", found ? quantity(found[1], line.unit) : "no data"));
  });
  return [entries, time && h("span", `at ${clockTime(time)}`)];
}

/** Round limits for the axis. Rates start from zero; levels such as light are framed. */
function range(values, unit) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  if (!unit.endsWith("/s")) return [Math.floor(least / 2 - 0.25) * 2, Math.ceil(most / 2 + 0.25) * 2];
  const factor = { "bytes/s": 8, "events/s": 60 }[unit] ?? 1; // shown in bits, and by the minute
  const top = most * factor || 1;
  const power = 10 ** Math.floor(Math.log10(top));
  return [0, ([1, 2, 3, 4, 6, 8, 10].find((step) => step * power * 1.02 >= top) * power) / factor];
}

function trace(points, x, y) {
  const usual = Math.min(...points.slice(1).map(([time], n) => time - points[n][0]));
  const steps = points.map(([time, value], n) => {
    const at = `${x(time).toFixed(2)} ${y(value).toFixed(2)}`;
    // The short stroke keeps a lone point visible.
    return n && time - points[n - 1][0] <= usual * GAP_STEPS ? `L${at}` : `M${at}h.4`;
  });
  return steps.join("");
}
