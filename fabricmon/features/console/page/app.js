// Show the screen that the address names, and keep it up to date.
// A screen is an async function of the context and the rest of the address, giving a title and content.

import { alertScreen } from "./alert.js";
import { alertsScreen } from "./alerts.js";
import { get, Refusal } from "./api.js";
import { demoScreen } from "./demo.js";
import { devicesScreen } from "./device-list.js";
import { deviceScreen } from "./devices.js";
import { h, update } from "./dom.js";
import { footer, notices, topBar } from "./frame.js";
import { guardingButtons } from "./guards.js";
import { fabricHistoryScreen } from "./history.js";
import { jobScreen } from "./job.js";
import { knownLinksScreen, newKnownLinkScreen } from "./known-links.js";
import { currentRoute, home, navigateAs } from "./navigation.js";
import { notificationsScreen } from "./notifications.js";
import { fabricScreen, overviewScreen } from "./overview.js";
import { portScreen } from "./port.js";
import { referenceScreen } from "./reference.js";
import { repairsScreen } from "./repairs.js";
import { auditScreen, reportsScreen } from "./reports.js";
import { searchScreen } from "./search.js";
import { signInScreen, takeLinkedToken } from "./signin.js";
import { newMaintenanceScreen, newSilenceScreen } from "./silence-form.js";
import { silenceScreen, silencesScreen } from "./silences.js";
import { recall } from "./storage.js";
import { withdrawVerdict } from "./verdict.js";
import { newVerificationScreen, verificationsScreen } from "./verifications.js";
import { heading } from "./widgets.js";

const REFRESH_MS = 5000;
// By the first step of the address, and how many follow it.
const SCREENS = new Map([
  [" 0", overviewScreen],
  ["alerts 0", alertsScreen],
  ["alerts 1", alertScreen],
  ["fabrics 1", fabricScreen],
  ["search 0", searchScreen],
  ["devices 0", devicesScreen],
  ["devices 2", deviceScreen],
  ["ports 3", portScreen],
  ["silences 0", silencesScreen],
  ["silences 1", silenceScreen],
  ["new-silence 0", newSilenceScreen],
  ["new-maintenance 0", newMaintenanceScreen],
  ["known-links 0", knownLinksScreen],
  ["new-known-link 0", newKnownLinkScreen],
  ["verifications 0", verificationsScreen],
  ["new-verification 0", newVerificationScreen],
  ["notifications 0", notificationsScreen],
  ["history 1", fabricHistoryScreen],
  ["repairs 0", repairsScreen],
  ["job 0", jobScreen],
  ["job 1", jobScreen],
  ["reports 0", reportsScreen],
  ["audit 0", auditScreen],
  ["audit 1", auditScreen],
  ["demo 0", demoScreen],
  ["api 0", referenceScreen],
  ["sign-in 0", () => signInScreen()],
]);

const part = (id) => document.getElementById(id);
let context = null; // as of the latest answer
let shown = null; // the route on screen
let turn = 0;
let timer;

async function render(route) {
  const asked = ["whoami", "status", "fabrics"].map((path) => get(path));
  const receiving = asked[0].then((me) => (me.fabrics || me.tenants ? { receivers: [] } : get("receivers")));
  const [me, status, { fabrics }, { receivers }] = await Promise.all([...asked, receiving]);
  const fresh = { me, status, fabrics, receivers, params: route.params };
  navigateAs(me);
  const [first = home(), ...rest] = route.steps;
  // The slash in a port's name may have come unescaped.
  const screen = SCREENS.get(`${first} ${Math.min(rest.length, 3)}`);
  try {
    if (!screen) throw new Refusal(404, "there is no such screen");
    return { context: fresh, screen: await screen(fresh, ...rest) };
  } catch (error) {
    if (!(error instanceof Refusal) || error.status === 0 || error.status === 401) throw error;
    return { context: fresh, screen: errorScreen(error) };
  }
}

function errorScreen({ status, message }) {
  const title = status === 404 ? "Not found" : "Cannot show this";
  return { title, content: heading(null, title, h("p", message), h("a", { href: "#/" }, "To the overview")) };
}

async function refresh() {
  clearTimeout(timer);
  takeLinkedToken();
  const [mine, route] = [++turn, currentRoute()];
  const result = await render(route).catch((error) => {
    if (error.status === 401) return { context: null, screen: signInScreen(recall("token") && error.message) };
    if (!(error instanceof Refusal)) reportError(error);
    return { context, failure: error, screen: route.path !== shown?.path && errorScreen(error) };
  });
  if (mine !== turn) return; // the user has moved on meanwhile
  context = result.context;
  guardingButtons(() => {
    update(part("top"), topBar(context));
    update(part("notices"), notices(context, result.failure));
    update(part("foot"), footer(context));
    part("screen").classList.toggle("outdated", Boolean(result.failure));
    if (result.screen) show(route, result.screen);
  });
  if (result.failure) withdrawVerdict(part("screen"));
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

function show(route, { title, content }) {
  const main = part("screen");
  const moved = route.path !== shown?.path;
  const turned = ["cursor", "first", "last"].some((name) => route.params[name] !== shown?.params[name]);
  if (moved) main.replaceChildren();
  update(main, content);
  // After Back, or a link, the filters must show what the address says.
  if (JSON.stringify(route.params) !== JSON.stringify(shown?.params)) main.querySelector(".filters")?.reset();
  document.title = `${title} · fabricmon`;
  if (shown && (moved || turned)) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown = route;
}

part("skip").onclick = () => part("screen").focus();
addEventListener("hashchange", refresh);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
