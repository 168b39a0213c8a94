// Signing in with a token. It is kept in this browser, and sent only as a header.

import { call } from "./api.js";
import { h } from "./dom.js";
import { currentRoute, refresh } from "./navigation.js";
import { forgetAll, remember } from "./storage.js";
import { action, field, valuesOf } from "./widgets.js";

const TOKEN = /^[!-~]+$/;

export function signInScreen(why) {
  const onsubmit = action(async (form) => {
    const values = valuesOf(form);
    const token = values.token.trim();
    if (!TOKEN.test(token)) throw new Error("A token is one word, with no spaces");
    const me = await call("GET", "api/v1/whoami", undefined, token);
    if (me.name === "anonymous") throw new Error("this token is not known");
    remember("token", token, "stay" in values);
    const { path, params } = currentRoute();
    if (path === "sign-in") location.hash = params.next ?? "/";
    return `Signed in as ${me.name}`;
  });
  return {
    title: "Sign in",
    content: h("form.panel.sign-in", { onsubmit, "data-key": "sign in" },
      h("h1", "Sign in"),
      why && h("p.critical", why),
      field("Token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
      h("label", h("input", { name: "stay", type: "checkbox" }), " Stay signed in on this device"),
      h("button.primary", "Sign in"),
      h("p.soft", "If you run this daemon, ", h("code", "fabricmon sign-in"), " prints a link that signs you in."),
      h("p.soft", "An admin makes a token with ", h("code", "fabricmon token create NAME --role operator"), ".")),
  };
}

/** Keep the token of a link from `fabricmon sign-in`, and take it out of the address bar. */
export function takeLinkedToken() {
  const { path, params } = currentRoute();
  if (path !== "sign-in" || !params.token) return;
  if (TOKEN.test(params.token)) remember("token", params.token);
  history.replaceState(null, "", "#/");
}

export function signOut() {
  remember("token", null);
  forgetAll("draft."); // the next person at this browser must not find them
  refresh();
}
