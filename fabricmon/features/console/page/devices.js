// Finding a device, and the screen of one.

import { alertList, worstFirst } from "./alerts.js";
import { get, literal, optional } from "./api.js";
import { h } from "./dom.js";
import { count, percent, scaled, words } from "./format.js";
import { linkTo, placeLink } from "./navigation.js";
import { workLinks } from "./oncall.js";
import {
  ago, badge, empty, facts, field, filters, heading, pager, panel, place, select, stateBadge, table,
} from "./widgets.js";

const HEALTH = { alive: ["good", "Alive"], doubtful: ["warning", "In doubt"], down: ["down", "Down"] };

export const orDash = (value, text) => (value === null ? "–" : text(value));

function health(device) {
  if (device.health !== "alive" || !device.stale) return badge(...HEALTH[device.health]);
  return badge("unknown", device.heard_at ? "Stale" : "Not watched");
}

export function deviceTable(devices, { now }) {
  if (!devices.length) return empty("No devices match.");
  const rows = devices.map((device) => ({
    key: `${device.fabric} ${device.name}`,
    cells: [
      place(device.fabric, { device: device.name }), device.fabric, device.kind ?? "–", health(device),
      count(device.ports), orDash(device.heard_at, (time) => ago(time, now)),
    ],
  }));
  return table("Devices", ["Device", "Fabric", "Kind", "State", "#Ports", "Read"], rows);
}

export async function devicesScreen({ status, fabrics, params }) {
  const { search, fabric, kind, cursor } = params;
  const page = await get("devices", { search, fabric, kind, cursor });
  return {
    title: "Devices",
    content: [
      heading(null, "Devices"),
      filters(
        field("Name", h("input", { name: "search", type: "search", value: search })),
        field("Fabric", select("fabric", [["", "Any"], ...fabrics.map(({ name }) => [name, name])], fabric)),
        field("Kind", select("kind", [["", "Any"], ["host", "Hosts"], ["switch", "Switches"]], kind))),
      panel("Hosts and switches", {}, deviceTable(page.devices, status), pager(page.next)),
    ],
  };
}

/** The latest alerts of a device, or with the database away those that are firing. */
export async function alertsOf(fabric, device) {
  const wanted = { fabric: literal(fabric), device: literal(device), brief: true, limit: 50 };
  const pages = await Promise.all(["firing", "resolved"].map((state) => optional(get("alerts", { ...wanted, state }))));
  return worstFirst(pages.flatMap((page) => page?.alerts ?? []));
}

export function alertsPanel(alerts, status, filter) {
  const aside = h("a", { href: linkTo(["alerts"], { state: "all", ...filter }) }, "All of this device");
  return alerts.length > 0 && panel("Alerts", { aside }, alertList(alerts.slice(0, 8), status));
}

export function involvement(alert) {
  const text = `${words(alert.role)}: ${words(alert.kind).toLowerCase()}`;
  return h("a", { href: linkTo(["alerts", alert.id]) }, ["victim", "exposed"].includes(alert.role) ? text : badge(alert.severity, text));
}

/** Ports at fault, then those that are down, then victims. The rest keep their order. */
function troubleFirst(links) {
  const rank = ({ alert, state }) =>
    ["culprit", "far_end"].includes(alert?.role) ? 0 : ["down", "init"].includes(state) ? 1 : alert?.role === "victim" ? 2 : 3;
  return links.toSorted((a, b) => rank(a) - rank(b));
}

export async function deviceScreen({ status, params }, fabric, name) {
  const device = await get("device", { fabric, device: name, cursor: params.cursor });
  const alerts = await alertsOf(fabric, device.name);
  const rows = troubleFirst(device.links).map((link) => ({
    key: link.port,
    cells: [
      h("a.name", { href: placeLink(fabric, { device: device.name, port: link.port }) }, link.port),
      h("div.port-state", stateBadge(link.state), link.alert && involvement(link.alert)),
      orDash(link.peer, (peer) => place(fabric, peer)),
      orDash(link.speed_bps, (speed) => scaled(speed, "b/s")),
      ...[link.tx_ratio, link.rx_ratio, link.held_ratio, link.holding_ratio].map((share) => orDash(share, percent)),
      orDash(link.errors_per_second, scaled),
    ],
  }));
  const headings = ["Port", "State", "Far end", "#Speed", "#Sent", "#Received", "#Held back", "#Holding", "#Errors/s"];
  const above = [h("a", { href: linkTo(["fabrics", fabric]) }, fabric), h("span", words(device.kind ?? "device")), health(device)];
  return {
    title: device.name,
    content: [
      heading(above, device.name, workLinks(fabric, { device: device.name })),
      alertsPanel(alerts, status, { fabric, device: device.name }),
      panel("Ports", {}, table("Ports", headings, rows), pager(device.next)),
      panel("Details", {}, facts([
        ["Read", device.heard_at && ago(device.heard_at, status.now)],
        ["Sources", device.sources.join(", ") || "None: it is known from its neighbours"],
        ...Object.entries(device.info).map(([key, value]) => [words(key), value]),
      ])),
    ],
  };
}
