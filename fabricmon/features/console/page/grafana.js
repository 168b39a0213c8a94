// The link from each screen to the Grafana dashboard that shows the same thing.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { currentRoute } from "./navigation.js";

// By the first step of the address: the dashboard, and its variables from the steps that follow.
const DASHBOARDS = new Map([
  ["fabrics", (fabric) => ["switches", { fabric }]],
  ["history", (fabric) => ["switches", { fabric }]],
  ["devices", (fabric, device) => (device ? ["link", { fabric, device }] : ["switches", {}])],
  ["ports", (fabric, device, ...port) => ["link", { fabric, device, port: port.join("/") }]],
  ["job", (id) => ["jobs", { job_id: id }]],
]);

export function grafanaLink({ grafana_url: url }) {
  const [first, ...rest] = currentRoute().steps;
  const [name, variables] = DASHBOARDS.get(first)?.(...rest) ?? ["overview", {}];
  const query = queryOf(Object.fromEntries(Object.entries(variables).map(([key, value]) => [`var-${key}`, value])));
  return url && h("a.grafana", { href: `${url}/d/fabricmon-${name}${query}`, target: "_blank", rel: "noreferrer" }, "Grafana");
}
