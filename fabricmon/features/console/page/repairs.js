// The repair list: the links that are worth a visit, worst first.

import { get, literal } from "./api.js";
import { h } from "./dom.js";
import { between, counted, fullTime, placeName, words } from "./format.js";
import { linkTo, placeLink } from "./navigation.js";
import { workLinks } from "./oncall.js";
import { downloadButton } from "./printable.js";
import { badge, empty, field, filters, heading, pager, panel, select, tag } from "./widgets.js";

const KNOWN = [["", "All links"], ["false", "Without a ticket"], ["true", "Known, with a ticket"]];

export async function repairsScreen({ status, fabrics, params }) {
  const { fabric, known, cursor } = params;
  const page = await get("repairs", { fabric, known, cursor, limit: 50 });
  const isWatched = status.active && fabrics.length > 0 && !fabrics.some((each) => each.ports_stale);
  const none = fabric || known ? "No links match." : `No link has an alert that calls for a repair.${isWatched ? "" : " Some links are not being watched."}`;
  return {
    title: "Repairs",
    content: [
      heading(null, "Repairs", h("p.soft", "Links with an alert, worst first. Then those that had two or more alerts in the last 7 days.")),
      filters(
        field("Fabric", select("fabric", [["", "Any"], ...fabrics.map(({ name }) => [literal(name), name])], fabric)),
        field("Show", select("known", KNOWN, known))),
      h("div.buttons", ["html", "csv"].map((format) =>
        downloadButton(`Work order as ${format.toUpperCase()}`, `fabricmon-work-order.${format}`, "repairs/work-order", { fabric, known, format }))),
      panel("Worst first", {},
        page.links.length ? h("ol.repairs", page.links.map((each) => repair(each, status))) : empty(none),
        pager(page.next)),
    ],
  };
}

function repair(link, { now }) {
  const { fabric, end, far_end: far, known, gpu_hours: hours } = link;
  const past = (place) => h("a.name", { href: placeLink(fabric, place, { range: "7d" }) }, placeName(place));
  const figures = [
    fabric,
    link.rail && `rail ${link.rail}`,
    `${counted(link.alerts, "alert")}, the first ${between(link.since, now)} ago`,
    hours > 0 && `${hours.toFixed(1)} GPU-hours`,
  ];
  return h("li", { "data-key": `${fabric} ${placeName(end)}` },
    h("b.rank", String(link.rank)),
    h("div",
      h("p.ends-of", link.firing ? badge(link.severity, words(link.kind)) : badge("unknown", "Recurring"),
        h("span", past(end), far && [" to ", past(far)]),
        known && tag(`Known: ${known.ticket}`, `Marked by ${known.created_by} until ${fullTime(known.expires_at)}`)),
      h("div", h("a", { href: linkTo(["alerts", link.alert_id]) }, link.summary)),
      h("p", link.action),
      h("small.soft", figures.filter(Boolean).join(" · "), link.serials.map((serial) =>
        [" · ", h("a", { href: linkTo(["reports"], { report: "rma", serial, range: "all" }) }, `RMA report for ${serial}`)]))),
    h("details", h("summary", "Actions"), workLinks(fabric, end)));
}
