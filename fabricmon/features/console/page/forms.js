// Forms that change something. What is typed is kept in this tab until it is sent.

import { h } from "./dom.js";
import { recall, remember } from "./storage.js";
import { action, field, select, valuesOf } from "./widgets.js";

const UNITS = [["m", "minutes"], ["h", "hours"], ["d", "days"]];

const draftOf = (key) => JSON.parse(recall(`draft.${key}`));

/**
 * `key` names the form and what it is about. `send` takes its values and the button that was
 * pressed, and returns what to say, as the work of an `action` does.
 */
export function form(key, send, ...content) {
  const onsubmit = action(async (element, { submitter }) => {
    const outcome = await send(valuesOf(element), submitter);
    remember(`draft.${key}`, null);
    element.reset();
    element.closest("details")?.removeAttribute("open");
    return outcome;
  });
  const oninput = ({ currentTarget }) => remember(`draft.${key}`, JSON.stringify(valuesOf(currentTarget)));
  const made = h("form.form", { onsubmit, oninput, "data-key": key }, content);
  for (const [name, value] of Object.entries(draftOf(key) ?? {})) {
    const control = made.elements.namedItem(name);
    const isOffered = !control?.options || [...control.options].some((option) => option.value === value);
    if (control && isOffered) control.value = value;
  }
  return made;
}

/** A form under a title that unfolds it. One with a draft starts unfolded. */
export function fold(title, inner) {
  const { key } = inner.dataset;
  return h("details.body", { "data-key": key, open: Boolean(draftOf(key)) }, h("summary", title), inner);
}

export const submit = (text) => h("div.buttons", h("button.primary", text));

/** The fields `amount` and `unit`, which `durationOf` reads. */
export function durationField(amount, unit) {
  const number = h("input", { name: "amount", type: "number", min: 0, step: "any", value: amount, required: true });
  return h("div.pair", field("For", number), field("Unit", select("unit", UNITS, unit)));
}

export const durationOf = ({ amount, unit }) => `${Number(amount)}${unit}`;

/** Leave out the fields that were left empty. */
export const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value?.trim()));
