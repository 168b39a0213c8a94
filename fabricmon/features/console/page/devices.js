// The screen of one device.

import { alertList, worstFirst } from "./alerts.js";
import { get, literal, optional } from "./api.js";
import { locationInWords, railsInWords } from "./device-list.js";
import { h } from "./dom.js";
import { count, percent, scaled, words } from "./format.js";
import { historyPanel } from "./history.js";
import { linkTo, placeLink } from "./navigation.js";
import { workLinks } from "./oncall.js";
import { culpritsOf, healthOf, involvement } from "./trouble.js";
import { ago, badge, facts, heading, pager, panel, place, stateBadge, table } from "./widgets.js";

const MAX_ALERTS = 8;

export const orDash = (value, text) => (value === null ? "–" : text(value));

/** The latest alerts of a device, or with the database away those that are firing. */
export async function alertsOf(fabric, device) {
  const wanted = { fabric: literal(fabric), device: literal(device), brief: true, limit: 50 };
  const pages = await Promise.all(["firing", "resolved"].map((state) => optional(get("alerts", { ...wanted, state }))));
  return worstFirst(pages.flatMap((page) => page?.alerts ?? []));
}

export function alertsPanel(alerts, status, filter) {
  const all = h("a", { href: linkTo(["alerts"], { state: "all", ...filter }) }, "All of this device");
  const aside = [alerts.length > MAX_ALERTS && `These are the first ${MAX_ALERTS} · `, all];
  return alerts.length > 0 && panel("Alerts", { aside }, alertList(alerts.slice(0, MAX_ALERTS), status));
}

export async function deviceScreen({ status, params }, fabric, name) {
  const device = await get("device", { fabric, device: name, order: "trouble", cursor: params.cursor });
  const alerts = await alertsOf(fabric, device.name);
  const rows = device.links.map((link) => ({
    key: link.port,
    cells: [
      h("a.name", { href: placeLink(fabric, { device: device.name, port: link.port }) }, link.port),
      h("div.port-state", stateBadge(link.state), link.alert && involvement(link.alert)),
      orDash(link.peer, (peer) => place(fabric, peer)),
      link.rail ?? "–",
      orDash(link.speed_bps, (speed) => scaled(speed, "b/s")),
      ...[link.tx_ratio, link.rx_ratio, link.held_ratio, link.holding_ratio].map((share) => orDash(share, percent)),
      orDash(link.errors_per_second, scaled),
    ],
  }));
  const headings = ["Port", "State", "Far end", "Rail", "#Speed", "#Sent", "#Received", "#Held back", "#Holding", "#Errors/s"];
  const health = healthOf(device);
  const above = [
    h("a", { href: linkTo(["fabrics", fabric]) }, fabric), h("span", words(device.kind ?? "device")), health && badge(...health),
    h("a", { href: linkTo(["fabrics", fabric], { first: device.name }) }, "Show in the topology"),
  ];
  return {
    title: device.name,
    content: [
      heading(above, device.name, workLinks(fabric, { device: device.name })),
      culpritsOf(device),
      alertsPanel(alerts, status, { fabric, device: device.name }),
      panel("Ports", { aside: `${count(device.ports)} in all, those in trouble first` }, table("Ports", headings, rows), pager(device.next)),
      historyPanel({ status, params }, { fabric, device: device.name }),
      panel("Details", {}, facts([
        ["Rail", railsInWords(device.rails)],
        ["Location", locationInWords(device.location)],
        ["Read", device.heard_at && ago(device.heard_at, status.now)],
        ["Sources", device.sources.join(", ") || "None: it is known from its neighbours"],
        ...Object.entries(device.info).map(([key, value]) => [words(key), value]),
      ])),
    ],
  };
}
