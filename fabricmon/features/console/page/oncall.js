// What the screens for silences, known links and verifications share.

import { literal } from "./api.js";
import { h } from "./dom.js";
import { currentRoute, linkTo, signInLink } from "./navigation.js";
import { empty, field, heading } from "./widgets.js";

const LISTS = { silences: "Silences", "known-links": "Known links", verifications: "Verifications" };
const FORMS = {
  "new-silence": "Silence",
  "new-maintenance": "Plan maintenance",
  "new-verification": "Verify a repair",
  "new-known-link": "Mark as known",
};
export const ON_CALL_SCREENS = Object.keys({ ...LISTS, ...FORMS });

export const mayOperate = (me) => me.role === "operator" || me.role === "admin";

export const needsOperator = (me, what) =>
  empty(`To ${what}, `, h("a", { href: signInLink() }, "sign in"), ` as an operator. Your role is ${me.role}.`);

export const formLink = (step, params, text = FORMS[step]) => h("a.button", { href: linkTo([step], params) }, text);

/** Links to the forms that suit a port or a whole device, filled in for it. */
export function workLinks(fabric, { device, port }) {
  const patterns = { fabric: literal(fabric), device: literal(device), port: literal(port) };
  return h("div.buttons.work",
    ["new-silence", "new-maintenance"].map((step) => formLink(step, patterns)),
    port && ["new-verification", "new-known-link"].map((step) => formLink(step, { fabric, device, port })));
}

/** The top of one of the three lists: links to the others, its title, and its buttons. */
export function listHeading(title, about, ...buttons) {
  const tab = ([step, text]) =>
    h("a", { href: linkTo([step]), "aria-current": step === currentRoute().steps[0] && "page" }, text);
  return [
    h("nav.tabs", { "aria-label": "On-call" }, Object.entries(LISTS).map(tab)),
    h("div.list-heading", heading(null, title, h("p.soft", about)), h("div.buttons", buttons)),
  ];
}

/** One row of a list. It wraps on a narrow screen, so its button is always in view. */
export const record = (key, state, body, button) =>
  h("li", { "data-key": key }, h("div.state", state), h("div.about", body), button);

export const records = (rows) => (rows.length ? h("ul.records", rows) : empty("None."));

/** A screen that holds one form. */
export function formScreen(me, title, about, form) {
  const inner = mayOperate(me) ? h("div.body", form) : needsOperator(me, "do this");
  return { title, content: h("div.form-screen", heading(null, title, h("p.soft", about)), h("section.panel", inner)) };
}

/** A field for a name, which a phone must neither capitalise nor correct. */
export const nameField = (label, name, value, more = {}) =>
  field(label, h("input", { name, value, autocapitalize: "off", autocorrect: "off", spellcheck: "false", ...more }));

/** It suggests this hub's fabrics, and takes another hub's too. */
export const fabricField = (fabrics, value) => [
  nameField("Fabric", "fabric", value, { list: "fabric-names", placeholder: "Any" }),
  h("datalist", { id: "fabric-names" }, fabrics.map(({ name }) => h("option", { value: name }))),
];

/** The fields that name one link. */
export const linkFields = (fabrics, { fabric, device, port }) => [
  fabricField(fabrics, fabric),
  h("div.pair", nameField("Device", "device", device, { required: true }), nameField("Port", "port", port, { required: true })),
];
