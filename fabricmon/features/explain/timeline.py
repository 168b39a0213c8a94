"""Put a job's traffic and the fabric's events side by side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fabricmon.features.explain.answer import TimelineEntry, TrafficPoint
from fabricmon.features.explain.clues import Clue
from fabricmon.features.explain.examination import Examination
from fabricmon.features.explain.traffic import Change, Traffic
from fabricmon.model.duration import format_duration
from fabricmon.util.hostlist import compress
from fabricmon.util.quantities import percent_text, scaled_text
from fabricmon.util.times import clock_text, rfc3339

MAX_EVENTS = 40  # of the fabric, and of hosts; the gravest are kept
MAX_POINTS = 360


def entries(main: Examination, clues: list[Clue], host_clues: list[Clue]) -> list[TimelineEntry]:
    """Return the entries in order of time. What began before the window stands at its start."""
    found = [
        TimelineEntry(at=rfc3339(at), about="traffic", text=text)
        for at, text in _traffic(main, clues)
    ]
    for about, own in (("fabric", clues), ("host", _joined(host_clues, main.scope.together))):
        for clue in sorted(own, key=lambda each: (-each.weight, each.start))[:MAX_EVENTS]:
            at = rfc3339(int(main.scope.within(clue.start)))
            found.append(
                TimelineEntry.model_validate({"at": at, "about": about, "text": clue.text})
            )
    return sorted(found, key=lambda entry: entry.at or "")


def _joined(host_clues: list[Clue], together: float) -> list[Clue]:
    """Join the clues that say the same of several hosts at one time, as of a prolog's reset."""
    groups: dict[str, list[list[Clue]]] = defaultdict(list)
    for clue in sorted(host_clues, key=lambda each: each.start):
        alike = groups[clue.text.replace(clue.place.device, "")]
        if not alike or clue.start > alike[-1][0].start + together:
            alike.append([])
        alike[-1].append(clue)
    return [
        replace(own[0], text=own[0].text.replace(own[0].place.device, hosts))
        for alike in groups.values()
        for own in alike
        for hosts in [compress(clue.place.device for clue in own)]
    ]


def _traffic(main: Examination, clues: list[Clue]) -> Iterator[tuple[int, str]]:
    traffic, start = main.traffic, int(main.traffic.running[0])
    if not traffic.busy.any():
        yield start, "The job sent nothing." if len(traffic.rate) else "No traffic was counted."
        return
    start = max(start, int(traffic.starts[0]))  # the window may begin before the history
    yield start, f"The job sends {_speed(float(np.median(traffic.rate[traffic.busy][:10])))}."
    for change in traffic.changes:
        # Every checkpoint makes a dip, so one is shown only beside an event.
        near = (c for c in clues if change.earliest <= c.start <= change.latest + main.scope.lag)
        if change.kind != "dipped" or any(near):
            yield int(change.at), f"{change_text(change)} {main.rail_notes.get(change, '')}".strip()


def change_text(change: Change, with_time: bool = False) -> str:
    what = "stopped"
    if change.kind != "stopped":
        fall = percent_text(1 - change.after / change.before, 0)
        what = f"fell by {fall} to {_speed(change.after)}"
    when = f" at {clock_text(change.at)}" if with_time else ""
    lasted = format_duration(round(change.until - change.at)) if change.until else None
    return f"The job's traffic {what}{when}" + (f", for {lasted}." if lasted else ".")


def _speed(bytes_per_second: float) -> str:
    return scaled_text(8 * bytes_per_second, "b/s")


def points(traffic: Traffic) -> list[TrafficPoint]:
    """Return the job's traffic, with periods joined if there are too many for a chart."""
    count, shown = len(traffic.rate), []
    for own in np.array_split(np.arange(count), min(count, MAX_POINTS)) if count else ():
        rails = zip(traffic.rails.tolist(), traffic.by_rail[own].mean(axis=0).round(), strict=True)
        shown.append(
            TrafficPoint(
                at=rfc3339(traffic.starts[own[0]]),
                seconds=traffic.ends[own[-1]] - traffic.starts[own[0]],
                bytes_per_second=traffic.rate[own].mean().round(),
                held_back=min(traffic.most_held[own].max().round(4), 1),
                rails={rail: rate for rail, rate in rails if rail},
            )
        )
    return shown
