"""Has the server find where something moved, so that only there every sample need be read.

Time is cut into steps. A device is quiet in a step if it was scraped throughout, and nothing that
a rule could mind happened in that step or just around it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fabricmon.model.past import Guide
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.prometheus.discovery import Catalog
from fabricmon_collectors.prometheus.exporters import Meaning
from fabricmon_collectors.prometheus.naming import Device, Place
from fabricmon_collectors.prometheus.ports import PortRows
from fabricmon_collectors.prometheus.queries import Fetcher, Query
from fabricmon_collectors.prometheus.readings import BOOT_WOBBLE, Translator
from fabricmon_collectors.prometheus.series import Floats

MARGIN_SCRAPES = 4  # around a step, so that raw reading starts with samples from before a change
MISSED_SCRAPES = 2.5  # fewer are no gap in the watch
RATE_WINDOW = 240.0
USUAL_SPEED = 100e9  # stands in for an unknown one
SLOWEST_SPEED = 25e9  # a slower port is for management
# A NIC is read in full when it carries this share of its host's others, but is not idle.
UNEVEN, IDLE, BUSY = 0.85, 0.01, 0.02
_PAUSE_TIMES = {"pfc_rx_seconds", "pfc_tx_seconds"}


class Probe(NamedTuple):
    """An expression that has a value at the times at which its series has moved."""

    expression: str
    every: float  # it is evaluated this often, and speaks for the time since the last
    reach: float = 0.0  # and for this much more before that


class Survey:
    """One exporter over some steps: its values at the end of each, and where it was not quiet."""

    def __init__(
        self, catalog: Catalog, fetcher: Fetcher, translator: Translator, edges: Floats
    ) -> None:
        """`edges` has the start of the first step, and the end of each."""
        self.moved: dict[tuple[Device, str], set[int]] = defaultdict(set)  # steps, by port
        self.snapshots: dict[Device, list[PortRows]] = {}
        self._catalog, self._fetcher, self._translator = catalog, fetcher, translator
        self._exporter, self._edges = fetcher.exporter, edges
        self._step = float(edges[1] - edges[0])
        known = [each.scrape_interval or 0.0 for each in translator.devices.values()]
        slowest = min(max([fetcher.interval, *known]), self._step / (2 * MARGIN_SCRAPES))
        self._margin = math.ceil(MARGIN_SCRAPES * slowest)
        self._range = round(self._step + 2 * self._margin)

    def run(self, guide: Guide) -> None:
        exporter, speed = self._exporter, self._slowest_speed()
        for metric, meaning in exporter.meanings.items():
            if metric in exporter.heartbeats or meaning.metric.facts:
                self._find_gaps(metric)
            for probe in self._probes(meaning, guide, speed):
                self._find_moves(metric, probe)
        self._take_snapshots()
        self._find_uneven_traffic()

    def _slowest_speed(self) -> float:
        ports = (p for memory in self._translator.devices.values() for p in memory.ports.values())
        speeds = [port.speed_bps for port in ports if port.speed_bps >= SLOWEST_SPEED]
        return min(speeds, default=USUAL_SPEED)

    def _probes(self, meaning: Meaning, guide: Guide, speed: float) -> Iterator[Probe]:
        samples, name = f"$[{self._range}s]", meaning.field
        signal = SIGNALS.get(name)
        least = guide.least_change(name, speed) if signal else 0.0
        fields = {each.field for each in self._exporter.meanings.values()}
        if signal and signal.unit == "frames" and name.startswith("pfc") and fields & _PAUSE_TIMES:
            least = None  # frames only bound the time, which is known
        if name == "boot_time":
            least = BOOT_WOBBLE
        if name in ("", "sample_time"):
            return
        if least == 0 and name != "uptime":
            yield Probe(f"changes({samples}) > 0", self._step)
        elif name == "uptime" or (signal and signal.kind == "counter"):
            # What a counter gained between the last snapshot and its reset is in no snapshot.
            if not signal or signal.topic == "error" or name == "tx_bytes":
                yield Probe(f"resets({samples}) > 0", self._step)
            if least:
                half = max(round(RATE_WINDOW / 2), math.ceil(self._margin / 2))
                yield Probe(f"rate($[{2 * half}s]) > {least / meaning.factor:g}", half, half)
        elif least:
            swing = f"max_over_time({samples}) - min_over_time({samples})"
            yield Probe(f"{swing} > {least / meaning.factor:g}", self._step)

    def _ask(self, metric: str, probe: Probe) -> Iterator[tuple[Place, Floats, Floats]]:
        """Yield each series' place, its values, and the last times that these speak for."""
        first = float(self._edges[0]) + probe.every + self._margin
        steps = math.ceil((self._edges[-1] + probe.reach - self._edges[0]) / probe.every)
        last = first + (steps - 1) * probe.every
        for series in self._fetcher.fetch(
            Query((metric,), first, last, probe.every, probe.expression)
        ):
            if place := self._catalog.note(self._fetcher, series):
                yield place, series.values, series.times - self._margin

    def _find_moves(self, metric: str, probe: Probe) -> None:
        for place, _, times in self._ask(metric, probe):
            # A window of a rate has no margin of its own.
            slack = 2 * self._margin if probe.reach else -0.5
            self._mark(place, times - probe.every - probe.reach - slack, times + slack)

    def _find_gaps(self, metric: str) -> None:
        """Mark where a series lacks samples. One that has facts ends when they change."""
        if not self._exporter.stands_for_a_port(metric):
            return
        probe = Probe(f"count_over_time($[{self._range}s])", self._step)
        for place, counts, times in self._ask(metric, probe):
            memory = self._translator.devices.get(place.device)
            interval = (memory and memory.scrape_interval) or self._fetcher.interval
            times = times[counts < self._range / interval - MISSED_SCRAPES]
            self._mark(place, times - self._step + 0.5, times - 0.5)

    def _mark(self, place: Place, starts: Floats, ends: Floats) -> None:
        if len(starts):
            firsts, lasts = ((each - self._edges[0]) // self._step for each in (starts, ends))
            for first, last in set(zip(firsts.tolist(), lasts.tolist(), strict=True)):
                self.moved[place.device, place.port].update(range(int(first), int(last) + 1))

    def _take_snapshots(self) -> None:
        exporter, fetch = self._exporter, self._fetcher.fetch
        times = float(self._edges[0]), float(self._edges[-1]), self._step
        found, stamps = fetch(Query(tuple(exporter.port_metrics), *times)), []
        if all(meaning.field != "sample_time" for meaning in exporter.meanings.values()):
            for metric in exporter.heartbeats:
                stamps += fetch(Query((metric,), *times, "timestamp($)"))
        self.snapshots = self._translator.snapshots(found, stamps)
        for port in (port for ports in self.snapshots.values() for port in ports):
            # A series that comes or goes has no change in it.
            absent = np.isnan(port.table.values)
            ends = port.table.times[1:][(absent[1:] != absent[:-1]).any(1)]
            self._mark(port.place, ends - self._step - 0.5, ends - 0.5)

    def _find_uneven_traffic(self) -> None:
        """Mark where a NIC sends less than its host's others, unlike that NIC on other hosts."""
        shares: dict[str, list[tuple[Place, Floats]]] = defaultdict(list)
        for ports in self.snapshots.values():
            if len(ports) > 2 and ports[0].place.kind == "host":
                rates = np.array([self._sent(port) for port in ports])
                usual = np.sort(rates, axis=0)[len(ports) // 2]
                busy = usual * 8 > BUSY * (
                    max(port.memory.speed_bps for port in ports) or USUAL_SPEED
                )
                for port, own in zip(ports, rates, strict=True):
                    share = np.divide(own, usual, out=np.full(len(own), np.nan), where=busy)
                    shares[port.place.port].append((port.place, share))
        for namesakes in shares.values():
            table = np.array([share for _, share in namesakes])
            seen = table[~np.isnan(table)]
            usual_share = min(np.median(seen), 1) if len(namesakes) > 2 and len(seen) else 1
            for row in np.flatnonzero(
                (slow := (table < UNEVEN * usual_share) & (table > IDLE)).any(1)
            ):
                starts = self._edges[:-1][slow[row]]
                self._mark(namesakes[row][0], starts - 0.5, starts + 0.5)

    def _sent(self, port: PortRows) -> Floats:
        """Return the bytes that a port has sent a second, in each step."""
        sent = port.column("tx_bytes", self._exporter)
        if sent is None or len(sent) < 2:
            return np.zeros(len(self._edges) - 1)
        rates: Floats = np.diff(np.interp(self._edges, port.table.times, sent)) / self._step
        return np.nan_to_num(rates)
