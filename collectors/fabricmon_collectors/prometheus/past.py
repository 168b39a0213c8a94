"""Reads a server's past: every sample where something moved, and one in each step elsewhere.

The first and the last cell of the window are read in full.

A quiet device's readings state the step as their interval, so the rules take it for watched. That
is true, as the survey has counted its scrapes.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from operator import attrgetter, itemgetter

import numpy as np
from msgspec.structs import replace

from fabricmon.model.collector import CollectorError, Note
from fabricmon.model.errors import InputError
from fabricmon.model.past import Gap, Guide, Past
from fabricmon.model.reading import Reading
from fabricmon.util.group_by import group_by
from fabricmon.util.times import rfc3339
from fabricmon_collectors.prometheus.client import Client, IncompleteError
from fabricmon_collectors.prometheus.discovery import NOTHING_KNOWN, Catalog
from fabricmon_collectors.prometheus.naming import Device
from fabricmon_collectors.prometheus.queries import Fetcher, Query
from fabricmon_collectors.prometheus.readings import Translator
from fabricmon_collectors.prometheus.series import Series
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from fabricmon_collectors.prometheus.survey import MARGIN_SCRAPES, Slice, Survey

STEPS = (300.0, 900.0, 1800.0, 3600.0)  # each divides an hour, by which history is summed
CELLS = (300.0, 900.0, 1800.0)  # see `survey`; the shortest that holds a margin is used
# The work of a backtest is counted in readings of a port. Running the rules once costs about 100.
RULES_COST, RAW_BUDGET, STEPPED_BUDGET = 100, 400_000, 100_000
HOLD = 2400.0  # seconds after a move, for its alert to clear when it would have
SLICE_STEPS = 24  # that are surveyed at once
RAW_SAMPLES = 1_000_000  # that are in memory at once, unless one `SHORTEST_READ` has more
SHORTEST_READ, LONGEST_READ = 300.0, 3600.0
MAX_GAPS_IN_A_ROW = 100
LOOKBACK = 300.0  # a snapshot has no sample that is older
NAMES_SECONDS = 6 * 3600.0

_TIME = attrgetter("time")
Stream = tuple[Fetcher, Device]
"""What one exporter has of one device."""
Wanted = dict[Fetcher, Collection[Device] | None]
"""The devices to read of each exporter. None is all of them."""


class PrometheusPast(Past):
    """A window of a server's past. Making one finds out which exporters the window has."""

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
        if not fetchers and client.partial_listing:
            raise CollectorError(client.partial_listing, "Try again when all of it is up.")
        if not fetchers:
            chosen = f" with {{{settings.selector}}}" if settings.selector else ""
            window = f"from {rfc3339(round(start))} to {rfc3339(round(end))}"
            raise InputError(f"{client.name} has no known series{chosen} {window}. {NOTHING_KNOWN}")
        self._translators = {
            each: Translator(each.exporter, self._catalog.namer) for each in fetchers
        }
        self.intervals = {each.exporter.source: each.interval for each in fetchers}
        slowest = max(each.interval for each in fetchers)
        shortest = MARGIN_SCRAPES * slowest
        self._cell = next((cell for cell in CELLS if cell >= shortest), CELLS[-1])
        step = _choose_step(fetchers, end - start, step)
        self.step = max(step, self._cell) if step and slowest <= LOOKBACK else 0.0
        if client.partial_listing:
            self.notes.append(Note("warning", client.partial_listing, "Metrics may be missing."))
        self._position = self._named_until = start
        self._moved_at: dict[tuple[str, str], float] = {}  # by `Device.key`
        self._all_raw_until = start
        self._raw: set[Stream] | None = None  # in the cell before; None is all
        self._quiet: set[Stream] = set()  # their last readings had the step as interval
        self._gaps_in_a_row = 0

    def close(self) -> None:
        self._client.close()

    def read(self, guide: Guide) -> Iterator[Reading]:
        if self.step:
            cell = self._cell
            first = math.ceil((self.start + cell) / cell) * cell
            last = math.floor((self.end - cell) / cell) * cell
            yield from self._read_all(self.start, min(first, self.end))
            while self._position < last:
                end = min((self._position // self.step + SLICE_STEPS) * self.step, last)
                yield from self._read_slice(Slice(self._position, end, cell, self.step), guide)
        yield from self._read_all(self._position, self.end)
        self.notes += chain.from_iterable(each.notes for each in self._translators.values())

    def _read_all(self, start: float, end: float) -> Iterator[Reading]:
        yield from self._read_raw(dict.fromkeys(self._translators), start, end)
        self._quiet, self._raw, self._position = set(), None, end

    def _read_slice(self, time: Slice, guide: Guide) -> Iterator[Reading]:
        surveys = {f: Survey(self._catalog, f, each, time) for f, each in self._translators.items()}
        cells = round((time.end - time.start) / time.cell)
        try:
            self._refresh_names(time.start, time.end)
            for survey in surveys.values():
                survey.run(guide)
        except IncompleteError:
            if cells == 1:
                yield from self._read_all(time.start, time.end)
                return
            middle = time.start + cells // 2 * time.cell
            yield from self._read_slice(time._replace(end=middle), guide)
            yield from self._read_slice(time._replace(start=middle), guide)
            return
        streams = [
            (fetcher, device, device.key) for fetcher in surveys for device in fetcher.handles
        ]
        for start in (time.start + number * time.cell for number in range(cells)):
            end = start + time.cell
            moved = chain.from_iterable(each.moved.get(start, ()) for each in surveys.values())
            if start < self._all_raw_until:
                yield from self._read_all(start, end)
                continue
            chosen = self._choose(moved, start, guide)
            raw = {(fetcher, device) for fetcher, device, key in streams if key in chosen}
            quiet = {(fetcher, device) for fetcher, device, key in streams if key not in chosen}
            if raw and (pacemaker := self._pacemaker(quiet, start)):
                raw.add(pacemaker)
                quiet.remove(pacemaker)
            yield from self._read_cell(raw, quiet, surveys, start, end)

    def _choose(
        self, moved: Iterable[tuple[Device, str]], start: float, guide: Guide
    ) -> set[tuple[str, str]]:
        """Return the keys of the devices whose every sample is read, in the cell from `start`."""
        for device, port in moved:
            self._moved_at[device.key] = start
            if far := guide.far_end(*device, port):  # a rule judges a link by both of its ends
                self._moved_at[Device(device.fabric, far).key] = start
        self._moved_at = {key: at for key, at in self._moved_at.items() if start - at <= HOLD}
        alerting = {Device(*each).key for each in guide.alerting()} if self._moved_at else set()
        return {
            key for key, at in self._moved_at.items() if start - at <= self._cell or key in alerting
        }

    def _pacemaker(self, quiet: set[Stream], start: float) -> Stream | None:
        """Choose a quiet device whose samples keep the rules running while others are silent."""

        def was_just_read(stream: Stream) -> bool:
            memory = self._translators[stream[0]].devices.get(stream[1])
            return bool(memory and memory.heard >= start - self._cell)

        scraped = (each for each in quiet if each in self._quiet or was_just_read(each))
        return min(scraped, key=_order, default=None)

    def _read_cell(
        self,
        raw: set[Stream],
        quiet: set[Stream],
        surveys: dict[Fetcher, Survey],
        start: float,
        end: float,
    ) -> Iterator[Reading]:
        try:
            readings = self._slow_down(quiet if self._raw is None else quiet & self._raw, start)
        except IncompleteError:
            yield from self._read_all(start, end)
            return
        for fetcher, survey in surveys.items() if end % self.step == 0 else ():
            for device, ports in survey.snapshots.items():
                if (fetcher, device) in quiet and (fetcher, device) in self._quiet:
                    readings += self._translators[fetcher].at(device, ports, end, self.step)
        readings.sort(key=_TIME)
        yield from heapq.merge(self._read_raw(_by_fetcher(raw), start, end), readings, key=_TIME)
        self._quiet, self._raw, self._position = self._quiet - raw, raw, end

    def _slow_down(self, streams: set[Stream], start: float) -> list[Reading]:
        """Return the next scrapes of devices that have gone quiet, with the step as interval.

        Otherwise the rules would miss their next readings.
        """
        wanted = _by_fetcher(streams)
        known = (self._translators[fetcher].devices.get(device) for fetcher, device in streams)
        intervals = [*(each.interval or 0 for each in known if each), *(f.interval for f in wanted)]
        # The survey lets two scrapes be missed.
        seconds = min(3.1 * max(intervals, default=0), self._cell)
        readings = []
        for fetcher, found in self._fetch(wanted, start, start + seconds).items():
            for reading in self._translators[fetcher].readings(found):
                self._quiet.add((fetcher, Device(reading.fabric, reading.device)))
                readings.append(replace(reading, interval=self.step))
        return readings

    def _read_raw(self, wanted: Wanted, start: float, end: float) -> Iterator[Reading]:
        rate = sum(len(each.exporter.meanings) * each.ports / each.interval for each in wanted)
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
        each = (self._speed_up(fetcher, series) for fetcher, series in found.items())
        yield from heapq.merge(*each, key=_TIME)

    def _speed_up(self, fetcher: Fetcher, found: list[Series]) -> Iterator[Reading]:
        """Yield raw readings. A quiet device's first scrape may be a step after its last one."""
        first_until: dict[Stream, float] = {}
        for reading in self._translators[fetcher].readings(found):
            stream = fetcher, Device(reading.fabric, reading.device)
            if stream in self._quiet:
                self._quiet.remove(stream)
                first_until[stream] = reading.time + 0.75 * (reading.interval or 0)
            if reading.time <= first_until.get(stream, 0):
                reading.interval = self.step
            yield reading

    def _note_gap(self, gap: Gap) -> None:
        self._gaps_in_a_row += 1
        if self._gaps_in_a_row > MAX_GAPS_IN_A_ROW:
            raise CollectorError(gap.cause, "It has done so for hours of the window.")
        if self.gaps and self.gaps[-1].end == gap.start:
            gap = gap._replace(start=self.gaps.pop().start)
        self.gaps.append(gap)
        # A reading with the step as its interval would make a short gap pass for watched.
        self._quiet, self._all_raw_until = set(), gap.end + SHORTEST_READ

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

    def _refresh_names(self, start: float, end: float) -> None:
        if end > self._named_until:
            self._named_until = min(max(end, start + NAMES_SECONDS), self.end)
            with suppress(IncompleteError):  # those of the whole window are known
                self._catalog.refresh_names(start, self._named_until)


def _by_fetcher(streams: Iterable[Stream]) -> Wanted:
    groups = group_by(sorted(streams, key=_order), itemgetter(0))
    return {fetcher: {device for _, device in own} for fetcher, own in groups.items()}


def _order(stream: Stream) -> tuple[str, Device]:
    return stream[0].exporter.name, stream[1]


def _choose_step(fetchers: list[Fetcher], seconds: float, asked: float | None) -> float:
    """Return the time between the readings of a quiet device, or 0 to read every sample."""
    work = sum(each.ports for each in fetchers) + RULES_COST
    if asked is not None:
        return asked
    if work * seconds / min(each.interval for each in fetchers) <= RAW_BUDGET:
        return 0.0
    return next((step for step in STEPS if work * seconds / step <= STEPPED_BUDGET), STEPS[-1])
