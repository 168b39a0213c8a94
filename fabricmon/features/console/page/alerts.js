// Lists of alerts.

import { get } from "./api.js";
import { h } from "./dom.js";
import { between, fullTime, words } from "./format.js";
import { linkTo, refined } from "./navigation.js";
import { apiSchema } from "./reference.js";
import { SEVERITIES } from "./verdict.js";
import { badge, choices, empty, field, filters, pager, panel, place, select, tag } from "./widgets.js";

const PAGE_SIZE = 200;
const STATES = { firing: "Firing", resolved: "Resolved", all: "All" };
export const RESOLUTIONS = {
  mended: ["Mended", "Fresh data showed that the fault was gone"],
  superseded: ["Superseded", "It proved to be the same fault as another alert"],
  manual: ["Closed by hand", "The timeline says by whom, and why"],
  expired: ["Expired", "Its data stopped for good, and nobody saw it mended"],
};

export function worstFirst(alerts) {
  const distinct = new Map(alerts.map((alert) => [alert.id, alert]));
  const rank = (alert) => (alert.state === "firing" ? SEVERITIES.indexOf(alert.current_severity) : SEVERITIES.length);
  const reach = (alert) => (alert.state === "firing" ? alert.affected_count : 0);
  return [...distinct.values()].sort((a, b) => rank(a) - rank(b) || reach(b) - reach(a));
}

const pageOf = (wanted) => get("alerts", { ...wanted, brief: true, limit: PAGE_SIZE });

/** Ask for a page of each severity, so that a flood of warnings cannot hide an older critical alert. */
export const bySeverity = (wanted) => SEVERITIES.map((severity) => pageOf({ ...wanted, severity }));

export async function alertsScreen({ me, status, fabrics, params }) {
  const { state = "firing", kind, severity, fabric, device, cursor } = params;
  const wanted = { state: state === "all" ? null : state, kind, severity, fabric, device, cursor };
  const isMixed = state === "firing" && !severity && !cursor;
  const asked = isMixed ? bySeverity(wanted) : [pageOf(wanted)];
  const [schema, ...pages] = await Promise.all([apiSchema(), ...asked]);
  const kinds = schema.paths["/api/v1/alerts"].get.parameters.find(({ name }) => name === "kind");
  const any = (names, label = words) => [["", "Any"], ...names.map((name) => [name, label(name)])];
  const found = pages.flatMap((page) => page.alerts);
  const alerts = state === "firing" ? worstFirst(found) : found;
  const rest = ({ next }, n) => next && h("p.pager",
    h("a", { href: refined({ severity: SEVERITIES[n], cursor: next }) }, `Older ${SEVERITIES[n]} alerts are firing too`));
  const scope = me.tenants && "Only those that touched your jobs";
  return {
    title: "Alerts",
    content: [
      h("div.heading.split", h("h1", "Alerts"), choices("State", "state", STATES)),
      filters(
        field("Severity", select("severity", any(SEVERITIES), severity)),
        field("Kind", select("kind", any([...kinds.schema.items.enum].sort()), kind)),
        fabrics.length > 0 && field("Fabric", select("fabric", any(fabrics.map(({ name }) => name), String), fabric)),
        field("Device", h("input", { name: "device", type: "search", value: device }))),
      panel(STATES[state], { aside: pages.some((page) => page.from_memory) ? "From memory: the database is away" : scope },
        alerts.length ? alertList(alerts, status) : empty("No alerts match."),
        isMixed ? pages.map(rest) : pager(pages[0].next)),
    ],
  };
}

export function standing(alert) {
  const { acknowledged, muted_by: muted } = alert;
  return [
    alert.state === "resolved" && tag(...RESOLUTIONS[alert.resolution]),
    alert.stale && tag("Stale data", "The data behind it has stopped, so it cannot resolve"),
    acknowledged && tag("Acknowledged", `By ${acknowledged.by}, ${fullTime(acknowledged.at)}`),
    muted && tag("Muted", muted),
  ];
}

export const severityOf = (alert) => (alert.state === "firing" ? alert.current_severity : alert.severity);

export function alertList(alerts, { now }) {
  const items = alerts.map((alert) => {
    const { opened_at: opened, resolved_at: resolved } = alert;
    const age = resolved ? `${between(resolved, now)} ago` : `for ${between(opened, now)}`;
    const span = `${fullTime(opened)} to ${resolved ? fullTime(resolved) : "now"}`;
    return h("li", { "data-key": alert.id, class: alert.state },
      badge(severityOf(alert)),
      h("div.what", h("a", { href: linkTo(["alerts", alert.id]) }, alert.summary), standing(alert),
        alert.still_firing_because && h("small.why", alert.still_firing_because)),
      h("div.where", place(alert.fabric, alert.culprit)),
      h("span.fabric.soft", alert.fabric),
      h("time.soft", { datetime: opened, title: span }, age));
  });
  return h("ul.alerts", items);
}
