// A fabric's tiers, one above the other, with a line for all the links between two nodes.

import { get } from "./api.js";
import { h, svg } from "./dom.js";
import { count, counted, words } from "./format.js";
import { linkTo, placeLink } from "./navigation.js";
import { healthOf, isAtFault, roleInWords } from "./trouble.js";
import { icon, place } from "./widgets.js";

// In rem, as in fabric.css, which lays the nodes out. The lines are drawn to meet them.
const [NODE_HEIGHT, GAP, HEADROOM] = [2.75, 3.25, 1.25];
const NODE_WIDTH_PX = 78;
const LONGEST_NAME = 14;
const [MIN_COLUMNS, MAX_COLUMNS] = [4, 20];

/** `share` is how much of the screen's width it gets. `view` has the route's other parameters. */
export async function topologyOf(fabric, share = 1, view = {}) {
  const fits = Math.floor((document.getElementById("screen").clientWidth * share - 40) / NODE_WIDTH_PX);
  const columns = Math.min(MAX_COLUMNS, Math.max(MIN_COLUMNS, fits));
  const { tiers, bundles, paths } = await get("topology", { fabric, columns, ...view });
  const nodes = tiers.flatMap(({ nodes: own }, row) =>
    own.map((node, n) => ({ ...node, row, x: ((n + 0.5) / own.length) * 100 })));
  const onPath = new Map(paths.toReversed().flatMap(({ hops, severity }) => hops.map(({ device }) => [device, severity])));
  const rows = tiers.map((tier) => {
    const labels = shortened(tier.nodes.map(({ device, group }) => device?.name ?? group.example));
    return h("ul.tier", { "aria-label": tier.name, "data-name": `${tier.name} · ${count(tier.devices)}`, "data-key": tier.name },
      tier.nodes.map(({ device, group }, n) =>
        h("li", { "data-key": device?.name ?? `from ${group.first}` },
          device ? deviceNode(device, labels[n], onPath.get(device.name)) : groupNode(fabric, tier, group, labels[n], view))));
  });
  const height = HEADROOM + tiers.length * (NODE_HEIGHT + GAP) - GAP;
  const lines = bundles.toSorted((a, b) => weight(a) - weight(b)).map((bundle) => line(bundle, nodes));
  return h("div.topology", { role: "group", "aria-label": `Topology of ${fabric}` },
    h("div.tiers",
      svg("svg.lines", { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, lines),
      rows),
    paths.map((path) => pathCaption(fabric, path)));
}

/** Long names lose the parts that they all share, so that what tells them apart fits in a box. */
function shortened(names) {
  if (names.length < 2 || names.every((name) => name.length <= LONGEST_NAME)) return names;
  const parts = names.map((name) => name.split(/(?=[-_.:;/ ])/));
  const differs = (at) => parts.some((each) => each.at(at) !== parts[0].at(at));
  const [head, tail] = [(_, n) => differs(n), (_, n) => differs(-1 - n)].map((test) => Math.max(0, parts[0].findIndex(test)));
  const start = Math.max(0, head - 1); // the word before the number stays
  return parts.map((each) => (start ? "…" : "") + each.slice(start, each.length - tail).join("").slice(start ? 1 : 0));
}

function deviceNode(device, label, pathSeverity) {
  const { alert, name } = device;
  const [tone, health] = healthOf(device) ?? [];
  let [kind, mark, note] = ["", null, tone === "good" ? null : health];
  if (alert?.role === "culprit") [kind, mark] = [`culprit ${alert.severity}`, alert.severity];
  else if (device.health === "down") [kind, mark] = ["dead", "down"];
  else if (pathSeverity) kind = `involved ${pathSeverity}`;
  else if (isAtFault(alert)) [kind, mark] = [alert.severity, alert.severity];
  else if (alert?.role === "victim") kind = "victim";
  else if (device.stale) kind = "silent";
  if (isAtFault(alert) && device.health !== "down") note = words(alert.kind);
  if (alert?.role === "victim") note ??= "Victim";
  const description = [name, health, alert && roleInWords(alert)].filter(Boolean).join(". ");
  return node(kind, placeLink(device.fabric, { device: name }), description, h("span.name", label), note && [mark && icon(mark), note]);
}

function groupNode(fabric, tier, group, label, { alert }) {
  const { first, last, devices, at_fault: atFault, down, ports_down: portsDown, stale, victims } = group;
  const troubles = [
    down && `${count(down)} down`,
    atFault && `${count(atFault)} with a fault`,
    portsDown && `${counted(portsDown, "port")} down`,
    stale && `${count(stale)} stale`,
    victims && counted(victims, "victim"),
  ].filter(Boolean);
  const kind = down ? "involved down" : group.severity ?? (victims ? "victim" : stale ? "silent" : "");
  const size = `${count(devices)} ${tier.name.startsWith("Tier") ? "switches" : tier.name.split(" ").at(-1).toLowerCase()}`;
  const description = [`${size}, from ${first} to ${last}`, ...troubles].join(". ");
  const note = troubles.length ? [down + atFault > 0 && icon(down ? "down" : group.severity), troubles[0]] : `from ${label}`;
  return node(`group ${kind}`, linkTo(["fabrics", fabric], { first, last, alert }), description, h("b", size), note);
}

const node = (kind, href, description, label, note) =>
  h("a.node", { class: kind, href, title: description, "aria-label": description }, label, note && h("small", note));

/** The heaviest lines are drawn last, so that nothing covers them. */
const weight = (bundle) => 8 * bundle.on_path + 4 * Boolean(bundle.at_fault) + 2 * Boolean(bundle.down) + Boolean(bundle.victims);

function line(bundle, nodes) {
  const [lower, upper] = bundle.ends.map((number) => nodes[number]);
  const top = ({ row }) => HEADROOM + row * (NODE_HEIGHT + GAP);
  const [from, to] = [top(lower), top(upper) + NODE_HEIGHT];
  const d = lower.row === upper.row
    ? `M${lower.x} ${from}Q${(lower.x + upper.x) / 2} ${from - 2 * HEADROOM} ${upper.x} ${from}`
    : `M${lower.x} ${from}L${upper.x} ${to}`;
  const { links, down, unknown, victims, at_fault: atFault } = bundle;
  const kinds = [
    bundle.severity, bundle.on_path && "on-path", atFault && "at-fault", down && "broken", victims && "held",
    unknown === links && "unread", Math.max(atFault, down) < links / 4 && "mostly-sound",
  ];
  const figures = [[atFault, "at fault"], [down, "down"], [victims, "affected"], [unknown, "with no data"]];
  const name = ({ device, group }) => device?.name ?? `${group.first} to ${group.last}`;
  const title = [`${name(lower)} – ${name(upper)}: ${counted(links, "link")}`,
    ...figures.filter(([number]) => number).map(([number, text]) => `${count(number)} ${text}`)];
  return svg("path", { d, class: kinds.filter(Boolean).join(" ") }, svg("title", title.join(", ")));
}

function pathCaption(fabric, { alert, kind, severity, hops }) {
  const devices = hops.map(({ device }) => device).filter((device, n, all) => device !== all[n - 1]);
  const meaning = kind === "pfc_deadlock" ? ", each waiting for the next: " : ", from victim to source: ";
  return h("p.path-caption", { class: severity, "data-key": alert },
    h("a", { href: linkTo(["alerts", alert]) }, words(kind)), meaning,
    devices.map((device, n) => [n > 0 && " → ", place(fabric, { device })]));
}
