"""Find the links that a job's traffic may cross in one fabric, and when they were watched."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.names import Place
from fabricmon.fabric.pace import LONGEST_INFERRED_INTERVAL
from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog, StoredPort
from fabricmon.features.reports.coverage import Coverage
from fabricmon.features.reports.request import ReportRequest

LEAST_LAG = 60.0
CLOCK_SKEW = 30.0


class Scope:
    """A job's NICs, and the uplinks between their leaves.

    A link goes by the id of its end that is nearer to the hosts. Arrays are indexed by port id.
    """

    def __init__(
        self,
        connection: sa.Connection,
        fabric: str,
        hosts: Collection[str],
        start: float,
        end: float,
    ) -> None:
        # A counter shows what happened at the window's end only when it is next read.
        read_until = end + LONGEST_INFERRED_INTERVAL + CLOCK_SKEW
        catalog = Catalog(connection, fabric, ReportRequest("errors", start, read_until))
        self.catalog, self.ports, self.hosts = catalog, catalog.ports, set(hosts)
        self.start, self.end = start, end
        self.cables: dict[str, list[StoredPort]] = defaultdict(list)  # by device
        for port in self.ports.values():
            if port.is_cable and (port.retired_at is None or port.retired_at >= self.start):
                self.cables[port.device].append(port)
        self.peer = np.zeros(catalog.size, np.intp)  # 0, which no port has, where it is unknown
        self.peer[list(catalog.peers)] = list(catalog.peers.values())
        nics = [port for host in sorted(hosts) for port in self.cables[host]]
        self.nics = np.array([port.port_id for port in nics], np.intp)
        self.leaves = {far.device for port in nics if (far := catalog.peer(port))} - self.hosts
        self.uplinks = np.array(sorted(set(self._find_uplinks())), np.intp)
        self.links = np.concatenate([self.nics, self.uplinks])
        self.link_of = np.zeros(catalog.size, np.intp)  # 0 outside of the scope
        self.link_of[self.peer[self.links]] = self.link_of[self.links] = self.links
        self.link_of[0] = 0
        self.coverage = Coverage(connection, catalog, [])
        self.watches = self.coverage.inherited(self.coverage.by_port)  # by port
        ends = np.concatenate([self.links, self.peer[self.links]])
        self._watched = self.watches.handed_to(ends, np.tile(self.links, 2))
        self.intervals = _read_intervals(catalog)
        # How late a reading may show an event, and how far apart two sources may date it.
        self.lag = max(LEAST_LAG, float(self.intervals[ends].max(initial=0)))
        self.together = self.lag + CLOCK_SKEW

    def _find_uplinks(self) -> Iterator[int]:
        """Walk up from the job's leaves. A link counts if it leads to more of them."""
        reach = {leaf: 1 << number for number, leaf in enumerate(self.leaves)}  # a bit for each
        tier = set(self.leaves)
        while tier:
            links = [
                (near, far)
                for device in tier
                for near in self.cables[device]
                if (far := self.catalog.peer(near)) and not far.on_host
            ]
            above: dict[str, int] = defaultdict(int)
            for near, far in links:
                if far.device not in reach:
                    above[far.device] |= reach[near.device]
            useful = set()
            for near, far in links:
                if far.device in tier and reach[far.device] != reach[near.device]:
                    yield min(near.port_id, far.port_id)
                elif far.device in above and above[far.device] != reach[near.device]:
                    useful.add(far.device)
                    yield near.port_id
            reach |= above
            tier = useful

    @cached_property
    def history_since(self) -> float:
        first_seen = (port.first_seen or math.inf for port in self.ports.values())
        return max(min(first_seen, default=math.inf), self.catalog.kept_since)

    @cached_property
    def switches(self) -> set[str]:
        ends = np.concatenate([self.uplinks, self.peer[self.uplinks]])
        return self.leaves | {self.ports[number].device for number in ends.tolist()}

    @cached_property
    def nic_interval(self) -> float:
        """The usual time between two readings of the NICs, or else of their far ends."""
        own, far = self.intervals[self.nics], self.intervals[self.peer[self.nics]]
        return float(np.median(np.where(own > 0, own, far))) if len(own) else 0.0

    def within(self, time: float) -> float:
        """Return the nearest time in the window."""
        return min(max(time, self.start), self.end)

    def place(self, port_id: int) -> Place:
        port = self.ports[port_id]
        return Place(port.device, port.port)

    def link_text(self, port_id: int) -> str:
        far = int(self.peer[port_id])
        return f"{self.place(port_id)} to {self.place(far)}" if far else str(self.place(port_id))

    def watched(self, links: Array, start: float, end: float) -> Array:
        """Return the share of a window in which each link was watched from either end."""
        kept = max(start, self.catalog.kept_since)
        seconds = self._watched.seconds(kept, end, self.catalog.size)[links]
        return seconds / (end - start) if end > start else np.zeros(len(links))


def _read_intervals(catalog: Catalog) -> Array:
    """Return the seconds between two readings of each port, or 0 if it is not read."""
    ids, seconds = catalog.watching["id"], catalog.watching["interval"]
    known = (ids > 0) & (ids < catalog.size) & np.isfinite(catalog.watching["heard"])
    intervals = np.zeros(catalog.size)
    intervals[ids[known]] = np.minimum(seconds[known], LONGEST_INFERRED_INTERVAL)
    return intervals
