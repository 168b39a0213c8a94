// Addresses within the page: `#/ports/FABRIC/DEVICE/PORT?filter=value`.

import { queryOf } from "./api.js";

export const linkTo = (steps, params = {}) =>
  `#/${steps.map(encodeURIComponent).join("/")}${queryOf(params)}`;

export const placeLink = (fabric, { device, port }, params = {}) =>
  linkTo(port ? ["ports", fabric, device, port] : ["devices", fabric, device], params);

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
