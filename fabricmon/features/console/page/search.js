// The search box in the top bar, and the screen of what it finds.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { currentRoute, linkTo, mayOpen } from "./navigation.js";
import { involvement } from "./trouble.js";
import { empty, heading, panel, place, valuesOf } from "./widgets.js";

const MAX_LENGTH = 2000;

export function searchBox() {
  const onsubmit = (event) => {
    event.preventDefault();
    const q = valuesOf(event.currentTarget).q.trim();
    if (q) location.hash = linkTo(["search"], { q });
  };
  const placeholder = mayOpen("devices") ? "Search host, port, serial, job, alert" : "Search job, alert";
  const input = h("input", {
    name: "q", type: "search", "aria-label": "Search", placeholder,
    maxlength: MAX_LENGTH, autocomplete: "off", autocapitalize: "none", spellcheck: "false",
  });
  return h("form.search", { role: "search", onsubmit }, input);
}

export async function searchScreen({ params }) {
  const { q = "" } = params;
  const found = await get("search", { q: q || " " });
  const { places, places_matching: matching } = found;
  const hits = [
    ...found.alerts.map(({ id, summary }) => hit("Alert", h("a", { href: linkTo(["alerts", id]) }, summary))),
    ...found.jobs.map(({ id, name, tenant }) =>
      hit("Job", h("a.name", { href: linkTo(["job", id]) }, id), [name, tenant].filter(Boolean).join(" · "))),
    ...places.map((each) =>
      hit(each.port ? "Port" : "Device", place(each.fabric, each), [each.fabric, each.matched].filter(Boolean).join(" · "), each.alert)),
  ];
  // Replacing the address keeps Back from returning here, only to be sent on again.
  if (found.exact && hits.length === 1 && currentRoute().params.q === q) {
    location.replace(hits[0].querySelector("a").getAttribute("href"));
  }
  const aside = matching > places.length && `The first ${places.length} of ${count(matching)}; type more to see the rest`;
  return {
    title: "Search",
    content: [
      heading("Search", q || "Search"),
      panel(found.exact || !hits.length ? "Found" : "Close matches", { aside },
        hits.length ? h("ul.hits", hits) : nothingFound(q),
        found.incomplete && empty("The database is away, so jobs and past alerts could not be searched.")),
    ],
  };
}

const hit = (sort, link, note, alert) =>
  h("li", h("span.soft", sort), h("div", link, h("span.soft", note), alert && involvement(alert)));

const nothingFound = (q) => empty(
  mayOpen("devices") ? "No host, switch, port, fitted module, job or alert matches. " : "None of your jobs or alerts matches. ",
  /^\S+$/.test(q) && h("a", { href: linkTo(["job", q]) }, "Ask the scheduler for a job with this id"));
