"""Turns one exporter's series into readings, and remembers what the next ones depend on."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np
from msgspec.structs import replace

from fabricmon.model.collector import Note
from fabricmon.model.reading import FORMAT_VERSION, DeviceKind, PortReading, Reading
from fabricmon_collectors.prometheus.exporters import Exporter
from fabricmon_collectors.prometheus.naming import Device, Namer
from fabricmon_collectors.prometheus.ports import PortMemory, PortRows
from fabricmon_collectors.prometheus.samples import (
    SAMPLE_TIME,
    Column,
    PortSamples,
    Table,
    find_namesake,
    line_up,
    merge,
    sort_by_port,
    tabulate,
    usual_interval,
)
from fabricmon_collectors.prometheus.series import Floats, Labels, Series

BOOT_WOBBLE = 10.0  # the kernel's boot time follows its clock
SLOW_SCRAPE = 120.0


@dataclass
class DeviceMemory:
    kind: DeviceKind
    scrape_interval: float | None = None
    interval: float | None = None  # longer, where the exporter repeats an older sample
    ports: dict[str, PortMemory] = field(default_factory=lambda: defaultdict(PortMemory))
    namesake: Labels = field(default_factory=dict)  # marks the series of another machine
    booted_at: float | None = None
    heard: float = 0.0

    @property
    def boot_id(self) -> str | None:
        """The minute of the boot, which is nearly always the same in a later run."""
        return None if self.booted_at is None else f"booted {round(self.booted_at / 60)}"


class Translator:
    """Makes readings of one exporter's series. It must get them in order of time."""

    def __init__(self, exporter: Exporter, namer: Namer, least_interval: float = 0.0) -> None:
        """Samples that are closer together than `least_interval` are thinned out."""
        self.exporter, self.namer = exporter, namer
        self.devices: dict[Device, DeviceMemory] = {}
        self.notes: list[Note] = []
        self._least_interval = least_interval

    def readings(self, found: Iterable[Series]) -> Iterator[Reading]:
        """Yield a reading for each new scrape in these raw samples, in order of time."""
        each = [self._of_device(device, ports) for device, ports in self._sort(found).items()]
        return heapq.merge(*each, key=attrgetter("time"))

    def snapshots(
        self, moving: Exporter, found: Iterable[Series], stamps: Iterable[Series]
    ) -> dict[Device, list[PortRows]]:
        """Line up values that the server gave at even steps. `stamps` has their samples' times.

        `moving` is the exporter with only the metrics that were asked for.
        """
        devices = self._sort(found)
        for series in stamps:
            place = self.namer.place(self.exporter, series)
            if place and (port := devices.get(place.device, {}).get(place.port)):
                port.add_stamps(series, self.devices[place.device].namesake)
        return {
            device: [
                self._rows(
                    moving, device, port, tabulate({c: merge(t) for c, t in port.tracks.items()}, 0)
                )
                for port in ports.values()
                if port.proved
            ]
            for device, ports in devices.items()
        }

    def at(self, device: Device, ports: list[PortRows], time: float, step: float) -> list[Reading]:
        """Return a device's readings for one of the times of `snapshots`."""
        found = sorted(filter(None, (port.at(time) for port in ports)), key=itemgetter(0))
        return [
            self._reading(device, sampled, [port for _, port in group], step)
            for sampled, group in groupby(found, itemgetter(0))
        ]

    def _sort(self, found: Iterable[Series]) -> dict[Device, dict[str, PortSamples]]:
        devices = sort_by_port(self.exporter, found, self.namer)
        for device, ports in devices.items():
            kind = next(iter(ports.values())).place.kind
            memory = self.devices.setdefault(device, DeviceMemory(kind))
            if not memory.namesake and (marks := find_namesake(self.exporter, ports.values())):
                memory.namesake = marks
                which = ",".join(f'{label}="{value}"' for label, value in sorted(marks.items()))
                message = f"two machines are called {device.name}; the one with {which} is left out"
                self.notes.append(Note("warning", message, "Choose one cluster with the selector."))
            for port in ports.values() if memory.namesake else ():
                port.drop(memory.namesake)
        return devices

    def _rows(
        self, exporter: Exporter, device: Device, port: PortSamples, table: Table
    ) -> PortRows:
        memory = self.devices[device].ports[port.place.port]
        return PortRows(exporter, self.namer, port.place, table, memory)

    def _of_device(self, device: Device, found: dict[str, PortSamples]) -> Iterator[Reading]:
        memory, ports = self.devices[device], [port for port in found.values() if port.proved]
        tracks = [track for port in ports for own in port.tracks.values() for track in own]
        stamps = [track.values for port in ports for track in port.tracks.get(SAMPLE_TIME, ())]
        memory.scrape_interval = _interval([t.times for t in tracks], memory.scrape_interval)
        memory.interval = _interval(stamps, memory.interval) if stamps else memory.scrape_interval
        spacing = max(memory.scrape_interval or 0.0, self._least_interval)
        interval = max(memory.interval, spacing) if memory.interval else None
        streams = []
        for port in ports:
            own = memory.ports[port.place.port]
            table = line_up(port, spacing, own.taken, own.skipped_to)
            streams.append(self._rows(self.exporter, device, port, table).in_order())
        clock = _Clock(found.get(""))
        for time, group in groupby(heapq.merge(*streams, key=itemgetter(0)), itemgetter(0)):
            clock.note_restart(memory, time)
            yield from self._with_hidden_drops(device, time, list(group), interval)

    def _with_hidden_drops(
        self,
        device: Device,
        time: float,
        rows: list[tuple[float, PortReading, bool]],
        interval: float | None,
    ) -> Iterator[Reading]:
        """Yield a scrape's reading, after one that shows the links that were down just before."""
        dropped = [
            PortReading(name=port.name, guid=port.guid, aliases=port.aliases, state="down")
            for _, port, has_dropped in rows
            if has_dropped
        ]
        reading = self._reading(device, time, [port for _, port, _ in rows], interval)
        if dropped:
            yield replace(reading, time=time - 0.001, ports=dropped)
        yield reading

    def _reading(
        self, device: Device, time: float, ports: list[PortReading], interval: float | None
    ) -> Reading:
        memory = self.devices[device]
        memory.heard = time
        said = memory.ports[ports[0].name].status.get("kind")
        return Reading(
            v=FORMAT_VERSION,
            time=time,
            source=self.exporter.source,
            device=device.name,
            kind=said if said in ("host", "switch") else memory.kind,
            fabric=device.fabric,
            boot_id=memory.boot_id,
            interval=interval,
            rank=self.exporter.mapping.rank,
            ports=ports,
        )


def _interval(series: list[Floats], known: float | None) -> float | None:
    """Return the usual time between a device's samples. Two samples change no known one."""
    times = np.unique(max(series, key=len, default=np.empty(0)))
    return known if known and len(times) < 3 else usual_interval(times)


class _Clock:
    """Follows when a device has booted, by its boot time or its uptime."""

    def __init__(self, samples: PortSamples | None) -> None:
        self._times: Floats = np.empty(0)
        self._boots: Floats = np.empty(0)
        tracks = samples.tracks if samples else {}
        self._by_uptime = Column(field="uptime") in tracks
        if own := tracks.get(Column(field="uptime" if self._by_uptime else "boot_time")):
            self._times, values = merge(own)
            self._boots = self._times - values if self._by_uptime else values

    def note_restart(self, memory: DeviceMemory, time: float) -> None:
        if (row := np.searchsorted(self._times, time + 0.1, "right") - 1) < 0:
            return
        booted_at = float(self._boots[row])
        # An uptime drifts from the server's clock, so it must also be short.
        is_recent = not self._by_uptime or booted_at > memory.heard - SLOW_SCRAPE
        if memory.booted_at is None or (is_recent and booted_at > memory.booted_at + BOOT_WOBBLE):
            memory.booted_at = booted_at
