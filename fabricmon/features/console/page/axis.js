// An axis of time that several charts share, with one readout across all of them.
// An axis is `{ start, end, step }` in ms. `zoom` takes the two times of a drag, and gives an address.

import { h, svg, update } from "./dom.js";
import { clockTime, fullTime } from "./format.js";
import { DAY, HOUR, MINUTE } from "./range.js";

const MAX_TICKS = 5;
const TICKS = [[1, 2, 5, 15, 30].map((n) => n * MINUTE), [1, 2, 3, 6, 12].map((n) => n * HOUR), DAY, 2 * DAY, 7 * DAY].flat();
const MIN_DRAG_PX = 8;
// It is kept here, and not on an element, so that it outlasts a refresh.
let pointed = null; // `{ time, draggedFrom }`

export const xOf = ({ start, end }, time) => Math.min(100, Math.max(0, ((time - start) / (end - start)) * 100));

export const band = (axis, kind, start, end, more = {}) =>
  svg("rect", { class: kind, x: `${xOf(axis, start)}%`, width: `${xOf(axis, end) - xOf(axis, start)}%`, height: "100%", ...more });

export const rule = (axis, kind, time) =>
  svg("line", { class: kind, x1: `${xOf(axis, time)}%`, x2: `${xOf(axis, time)}%`, y2: "100%" });

/** `draw` gives the figures. It takes the start of the step that is pointed at, if one is. */
export function onAxis(selector, axis, draw) {
  const { start, end, step } = axis;
  const origin = axis.stairs ? start : 0;
  const stepOf = (time) => origin + Math.floor((Math.min(Math.max(time, start), end - 1) - origin) / step) * step;
  const current = () => (pointed?.time > start - step && pointed.time < end ? stepOf(pointed.time) : null);
  const point = (group, now) => {
    const moved = now?.time !== pointed?.time || now?.draggedFrom !== pointed?.draggedFrom;
    pointed = now;
    if (moved) update(group, draw(current()));
  };
  const timeAt = ({ target, clientX }) => {
    const box = target.closest(".plot")?.getBoundingClientRect();
    return box && stepOf(start + ((clientX - box.left) / box.width) * (end - start));
  };
  const onpointermove = (event) => {
    const time = timeAt(event);
    if (time) point(event.currentTarget, { time, draggedFrom: event.buttons ? pointed?.draggedFrom : null });
  };
  const onpointerdown = (event) => {
    const time = timeAt(event);
    const drags = axis.zoom && event.pointerType === "mouse" && event.button === 0;
    point(event.currentTarget, time && { time, draggedFrom: drags ? { time, x: event.clientX } : null });
  };
  const onpointerup = ({ currentTarget, clientX }) => {
    const { time, draggedFrom: from } = pointed ?? {};
    if (!from) return;
    point(currentTarget, { time });
    if (Math.abs(clientX - from.x) >= MIN_DRAG_PX) location.hash = axis.zoom(Math.min(time, from.time), Math.max(time, from.time) + step);
  };
  // A finger leaves as soon as it is lifted, which is when its owner can read.
  const onpointerleave = (event) => event.pointerType === "touch" || point(event.currentTarget, null);
  const onkeydown = ({ currentTarget, key }) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (steps) point(currentTarget, { time: stepOf((current() ?? stepOf(end)) + steps * step) });
    else if (key === "Escape") point(currentTarget, null);
  };
  return h(selector, { onpointermove, onpointerdown, onpointerup, onpointerleave, onkeydown }, draw(current()));
}

/** The box in which something is drawn against the axis. */
export function plot(axis, time, label, ...shapes) {
  const from = pointed?.draggedFrom?.time;
  const dragged = from && time && band(axis, "dragged", Math.min(from, time), Math.max(from, time) + axis.step);
  const cursor = time && rule(axis, "now", axis.stairs ? time + axis.step / 2 : time);
  return svg("svg.plot", { role: "img", tabindex: 0, "aria-label": label }, shapes, svg("g.cursor", dragged, cursor));
}

export function timeLabels(axis) {
  const { start, end } = axis;
  const least = (end - start) / MAX_TICKS;
  const every = TICKS.find((length) => length >= least) ?? Math.ceil(least / DAY) * DAY;
  const day = { timeZone: "UTC", month: "short", ...(end - start > 300 * DAY ? { year: "numeric" } : { day: "numeric" }) };
  const labels = [];
  for (let time = Math.ceil(start / every) * every; time <= end; time += every) {
    const x = xOf(axis, time);
    const text = time % DAY ? clockTime(time).slice(0, 5) : new Date(time).toLocaleDateString("en-GB", day);
    labels.push(svg("text", { x: `${x}%`, y: "1em", "text-anchor": x > 96 ? "end" : "middle" }, text));
  }
  return svg("svg.x", { "aria-hidden": "true" }, labels);
}

/** When a readout is from. */
export const readoutTime = ({ start, end }, time) =>
  time && h("span.at", `at ${end - start > 6 * HOUR ? fullTime(time).replace(":00 ", " ") : `${clockTime(time)} UTC`}`);

addEventListener("hashchange", () => (pointed = null));
