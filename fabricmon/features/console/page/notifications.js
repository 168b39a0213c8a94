// Whether notifications get through: the words of the bar on every screen, and the screen behind it.

import { get, optional } from "./api.js";
import { h } from "./dom.js";
import { count, counted, fullTime } from "./format.js";
import { linkTo } from "./navigation.js";
import { record, records } from "./oncall.js";
import { badge, choices, empty, heading, pager, panel } from "./widgets.js";

const STATES = { pending: "Waiting", refused: "Refused", dropped: "Dropped", sent: "Sent" };
const TONES = { pending: "warning", refused: "critical", dropped: "critical", sent: "good" };

/** What the bar says, or null if every receiver took its latest request. */
export function failingReceivers(receivers) {
  const failing = receivers.filter((each) => each.trouble);
  if (!failing.length) return null;
  const names = failing.map(({ name, waiting }) => (waiting ? `${name} (${count(waiting)} waiting)` : name));
  return [`${names.join(", ")}. People may not have been told of alerts. `, h("a", { href: linkTo(["notifications"]) }, "See why")];
}

function receiverRecord({ name, service, shadow, trouble, waiting, last_success: last }) {
  const quiet = shadow ? "Shadow mode" : "Not yet tried";
  return record(name, trouble ? badge("critical", "Failing") : last && !shadow ? badge("good", "Working") : badge("unknown", quiet), [
    h("div", h("b", name), h("span.soft", ` ${service}`)),
    trouble && h("p", trouble),
    h("small.soft", `${counted(waiting, "notification")} waiting`, last && `. It last took one at ${fullTime(last)}`),
  ]);
}

function notificationRecord({ id, state, alert_id: alert, text, receiver, time, attempts, error }) {
  return record(id, badge(TONES[state] ?? "unknown", STATES[state] ?? state), [
    h(alert ? "a.brief" : "p.brief", { href: alert && linkTo(["alerts", alert]) }, text.split("\n")[0]),
    h("small.soft", `For ${receiver}, made at ${fullTime(time)}`, error && `. After ${counted(attempts, "try", "tries")}: ${error}`),
  ]);
}

export async function notificationsScreen({ receivers, params: { state = "pending", cursor } }) {
  const page = await optional(get("notifications", { state, cursor, limit: 50 }));
  return {
    title: "Notifications",
    content: [
      heading(null, "Notifications", h("p.soft", "fabricmon keeps trying those that wait. Meanwhile, tell people in another way.")),
      panel("Receivers of this hub", {},
        receivers.length ? records(receivers.map(receiverRecord)) : empty("None is configured, so this hub sends no notifications.")),
      panel("Newest first", { aside: choices("State", "state", STATES) },
        page ? [records(page.notifications.map(notificationRecord)), pager(page.next)] : empty("Not known: the database is away.")),
    ],
  };
}
