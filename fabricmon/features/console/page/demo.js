// The demo's controls: inject a fault, and clear it.

import { get, post, remove } from "./api.js";
import { h } from "./dom.js";
import { placeName, words } from "./format.js";
import { mayOperate, needsOperator } from "./oncall.js";
import { action, ago, empty, heading, panel, place, table, tag } from "./widgets.js";

const LAYERS = { ethernet: "RoCE only", infiniband: "InfiniBand only" };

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
  const list = (chosen) => h("ul.faults", chosen.map((kind) => offer(kind, disabled)));
  return {
    title: "Inject a fault",
    content: [
      heading(null, "Inject a fault", h("p.soft",
        "It strikes a random place in the simulated fabric. fabricmon is not told: it has to find it in the readings. " +
        "Some show within a minute, others take several.")),
      disabled && needsOperator(me, "inject faults"),
      panel("At work", {}, rows.length ? table("Faults", ["Fault", "Action", "Where", "Fabric", "Since"], rows) : empty("No faults.")),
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
