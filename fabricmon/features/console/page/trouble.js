// Words for what is wrong with a device or a link. Whoever only suffers is told the culprit.

import { h } from "./dom.js";
import { counted, placeName, portName, words } from "./format.js";
import { linkTo } from "./navigation.js";
import { badge, icon, place } from "./widgets.js";

const HEALTH = { alive: ["good", "Alive"], doubtful: ["warning", "In doubt"], down: ["down", "Down"] };
const SUFFERS = { victim: "Victim of", exposed: "Exposed to" };

export const isAtFault = (alert) => Boolean(alert) && !(alert.role in SUFFERS);

export function roleInWords({ role, kind, culprit }) {
  const fault = words(kind).toLowerCase();
  return role in SUFFERS ? `${SUFFERS[role]} ${fault} at ${placeName(culprit)}` : `${words(role)}: ${fault}`;
}

/** A link to the alert. `ofDevice` adds the port by which a device is at fault. */
export function involvement(alert, ofDevice = false) {
  const text = roleInWords(alert) + (ofDevice && isAtFault(alert) && alert.port ? ` on ${portName(alert.port)}` : "");
  return h("a.involvement", { href: linkTo(["alerts", alert.id]) }, isAtFault(alert) ? badge(alert.severity, text) : text);
}

/** The tone and words for a device's own state, or null if only its alert has anything to say. */
export function healthOf({ health, stale, heard_at: heard, ports_down: down, alert }) {
  if (health !== "alive") return HEALTH[health];
  if (down) return ["down", `${counted(down, "port")} down`];
  if (stale) return ["unknown", heard ? "Stale" : "Not watched"];
  return alert && alert.role !== "exposed" ? null : HEALTH.alive;
}

export function deviceState(device) {
  const health = healthOf(device);
  return h("span.device-state", health && badge(...health), device.alert && involvement(device.alert, true));
}

/** For the top of a device's screen: the faults elsewhere that it suffers from. */
export function culpritsOf({ fabric, alerts }) {
  return alerts.filter((alert) => !isAtFault(alert)).map(({ id, role, kind, severity, culprit }) =>
    h("p.culprit-note", { class: severity, "data-key": id }, icon(severity),
      h("span", `${SUFFERS[role]} `, h("a", { href: linkTo(["alerts", id]) }, words(kind).toLowerCase()),
        ". The culprit is ", place(fabric, culprit), ".")));
}
