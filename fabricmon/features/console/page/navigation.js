// Addresses within the page: `#/ports/FABRIC/DEVICE/PORT?filter=value`.

import { queryOf } from "./api.js";

const TENANT_SCREENS = ["alerts", "job", "reports"];
let isTenant = false;

export function navigateAs(me) {
  isTenant = Boolean(me.tenants);
}

/** Whether this user may open a section of the top bar. A tenant has only a few. */
export const mayOpen = (step) => !isTenant || TENANT_SCREENS.includes(step);

/** The section that an address with no steps shows. */
export const home = () => (isTenant ? "alerts" : "");

export const linkTo = (steps, params = {}) =>
  `#/${steps.map(encodeURIComponent).join("/")}${queryOf(params)}`;

/** With no address to go to, a link is plain text. */
export const placeLink = (fabric, { device, port }, params = {}) =>
  mayOpen("devices") && linkTo(port ? ["ports", fabric, device, port] : ["devices", fabric, device], params);

export function signInLink() {
  return currentRoute().path === "sign-in" ? location.hash : linkTo(["sign-in"], { next: location.hash });
}

export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  const steps = path.split("/").filter(Boolean).map(decoded);
  return { path, steps, params: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

/** This screen with other filters, from its first page. */
export function refined(changes) {
  const { steps, params } = currentRoute();
  return linkTo(steps, { ...params, cursor: null, ...changes });
}

export const refresh = () => dispatchEvent(new Event("refresh"));
