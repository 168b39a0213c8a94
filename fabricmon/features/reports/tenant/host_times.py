"""Divide the time in which a tenant's jobs ran on each host into down, slow and unwatched."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.features.reports.catalog import Catalog, StoredPort
from fabricmon.features.reports.coverage import Coverage
from fabricmon.features.reports.downtime import Downtime
from fabricmon.features.reports.groups import GroupMember
from fabricmon.features.reports.intervals import NONE, Intervals
from fabricmon.features.reports.request import ReportRequest, fabric_names
from fabricmon.storage.jobs import JobRun
from fabricmon.util.name_keys import HostIndex


class Hosts:
    """The hosts of some runs, by number. A host's short and full names share one."""

    def __init__(self, runs: list[JobRun], start: float, end: float) -> None:
        self.names: list[str] = []
        self.index, numbers = HostIndex(), dict[str, int]()
        for name in dict.fromkeys(name for run in runs for name in run.hosts):
            if not self.index.find(name):
                self.index.add(name, len(self.names))
                self.names.append(name)
            numbers[name] = self.index.find(name)[0]
        self.in_use = NONE | Intervals.of(
            (numbers[name], max(run.window[0], start), min(run.window[1], end))
            for run in runs
            for name in run.hosts
        )


class States(NamedTuple):
    """The intervals in which any link of each host was in a state."""

    known: Intervals
    unwatched: Intervals
    down: Intervals
    planned: Intervals
    slow: Intervals


def host_states(connection: sa.Connection, request: ReportRequest, hosts: Hosts) -> States:
    """Return the states while the hosts were in use. Only `known` overlaps the others."""
    fabrics = fabric_names(connection, request)
    found = [_in_fabric(connection, Catalog(connection, name, request), hosts) for name in fabrics]
    known, unwatched, down, planned, slow = (
        Intervals.joined(each[n] for each in found) & hosts.in_use
        for n in range(len(States._fields))
    )
    known -= unwatched
    unwatched = ((hosts.in_use - known) - down) - planned
    return States(known, unwatched, down, planned - down, (slow - down) - planned)


def _in_fabric(connection: sa.Connection, catalog: Catalog, hosts: Hosts) -> States:
    links = list(_links(catalog, hosts))
    numbers, start_end = np.arange(len(links)), catalog.request.window
    host_of = np.array([host for host, *_ in links], np.intp)
    coverage = Coverage(connection, catalog, [GroupMember(port) for _, port, _ in links])
    time = Downtime(connection, catalog, coverage, numbers)

    def of_hosts(by_link: Intervals) -> Intervals:
        return Intervals(host_of[by_link.owners], by_link.starts, by_link.ends) | NONE

    # A spare port is shut all the time, and that is no loss to anybody.
    off = time.reported["planned_down_seconds"] | time.reported["shut_seconds"]
    off = off.only(time.up.seconds(*start_end, len(links))[off.owners] > 0)
    present = Intervals.of(
        (number, since, port.retired_at or start_end[1])
        for number, (_, port, since) in enumerate(links)
    )
    known = of_hosts(time.known)
    whole = Intervals.of((host, *start_end) for host in np.unique(host_of))
    return States(
        known,
        (whole - known) | of_hosts(present - time.known),
        of_hosts(time.reported["down_seconds"]),
        of_hosts(off),
        of_hosts(time.reported["degraded_seconds"]),
    )


def _links(catalog: Catalog, hosts: Hosts) -> Iterator[tuple[int, StoredPort, float]]:
    """Yield each host's ports whose state is read at either end, and since when it has been."""
    start, end = catalog.request.window
    for port in catalog.ports.values():
        if port.on_host and port.is_cable and (port.retired_at or math.inf) > start:
            ends = (each for each in (port, catalog.peer(port)) if each and each.state)
            since = min((each.first_seen or math.inf for each in ends), default=math.inf)
            if since < end:
                yield from ((host, port, since) for host in hosts.index.find(port.device))
