// What an operator can do about an alert, and what is under way for it.

import { get, literal, post } from "./api.js";
import { h } from "./dom.js";
import { fullTime, placeName, words } from "./format.js";
import { durationField, durationOf, fold, form, submit } from "./forms.js";
import { knownLinkFields, knownLinkRecord, markAsKnown } from "./known-links.js";
import { mayOperate, needsOperator, records } from "./oncall.js";
import { addSilence, reasonField } from "./silence-form.js";
import { shortList, silenceRecord } from "./silences.js";
import { HOW_TO_VERIFY, verificationFields, verificationRecord, verify } from "./verifications.js";
import { caveat, empty, field, panel, select } from "./widgets.js";

const pathOf = (alert) => `alerts/${encodeURIComponent(alert.id)}`;

/** What on-call has done about an alert, or null while the database is away or does not have it. */
export async function workOn(alert) {
  if (!alert.comments) return null; // it came from memory, and the database would only keep us waiting
  return get(`${pathOf(alert)}/on-call`).catch((error) => {
    if (error.status === 404 || error.status === 503) return null;
    throw error;
  });
}

export function respondPanel(alert, work, context) {
  if (!work) return panel("Respond", { class: "respond" }, empty("The database is away, so nothing can be stored just now."));
  const underWay = [
    ...work.silences.map((each) => silenceRecord(each, context)),
    ...work.known_links.map((each) => knownLinkRecord(each, context)),
    ...work.verifications.map((each) => verificationRecord(each, context)),
  ];
  const firing = alert.state === "firing";
  const claim = firing && alert.acknowledged;
  const forms = () => [
    h("div.body", noteForm(alert)),
    firing && fold("Silence notifications", silenceForm(alert, work)),
    firing && work.selectors.device && fold("Start maintenance", maintenanceForm(alert, work)),
    work.links.length > 0 && fold("Verify the repair", verificationForm(alert, work)),
    work.links.length > 0 && firing && fold("Mark as a known link", knownLinkForm(alert)),
    firing && fold("Close this alert", closeForm(alert)),
  ];
  return panel("Respond", { class: "respond" },
    claim && h("p.body.claim", h("b", `${claim.by} is on it`), h("small.soft", ` since ${fullTime(claim.at)}`)),
    underWay.length > 0 && records(underWay),
    mayOperate(context.me) ? forms() : needsOperator(context.me, "acknowledge or silence"));
}

function noteForm(alert) {
  const send = async (values, button) => {
    const text = values.text.trim();
    if (button?.value === "acknowledge") return acknowledge(alert, text);
    if (!text) throw new Error("Write the comment first");
    await post(`${pathOf(alert)}/comments`, { text });
    return "Comment added";
  };
  const unclaimed = alert.state === "firing" && !alert.acknowledged;
  return form(`comment ${alert.id}`, send,
    field("Comment", h("textarea", { name: "text", rows: 2, maxlength: 2000 })),
    h("div.buttons",
      h("button", "Add comment"),
      // It is last, so that no other button takes its place when someone else acknowledges.
      unclaimed && h("button.primary", { value: "acknowledge", "data-key": "acknowledge" }, "Acknowledge")));
}

async function acknowledge(alert, comment) {
  const { first, acknowledged: { by, at } } = await post(`${pathOf(alert)}/acknowledge`, comment ? { comment } : {});
  return first ? "Acknowledged" : caveat(`${by} acknowledged it first, at ${fullTime(at)}.${comment && " Your comment is added."}`);
}

/** Each choice of what to silence, as its words and its selectors. The first is the default. */
function scopesOf({ fabric, culprit, kind }, whole) {
  const [device, port] = [culprit.device, culprit.port].map(literal);
  const anywhere = `${words(kind)} anywhere in ${fabric}`;
  return {
    ...(whole.device && { alert: ["This whole alert", whole] }),
    fabric: [anywhere, { kind }],
    ...(port && { port: [`Anything on ${placeName(culprit)}`, { device, port }] }),
    device: [`Anything on ${culprit.device}`, { device }],
  };
}

function silenceForm(alert, { selectors }) {
  const scopes = scopesOf(alert, selectors);
  const send = async ({ scope, comment, ...values }) => {
    const [made, outcome] = await addSilence({ fabric: selectors.fabric, ...scopes[scope][1], duration: durationOf(values), comment });
    const missed = made.partly_covered.includes(alert.id);
    return missed ? caveat("The silence is added, but this alert stays unmuted: more is at fault than it covers") : outcome;
  };
  return form(`silence ${alert.id}`, send,
    field("What", select("scope", Object.entries(scopes).map(([key, [text]]) => [key, text]))),
    coverNote("The whole alert: ", selectors),
    durationField(4, "h"), reasonField(), submit("Silence"));
}

/** Work on a link brings other kinds of alert, so a window names no kind. */
function maintenanceForm(alert, { selectors: { fabric, device, port } }) {
  const send = async ({ comment, ...values }) =>
    (await addSilence({ fabric, device, port, duration: durationOf(values), comment, maintenance: true }))[1];
  return form(`maintenance ${alert.id}`, send,
    coverNote("It mutes every alert on ", { device, port }),
    durationField(1, "h"), reasonField("The work"), submit("Start the window"));
}

const coverNote = (lead, { kind, device, port }) =>
  device && h("small.soft", lead, kind && `${words(kind)} on `,
    h("span.name", placeName({ device: shortList(device), port: port && shortList(port) })));

function verificationForm(alert, { links }) {
  const send = ({ link, ...values }) => verify({ fabric: alert.fabric, ...JSON.parse(link) }, values);
  return form(`verify ${alert.id}`, send,
    h("small.soft", HOW_TO_VERIFY),
    field("Link", select("link", links.map((link) => [JSON.stringify(link), placeName(link)]))),
    verificationFields());
}

const knownLinkForm = (alert) =>
  form(`known ${alert.id}`, (values) => markAsKnown({ fabric: alert.fabric, ...alert.culprit }, values),
    h("small.soft", "If the repair must wait. The alert is muted until the link gets worse."),
    knownLinkFields());

function closeForm(alert) {
  const send = async (values) => {
    const { state } = await post(`${pathOf(alert)}/close`, values);
    return state === "resolved" ? "Closed" : "Stored. The alert's hub will close it.";
  };
  return form(`close ${alert.id}`, send,
    h("small.soft", "If fresh data still shows the fault, a new alert opens."),
    field("Why close it", h("input", { name: "reason", required: true, maxlength: 2000 })),
    submit("Close alert"));
}
