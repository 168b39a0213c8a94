"""Reads a server's past: every sample where something moved, and one in each step elsewhere.

A quiet device's readings state the step as their interval, so the rules take it for watched. That
is true, as the survey has counted its scrapes.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np

from fabricmon.model.collector import CollectorError
from fabricmon.model.errors import InputError
from fabricmon.model.past import Gap, Guide, Past
from fabricmon.model.reading import Reading
from fabricmon.util.times import rfc3339
from fabricmon_collectors.prometheus.client import Client, IncompleteError
from fabricmon_collectors.prometheus.discovery import NOTHING_KNOWN, Catalog
from fabricmon_collectors.prometheus.naming import Device
from fabricmon_collectors.prometheus.queries import Fetcher, Query
from fabricmon_collectors.prometheus.readings import Translator
from fabricmon_collectors.prometheus.series import Floats, Series
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from fabricmon_collectors.prometheus.survey import Survey

STEPS = (300.0, 900.0, 1800.0, 3600.0)  # each divides an hour, by which history is summed
LEAST_SCRAPES_IN_STEP = 10
# The work of a backtest is counted in readings of a port. Running the rules once costs about 100.
RULES_COST, RAW_BUDGET, STEPPED_BUDGET = 100, 400_000, 150_000
EDGE_SECONDS = 300.0  # at each end of the window, every sample is read
HOLD_SECONDS = 2100.0  # after a move, for its alert to clear when it would have
SLICE_STEPS = 24  # that are surveyed at once
RAW_SAMPLES = 1_000_000  # that are in memory at once, unless one `SHORTEST_READ` has more
SHORTEST_READ, LONGEST_READ = 300.0, 3600.0
MAX_GAPS_IN_A_ROW = 100
NAMES_SECONDS = 6 * 3600.0

_TIME = attrgetter("time")
Wanted = dict[Fetcher, Collection[Device] | None]
"""The devices to read of each exporter. None is all of them."""


class PrometheusPast(Past):
    def __init__(
        self,
        client: Client,
        settings: PrometheusSettings,
        fabric: str,
        start: float,
        end: float,
        step: float | None,
    ) -> None:
        super().__init__(start, end)
        self._client, self._catalog = client, Catalog(client, settings, fabric)
        self._catalog.discover(start, end)
        fetchers = list(self._catalog.fetchers.values())
        if not fetchers:
            chosen = f" with {{{settings.selector}}}" if settings.selector else ""
            window = f"from {rfc3339(round(start))} to {rfc3339(round(end))}"
            raise InputError(f"{client.name} has no known series{chosen} {window}. {NOTHING_KNOWN}")
        self._translators = {
            each: Translator(each.exporter, self._catalog.namer) for each in fetchers
        }
        self.intervals = {each.exporter.source: each.interval for each in fetchers}
        self.step = _choose_step(fetchers, end - start, step)
        self._everything: Wanted = dict.fromkeys(fetchers)
        self._named_until = start
        self._raw_until: dict[tuple[str, str], float] = {}  # by `Device.key`
        self._all_raw_until = start
        self._was_raw: set[tuple[Fetcher, Device]] = set()  # in the step before
        self._gaps_in_a_row = 0

    def close(self) -> None:
        self._client.close()

    def read(self, guide: Guide) -> Iterator[Reading]:
        step = self.step
        if step:
            first = math.ceil((self.start + EDGE_SECONDS) / step)
            last = math.floor((self.end - EDGE_SECONDS) / step)
            if first < last:
                yield from self._read_all(self.start, first * step)
            for number in range(first, last, SLICE_STEPS):
                edges = np.arange(number, min(number + SLICE_STEPS, last) + 1, dtype=np.float64)
                yield from self._read_slice(edges * step, guide)
        yield from self._read_all(self.position, self.end)
        self.notes += chain.from_iterable(each.notes for each in self._translators.values())

    def _read_all(self, start: float, end: float) -> Iterator[Reading]:
        yield from self._read_raw(self._everything, start, end)
        self._was_raw = {
            (f, device) for f, each in self._translators.items() for device in each.devices
        }
        self.position = end

    def _read_slice(self, edges: Floats, guide: Guide) -> Iterator[Reading]:
        start, end = float(edges[0]), float(edges[-1])
        surveys = {
            f: Survey(self._catalog, f, each, edges) for f, each in self._translators.items()
        }
        try:
            self._refresh_names(start, end)
            for survey in surveys.values():
                survey.run(guide)
        except IncompleteError:
            if len(edges) > 2:
                yield from self._read_slice(edges[: len(edges) // 2 + 1], guide)
                yield from self._read_slice(edges[len(edges) // 2 :], guide)
            else:
                yield from self._read_all(start, end)
            return
        moved: dict[int, list[tuple[Device, str]]] = {}
        for survey in surveys.values():
            for place, numbers in survey.moved.items():
                for number in numbers:
                    moved.setdefault(number, []).append(place)
        for number, (start, end) in enumerate(pairwise(edges.tolist())):
            for device, port in moved.get(number, ()):
                self._raw_until[device.key] = end + HOLD_SECONDS
                if far := guide.far_end(*device, port):  # a rule judges a link by both ends
                    self._raw_until[Device(device.fabric, far).key] = end + HOLD_SECONDS
            if start < self._all_raw_until:
                yield from self._read_all(start, end)
            else:
                yield from self._read_step(surveys, start, end)

    def _read_step(
        self, surveys: dict[Fetcher, Survey], start: float, end: float
    ) -> Iterator[Reading]:
        raw = {
            (fetcher, device)
            for fetcher, survey in surveys.items()
            for device in chain(survey.snapshots, fetcher.handles)
            if self._raw_until.get(device.key, start) > start and device in fetcher.handles
        }
        try:
            quiet = self._slow_down(self._was_raw - raw, start)
        except IncompleteError:
            yield from self._read_all(start, end)
            return
        for fetcher, survey in surveys.items():
            for device, ports in survey.snapshots.items():
                if (fetcher, device) not in raw:
                    quiet += self._translators[fetcher].at(device, ports, end, self.step)
        quiet.sort(key=_TIME)
        yield from heapq.merge(self._read_raw(_by_fetcher(raw), start, end), quiet, key=_TIME)
        self._was_raw, self.position = raw, end

    def _slow_down(self, devices: set[tuple[Fetcher, Device]], start: float) -> list[Reading]:
        """Return the next scrapes of devices that have gone quiet, with the step as interval.

        Otherwise the rules would miss their next readings.
        """
        wanted = _by_fetcher(devices)
        known = (self._translators[f].devices.get(device) for f, device in devices)
        slowest = max((each.interval or 0 for each in known if each), default=0)
        # The survey lets two scrapes be missed.
        seconds = min(3.1 * max([slowest, *(each.interval for each in wanted)]), self.step / 2)
        readings = list(self._translate(self._fetch(wanted, start, start + seconds)))
        for reading in readings:
            reading.interval = self.step
        return readings

    def _read_raw(self, wanted: Wanted, start: float, end: float) -> Iterator[Reading]:
        rate = sum(
            len(each.exporter.meanings)
            * each.ports
            / each.interval
            * (
                1
                if each.handles_of(devices or each.handles) is None
                else len(devices or ()) / len(each.handles)
            )
            for each, devices in wanted.items()
        )
        seconds = min(max(RAW_SAMPLES / max(rate, 1), SHORTEST_READ), LONGEST_READ)
        count = math.ceil((end - start) / seconds) if wanted else 0
        for part in pairwise(np.linspace(start, end, count + 1).tolist()):
            yield from self._read_part(wanted, *part)

    def _read_part(self, wanted: Wanted, start: float, end: float) -> Iterator[Reading]:
        """Read some raw samples. If the server lacks some, narrow down the time."""
        try:
            self._refresh_names(start, end)
            found = self._fetch(wanted, start, end)
        except IncompleteError as error:
            if end - start > SHORTEST_READ:
                yield from self._read_part(wanted, start, (start + end) / 2)
                yield from self._read_part(wanted, (start + end) / 2, end)
            else:
                self._note_gap(Gap(start, end, str(error)))
            return
        self._gaps_in_a_row = 0
        yield from self._translate(found)
        self.position = end

    def _note_gap(self, gap: Gap) -> None:
        self._gaps_in_a_row += 1
        if self._gaps_in_a_row > MAX_GAPS_IN_A_ROW:
            raise CollectorError(gap.cause, "It has done so for hours of the window.")
        if self.gaps and self.gaps[-1].end == gap.start:
            gap = gap._replace(start=self.gaps.pop().start)
        self.gaps.append(gap)
        # A reading with the step as its interval would make a short gap pass for watched.
        self._all_raw_until = gap.end + SHORTEST_READ

    def _fetch(self, wanted: Wanted, start: float, end: float) -> dict[Fetcher, list[Series]]:
        found = {}
        for fetcher, devices in wanted.items():
            handles = None if devices is None else fetcher.handles_of(devices)
            query = Query(tuple(fetcher.exporter.meanings), start, end, handles=handles)
            placed = ((each, self._catalog.note(fetcher, each)) for each in fetcher.fetch(query))
            found[fetcher] = [
                series
                for series, place in placed
                if place and (devices is None or place.device in devices)
            ]
        return found

    def _translate(self, found: dict[Fetcher, list[Series]]) -> Iterator[Reading]:
        each = (self._translators[fetcher].readings(series) for fetcher, series in found.items())
        return heapq.merge(*each, key=_TIME)

    def _refresh_names(self, start: float, end: float) -> None:
        if end > self._named_until:
            self._named_until = min(max(end, start + NAMES_SECONDS), self.end)
            with suppress(IncompleteError):  # those of the whole window are known
                self._catalog.refresh_names(start, self._named_until)


def _by_fetcher(devices: Iterable[tuple[Fetcher, Device]]) -> Wanted:
    wanted: dict[Fetcher, set[Device]] = {}
    for fetcher, device in sorted(devices, key=lambda pair: pair[0].exporter.name):
        wanted.setdefault(fetcher, set()).add(device)
    return dict(wanted)


def _choose_step(fetchers: list[Fetcher], seconds: float, asked: float | None) -> float:
    """Return the time between the readings of a quiet device, or 0 to read every sample."""
    work = sum(each.ports for each in fetchers) + RULES_COST
    intervals = [each.interval for each in fetchers]
    if asked is None:
        if work * seconds / min(intervals) <= RAW_BUDGET:
            return 0.0
        steps = [step for step in STEPS if step >= LEAST_SCRAPES_IN_STEP * max(intervals)]
        asked = next((step for step in steps if work * seconds / step <= STEPPED_BUDGET), STEPS[-1])
    return asked if asked >= LEAST_SCRAPES_IN_STEP * max(intervals) else 0.0
