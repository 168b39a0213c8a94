// Silences and maintenance windows: their list, and one with the links that did not come back.

import { get, remove } from "./api.js";
import { h } from "./dom.js";
import { between, count, counted, fullTime, words } from "./format.js";
import { linkTo } from "./navigation.js";
import { formLink, listHeading, mayOperate, record, records } from "./oncall.js";
import { action, badge, caveat, choices, empty, facts, heading, pager, panel, place, tag } from "./widgets.js";

const SELECTORS = ["fabric", "device", "port", "rail", "kind"];
const STATES = { active: ["info", "In force"], pending: ["unknown", "Planned"], ended: ["unknown", "Ended"] };
const OUTCOMES = { down: ["down", "Down"], worse: ["warning", "Worse"], unknown: ["unknown", "Not read"] };
const MAX_NAMES = 4; // in a row; its own screen has them all
const MAX_PROBLEMS = 50; // the rest are folded away

export const nounOf = (silence) => (silence.maintenance ? "Maintenance window" : "Silence");

/** The start of a long list of names. A comma between brackets is part of one pattern. */
export function shortList(list) {
  const names = list.match(/(?:\[[^\]]*\]|[^,])+/g) ?? [];
  return names.length > MAX_NAMES ? `${names.slice(0, MAX_NAMES)} and ${count(names.length - MAX_NAMES)} more` : list;
}

const coverOf = (silence) => SELECTORS.filter((key) => silence[key]).map((key) => `${key} ${shortList(silence[key])}`).join(", ");

function timeOf({ state, starts_at: start, ends_at: end, ended_by: by }, now) {
  if (state === "pending") return `Starts in ${between(now, start)}, at ${fullTime(start)}, and lasts ${between(start, end)}`;
  if (state === "active") return `Ends in ${between(now, end)}, at ${fullTime(end)}`;
  return `${by ? `${start === end ? "Called off" : "Ended"} by ${by}` : "Ran out"} at ${fullTime(end)}`;
}

function endButton(silence, me) {
  const onclick = action(async () => {
    const { ended_by: by } = await remove(`silences/${encodeURIComponent(silence.id)}`);
    // The check of its links comes next, and its row is about to leave the list.
    if (silence.maintenance && silence.state === "active") location.hash = linkTo(["silences", silence.id]);
    const noun = nounOf(silence).toLowerCase();
    if (by !== me.name) return caveat(by ? `${by} had already ended this ${noun}` : `This ${noun} had already run out`);
    return `The ${noun} ${silence.state === "pending" ? "is called off" : "has ended"}`;
  });
  const text = silence.state === "pending" ? "Call off" : "End now";
  return mayOperate(me) && silence.state !== "ended" && h("button", { onclick }, text);
}

/** How the links of one fabric came out of a window, in a few words. */
function verdictOf({ closed_at: closed, links, counts }) {
  if (!closed) return badge("unknown", "Checking the links");
  const found = Object.entries(OUTCOMES).filter(([outcome]) => counts[outcome]);
  if (!links) return badge("unknown", "No link was in use");
  if (!found.length) return badge("good", links === 1 ? "The link came back" : `All ${count(links)} links came back`);
  const parts = found.map(([outcome, [, text]]) => `${count(counts[outcome])} ${text.toLowerCase()}`);
  return badge(found[0][1][0], `Of ${counted(links, "link")}: ${parts.join(", ")}`);
}

export function silenceRecord(silence, { me, status }) {
  const href = linkTo(["silences", silence.id]);
  const checks = silence.state === "ended" ? silence.closings : [];
  return record(silence.id, [badge(...STATES[silence.state]), tag(silence.maintenance ? "Maintenance" : "Silence")], [
    h("div", h("a.name", { href }, coverOf(silence))),
    h("p.brief", h("b", `${silence.created_by}: `), silence.comment),
    h("small.soft", timeOf(silence, status.now)),
    checks.map((check) => h("div", h("a", { href }, verdictOf(check)), h("span.soft", ` in ${check.fabric}`))),
  ], endButton(silence, me));
}

export async function silencesScreen(context) {
  const { state = "open", cursor } = context.params;
  const page = await get("silences", { state, cursor });
  const aside = choices("State", "state", { open: "Open", active: "In force", pending: "Planned", ended: "Ended" });
  return {
    title: "Silences",
    content: [
      listHeading("Silences", "They mute notifications. Alerts are still raised and kept.",
        formLink("new-silence", {}, "New silence"), formLink("new-maintenance")),
      panel("Newest first", { aside }, records(page.silences.map((each) => silenceRecord(each, context))), pager(page.next)),
    ],
  };
}

export async function silenceScreen({ me, status }, id) {
  const silence = await get(`silences/${encodeURIComponent(id)}`);
  const above = [h("a", { href: linkTo(["silences"]) }, "Silences"), badge(...STATES[silence.state])];
  return {
    title: nounOf(silence),
    content: [
      h("div.list-heading",
        heading(above, nounOf(silence), h("p.soft", timeOf(silence, status.now))),
        h("div.buttons", endButton(silence, me))),
      silence.maintenance && checkPanels(silence),
      panel("Details", {}, facts([
        ["Reason", silence.comment],
        ...SELECTORS.map((key) => [words(key), silence[key] && h("span.name", silence[key])]),
        ["From", fullTime(silence.starts_at)],
        ["Until", fullTime(silence.ends_at)],
        ["Made by", `${silence.created_by}, at ${fullTime(silence.created_at)}`],
        ["Id", h("span.name", silence.id)],
      ])),
    ],
  };
}

function checkPanels({ state, closings }) {
  if (state === "ended" && closings.length) return closings.map(checkPanel);
  const text = state === "ended"
    ? "No link was checked. The window covered none, or was never in force."
    : "When the window ends, the links that are not as they were before it are named here.";
  return panel("Links after the work", {}, empty(text));
}

function checkPanel(check) {
  const { fabric, problems, counts } = check;
  const row = ({ outcome, end, far_end: far, text }) =>
    record(`${end.device} ${end.port}`, badge(...OUTCOMES[outcome]),
      [h("div", place(fabric, end), far && [" to ", place(fabric, far)]), h("p", text[0].toUpperCase() + text.slice(1))]);
  const folded = problems.slice(MAX_PROBLEMS);
  const unlisted = Object.values(counts).reduce((sum, n) => sum + n, 0) - problems.length;
  const when = check.closed_at ? `As they were at ${fullTime(check.closed_at)}` : "This waits up to two minutes for their next readings";
  return panel(`Links in ${fabric} after the work`, {},
    h("div.body.check", verdictOf(check), h("span.soft", when)),
    problems.length > 0 && records(problems.slice(0, MAX_PROBLEMS).map(row)),
    folded.length > 0 && h("details.more", h("summary", `${count(folded.length)} more`), records(folded.map(row))),
    unlisted > 0 && empty(`${counted(unlisted, "more link")} did not fit in the list.`));
}
