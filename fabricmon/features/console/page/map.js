// The map of a fabric: a row for each host, a column for each rail.

import { h } from "./dom.js";
import { percent, placeName, scaled } from "./format.js";
import { currentRoute, placeLink } from "./navigation.js";
import { isAtFault, roleInWords } from "./trouble.js";
import { choices, icon, stateName } from "./widgets.js";

const highest = (...values) => (values.every((v) => v === null) ? null : Math.max(...values));

// `steps` are where each deeper shade begins.
const MEASURES = {
  traffic: {
    name: "Traffic",
    meaning: "Share of the line rate, in the busier direction",
    of: (link) => highest(link.tx_ratio, link.rx_ratio),
    text: percent,
    steps: [0.02, 0.25, 0.5, 0.75],
  },
  stall: {
    name: "Stall",
    meaning: "Share of the time paused or out of credit, in either direction",
    of: (link) => highest(link.held_ratio, link.holding_ratio),
    text: percent,
    steps: [0.01, 0.05, 0.2, 0.5],
  },
  errors: {
    name: "Errors",
    meaning: "Damaged symbols, blocks or packets a second, at either end",
    of: (link) => link.errors_per_second,
    text: (rate) => (rate > 0 && rate < 0.1 ? "<0.1" : scaled(rate)),
    steps: [1e-9, 1, 10, 100],
  },
};
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function chosenMeasure() {
  const { show } = currentRoute().params;
  return Object.hasOwn(MEASURES, show) ? MEASURES[show] : MEASURES.traffic;
}

export function mapControls() {
  const names = Object.entries(MEASURES).map(([key, { name }]) => [key, name]);
  const sample = (kind, mark, text) => h("span", h("i.cell", { class: kind }, mark), text);
  return h("div.map-controls", { "data-key": "map controls" },
    choices("What the map shows", "show", Object.fromEntries(names)),
    h("span.soft", chosenMeasure().meaning),
    h("div.map-key",
      sample("culprit critical", icon("critical"), "Critical"),
      sample("culprit warning", icon("warning"), "Warning"),
      sample("victim", "", "Victim"),
      sample("exposed", "", "Exposed"),
      sample("dead", icon("down"), "Down"),
      sample("silent", "?", "No data"),
      h("span", h("i.path-sample.critical"), "Storm's path")));
}

export function railMap(fabric, map) {
  const measure = chosenMeasure();
  const rails = map.rails.map((rail) => h("th", { scope: "col" }, /^\d+$/.test(rail) ? `Rail ${rail}` : rail));
  const rows = map.hosts.map((host) =>
    h("tr", { "data-key": host.name },
      h("th", { scope: "row" }, hostName(fabric, host)),
      host.links.map((link) => h("td", link && cell(fabric, host.name, link, measure)))));
  const label = `Hosts of ${fabric} by rail. The arrow keys move between them.`;
  const table = h("table.map", { "aria-label": label, onkeydown: move },
    h("thead", h("tr", h("th", { scope: "col" }, "Host"), rails)), h("tbody", rows));

  // The whole map is one stop for the Tab key: where the focus is, or else its first link.
  const links = [...table.querySelectorAll("a")];
  const current = links.find((link) => link.href === document.activeElement?.href) ?? links[0];
  for (const link of links) link.tabIndex = link === current ? 0 : -1;
  return h("div.scroll", table);
}

/** A large alert only counts some hosts' ports. No cell is then marked, so the name is. */
function hostName(fabric, { name, alert, links }) {
  const suffers = alert && !links.some((link) => link?.alert);
  const href = placeLink(fabric, { device: name });
  return h("a.name", { href, class: suffers && "suffers", title: alert && roleInWords(alert) }, name);
}

function cell(fabric, device, link, measure) {
  const { alert, state } = link;
  const value = state === "up" || state === "unknown" ? measure.of(link) : null;
  const known = value !== null;
  const dead = state === "down" || state === "init";
  const culprit = isAtFault(alert);

  let kind = known ? `heat-${measure.steps.filter((step) => value >= step).length}` : "silent";
  let content = known ? measure.text(value) : { up: "up", admin_down: "shut", unused: "off" }[state] ?? "?";
  if (dead) [kind, content] = ["dead", icon("down")];
  if (culprit) [kind, content] = [`culprit ${alert.severity}`, [icon(alert.severity), content]];
  else if (alert) kind += ` ${alert.role}`;

  const description = [
    placeName({ device, port: link.port }) + (link.peer ? ` to ${placeName(link.peer)}` : ""),
    stateName(state),
    `${measure.name} ${known ? measure.text(value) : "unknown"}`,
    alert && `${roleInWords(alert)}, ${alert.severity}`,
  ].filter(Boolean).join(". ");
  const href = placeLink(fabric, { device, port: link.port });
  return h("a.cell", { class: kind, href, title: description, "aria-label": description }, content);
}

function move(event) {
  const step = MOVES[event.key];
  const from = event.target.closest("td, th");
  if (!step || !from || event.altKey || event.metaKey) return;
  event.preventDefault();
  let [row, column] = [from.parentNode.rowIndex, from.cellIndex];
  let next;
  do {
    [row, column] = [row + step[0], column + step[1]];
    next = event.currentTarget.rows[row]?.cells[column];
  } while (next && !next.querySelector("a"));
  if (next) {
    event.target.tabIndex = -1;
    Object.assign(next.querySelector("a"), { tabIndex: 0 }).focus();
  }
}
