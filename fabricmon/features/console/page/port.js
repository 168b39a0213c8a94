// One link, with its two ends side by side.

import { get } from "./api.js";
import { alertsOf, alertsPanel, orDash } from "./devices.js";
import { h } from "./dom.js";
import { between, count, fullTime, percent, placeName, quantity, scaled, words } from "./format.js";
import { historyPanel } from "./history.js";
import { linkTo } from "./navigation.js";
import { workLinks } from "./oncall.js";
import { involvement } from "./trouble.js";
import { ago, badge, empty, facts, heading, panel, place, stateBadge, table, tag } from "./widgets.js";

const TOPICS = {
  error: "Errors", congestion: "Congestion", optic: "Optics", fec: "FEC",
  traffic: "Traffic", pcie: "PCIe", limit: "The module's limits",
};

export async function portScreen({ status, params }, fabric, device, ...name) {
  const detail = await get("port", { fabric, device, port: name.join("/") });
  const { near_end: near, far_end: far, link } = detail;
  const isHere = (end) => end.device === near.device && end.port === near.port;
  const alerts = (await alertsOf(fabric, near.device)).filter((a) => a.members.some(isHere));
  const figures = [
    ["Sent", orDash(link.tx_ratio, percent)],
    ["Received", orDash(link.rx_ratio, percent)],
    ["Held back", orDash(link.held_ratio, percent)],
    ["Holding", orDash(link.holding_ratio, percent)],
    ["Errors/s", orDash(link.errors_per_second, scaled)],
  ];
  const above = [
    h("a", { href: linkTo(["fabrics", fabric]) }, fabric),
    place(fabric, { device: near.device }),
    detail.rail && h("span", `Rail ${detail.rail}`),
  ];
  return {
    title: placeName(near),
    content: [
      heading(above, placeName(near), workLinks(fabric, near)),
      h("div.verdict", { "data-key": "link" },
        h("p.link-state", stateBadge(link.state), far && h("span", "to ", place(fabric, far)), link.alert && involvement(link.alert)),
        h("dl", figures.map(([label, value]) => h("div", h("dt", label), h("dd", value))))),
      alertsPanel(alerts, status, { fabric, device: near.device }),
      h("div.ends", { "data-key": "ends" },
        endPanel("This end", fabric, near, status),
        far ? endPanel("Far end", fabric, far, status) : panel("Far end", {}, empty("Not known: no source names this port's neighbour."))),
      historyPanel({ status, params }, { fabric, device: near.device, port: near.port }, [near, far].filter(Boolean)),
      h("div.ends", { "data-key": "values" }, [near, far].map((end) => end?.heard_at && valuesPanel(end))),
    ],
  };
}

function stateOf({ state, stale, device_down: isDead }) {
  if (isDead) return badge("down", "Its device is down");
  return stale ? badge("unknown", `Stale; last seen ${state ?? "with no state"}`) : stateBadge(state);
}

function endPanel(title, fabric, end, { now }) {
  const options = { aside: place(fabric, end), class: "end" };
  if (!end.heard_at) return panel(title, options, empty("No source watches this end. It is known from its neighbour."));
  return panel(title, options,
    facts([
      ["State", stateOf(end)],
      ["Speed", end.speed_bps ? `${scaled(end.speed_bps, "b/s")}${end.width ? `, ${end.width}X` : ""}` : "Unknown"],
      ["Read", ago(end.heard_at, now)],
      ["Last drop", end.last_drop ? `${fullTime(end.last_drop)}, ${between(end.last_drop, now)} ago` : "None seen"],
    ]));
}

function valuesPanel(end) {
  const about = Object.entries({ ...end.location, ...end.info }).map(([key, value]) => [words(key), value]);
  return panel(`Counters of ${placeName(end)}`, { class: "values" },
    h("div.folds",
      Object.entries(TOPICS).map(([topic, label]) => valuesOf(label, end.values.filter((value) => value.topic === topic))),
      about.length > 0 && h("details", { "data-key": "parts" }, h("summary", "Parts and settings"), facts(about))));
}

function valuesOf(label, values) {
  if (!values.length) return null;
  const rows = values.map(({ signal, index, unit, kind, value, rate, saturated, stale }) => ({
    key: `${signal} ${index}`,
    cells: [
      [h("span.name", index === null ? signal : `${signal}[${index}]`),
        saturated && tag("Saturated", "At its ceiling, so any increase is unknown"), stale && tag("Stale")],
      kind === "gauge" ? quantity(Number(value), unit) : count(value),
      kind === "gauge" ? "" : orDash(rate, (known) => quantity(known, `${unit}/s`)),
    ],
  }));
  const rising = values.filter((value) => value.topic === "error" && value.rate > 0).length;
  const saturated = values.filter((value) => value.saturated).length;
  return h("details", { "data-key": label },
    h("summary", label, rising > 0 && tag(`${rising} rising`), saturated > 0 && tag(`${saturated} saturated`)),
    table(label, ["Signal", "#Value", "#Rate"], rows));
}
