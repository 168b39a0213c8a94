// What surrounds every screen: the top bar, notices about the data, and the footer.

import { h } from "./dom.js";
import { between, clockTime, count, counted } from "./format.js";
import { grafanaLink } from "./grafana.js";
import { currentRoute, home, linkTo, mayOpen, refresh, signInLink } from "./navigation.js";
import { failingReceivers } from "./notifications.js";
import { ON_CALL_SCREENS } from "./oncall.js";
import { searchBox } from "./search.js";
import { signOut } from "./signin.js";
import { recall } from "./storage.js";
import { isDark, switchTheme } from "./theme.js";
import { icon } from "./widgets.js";

const SECTIONS = { fabrics: "", history: "", ports: "devices", audit: "reports" }; // screens that belong under another's link
for (const step of ON_CALL_SCREENS) SECTIONS[step] = "silences";

export function topBar(context) {
  const brand = h("a.brand", { href: "#/" }, h("img", { src: "page/icon.svg", alt: "" }), "fabricmon");
  const onclick = () => {
    switchTheme();
    refresh();
  };
  const theme = h("button.plain", { onclick, "data-key": "theme" }, isDark() ? "Light" : "Dark");
  const leave = recall("token") && h("button.plain", { onclick: signOut }, "Sign out");
  if (!context) return [brand, h("div.tools", leave, theme)];

  const { status, me } = context;
  const [first = home()] = currentRoute().steps;
  const pages = [["", "Overview"], ["alerts", "Alerts"], ["devices", "Devices"], ["silences", "Silences"]];
  pages.push(["repairs", "Repairs"], ["job", "Jobs"], ["reports", "Reports"]);
  if (status.simulated) pages.push(["demo", "Inject"]);
  const open = pages.filter(([step]) => mayOpen(step));
  const links = open.map(([step, text]) =>
    h("a", { href: linkTo([step]), "aria-current": step === (SECTIONS[first] ?? first) && "page" }, text));
  const who = `${me.name} (${me.role})`;
  // The owner's token ends when the daemon stops, and its holder is then anonymous again.
  const account = me.name !== "anonymous"
    ? [h("span.soft.who", { title: who }, who), leave]
    : me.role !== "admin" && h("a", { href: signInLink() }, "Sign in");
  return [brand, h("nav", { "aria-label": "Main" }, links), searchBox(), h("div.tools", grafanaLink(status), account, theme)];
}

const notice = (tone, lead, ...text) =>
  h("p.notice", { class: tone, "data-key": lead }, icon(tone), h("span", h("b", lead), " ", text));

/** `failure` is why the latest refresh brought nothing. */
export function notices(context, failure) {
  const asOf = context ? `What you see is from ${clockTime(context.status.now)} UTC.` : "";
  const lost = failure && notice("critical", "Not up to date:", `${failure.message}. `, asOf);
  if (!context) return lost;
  const { status, fabrics } = context;
  const failing = status.ready ? status.collectors.filter((each) => !each.up).map((each) => each.name) : [];
  const undelivered = failingReceivers(context.receivers);
  const stale = fabrics.filter((fabric) => fabric.ports_stale).map((fabric) =>
    fabric.ports_stale === fabric.ports
      ? `nothing from ${fabric.name} for ${between(fabric.heard_at, status.now)}`
      : `${count(fabric.ports_stale)} of ${counted(fabric.ports, "port")} in ${fabric.name}`);
  return [
    lost,
    undelivered && notice("critical", "Notifications are failing:", undelivered),
    status.simulated && notice("info", "Simulated fabric.", "Nothing here is real hardware. ",
      h("a", { href: linkTo(["demo"]) }, "Inject a fault")),
    !status.active && notice("warning", "Not the active hub.", "It is starting or on standby, and shows only stored alerts."),
    status.active && !status.ready && notice("unknown", "Starting.", "The first collection has not ended."),
    stale.length > 0 && notice("warning", "Stale data:", `${stale.join("; ")}.`),
    failing.length > 0 && notice("warning", "Failing collectors:", `${failing.join(", ")}. `, h("code", "fabricmon doctor"), " says why."),
    status.history_trouble && notice("critical", "History is not being written:", `${status.history_trouble}. Detection goes on.`),
  ];
}

export function footer(context) {
  return context && [
    h("span", `fabricmon ${context.status.version}`),
    h("span", `Updated ${clockTime(context.status.now)} UTC`),
    h("a", { href: linkTo(["api"]) }, "API"),
  ];
}
