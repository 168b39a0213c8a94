// What an operator can do about an alert: acknowledge, comment, silence and close. And the silences.

import { get, literal, post, remove } from "./api.js";
import { h } from "./dom.js";
import { fullTime, placeName, words } from "./format.js";
import { signInLink } from "./navigation.js";
import { action, choices, empty, field, pager, panel, select, table, tag, valuesOf } from "./widgets.js";

const DURATIONS = [["1h", "1 hour"], ["4h", "4 hours"], ["12h", "12 hours"], ["1d", "1 day"], ["7d", "7 days"]];
const MATCHERS = ["fabric", "device", "port", "rail", "kind"];

export const mayOperate = (me) => me.role === "operator" || me.role === "admin";

export const needsOperator = (me, what) =>
  empty(`To ${what}, `, h("a", { href: signInLink() }, "sign in"), ` as an operator. Your role is ${me.role}.`);

export function respondPanel(alert, me) {
  const forms = [noteForm(alert), alert.state === "firing" && [silenceForm(alert), closeForm(alert)]];
  return panel("Respond", { class: "respond" }, mayOperate(me) ? forms : needsOperator(me, "acknowledge or silence"));
}

function noteForm(alert) {
  const path = `alerts/${encodeURIComponent(alert.id)}`;
  const unclaimed = alert.state === "firing" && !alert.acknowledged;
  const onsubmit = action(async (form, { submitter }) => {
    const text = valuesOf(form).text.trim();
    const acknowledging = submitter?.value === "acknowledge";
    if (acknowledging) await post(`${path}/acknowledge`, text ? { comment: text } : {});
    else if (text) await post(`${path}/comments`, { text });
    else throw new Error("Write the comment first");
    form.reset();
    return acknowledging ? "Acknowledged" : "Comment added";
  });
  return h("form.body", { onsubmit },
    field("Comment", h("textarea", { name: "text", rows: 2 })),
    h("div.buttons",
      unclaimed && h("button.primary", { value: "acknowledge", "data-key": "acknowledge" }, "Acknowledge"),
      h("button", "Add comment")));
}

function scopesOf({ fabric, culprit, kind }) {
  const [device, port] = [culprit.device, culprit.port].map(literal);
  return {
    alert: [`${words(kind)} on ${placeName(culprit)}`, { device, kind, ...(port && { port }) }],
    ...(port && { port: [`Anything on ${placeName(culprit)}`, { device, port }] }),
    device: [`Anything on ${culprit.device}`, { device }],
    fabric: [`${words(kind)} anywhere in ${fabric}`, { kind }],
  };
}

function silenceForm(alert) {
  const fabric = literal(alert.fabric);
  const scopes = scopesOf(alert);
  const onsubmit = action(async (form) => {
    const { scope, duration, comment } = valuesOf(form);
    const made = await post("silences", { fabric, ...scopes[scope][1], duration, comment });
    if (made.partly_covered.includes(alert.id)) {
      throw new Error("The silence is added, but this alert stays unmuted: more is at fault than it covers");
    }
    form.reset();
    form.closest("details").open = false;
    return "Silenced. The alert stays on record.";
  });
  return h("details.body", h("summary", "Silence notifications"),
    h("form", { onsubmit },
      field("What", select("scope", Object.entries(scopes).map(([key, [text]]) => [key, text]))),
      field("For", select("duration", DURATIONS, "4h")),
      field("Reason", h("input", { name: "comment", required: true })),
      h("div.buttons", h("button", "Silence"))));
}

function closeForm(alert) {
  const onsubmit = action(async (form) => {
    const { state } = await post(`alerts/${encodeURIComponent(alert.id)}/close`, valuesOf(form));
    return state === "resolved" ? "Closed" : "Stored. The alert's hub will close it.";
  });
  return h("details.body", h("summary", "Close this alert"),
    h("form", { onsubmit },
      h("p.soft", "If fresh data still shows the fault, a new alert opens."),
      field("Why close it", h("input", { name: "reason", required: true, maxlength: 2000 })),
      h("div.buttons", h("button", "Close alert"))));
}

/** How the links came out of a maintenance window. */
function closingOf({ fabric, closed_at: closed, links, counts }) {
  const problems = Object.entries(counts).filter(([, n]) => n).map(([outcome, n]) => `${n} ${outcome}`);
  return closed && h("p.soft", `Of ${links} links in ${fabric}: ${problems.join(", ") || "all came back"}`);
}

export async function silencesScreen({ me, params }) {
  const page = await get("silences", { state: params.state ?? "open", cursor: params.cursor });
  const rows = page.silences.map((silence) => {
    const covers = MATCHERS.filter((key) => silence[key]).map((key) => `${key} ${silence[key]}`);
    const onclick = action(async () => {
      await remove(`silences/${encodeURIComponent(silence.id)}`);
      return "The silence has ended";
    });
    const cells = [
      [h("span.name", covers.join(", ") || "everything"), silence.maintenance && tag("Maintenance")],
      words(silence.state), fullTime(silence.starts_at), fullTime(silence.ends_at),
      silence.created_by, h("span.wraps", silence.comment, silence.closings.map(closingOf)),
      mayOperate(me) && silence.state !== "ended" && h("button", { onclick }, "End now"),
    ];
    return { key: silence.id, cells };
  });
  const headings = ["Covers", "State", "From", "Until", "By", "Reason", "Action"];
  return {
    title: "Silences",
    content: [
      h("div.heading.split", h("h1", "Silences"), choices("State", "state", { open: "Open", ended: "Ended" })),
      h("p.soft", "They mute notifications and keep the record. Add one from an alert, or with ",
        h("code", "fabricmon silence"), "."),
      panel("Silences and maintenance windows", {},
        rows.length ? table("Silences", headings, rows) : empty("None."), pager(page.next)),
    ],
  };
}
