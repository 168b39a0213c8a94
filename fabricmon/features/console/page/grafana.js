// The link from each screen to the Grafana dashboard that shows the same thing.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { currentRoute } from "./navigation.js";
import { milliseconds, windowOf } from "./range.js";

// By the first step of the address: the dashboard, and its variables from the steps that follow.
const DASHBOARDS = new Map([
  ["fabrics", (fabric) => ["switches", { fabric }]],
  ["history", (fabric) => ["overview", { fabric }]],
  ["devices", (fabric, device) => (device ? ["link", { fabric, device }] : ["switches", {}])],
  ["ports", (fabric, device, ...port) => ["link", { fabric, device, port: port.join("/") }]],
  ["job", (id) => ["jobs", { job_id: id }]],
]);

export function grafanaLink({ grafana_url: url, now }) {
  const { steps: [first, ...rest], params } = currentRoute();
  const [name, chosen] = DASHBOARDS.get(first)?.(...rest) ?? ["overview", {}];
  const variables = Object.entries(chosen).map(([key, value]) => [`var-${key}`, value]);
  const { from, to } = windowOf(params, null, now);
  const times = from && { from: milliseconds(from), to: to ? milliseconds(to) : "now" };
  const href = `${url}/d/fabricmon-${name}${queryOf({ ...Object.fromEntries(variables), ...times })}`;
  return url && h("a.grafana", { href, target: "_blank", rel: "noreferrer" }, "Grafana");
}
