// Verifications: fabricmon watches a repaired link under traffic, and gives a verdict.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { between, fullTime, placeName } from "./format.js";
import { durationField, durationOf, filled, form, submit } from "./forms.js";
import { linkTo } from "./navigation.js";
import { formLink, formScreen, linkFields, listHeading, record, records } from "./oncall.js";
import { badge, field, pager, panel, place } from "./widgets.js";

export const HOW_TO_VERIFY = "Send traffic over the link meanwhile, because fabricmon only watches. A pass resolves the link's alert.";
export const VERDICTS = { pass: ["good", "Passed"], fail: ["critical", "Failed"], insufficient_data: ["warning", "Too little data"] };

export function verificationRecord(test, { status: { now } }) {
  const due = Date.parse(test.created_at) + test.duration * 1000;
  const progress = due > Date.parse(now) ? `About ${between(now, due)} to go` : "Waiting for the last readings";
  return record(test.id, test.verdict ? badge(...VERDICTS[test.verdict]) : badge("info", "Verifying"), [
    h("div", place(test.fabric, test), h("span.soft", ` in ${test.fabric}`)),
    (test.verdict ? test.reasons : [progress]).map((text) => h("p", text)),
    h("small.soft", `Started by ${test.created_by} at ${fullTime(test.created_at)}, for ${between(test.created_at, due)}`),
  ]);
}

export const verificationFields = () => [
  durationField(10, "m"),
  field("Least load, in % of the line rate", h("input", { name: "load", type: "number", min: 0, max: 100, step: "any", value: 5, required: true })),
  submit("Start verifying"),
];

/** `values` are those of `verificationFields`. */
export async function verify(link, values) {
  const test = await post("verifications", { ...link, duration: durationOf(values), least_load: values.load / 100 });
  return `Watching ${placeName(test)}. Send traffic over it now.`;
}

export async function verificationsScreen(context) {
  const page = await get("verifications", { cursor: context.params.cursor });
  return {
    title: "Verifications",
    content: [
      listHeading("Verifications", "Each watches a repaired link under traffic, for drops and errors.", formLink("new-verification")),
      panel("Newest first", {}, records(page.verifications.map((each) => verificationRecord(each, context))), pager(page.next)),
    ],
  };
}

export function newVerificationScreen({ me, fabrics, params }) {
  const send = async ({ fabric, device, port, ...values }) => {
    const outcome = await verify(filled({ fabric, device, port }), values);
    location.hash = linkTo(["verifications"]);
    return outcome;
  };
  return formScreen(me, "Verify a repair", HOW_TO_VERIFY, form(location.hash, send, linkFields(fabrics, params), verificationFields()));
}
