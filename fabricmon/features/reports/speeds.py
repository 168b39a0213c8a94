"""The speeds that ports have had, from the stored changes."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from fabricmon.fabric.health.limits import is_slower
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.intervals import Intervals


class SpeedPeriod(NamedTuple):
    """A period at one speed and width. Either is 0 where it is unknown."""

    start: float
    end: float
    speed_bps: float
    width: float


class Speeds:
    """The past speeds of the ports whose speed has changed. Intervals are owned by port ids."""

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        self._catalog = catalog
        self._steps: dict[int, list[SpeedPeriod]] = {}
        for port, time, text in catalog.events(connection, "speed"):
            if not (known := catalog.ports.get(port) or catalog.merged.get(port)):
                continue
            change = json.loads(text)
            was, now = (
                (change.get(f"{when}_bps", 0), change.get(f"{when}_width", 0))
                for when in ("was", "now")
            )
            steps = self._steps.setdefault(port, [])
            start = steps.pop().start if steps else -math.inf
            steps += (
                SpeedPeriod(start, time, *was),
                SpeedPeriod(time, known.retired_at or math.inf, *now),
            )

    def by_speed(self) -> dict[float, Intervals]:
        found = defaultdict(list)
        for port, steps in self._steps.items():
            for step in steps:
                if step.speed_bps and port in self._catalog.ports:
                    found[step.speed_bps].append((port, step.start, step.end))
        return {speed: Intervals.of(times) for speed, times in found.items()}

    def below_own_past(self, connection: sa.Connection) -> Intervals:
        """Return when each port was slower than it had been with the same device at its far end."""
        moves = self._load_moves(connection)
        return Intervals.of(
            (port, *span)
            for port, steps in self._steps.items()
            for span in _below_best(steps, moves.get(port, []))
        )

    def _load_moves(self, connection: sa.Connection) -> dict[int, list[float]]:
        """Return when each port was cabled to another device than before."""
        catalog, far_ends = self._catalog, defaultdict(list)
        for port, time, text in catalog.events(connection, "recabled") if self._steps else ():
            ends = catalog.survivor(port), catalog.survivor(json.loads(text)["peer"])
            for near, far in (ends, ends[::-1]):
                if near in self._steps and far in catalog.ports:
                    far_ends[near].append((time, catalog.ports[far].device))
        return {
            port: [time for (_, was), (time, now) in pairwise(its) if was != now]
            for port, its in far_ends.items()
        }


def _below_best(steps: list[SpeedPeriod], moves: list[float]) -> Iterator[tuple[float, float]]:
    for since, until in pairwise([-math.inf, *moves, math.inf]):
        best_bps = best_width = 0.0
        for start, end, speed_bps, width in steps:
            if end <= since or start >= until:
                continue
            # Ethernet reaches one speed over several lane counts, so the speed decides if known.
            if is_slower(speed_bps, best_bps) if speed_bps else 0 < width < best_width:
                yield start, min(end, until)
            best_bps, best_width = max(best_bps, speed_bps), max(best_width, width)
