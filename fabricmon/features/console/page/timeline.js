// An alert's timeline: what the fault did, and what people did about it.

import { h } from "./dom.js";
import { fullTime, words } from "./format.js";
import { linkTo } from "./navigation.js";
import { panel } from "./widgets.js";

const MAX_ENTRIES = 12; // older ones are folded away
const EVENTS = {
  silenced: "Muted",
  maintenance: "Muted for maintenance",
  marked_known: "Muted as a known link",
  silence_ended: "Silence ended",
  maintenance_ended: "Maintenance ended",
  mark_ended: "Known-link mark ended",
  unmuted: "Unmuted",
  verification_started: "Verification started",
  verification_passed: "Verification passed",
  verification_failed: "Verification failed",
  verification_inconclusive: "Verification had too little data",
};

/** `work` is what on-call has done about the alert, if the database can say. */
export function timelinePanel({ timeline, comments = [], acknowledged }, work) {
  const done = ({ at, event, by, text, silence_id: id }) =>
    ({ at, what: by ? `${EVENTS[event]} by ${by}` : EVENTS[event], text, href: id && linkTo(["silences", id]) });
  const entries = [
    ...(work?.events ?? []).map(done),
    ...timeline.map(({ time, event, text }) => ({ at: time, what: words(event), text, isFirst: event === "opened" })),
    ...(acknowledged ? [{ at: acknowledged.at, what: `Acknowledged by ${acknowledged.by}` }] : []),
    ...comments.map(({ at, by, text }) => ({ at, what: `Comment by ${by}`, text })),
  ];
  // An alert can be muted in the instant that it opens, and resolve in the instant that its link passes.
  entries.sort((a, b) => Date.parse(a.at) - Date.parse(b.at) || Boolean(b.isFirst) - Boolean(a.isFirst)).reverse();
  const item = ({ at, what, text, href }) =>
    h("li", h("b", href ? h("a", { href }, what) : what), h("small.soft", fullTime(at)), text && h("p", text));
  const list = (some) => h("ol.timeline", some.map(item));
  const older = entries.slice(MAX_ENTRIES);
  return panel("Timeline", {},
    list(entries.slice(0, MAX_ENTRIES)),
    older.length > 0 && h("details.more", h("summary", `${older.length} earlier`), list(older)));
}
