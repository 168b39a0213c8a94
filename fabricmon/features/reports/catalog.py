"""The stored ports of one fabric: their names, far ends, modules, and which were merged."""

import copy
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from fabricmon.features.reports.request import ReportRequest, job_placements
from fabricmon.storage.packing import unpack
from fabricmon.storage.sql import storable
from fabricmon.storage.tables import events, fabrics, ports


class StoredPort(NamedTuple):
    """A row of the table `ports`."""

    port_id: int
    device: str
    port: str
    on_host: bool
    is_cable: bool
    observed: bool
    peer_id: int | None
    rail: str | None
    description: str | None
    speed_bps: float | None
    wait_tick_bits: float
    state: str | None
    serials: str | None
    first_seen: float | None
    retired_at: float | None
    merged_into: int | None
    overlap: str | None

    @property
    def modules(self) -> list[str | None]:
        """The serial of each module that has been in the port. A `part` indexes this list."""
        return parse_serials(self.serials)


def parse_serials(stored: str | None) -> list[str | None]:
    if not stored:
        return [None]
    if "\\" not in stored:  # nothing is escaped; this is ten times as fast
        return list(stored[2:-2].split('", "'))
    return [storable(each) for each in json.loads(stored)]


class Overlap(NamedTuple):
    """The period and signals that both a merged port and the surviving port counted."""

    start: float
    end: float
    signals: list[str]


class Catalog:
    """The ports of one fabric, as they were in a request's window."""

    def __init__(self, connection: sa.Connection, fabric: str, request: ReportRequest) -> None:
        self.fabric, self.request = fabric, request
        query = sa.select(fabrics.c.watching, fabrics.c.kept_since).filter_by(fabric=fabric)
        watching, kept_since = connection.execute(query).one()
        self.watching: dict[str, Any] = unpack(watching)
        self.kept_since: float = kept_since or -math.inf
        columns = sa.select(*(ports.c[name] for name in StoredPort._fields))
        found = connection.execute(columns.filter_by(fabric=fabric)).all()
        every = list(map(StoredPort._make, found))
        self.size = max((port.port_id for port in every), default=0) + 1
        self.ports = {port.port_id: port for port in every if port.merged_into is None}
        self.merged = {port.port_id: port for port in every if port.merged_into is not None}
        self._planned = set(self.watching["id"][self.watching["planned"]].tolist())
        self.peers = self._cabling(connection)
        self._swaps = self._load_swaps(connection)
        self.jobs = job_placements(connection, request)
        self._only: int | None = None

    def for_request(self, request: ReportRequest, only: StoredPort | None = None) -> "Catalog":
        """Return this catalog for a request with much the same window, or `only` for one port."""
        other = copy.copy(self)
        other.request, other._only = request, only.port_id if only else None
        return other

    def survivor(self, number: int) -> int:
        """Return the id that a port has after all merges."""
        while (merged_port := self.merged.get(number)) and merged_port.merged_into:
            number = merged_port.merged_into
        return number

    @cached_property
    def overlaps(self) -> dict[int, Overlap]:
        stored = {n: json.loads(port.overlap) for n, port in self.merged.items() if port.overlap}
        return {n: Overlap(each["from"], each["to"], each["signals"]) for n, each in stored.items()}

    def is_listed(self, port: StoredPort) -> bool:
        """Return whether the port was watched or planned, and not retired before the window."""
        if self._only not in (None, port.port_id):
            return False
        if port.retired_at is not None and port.retired_at < self.request.window[0]:
            return False
        if port.first_seen is None:
            return port.port_id in self._planned
        return self.request.known_at is None or port.first_seen <= self.request.known_at

    def matches(self, port: StoredPort) -> bool:
        """Return whether the port passes the filters on names and on jobs."""
        if self.jobs is None:
            return self.has_names(port)
        hosts = [end.device for end in (port, self.peer(port)) if end and end.on_host]
        return self.has_names(port) and bool(self.jobs.on(hosts))

    def has_names(self, port: StoredPort) -> bool:
        """Return whether the port passes the filters on device, port and rail."""
        selects = self.request.selects
        return (
            selects("device", port.device)
            and selects("port", port.port)
            and selects("rail", port.rail)
        )

    def peer(self, port: StoredPort) -> StoredPort | None:
        """Return the far end, as the port was cabled when the window ended."""
        return self.ports.get(self.peers.get(port.port_id, 0))

    def events(self, connection: sa.Connection, kind: str, *conditions: Any) -> Iterator[Any]:
        query = sa.select(events.c.port_id, events.c.time, events.c.detail).where(*conditions)
        query = query.filter_by(fabric=self.fabric, kind=kind).order_by(events.c.time, events.c.id)
        return iter(connection.execute(query).all())

    def _cabling(self, connection: sa.Connection) -> dict[int, int]:
        """Return each port's peer. For cables moved or retired since, replay the events."""
        start, end = self.request.window
        peers = {n: self.survivor(port.peer_id) for n, port in self.ports.items() if port.peer_id}

        def joined(*conditions: Any) -> Iterator[tuple[int, int]]:
            for port, _, detail in self.events(connection, "recabled", *conditions):
                yield self.survivor(port), self.survivor(json.loads(detail)["peer"])

        moved = {port for pair in joined(events.c.time >= end) for port in pair}
        moved.update(n for n, port in self.ports.items() if (port.retired_at or -1) >= start)
        past: dict[int, int] = {}
        for pair in joined(events.c.time < end) if moved else ():
            _connect(past, *pair)
        for near, far in past.items():
            if near in moved:
                _connect(peers, near, far)
        return peers

    def _load_swaps(self, connection: sa.Connection) -> dict[int, list[tuple[float, str]]]:
        swaps = defaultdict(list)
        for port, time, text in self.events(connection, "part_swap"):
            if (detail := json.loads(text))["part"] == "module":
                swaps[port].append((time, storable(detail["now"].strip())))
        return swaps

    def module_periods(self, port: StoredPort) -> list[tuple[int, float, float]]:
        """Return each part with the start and end of a period that it spent in the port."""
        if not (swaps := self._swaps.get(port.port_id)):
            return [(0, -math.inf, math.inf)]
        modules, times = port.modules, [time for time, _ in swaps]
        parts = [modules.index(s) if s in modules else len(modules) - 1 for _, s in swaps]
        return list(zip([0, *parts], [-math.inf, *times], [*times, math.inf], strict=True))

    def serial_at(self, port: StoredPort, time: float) -> str | None:
        return port.modules[self.part_at(port, time)]

    def part_at(self, port: StoredPort, time: float) -> int:
        if port.port_id not in self._swaps:
            return 0
        return next(part for part, _, until in self.module_periods(port) if time <= until)


def _connect(peers: dict[int, int], near: int, far: int) -> None:
    for end in (near, far):
        peers.pop(peers.pop(end, 0), None)
    if near != far:
        peers[near], peers[far] = far, near
