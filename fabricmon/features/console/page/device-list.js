// Lists of devices, with those in trouble first.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { linkTo } from "./navigation.js";
import { deviceState } from "./trouble.js";
import { ago, choices, empty, field, filters, pager, panel, place, select, table } from "./widgets.js";

const ORDERS = { trouble: "Trouble first", name: "By name" };

/** `0, 1, 2, 3` as `0–3`. */
export function railsInWords(rails) {
  const isRun = rails.length > 2 && rails.every((rail, n) => Number(rail) === Number(rails[0]) + n);
  return isRun ? `${rails[0]}–${rails.at(-1)}` : rails.join(", ");
}

export const locationInWords = (location) => Object.entries(location).map((pair) => pair.join(" ")).join(", ");

function deviceTable(devices, { now }) {
  if (!devices.length) return empty("No devices match.");
  const rows = devices.map((device) => ({
    key: `${device.fabric} ${device.name}`,
    cells: [
      place(device.fabric, { device: device.name }), deviceState(device),
      railsInWords(device.rails) || "–", locationInWords(device.location) || "–",
      device.kind ?? "–", device.fabric, count(device.ports), device.heard_at ? ago(device.heard_at, now) : "–",
    ],
  }));
  return table("Devices", ["Device", "State", "Rail", "Location", "Kind", "Fabric", "#Ports", "Read"], rows);
}

const tally = ({ matching, troubled }) => `${count(matching)} in all, ${count(troubled)} in trouble`;

/** The worst few devices that pass a filter, and a link to the rest. */
export async function worstDevices(filter, limit, status) {
  const page = await get("devices", { ...filter, order: "trouble", limit });
  return [
    deviceTable(page.devices, status),
    page.next && h("p.pager",
      h("span.soft", `${tally(page)}. These are the first ${limit}.`),
      h("a", { href: linkTo(["devices"], filter) }, `See all ${count(page.matching)}`)),
  ];
}

export async function devicesScreen({ status, fabrics, params }) {
  const { search, fabric, kind, order = "trouble", cursor } = params;
  const page = await get("devices", { search, fabric, kind, order, cursor });
  return {
    title: "Devices",
    content: [
      h("div.heading.split", h("h1", "Devices"), choices("Order", "order", ORDERS)),
      filters(
        field("Name", h("input", { name: "search", type: "search", value: search })),
        field("Fabric", select("fabric", [["", "Any"], ...fabrics.map(({ name }) => [name, name])], fabric)),
        field("Kind", select("kind", [["", "Any"], ["host", "Hosts"], ["switch", "Switches"]], kind))),
      panel("Hosts and switches", { aside: tally(page) }, deviceTable(page.devices, status), pager(page.next)),
    ],
  };
}
