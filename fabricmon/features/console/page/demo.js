// The demo's controls: inject a fault, and clear it.

import { alertList } from "./alerts.js";
import { get, post, remove } from "./api.js";
import { h } from "./dom.js";
import { placeName, words } from "./format.js";
import { linkTo } from "./navigation.js";
import { mayOperate, needsOperator } from "./oncall.js";
import { action, ago, empty, heading, icon, panel, place, table, tag } from "./widgets.js";

const LAYERS = { ethernet: "RoCE only", infiniband: "InfiniBand only" };
const WHY_NOT_GREEN = "fabricmon is not told when a fault is cleared. Each alert ends once the readings have been sound for long enough. ";

/** For the overview, which stays red for a while after the last fault is cleared. */
export async function clearedNote() {
  const { active } = await get("demo/faults");
  return !active.length && h("p.culprit-note.info", { "data-key": "cleared" }, icon("info"),
    h("span", h("b", "No fault is at work. "), WHY_NOT_GREEN, h("a", { href: linkTo(["demo"]) }, "End them now")));
}

/** With no fault at work, every alert that still fires is only waiting to end. */
async function leftOver(status, disabled) {
  const { alerts } = await get("alerts", { state: "firing", brief: true });
  const onclick = action(async () => {
    for (const { id } of alerts) await post(`alerts/${id}/close`, { reason: "Its fault was cleared in the demo" });
    return "Closed. An alert comes back if the latest readings still show its fault.";
  });
  return alerts.length > 0 && panel("Cleared, but still firing", { aside: h("button", { onclick, disabled }, "Close these alerts") },
    h("p.body.soft", WHY_NOT_GREEN, "That takes minutes for most, and up to a day for a link that flapped."),
    alertList(alerts, status));
}

export async function demoScreen({ status, me }) {
  const { kinds, active } = await get("demo/faults");
  const disabled = !mayOperate(me);
  const rows = active.map((fault) => {
    const onclick = action(async () => {
      await remove(`demo/faults/${fault.id}`);
      return "Cleared. Its alert resolves once the link has been quiet for long enough.";
    });
    const cells = [
      words(fault.name),
      h("button", { onclick, disabled, "aria-label": `Clear ${words(fault.name)}` }, "Clear"),
      fault.culprit && place(fault.fabric, fault.culprit), fault.fabric, ago(fault.started_at, status.now),
    ];
    return { key: fault.id, cells };
  });
  const clearAll = action(async () => {
    for (const { id } of active) await remove(`demo/faults/${id}`);
    return "Cleared every fault.";
  });
  const aside = active.length > 1 && h("button", { onclick: clearAll, disabled }, "Clear all");
  const list = (chosen) => h("ul.faults", chosen.map((kind) => offer(kind, disabled)));
  return {
    title: "Inject a fault",
    content: [
      heading(null, "Inject a fault", h("p.soft",
        "It strikes a random place in the simulated fabric. fabricmon is not told: it has to find it in the readings. " +
        "Some show within a minute, others take several.")),
      disabled && needsOperator(me, "inject faults"),
      panel("At work", { aside }, rows.length ? table("Faults", ["Fault", "Action", "Where", "Fabric", "Since"], rows) : empty("No faults.")),
      !active.length && await leftOver(status, disabled),
      panel("Faults", { aside: "Each should raise one alert" }, list(kinds.filter((kind) => kind.raises.length))),
      panel("Look-alikes", { aside: "None should page" }, list(kinds.filter((kind) => !kind.raises.length))),
    ],
  };
}

function offer({ name, description, link_layer: layer }, disabled) {
  const onclick = action(async () => {
    const { culprit, fabric } = await post("demo/faults", { name });
    return `Injected: ${words(name)} ${culprit ? `at ${placeName(culprit)} ` : ""}in ${fabric}`;
  });
  return h("li",
    h("div", h("b", words(name)), layer && tag(LAYERS[layer]), h("p.soft", description)),
    h("button", { onclick, disabled, value: name, "aria-label": `Inject ${words(name)}` }, "Inject"));
}
