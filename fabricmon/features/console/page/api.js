// Calls to the daemon. Paths are relative, so that a proxy may serve it under any prefix.

import { recall } from "./storage.js";

const TIMEOUT_MS = 15000;

export class Refusal extends Error {
  /** `status` is 0 when there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function queryOf(params) {
  const given = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A pattern that matches only this name, whatever signs it holds. */
export const literal = (name) => name?.replace(/[*?[,]/g, "[$&]");

const headersFor = (token) => (token ? { Authorization: `Bearer ${token}` } : {});

export async function call(method, url, body, token = recall("token")) {
  const headers = headersFor(token);
  if (body) headers["Content-Type"] = "application/json";
  let response, text;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    throw new Refusal(0, "fabricmon is not answering");
  }
  let content = null;
  try {
    content = text ? JSON.parse(text, exactly) : null;
  } catch {
    throw new Refusal(0, `fabricmon is not answering (HTTP ${response.status})`); // a proxy's page
  }
  if (!response.ok) throw new Refusal(response.status, content?.detail ?? `HTTP ${response.status}`);
  return content;
}

/** A 64-bit counter keeps its last digits. */
function exactly(key, value, context) {
  const rounded = key === "value" && !Number.isSafeInteger(value) && /^\d+$/.test(context?.source);
  return rounded ? BigInt(context.source) : value;
}

export const get = (path, params = {}) => call("GET", `api/v1/${path}${queryOf(params)}`);
export const post = (path, body) => call("POST", `api/v1/${path}`, body);
export const remove = (path) => call("DELETE", `api/v1/${path}`);

/** For a report, which may take minutes and need not be JSON. It gives the `Response`. */
export async function getSlowly(path, params, signal) {
  const options = { headers: headersFor(recall("token")), signal };
  const response = await fetch(`api/v1/${path}${queryOf(params)}`, options).catch(() => null);
  if (!response) throw new Refusal(0, "fabricmon is not answering");
  if (response.ok) return response;
  const content = await response.json().catch(() => null);
  throw new Refusal(response.status, content?.detail ?? `HTTP ${response.status}`);
}

/** For what a screen can do without while the database is away. */
export const optional = (promise) =>
  promise.catch((error) => {
    if (error.status === 503) return null;
    throw error;
  });
