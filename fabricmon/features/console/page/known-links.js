// Known links: bad links that have a ticket, and are muted until they get worse.

import { get, post, remove } from "./api.js";
import { h } from "./dom.js";
import { between, fullTime, placeName } from "./format.js";
import { durationField, durationOf, filled, form, submit } from "./forms.js";
import { linkTo } from "./navigation.js";
import { formLink, formScreen, linkFields, listHeading, mayOperate, nameField, record, records } from "./oncall.js";
import { action, badge, choices, field, pager, panel, place } from "./widgets.js";

const ABOUT = "A known link has a ticket. Its alerts are muted until it gets worse.";
const STATES = { active: ["info", "Known link"], expired: ["unknown", "Expired"], ended: ["unknown", "Ended"] };

function timeOf({ state, expires_at: expires, ended_at: ended, ended_because: because }, now) {
  if (state === "active") return `Expires in ${between(now, expires)}, at ${fullTime(expires)}`;
  return state === "ended" ? `Ended at ${fullTime(ended)}, ${because}` : `Expired at ${fullTime(expires)}`;
}

export function knownLinkRecord(known, { me, status }) {
  const onclick = action(async () => {
    await remove(`known-links/${encodeURIComponent(known.id)}`);
    return `${placeName(known)} is no longer marked as known`;
  });
  return record(known.id, badge(...STATES[known.state]), [
    h("div", place(known.fabric, known), h("span.soft", ` in ${known.fabric}`)),
    h("p.brief", h("b", `${known.created_by}: `), `ticket ${known.ticket}`, known.comment && `. ${known.comment}`),
    h("small.soft", timeOf(known, status.now)),
  ], mayOperate(me) && known.state === "active" && h("button", { onclick }, "Remove mark"));
}

export const knownLinkFields = () => [
  nameField("Ticket", "ticket", null, { required: true, maxlength: 255 }),
  durationField(14, "d"),
  field("Note, if any", h("input", { name: "comment", maxlength: 2000 })),
  submit("Mark as known"),
];

/** `values` are those of `knownLinkFields`. */
export async function markAsKnown(link, values) {
  const terms = filled({ ticket: values.ticket, comment: values.comment, duration: durationOf(values) });
  const { known_links: [known] } = await post("known-links", { links: [link], ...terms });
  return `${placeName(known)} is muted until it gets worse, or until ${fullTime(known.expires_at)}`;
}

export async function knownLinksScreen(context) {
  const { state = "active", cursor } = context.params;
  const page = await get("known-links", { state, cursor });
  const aside = choices("State", "state", { active: "In force", all: "All" });
  return {
    title: "Known links",
    content: [
      listHeading("Known links", ABOUT, formLink("new-known-link", {}, "Mark a link")),
      panel("Newest first", { aside }, records(page.known_links.map((each) => knownLinkRecord(each, context))), pager(page.next)),
    ],
  };
}

export function newKnownLinkScreen({ me, fabrics, params }) {
  const send = async ({ fabric, device, port, ...values }) => {
    const outcome = await markAsKnown(filled({ fabric, device, port }), values);
    location.hash = linkTo(["known-links"]);
    return outcome;
  };
  return formScreen(me, "Mark a link as known", ABOUT, form(location.hash, send, linkFields(fabrics, params), knownLinkFields()));
}
