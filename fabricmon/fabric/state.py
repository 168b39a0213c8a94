"""The state of one fabric."""

from collections import Counter as Tally
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import Counter, Zeros
from fabricmon.fabric.count.gauges import Gauge, TrackedGauge
from fabricmon.fabric.directory import Directory
from fabricmon.fabric.intent import Intent
from fabricmon.fabric.observer import Event, EventKind, Observer
from fabricmon.fabric.ports import Device, FormerName, Port
from fabricmon.fabric.rails import Rails
from fabricmon.fabric.table import NEVER
from fabricmon.model.reading import Reading, Subnet, SubnetManager

MAX_REFUSED_DEVICES = 50_000

T = TypeVar("T")
Admission = Literal["take", "wait", "drop"]
"""What to do with a reading; see `identify.devices`."""


@dataclass
class WaitingReading:
    reading: Reading
    last_heard: float | None = None  # when it arrived, the time of its source's latest reading


@dataclass
class SubnetState:
    latest: Subnet
    reporter: str  # the device from which it is seen
    heard: float = NEVER
    fresh_until: float = NEVER
    master: SubnetManager | None = None  # the last one known, even if it has gone
    former_master: SubnetManager | None = None
    failed_over_at: float = NEVER
    masterless_since: float | None = None


class Fabric:
    """All that is known of one fabric. `IngestPipeline` writes it, and the rules read it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ports = Directory()
        self.table = self.ports.table
        self.counters: dict[Column, Counter] = {}
        self.zeros = Zeros()
        self.gauges: dict[Column, Gauge] = {}
        self.subnets: dict[str, SubnetState] = {}
        self.rails = Rails()
        self.suspect_devices: set[Device] = set()  # those whose health is not `alive`
        self.observer = Observer()
        self.max_ports = 2**31
        self.layout = 0  # rises when a port, name, cable or role changes
        self.intent = Intent()  # the plan and the settings that the site declares
        self.retired: frozenset[str] = frozenset()  # the names of devices taken out of service
        self.info_changes = 0  # rises when the `info` of a port or device changes
        self.refused: Tally[str] = Tally()  # input that was dropped, by reason
        self.refused_devices: dict[str, str] = {}  # the reason by name, until the hub takes them
        self.waiting: dict[str, list[WaitingReading]] = {}  # by `device_key`
        self.renamed: list[tuple[Device, FormerName]] = []  # until the open alerts have followed
        # Counts the port's values that wait in a batch. `IngestPipeline` sets it.
        self.count_pending: Callable[[Port], None] = lambda port: None
        self._dropped_rows: list[int] = []
        self._cache: dict[str, tuple[object, Any]] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        """A value that changes whenever a device, port, name or cable comes or goes."""
        return self.layout, self.ports.last_id, len(self.ports), len(self.ports.devices)

    def counter(self, column: Column) -> Counter:
        if column not in self.counters:
            self.counters[column] = Counter(column, self.zeros)
        return self.counters[column]

    def gauge(self, column: Column) -> Gauge:
        if column not in self.gauges:
            self.gauges[column] = (TrackedGauge if column.signal.tracked else Gauge)(column)
        return self.gauges[column]

    def cached(self, name: str, version: object, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is run again only when `version` changes."""
        if name not in self._cache or self._cache[name][0] != version:
            self._cache[name] = version, compute()
        return cast(T, self._cache[name][1])

    def serial_uses(self) -> Tally[str | None]:
        """Count the ports on which each module serial is seen."""
        serials = (port.module_serial for port in self.ports)
        return self.cached("serials", self.info_changes, lambda: Tally(serials))

    def refuse(self, device: str, reason: str, count: int = 1) -> None:
        """Count readings or ports of a device that are dropped."""
        self.refused[reason] += count
        if len(self.refused_devices) < MAX_REFUSED_DEVICES:
            self.refused_devices[device] = reason

    def record(self, kind: EventKind, port: Port, time: float, **detail: Any) -> None:
        self.observer.happened(Event(kind, port, time, detail))
        self.observer.changed(port)

    def identify_again(self, port: Port) -> None:
        """Make the next reading of each end of the port's link identify its port anew."""
        for end in port.ends:
            for feed in end.feeds:
                feed.identified = feed.recorded = False
            self.observer.changed(end)

    def forget_baselines(self, port: Port, source: str | None = None) -> None:
        """Start the port's counters afresh, for one source or for all."""
        self.count_pending(port)  # or the former adapter's readings would become the baselines
        for counter in self.counters.values():
            counter.forget_baselines(port.row, source)
        self.observer.forgot_counts(port)

    def connect(self, port: Port, peer: Port | None) -> None:
        """Link two ports, or unlink one. Their former peers are unlinked."""
        for end, other in ((port, peer), (peer, port)):
            if end is None:
                continue
            if end.peer and end.peer is not other:
                self._point(end.peer, None)
            self._point(end, other)
        self.layout += 1

    def _point(self, port: Port, peer: Port | None) -> None:
        port.peer = peer
        self.table.peer[port.row] = peer.row if peer else 0
        self.observer.changed(port)

    def drop(self, port: Port, time: float, survivor: Port | None = None) -> None:
        """Retire a port, or merge it into a surviving port that has proved to be the same."""
        self.count_pending(port)
        peer = port.peer
        self.connect(port, None)
        if survivor and peer and survivor.peer is None and peer is not survivor:
            self.connect(survivor, peer)
        detail = {"into": survivor.id} if survivor else {}
        self.observer.happened(Event("merged" if survivor else "retired", port, time, detail))
        self.ports.drop_port(port, survivor)
        self._dropped_rows.append(port.row)
        self.drop_if_empty(port.device)

    def drop_if_empty(self, device: Device) -> None:
        if not device.ports and not device.sources:
            self.ports.drop_device(device)
            self.suspect_devices.discard(device)

    def free_dropped_rows(self) -> None:
        """Free the rows of dropped ports. No batch may still hold values for them."""
        for row in self._dropped_rows:
            for counter in self.counters.values():
                counter.forget(row)
            for table in (*self.gauges.values(), *self.zeros.values()):
                table.forget(row)
            self.ports.free_row(row)
        self._dropped_rows.clear()
