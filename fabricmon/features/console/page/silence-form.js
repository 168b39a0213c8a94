// Make a silence or plan a maintenance window, for anything and of any length.

import { post } from "./api.js";
import { h } from "./dom.js";
import { between, counted, fullTime, words } from "./format.js";
import { durationField, durationOf, filled, form, submit } from "./forms.js";
import { linkTo } from "./navigation.js";
import { fabricField, formScreen, nameField } from "./oncall.js";
import { apiSchema } from "./reference.js";
import { nounOf } from "./silences.js";
import { caveat, field, select } from "./widgets.js";

export const reasonField = (label = "Reason") => field(label, h("input", { name: "comment", required: true, maxlength: 2000 }));

/** Store a silence, and return it with what to tell the user. */
export async function addSilence(body) {
  const made = await post("silences", body);
  const span = made.state === "pending" ? `starts in ${between(made.created_at, made.starts_at)}` : `is in force until ${fullTime(made.ends_at)}`;
  const said = `The ${nounOf(made).toLowerCase()} ${span}`;
  const left = made.partly_covered.length;
  if (made.ports === 0) return [made, caveat(`${said}, but it matches no port now. Check the names.`)];
  if (left) return [made, caveat(`${said}, but it leaves ${counted(left, "alert")} unmuted: more is at fault than it covers.`)];
  return [made, made.ports ? `${said}. It covers ${counted(made.ports, "port")}.` : said];
}

/** Names pasted one to a line become one list. */
const listOf = (text) => text.split("\n").map((line) => line.trim().replace(/,$/, "")).filter(Boolean).join(",");

const timeField = (label, name) => field(label, h("input", { name, type: "datetime-local" }));
const inUtc = (typed) => typed && `${typed}:00Z`;

async function silenceForm({ fabrics, status, params }, maintenance) {
  const schema = (await apiSchema()).components.schemas.NewSilence;
  const kinds = schema.properties.kind.anyOf[0].enum.toSorted().map((kind) => [kind, words(kind)]);
  const send = async (values) => {
    const { fabric, device, port, rail, kind, comment, start, end } = values;
    const selectors = filled({ fabric, device: listOf(device), port, rail, kind });
    const span = filled({ starts_at: inUtc(start), ends_at: inUtc(end), duration: end ? null : durationOf(values) });
    const [made, outcome] = await addSilence({ ...selectors, ...span, comment, maintenance });
    location.hash = linkTo(["silences", made.id]);
    return outcome;
  };
  const devices = { name: "device", rows: 2, autocapitalize: "off", spellcheck: "false", placeholder: "Any" };
  return form(location.hash, send,
    field("Devices", h("textarea", devices, params.device)),
    h("small.soft", "Names, one to a line or between commas. Patterns work too: ", h("code", "gpu[001-064]"), ", ", h("code", "leaf-*")),
    h("div.pair", nameField("Ports", "port", params.port, { placeholder: "All" }), fabricField(fabrics, params.fabric)),
    h("div.pair",
      nameField("Rail", "rail", params.rail, { placeholder: "Any" }),
      field("Kind of alert", select("kind", [["", "Any"], ...kinds], params.kind))),
    durationField(maintenance ? 2 : 4, "h"),
    h("div.pair.wide", timeField("Starts (UTC), if not now", "start"), timeField("Or ends (UTC), in place of a length", "end")),
    h("small.soft", `It is now ${fullTime(status.now)}.`),
    reasonField(),
    submit(maintenance ? "Plan the window" : "Silence"));
}

export const newSilenceScreen = async (context) =>
  formScreen(context.me, "New silence", "It mutes the alerts that match every field that you fill in.", await silenceForm(context, false));

export const newMaintenanceScreen = async (context) =>
  formScreen(context.me, "Plan maintenance",
    "A window mutes alerts, and counts as planned downtime. When it ends, fabricmon names the links that did not come back.",
    await silenceForm(context, true));
