// The headline of a fabric's state. It says that all is well only when that is known.

import { h, update } from "./dom.js";
import { count, counted } from "./format.js";
import { icon, place } from "./widgets.js";

export const SEVERITIES = ["critical", "warning", "info"];
export const total = (items, of) => items.reduce((sum, item) => sum + of(item), 0);

const tally = ([name, number]) => counted(number, name, name === "warning" ? "warnings" : name);

export function verdict(fabrics, alerts, status, level = "h1") {
  const sum = (key) => total(fabrics, (fabric) => fabric[key]);
  // The list is cut short, but it alone has the alerts of other hubs over the same database.
  const listed = (name) => alerts.filter((alert) => alert.current_severity === name).length;
  const firing = SEVERITIES.map((name) => [name, Math.max(listed(name), total(fabrics, (f) => f.firing[name]))]);
  const raised = firing.filter(([, number]) => number);
  const [tone, text] = raised.length ? [raised[0][0], raised.map(tally).join(", ")] : withoutAlerts(sum, status);
  const figures = [
    ["Hosts", sum("hosts")],
    ["Switches", sum("switches")],
    ["Ports up", sum("ports_up")],
    ["Ports down", sum("ports_down"), "down"],
    ["Stale", sum("ports_stale"), "warning"],
  ];
  return h("div.verdict", { class: tone, "data-key": "verdict" },
    h("div", h(level, icon(tone), text), deadSwitches(fabrics)),
    h("dl", figures.map(([name, number, ifAny]) =>
      h("div", h("dt", name), h("dd", { class: number > 0 && ifAny && `nonzero ${ifAny}` }, count(number))))));
}

function withoutAlerts(sum, status) {
  if (!sum("ports") || !status.active) return ["unknown", "Nothing is being watched here"];
  if (sum("switches_down")) return ["down", `${counted(sum("switches_down"), "switch", "switches")} down, with no alert`];
  if (sum("ports_down")) return ["warning", `${counted(sum("ports_down"), "port")} down, with no alert`];
  if (sum("ports_stale")) return ["unknown", "No alerts, but some data is stale"];
  if (status.collectors.some((each) => !each.up)) return ["unknown", "No alerts, but a collector is failing"];
  return ["good", "No alerts"];
}

/** A switch shows here at once, while its alert waits to see whether it stays down. */
function deadSwitches(fabrics) {
  const named = fabrics.flatMap(({ name, first_switches_down: first }) => first.map((device) => place(name, { device })));
  const more = total(fabrics, (fabric) => fabric.switches_down) - named.length;
  return named.length > 0 && h("p.dead-switches", "Down:", named, more > 0 && `and ${count(more)} more`);
}

/** When the daemon stops answering, the last headline may no longer be true. */
export function withdrawVerdict(main) {
  const shown = main.querySelector('[data-key="verdict"]');
  if (!shown) return;
  shown.className = "verdict unknown";
  update(shown.querySelector("h1, h2"), icon("unknown"), "The state of the fabric is unknown");
}
