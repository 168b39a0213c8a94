// The API's routes, from its OpenAPI schema.

import { call } from "./api.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { heading, panel, table, tag } from "./widgets.js";

let schema;

export async function apiSchema() {
  schema ??= await call("GET", "openapi.json");
  return schema;
}

export async function referenceScreen() {
  const { paths, info } = await apiSchema();
  const bySubject = new Map();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const subject = operation.tags?.[0] ?? "other";
      bySubject.set(subject, [...(bySubject.get(subject) ?? []), route(method, path, operation)]);
    }
  }
  const whole = h("a", { href: "openapi.json" }, "openapi.json");
  return {
    title: "API",
    content: [
      heading(null, "API", h("p.soft", info.description.replaceAll("`", ""), " The shapes of the answers are in ", whole, ".")),
      [...bySubject].map(([subject, routes]) => panel(words(subject), {}, h("div.folds", routes))),
    ],
  };
}

const resolved = (shape) => (shape?.$ref ? schema.components.schemas[shape.$ref.split("/").at(-1)] : shape);

function typeOf(given) {
  const shape = resolved(given) ?? {};
  if (shape.anyOf) return shape.anyOf.map(typeOf).filter((name) => name !== "null").join(" or ");
  if (shape.items) return `list of ${typeOf(shape.items)}`;
  return shape.enum?.join(", ") ?? shape.type ?? "any";
}

function route(method, path, operation) {
  const sent = operation.requestBody?.content["application/json"]?.schema;
  const body = resolved(sent?.anyOf?.[0] ?? sent);
  const inputs = [
    ...(operation.parameters ?? []),
    ...Object.entries(body?.properties ?? {}).map(([name, shape]) => (
      { name, in: "body", schema: shape, required: body.required?.includes(name), description: shape.description })),
  ];
  const rows = inputs.map((input) => ({
    cells: [
      [h("span.name", input.name), input.required && tag("required")],
      input.in, h("span.wraps", typeOf(input.schema)), h("span.wraps", input.description),
    ],
  }));
  return h("details",
    h("summary", h("b.name", `${method.toUpperCase()} ${path}`), tag(operation["x-role"] ?? "admin"), " ", h("span.soft", operation.summary)),
    operation.description && h("p.body", operation.description),
    rows.length ? table(`${method} ${path}`, ["Name", "In", "Type", "Meaning"], rows) : h("p.body.soft", "No parameters."));
}
