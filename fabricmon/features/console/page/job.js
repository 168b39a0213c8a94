// Was it the network? The answer for a job, or for some hosts and times.

import { getSlowly } from "./api.js";
import { askForm } from "./ask.js";
import { onAxis, rule } from "./axis.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { fullTime, placeName, words } from "./format.js";
import { later, waiting } from "./later.js";
import { linkTo, placeLink } from "./navigation.js";
import { nameField } from "./oncall.js";
import { MINUTE, timeFields, timesAround, windowOf } from "./range.js";
import { facts, heading, icon, panel } from "./widgets.js";

const VERDICTS = {
  implicated: ["critical", "The network is implicated"],
  clear: ["good", "The network is clear"],
  unknown: ["unknown", "Not known whether it was the network"],
};
const MAX_STEPS = 400;
const MAX_ENTRIES = 8; // of the timeline; the rest are folded away
const RAILS_IN_A_CHART = 4;

export function jobScreen({ me, status, params }, id = params.job) {
  const { hosts } = params;
  const addressOf = ({ job, ...rest }) => linkTo(job ? ["job", job] : ["job"], rest);
  const form = askForm(addressOf, "Explain",
    nameField("Job id", "job", id),
    nameField("Or hosts", "hosts", hosts, { placeholder: "gpu-[001-016]" }),
    h("div.period", timeFields(params)));
  const title = id ? `Job ${id}` : "Was it the network?";
  if (!id && !hosts) {
    const about = "Give a job's id, or some hosts. With no times, it looks at the job's whole run, or else at the last hour.";
    return { title, content: [heading(null, title, h("p.soft", about)), form] };
  }
  const question = { job: id, hosts, ...windowOf(params, "the job's own", status.now) };
  const asked = later(question, async (signal) => (await getSlowly("explain", question, signal)).json(), 5 * MINUTE);
  const answer = asked.value;
  return {
    title,
    content: [
      heading(id && "Was it the network?", title),
      answer ? explanation(answer, me) : h("section.panel", waiting(asked, "Reading the history…")),
      panel("Ask again", {}, h("div.body", form)),
    ],
  };
}

function explanation(answer, me) {
  const { job, from, to } = answer;
  const [tone, text] = VERDICTS[answer.verdict];
  const report = linkTo(["reports"], { report: "summary", ...(job ? { job: job.id } : { device: answer.hosts }), from, to });
  const listed = (title, texts) => texts.length > 0 && panel(title, {}, h("ul.sentences", texts.map((each) => h("li", each))));
  const main = [
    suspectsPanel("Suspects, the most likely first", answer.suspects, answer),
    suspectsPanel("Hosts to look at", answer.points_to, answer),
    listed("Not watched", answer.missing),
    trafficPanel(answer),
    listed("Notes", answer.notes),
  ];
  const entry = ({ at, about, text: what }) => h("li", h("b", words(about)), at && h("small.soft", fullTime(at)), h("p", what));
  const entries = answer.timeline.map(entry);
  const folded = entries.slice(MAX_ENTRIES);
  const side = [
    panel("Details", { aside: !me.tenants && h("a", { href: report }, "Report on its links") }, facts([
      ["Name", job?.name],
      ["Tenant", job?.tenant],
      ["Outcome", job?.outcome],
      ["Hosts", h("span.name", answer.hosts)],
      ["From", from && fullTime(from)],
      ["To", to && fullTime(to)],
      ["Watched", `${Math.floor(answer.coverage * 1000) / 10}% of that time`],
    ])),
    answer.timeline.length > 0 && panel("Timeline", {}, h("ol.timeline", entries.slice(0, MAX_ENTRIES)),
      folded.length > 0 && h("details.folded", h("summary", `${folded.length} later`), h("ol.timeline", folded))),
  ];
  return [
    h("div.verdict.answer", { class: tone }, h("h2", icon(tone), text), h("p", answer.summary.replace(`${text}. `, ""))),
    h("div.with-side", h("div", main), h("div", side)),
  ];
}

function suspectsPanel(title, suspects, { from, to }) {
  const item = (each) => {
    const times = each.at ? timesAround(each.at) : { from, to };
    return h("li",
      h("div.ends-of",
        each.fabric ? h("a.name", { href: placeLink(each.fabric, each, times) }, placeName(each)) : h("span.name", placeName(each)),
        each.at && h("span.soft", fullTime(each.at)),
        each.alert && h("a", { href: linkTo(["alerts", each.alert]) }, "Its alert")),
      h("p", each.reason));
  };
  return suspects.length > 0 && panel(title, {}, h("ol.sentences", suspects.map(item)));
}

function trafficPanel({ traffic, suspects }) {
  if (!traffic.length) return null;
  // The periods may differ in length and have gaps, so each equal step takes the one that it lies in.
  const periods = traffic.map((each) => ({ ...each, start: Date.parse(each.at), end: Date.parse(each.at) + each.seconds * 1000 }));
  const [start, end] = [periods[0].start, periods.at(-1).end];
  const step = Math.ceil((end - start) / MAX_STEPS / MINUTE) * MINUTE;
  const axis = { start, end, step, stairs: true };
  const steps = Array.from({ length: Math.ceil((end - start) / step) }, (_, n) => start + n * step)
    .map((time) => [time, periods.find((each) => each.end > time && each.start < time + step)])
    .filter(([, period]) => period);
  const line = (label, of) => ({ label, points: steps.map(([time, period]) => [time, of(period)]) });

  const rails = Object.keys(traffic[0].rails).map((rail) => line(`rail ${rail}`, (period) => period.rails[rail]));
  const byRail = [...Map.groupBy(rails, (_, n) => Math.floor(n / RAILS_IN_A_CHART)).values()];
  const charts = [
    { title: "Traffic", unit: "bytes/s", summary: "mean", lines: [line("sent by all NICs", (period) => period.bytes_per_second)] },
    { title: "Time held back", unit: "seconds/s", summary: "highest", lines: [line("the worst NIC", (period) => period.held_back)] },
    ...byRail.map((lines) => ({ title: "Traffic by rail", unit: "bytes/s", summary: "mean", lines })),
  ];
  const blamed = Date.parse(suspects[0]?.at);
  const isMarked = blamed >= start && blamed <= end;
  return panel("The job's traffic", {},
    onAxis("div.charts.stacked", axis, (time) => charts.map((each) => chart(each, axis, time, isMarked && rule(axis, "drop", blamed)))),
    h("p.chart-note", "Times are UTC.", isMarked && " The upright red line is the time of the first suspect."));
}
