// The form of a screen that asks the daemon something slow, such as a report.

import { h } from "./dom.js";
import { forget } from "./later.js";
import { refresh } from "./navigation.js";
import { valuesOf } from "./widgets.js";

/** `addressOf` turns its values into an address. Unlike `filters`, it waits for its button. */
export function askForm(addressOf, button, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    const values = Object.entries(valuesOf(event.currentTarget)).map(([name, value]) => [name, value.trim()]);
    forget();
    location.hash = addressOf(Object.fromEntries(values));
    refresh(); // the address may be the same
  };
  return h("form.ask", { onsubmit, "data-key": location.hash }, fields, h("button.primary", button));
}
