"""Has the server find where something moved, so that only there every sample need be read.

Time is cut into cells of a few minutes. A device is quiet in a cell if it was scraped throughout,
and nothing that a rule could mind happened in that cell or just around it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fabricmon.model.past import Guide
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.prometheus.discovery import Catalog
from fabricmon_collectors.prometheus.exporters import Exporter, Meaning
from fabricmon_collectors.prometheus.naming import Device, Place
from fabricmon_collectors.prometheus.ports import PortRows
from fabricmon_collectors.prometheus.queries import Fetcher, Handle, Query
from fabricmon_collectors.prometheus.readings import BOOT_WOBBLE, Translator
from fabricmon_collectors.prometheus.series import Floats
from fabricmon_collectors.prometheus.uneven import find_slow_nics

MARGIN_SCRAPES = 5  # around a cell, so that raw reading starts with samples from before a change
MISSED_SCRAPES = 2.5  # fewer are no gap in the watch
RATE_WINDOW = 240.0
USUAL_SPEED = 100e9  # stands in for an unknown one
SLOWEST_SPEED = 25e9  # a slower port is for management
_PAUSE_TIMES = {"pfc_rx_seconds", "pfc_tx_seconds"}


class Slice(NamedTuple):
    """The time that is surveyed at once. Its ends and its `step` are multiples of its `cell`."""

    start: float
    end: float
    cell: float
    step: float

    @property
    def edges(self) -> Floats:
        """The times of the snapshots: the multiples of the step, and the last before the start."""
        first, last = self.start // self.step, self.end // self.step
        return np.arange(first, last + 1, dtype=np.float64) * self.step


class Survey:
    """One exporter in one slice: where it was not quiet, and snapshots of what always moves."""

    def __init__(
        self, catalog: Catalog, fetcher: Fetcher, translator: Translator, time: Slice
    ) -> None:
        self.moved: dict[float, set[tuple[Device, str]]] = defaultdict(set)  # by the cell's start
        self.snapshots: dict[Device, list[PortRows]] = {}
        self._catalog, self._fetcher, self._translator = catalog, fetcher, translator
        self._exporter, self._time = fetcher.exporter, time
        known = (each.scrape_interval for each in translator.devices.values())
        self._intervals = [fetcher.interval, *filter(None, known)]
        self._margin = math.ceil(min(MARGIN_SCRAPES * max(self._intervals), time.cell))
        self._range = round(time.cell + 2 * self._margin)

    def run(self, guide: Guide) -> None:
        exporter, speed, moving = self._exporter, self._slowest_speed(), {}
        for metric, meaning in exporter.meanings.items():
            has_facts = meaning.metric.facts and exporter.stands_for_a_port(metric)
            if metric in exporter.heartbeats or has_facts:
                self._find_gaps(metric)
            least = self._least_change(meaning, guide, speed)
            self._find_moves(metric, meaning, least)
            is_port_value = meaning.field in SIGNALS or meaning.field == "sample_time"
            if (is_port_value and least != 0) or metric in exporter.heartbeats:
                moving[metric] = meaning
            elif is_port_value:
                self._find_ends(metric)
        if len(edges := self._time.edges) > 1:
            self._take_snapshots(Exporter(exporter.name, exporter.mapping, moving), edges)
            for place, starts in find_slow_nics(self.snapshots.values(), edges):
                self._mark(place, starts - self._time.step / 2, starts + 1.5 * self._time.step)

    def _slowest_speed(self) -> float:
        ports = (p for memory in self._translator.devices.values() for p in memory.ports.values())
        speeds = [port.speed_bps for port in ports if port.speed_bps >= SLOWEST_SPEED]
        return min(speeds, default=USUAL_SPEED)

    def _least_change(self, meaning: Meaning, guide: Guide, speed: float) -> float | None:
        """See `Guide.least_change`."""
        name, fields = meaning.field, {each.field for each in self._exporter.meanings.values()}
        if name not in SIGNALS:
            return {"": None, "sample_time": None, "uptime": None, "boot_time": BOOT_WOBBLE}.get(
                name, 0
            )
        if name.startswith("pfc") and SIGNALS[name].unit == "frames" and fields & _PAUSE_TIMES:
            return None  # frames only bound the time, which is known
        return guide.least_change(name, speed)

    def _find_moves(self, metric: str, meaning: Meaning, least: float | None) -> None:
        signal = SIGNALS.get(meaning.field)
        limit = f"{(least or 0) / meaning.factor:g}"
        if least == 0:
            self._probe(metric, "changes($[]) > 0")
        elif least and signal and signal.kind == "counter":
            half = max(round(RATE_WINDOW / 2), math.ceil(2 * max(self._intervals)))
            for place, _, times in self._ask(metric, f"rate($[{2 * half}s]) > {limit}", half):
                self._mark(place, times - 2 * half, times + 2 * self._margin)
        elif least:
            self._probe(metric, f"max_over_time($[]) - min_over_time($[]) > {limit}")
        # What a counter has gained between a snapshot and its reset is in no snapshot.
        if least != 0 and (
            meaning.field in ("uptime", "tx_bytes") or (signal and signal.topic == "error")
        ):
            self._probe(metric, "resets($[]) > 0")

    def _probe(self, metric: str, expression: str) -> None:
        """Mark each cell for which an expression has a value. `[]` in it stands for the range."""
        start, end, cell, _ = self._time
        whole = expression.replace("[]", f"[{end - start + 2 * self._margin:.0f}s]")
        by_cell = expression.replace("[]", f"[{self._range}s]")
        for place, _, ends in self._ask(metric, by_cell, cell, self._narrow(metric, whole)):
            self._mark(place, ends - cell, ends)

    def _find_gaps(self, metric: str) -> None:
        """Mark where a series lacks samples. One that has facts ends when they change."""
        most = self._range / min(self._intervals) - MISSED_SCRAPES
        expression = f"count_over_time($[{self._range}s]) < {most:g}"
        for place, counts, ends in self._ask(metric, expression, self._time.cell):
            memory = self._translator.devices.get(place.device)
            interval = (memory and memory.scrape_interval) or self._fetcher.interval
            ends = ends[counts < self._range / interval - MISSED_SCRAPES]
            self._mark(place, ends - self._time.cell, ends)

    def _find_ends(self, metric: str) -> None:
        """Mark where a series that stands still ends, since that is no change in it.

        If the exporter omits zeros, its start is an increase too.
        """
        start, end, cell, _ = self._time
        before = f"$ offset {cell:.0f}s"
        if self._exporter.mapping.omits_zeros:
            found = self._ask(metric, f"({before} unless $) or ($ unless {before})", cell)
        else:
            handles = self._narrow(metric, f"$ offset {end - start:.0f}s unless $")
            found = self._ask(metric, f"{before} unless $", cell, handles)
        for place, _, ends in found:
            # A server goes on showing a series for some minutes after its last sample.
            self._mark(place, ends - 2 * cell, ends + self._margin)

    def _narrow(self, metric: str, expression: str) -> tuple[Handle, ...] | None:
        """Select the devices for which an expression about the whole slice has a value.

        Few have one, and it costs the server less to find that once than for each cell.
        """
        found = self._ask(metric, expression, self._time.end - self._time.start)
        return self._fetcher.handles_of({place.device for place, _, _ in found})

    def _ask(
        self, metric: str, expression: str, every: float, handles: tuple[Handle, ...] | None = None
    ) -> Iterator[tuple[Place, Floats, Floats]]:
        """Evaluate an expression a margin after each `every`. The times are without that margin."""
        first = self._time.start + every + self._margin
        last = first + (math.ceil((self._time.end - self._time.start) / every) - 1) * every
        query = Query((metric,), first, last, every, expression, handles)
        for series in self._fetcher.fetch(query):
            if place := self._catalog.note(self._fetcher, series):
                yield place, series.values, series.times - self._margin

    def _mark(self, place: Place, starts: Floats, ends: Floats) -> None:
        cell = self._time.cell
        firsts, afters = np.floor((starts + 0.5) / cell), np.ceil((ends - 0.5) / cell)
        for first, after in set(zip(firsts.tolist(), afters.tolist(), strict=True)):
            for number in range(int(first), int(after)):
                self.moved[number * cell].add((place.device, place.port))

    def _take_snapshots(self, moving: Exporter, edges: Floats) -> None:
        times, fetch = (float(edges[0]), float(edges[-1]), self._time.step), self._fetcher.fetch
        found, stamps = fetch(Query(tuple(moving.meanings), *times)), []
        if all(meaning.field != "sample_time" for meaning in moving.meanings.values()):
            for metric in moving.heartbeats:
                stamps += fetch(Query((metric,), *times, "timestamp($)"))
        self.snapshots = self._translator.snapshots(moving, found, stamps)
