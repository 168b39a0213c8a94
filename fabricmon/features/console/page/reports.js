// Reports and audits: ask for one, read it, print it, or save it as CSV.

import { get, literal } from "./api.js";
import { askForm } from "./ask.js";
import { h } from "./dom.js";
import { fullTime, words } from "./format.js";
import { later, waiting } from "./later.js";
import { currentRoute, linkTo, signInLink } from "./navigation.js";
import { nameField } from "./oncall.js";
import { downloadButton, loadPrintable, sheet, sheetButtons } from "./printable.js";
import { rangeOf, RANGES, timeFields, windowOf } from "./range.js";
import { apiSchema } from "./reference.js";
import { empty, field, heading, pager, panel, select, table } from "./widgets.js";

const TABS = { reports: "Reports", audit: "Audits" };
const TITLES = { summary: "All on one page", rma: "RMA, for one serial" };
const NAMES = ["device", "port", "rail", "serial", "job", "tenant"];
const mayAudit = ({ role, fabrics }) => role !== "viewer" && !fabrics;

function tabs() {
  const tab = ([step, text]) =>
    h("a", { href: linkTo([step]), "aria-current": step === currentRoute().steps[0] && "page" }, text);
  return h("nav.tabs", { "aria-label": "Reports and audits" }, Object.entries(TABS).map(tab));
}

/** Choosing a range empties the times, and typing a time unchooses the range. */
function periodFields(params, usual, ranges) {
  const onchange = ({ target, currentTarget }) => {
    if (target.name === "range") for (const input of currentTarget.querySelectorAll("input")) input.value = "";
    else currentTarget.querySelector("select").value = "";
  };
  const options = [...ranges, ["", "Other times"]];
  return h("div.period", { onchange }, field("Period", select("range", options, rangeOf(params, usual) ?? "")), timeFields(params));
}

const PERIODS = Object.entries(RANGES).map(([range, text]) => [range, range === "all" ? "All that is kept" : `The last ${text}`]);

/** The address may name another hub's fabric, or a pattern. */
function fabricField(fabrics, chosen) {
  const options = new Map([["", "All"], ...fabrics.map(({ name }) => [literal(name), name])]);
  if (chosen && !options.has(chosen)) options.set(chosen, chosen);
  return field("Fabric", select("fabric", [...options], chosen));
}

const linkFilters = (params) =>
  h("details", { open: NAMES.some((name) => params[name]) },
    h("summary", "Only some links"),
    h("div", NAMES.map((name) => nameField(words(name), name, params[name], { placeholder: "Any" }))));

function result(asked, name, orientation, csv) {
  if (!asked.value) return h("section.panel", waiting(asked, "Working on it. On a large fabric this can take minutes."));
  return [
    h("div.buttons", sheetButtons(name, asked.value), csv && downloadButton("Download CSV", `${name}.csv`, csv, { ...asked.value.query, format: "csv" })),
    sheet(asked.value, orientation),
  ];
}

/** Keep the query with the page, so that the CSV covers the very same time. */
const loader = (path, query, format) => async (signal) => ({ ...await loadPrintable(path, { ...query, format }, signal), query });

/** The window ends at a fixed time, so that what is printed and what is downloaded agree. */
function closedWindow(params, usual, now) {
  const { from, to } = windowOf(params, usual, now);
  return { from, to: to || `${now.slice(0, 16)}:00Z` };
}

export async function reportsScreen({ me, status, fabrics, params }) {
  const { paths } = await apiSchema();
  const open = Object.keys(paths).filter((path) => !me.tenants || paths[path].get?.["x-confined-by"].includes("tenants"));
  const routes = open.map((path) => path.match(/^\/api\/v1\/reports\/(?!seals)(\w+)$/)?.[1]).filter(Boolean);
  const parameters = (name) => paths[`/api/v1/reports/${name}`]?.get.parameters.map((each) => each.name) ?? [];
  const { report, group, by } = params;
  const named = (names) => names.map((name) => [name, words(name)]);
  const isTaken = (parameter) => routes.some((name) => parameters(name).includes(parameter));
  const form = askForm((values) => linkTo(["reports"], values), "Show",
    field("Report", select("report", routes.map((name) => [name, TITLES[name] ?? words(name)]), report)),
    periodFields(params, "7d", PERIODS),
    isTaken("group") && field("A row for each", select("group", [["", "Default"], ...named(["port", "link", "device", "rail", "serial", "fabric"])], group)),
    isTaken("by") && field("Split by", select("by", [["", "Nothing"], ...named(["day", "hour", "minute"])], by)),
    isTaken("fabric") && fabricField(fabrics, params.fabric),
    me.tenants ? field("Tenant", select("tenant", me.tenants.map((name) => [name, name]), params.tenant)) : linkFilters(params));

  const content = [!me.tenants && tabs(), heading(null, "Reports"), form];
  if (routes.includes(report)) {
    // Events, and the page of all reports, have no groups.
    const taken = Object.entries(params).filter(([name]) => parameters(report).includes(name) && name !== "format");
    const query = { ...Object.fromEntries(taken), ...closedWindow(params, "7d", status.now) };
    const [path, isSummary] = [`reports/${report}`, report === "summary"];
    content.push(result(later(params, loader(path, query, isSummary ? null : "html")), `fabricmon-${report}`, "landscape", !isSummary && path));
  } else {
    content.push(h("p.soft", "Choose a report and press Show.",
      isTaken("device") && [" Names may be patterns, such as ", h("code", "gpu-[001-016]"), "."]));
  }
  if (mayAudit(me) && !report) {
    content.push(h("div.buttons", downloadButton("Download the log of changes", "fabricmon-log.csv", "log", { format: "csv" })));
  }
  return { title: "Reports", content };
}

export async function auditScreen({ me, status, fabrics, params }, burnIn) {
  const content = [tabs(), heading(null, burnIn ? "The audit of a burn-in" : "Audits")];
  if (!mayAudit(me)) {
    const lack = me.fabrics ? "Your token is confined to some fabrics" : `Your role is ${me.role}`;
    const why = empty("To see an audit, ", h("a", { href: signInLink() }, "sign in"), ` as an auditor. ${lack}.`);
    return { title: "Audits", content: [content, h("section.panel", why)] };
  }
  if (burnIn) {
    const path = `burn-ins/${encodeURIComponent(burnIn)}/report`;
    return { title: "Audits", content: [content, result(later(path, loader(path, {}, "html")), "fabricmon-burn-in", "portrait", path)] };
  }
  content.push(askForm((values) => linkTo(["audit"], { ...values, run: "yes" }), "Run the audit",
    fabricField(fabrics, params.fabric),
    periodFields(params, "criteria", [["criteria", "As the criteria say"], ...PERIODS.slice(0, -1)])));
  if (params.run) {
    const query = { fabric: params.fabric, ...windowOf(params, "criteria", status.now) };
    content.push(result(later(params, loader("audit", query, "html")), "fabricmon-audit", "portrait", "audit"));
  } else {
    content.push(burnInsPanel(await get("burn-ins", { limit: 20, cursor: params.cursor })));
  }
  return { title: "Audits", content };
}

function burnInsPanel({ burn_ins: burnIns, next }) {
  const rows = burnIns.map(({ id, name, verdict, started_at: started, ended_at: ended }) => ({
    key: id,
    cells: [ended ? h("a", { href: linkTo(["audit", id]) }, name) : name, words(verdict ?? "running"), fullTime(started), ended && fullTime(ended)],
  }));
  return rows.length > 0 && panel("Burn-ins", {}, table("Burn-ins", ["Name", "Verdict", "Started", "Ended"], rows), pager(next));
}
