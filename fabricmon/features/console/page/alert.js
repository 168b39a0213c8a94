// One alert: what broke, what to do, and the evidence.

import { RESOLUTIONS, severityOf, standing } from "./alerts.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { between, count, counted, fullTime, placeName, words } from "./format.js";
import { linkTo, placeLink } from "./navigation.js";
import { timesAround } from "./range.js";
import { onsetCharts } from "./recent.js";
import { respondPanel, workOn } from "./respond.js";
import { timelinePanel } from "./timeline.js";
import { badge, facts, heading, panel, place, table } from "./widgets.js";

const MAX_MEMBERS = 24; // of each role; the rest are folded away
const ROLES = { cause: "At fault", victim: "Affected", exposed: "Exposed" };

export async function alertScreen(context, id) {
  const { me, status } = context;
  const alert = await get(`alerts/${encodeURIComponent(id)}`);
  const isStaff = !me.tenants; // a tenant is shown neither the advice nor on-call's work
  const work = isStaff ? await workOn(alert) : null;
  const of = (...types) => alert.evidence.filter((item) => types.includes(item.type));
  const series = of("series");
  const [path] = of("path");
  const surviving = alert.superseded_by && h("a", { href: linkTo(["alerts", alert.superseded_by]) }, "another alert");
  const live = h("a", { href: placeLink(alert.fabric, alert.culprit) }, "See it live");
  const main = [
    isStaff && h("section.next-step", { "data-key": "next step" },
      h("h2", alert.state === "firing" ? "Next step" : "The advice was"),
      h("p", alert.action),
      alert.still_firing_because && h("p.soft", alert.still_firing_because),
      surviving && h("p", "This proved to be the same fault as ", surviving, "."),
      h("a", { href: `runbooks/${encodeURIComponent(alert.kind)}` }, `Runbook: ${words(alert.kind)}`)),
    path && pathPanel(alert, path),
    series.length > 0 && panel("Around the onset", { aside: live }, onsetCharts(series, alert.began_at)),
    evidencePanel(of("measure", "end", "related", "earlier_alert")),
    ...Object.keys(ROLES).map((role) => membersPanel(alert, role)),
    impactPanel(alert),
  ];
  const side = [isStaff && respondPanel(alert, work, context), timelinePanel(alert, work), factsPanel(alert, status, isStaff)];
  return {
    title: alert.summary,
    content: [
      heading([badge(severityOf(alert)), h("span", words(alert.kind)), standing(alert)], alert.summary),
      h("div.with-side", h("div", main), h("div", side)),
    ],
  };
}

/** The ports of one device make one stop. */
function pathPanel(alert, { path, text }) {
  const isCircle = alert.kind === "pfc_deadlock"; // it has no source
  const stops = [];
  for (const { device, port } of path) {
    if (stops.at(-1)?.device !== device) stops.push({ device, ports: [] });
    if (port) stops.at(-1).ports.push(port);
  }
  const items = stops.map(({ device, ports }, n) => {
    const isSource = !isCircle && n === stops.length - 1;
    return h("li", { class: isSource && `source ${severityOf(alert)}` },
      h("div",
        !isCircle && h("small", isSource ? "Source" : n ? "Through" : "Victim"),
        h("b", place(alert.fabric, { device })),
        h("span", ports.map((port) => h("a.name", { href: placeLink(alert.fabric, { device, port }) }, port)))));
  });
  const title = isCircle ? "The circle: each waits for the next" : "From victim to source";
  return panel(title, {}, h("div.body", h("ol.path", { "aria-label": text }, items)));
}

function evidencePanel(items) {
  const line = (item) => {
    const earlier = item.type === "earlier_alert" && linkTo(["alerts", item.details.id]);
    const details = item.type === "end" && Object.entries(item.details ?? {});
    const label = { measure: "Measured", end: "Link end", related: "Related", earlier_alert: "Earlier" };
    return h("li", h("span.soft", label[item.type]),
      h("div", earlier ? h("a", { href: earlier }, item.text) : item.text,
        details && h("small.soft", details.map(([key, value]) => `${words(key)} ${value}`).join(" · "))));
  };
  return items.length > 0 && panel("Evidence", {}, h("ul.evidence", items.map(line)));
}

function membersPanel({ fabric, members, hosts }, role) {
  const own = members.filter((each) => each.role === role);
  const note = ({ cleared, more_ports: more }) =>
    cleared ? " (cleared)" : more ? ` (${counted(more, "more port")})` : "";
  const list = (some) => h("ul.chips", some.map((each) => h("li", place(fabric, each), note(each))));
  const folded = own.slice(MAX_MEMBERS);
  const devices = new Set(own.map((each) => each.device));
  const ports = own.reduce((sum, each) => sum + (each.more_ports ?? (each.port ? 1 : 0)), 0);
  const sizes = [[ports, "port"], [hosts.filter((name) => devices.has(name)).length, "host"]];
  const aside = sizes.filter(([number]) => number).map((size) => counted(...size)).join(" · ");
  return own.length > 0 && panel(ROLES[role], { aside }, h("div.body",
    list(own.slice(0, MAX_MEMBERS)),
    folded.length > 0 && h("details", h("summary", `${count(folded.length)} more`), list(folded))));
}

const MAX_JOBS = 200; // that an alert keeps

function impactPanel({ impact }) {
  if (!impact?.jobs.length) return null;
  const explained = ({ id }) => h("a", { href: linkTo(["job", id]) }, id);
  const rows = impact.jobs.map((job) => ({ key: job.id, cells: [explained(job), job.name, job.tenant, count(job.gpus)] }));
  const aside = `${impact.gpu_hours.toFixed(1)} GPU-hours under this alert`;
  const title = rows.length < MAX_JOBS ? "Jobs" : `The ${MAX_JOBS} largest jobs`;
  return panel(title, { aside }, table("Jobs", ["Job", "Name", "Tenant", "#GPUs"], rows));
}

function factsPanel(alert, { now }, isStaff) {
  const { fabric, resolved_at: resolved } = alert;
  const history = h("a", { href: placeLink(fabric, alert.culprit, timesAround(alert.began_at, resolved ?? now)) }, "History");
  return panel("Details", {}, facts([
    ["Culprit", place(fabric, alert.culprit)],
    ["Far end", alert.far_end && place(fabric, alert.far_end)],
    ["Fabric", h("a", { href: isStaff && linkTo(["fabrics", fabric]) }, fabric)],
    ["Topology", isStaff && !resolved && h("a", { href: linkTo(["fabrics", fabric], { alert: alert.id }) }, "Show in the topology")],
    ["Rail", alert.rail],
    ["At its worst", alert.severity !== severityOf(alert) && words(alert.severity)],
    ["Began", [fullTime(alert.began_at), " ", isStaff && history]],
    ["Raised", fullTime(alert.opened_at)],
    ["Resolved", resolved && fullTime(resolved)],
    ["Resolution", resolved && RESOLUTIONS[alert.resolution][0]],
    [resolved ? "Fired for" : "Firing for", between(alert.opened_at, resolved ?? now)],
    ["Id", h("span.name", alert.id)],
  ]));
}
