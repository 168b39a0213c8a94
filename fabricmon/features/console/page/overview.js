// The first screen: is anything wrong, what, and where. And the screen of one fabric.

import { alertList, bySeverity, worstFirst } from "./alerts.js";
import { get, optional } from "./api.js";
import { clearedNote } from "./demo.js";
import { worstDevices } from "./device-list.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { mapControls, railMap } from "./map.js";
import { linkTo } from "./navigation.js";
import { topologyOf } from "./topology.js";
import { SEVERITIES, total, verdict } from "./verdict.js";
import { ago, empty, field, filters, heading, pager, panel, table } from "./widgets.js";

const MAX_ALERTS = 8;
const MAX_MAPS = 4;
const HOSTS_AT_A_GLANCE = 24;
const DEVICES_AT_A_GLANCE = 24;
const HOSTS_IN_A_PAGE = 64;

const firingIn = (fabric) => total(SEVERITIES, (severity) => fabric.firing[severity]);
const fabricLink = ({ name }) => h("a", { href: linkTo(["fabrics", name]) }, name);

export async function overviewScreen({ status, fabrics }) {
  const worst = (a, b) => b.firing.critical - a.firing.critical || firingIn(b) - firingIn(a);
  const chosen = new Set([...fabrics].sort(worst).slice(0, MAX_MAPS));
  // As `.maps` lays them out: side by side where each gets 34 rem.
  const share = 1 / Math.max(1, Math.min(chosen.size, Math.floor(Math.min(innerWidth - 40, 1760) / 558)));
  const [alerts, maps] = await Promise.all([
    firingAlerts(),
    Promise.all(fabrics.filter((fabric) => chosen.has(fabric)).map((fabric) => glance(fabric, share, status))),
  ]);
  return {
    title: "Overview",
    content: [
      verdict(fabrics, alerts, status),
      status.simulated && alerts.length > 0 && await clearedNote(),
      firingPanel(alerts, status),
      fabrics.some((fabric) => fabric.rails) && mapControls(),
      h("div.maps", { "data-key": "maps" }, maps),
      fabrics.length > MAX_MAPS && panel("All fabrics", {}, fabricTable(fabrics, status)),
      !fabrics.length && status.active && panel("No readings yet", {}, empty(
        h("code", "fabricmon doctor"), " says what this host has to watch, and ",
        h("code", "fabricmon demo"), " shows a simulated fabric.")),
    ],
  };
}

export async function fabricScreen({ status, fabrics, params }, name) {
  const { search, cursor, first, last, alert } = params;
  const fabric = fabrics.find((each) => each.name === name);
  const order = fabric?.hosts > HOSTS_IN_A_PAGE ? "trouble" : "name";
  const map = await get("map", { fabric: name, search, cursor, order, limit: HOSTS_IN_A_PAGE });
  const [alerts, topology, switches] = await Promise.all([
    firingAlerts(name),
    fabric?.switches > 0 && topologyOf(name, 1, { first, last, alert }),
    worstDevices({ fabric: name, kind: map.rails.length ? "switch" : null, search }, DEVICES_AT_A_GLANCE, status),
  ]);
  const all = h("a", { href: linkTo(["devices"], { fabric: name, search }) }, "All devices");
  const note = `${counted(map.matching, "host")}, ${count(map.troubled)} in trouble`;
  const scope = first
    ? [`Around ${last ? `${first} to ${last}` : first} · `, h("a", { href: linkTo(["fabrics", name]) }, "The whole fabric")]
    : "Choose a group to open it";
  const drawn = topology && panel("Topology", { aside: (first || topology.querySelector(".group")) && scope }, topology);
  const firing = firingPanel(alerts, status, name);
  return {
    title: name,
    content: [
      heading(["Fabric", h("a", { href: linkTo(["history", name]) }, "Its history")], name),
      fabric && verdict([fabric], alerts, status, "h2"),
      first || alert ? [drawn, firing] : [firing, drawn], // what a link asked for comes first
      filters(field("Name", h("input", { name: "search", type: "search", value: search }))),
      map.rails.length > 0 && [
        mapControls(),
        panel("Hosts by rail", { aside: note + (order === "trouble" ? ", those first" : "") },
          map.hosts.length ? railMap(name, map) : empty("No host matches."),
          pager(map.next)),
      ],
      panel(map.rails.length ? "Switches" : "Devices", { aside: all }, switches),
    ],
  };
}

async function firingAlerts(fabric) {
  const pages = await Promise.all(bySeverity({ state: "firing", fabric }).map(optional));
  return worstFirst(pages.flatMap((page) => page?.alerts ?? []));
}

function firingPanel(alerts, status, fabric) {
  const more = alerts.length > MAX_ALERTS;
  const aside = h("a", { href: linkTo(["alerts"], { fabric }) }, more ? "More are firing" : "All alerts");
  return alerts.length > 0 && panel("Firing", { aside }, alertList(alerts.slice(0, MAX_ALERTS), status));
}

async function glance(fabric, share, status) {
  const { name, hosts, heard_at: heard } = fabric;
  const size = `${counted(hosts, "host")} · ${counted(fabric.ports, "port")} · `;
  const options = { key: name, aside: [size, heard ? ["read ", ago(heard, status.now)] : "no readings"] };
  const topology = fabric.switches > 0 && await topologyOf(name, share);
  if (!fabric.rails) {
    return panel(fabricLink(fabric), options, topology, await worstDevices({ fabric: name }, DEVICES_AT_A_GLANCE, status),
      h("p.pager.soft", "No host here has NICs on rails, so there is no map of rails."));
  }
  const order = hosts > HOSTS_AT_A_GLANCE ? "trouble" : "name";
  const map = await get("map", { fabric: name, order, limit: HOSTS_AT_A_GLANCE });
  return panel(fabricLink(fabric), options, topology, railMap(name, map),
    map.next && h("p.pager",
      h("span.soft", `${counted(map.troubled, "host")} in trouble; the worst come first.`),
      h("a", { href: linkTo(["fabrics", name]) }, `All ${count(map.matching)} hosts`)));
}

function fabricTable(fabrics, status) {
  const headings = ["Fabric", "#Critical", "#Warning", "#Hosts", "#Ports up", "#Down", "#Stale", "Read"];
  return table("Fabrics", headings, fabrics.map((fabric) => {
    const { firing, hosts, ports_up: up, ports_down: down, ports_stale: stale } = fabric;
    const numbers = [firing.critical, firing.warning, hosts, up, down, stale].map(count);
    const read = fabric.heard_at ? ago(fabric.heard_at, status.now) : "never";
    return { key: fabric.name, cells: [fabricLink(fabric), ...numbers, read] };
  }));
}
