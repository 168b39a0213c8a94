"""Find the other job whose traffic got in the way when a job slowed."""

from collections import Counter

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.explain.closeup import CloseUp
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import IDLE_RATE, Change
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.jobs import Placements, read_runs
from fabricmon.util.hostlist import compress

LEAST_SLOWDOWN, LEAST_SECONDS = 0.2, 300.0  # the traffic of some jobs wanders by less
# The least rise of each measure that shows a full queue. It must also have doubled.
PRESSURE = {"held": 0.02, "marks": 1000.0, "pauses": 100.0}
MAX_NAMED = 3


def crowding(
    connection: sa.Connection, scope: Scope, close: CloseUp, change: Change, within: Confinement
) -> Clue | None:
    """Return a clue if other hosts began to send through the job's uplinks, and filled them."""
    lasted = (change.until or scope.end) - change.at
    if change.after > (1 - LEAST_SLOWDOWN) * change.before or lasted < LEAST_SECONDS:
        return None
    later = close.after or close.during[-1:]

    def rise(name: str) -> tuple[Array, Array]:
        before = close.median(name, close.before)
        return before, close.median(name, later) - before

    ends = np.concatenate([scope.uplinks, scope.peer[scope.uplinks]])
    pressure = np.zeros(scope.catalog.size)
    for name, least in PRESSURE.items():
        before, more = rise(name)
        pressure = np.maximum(
            pressure, np.where(more >= np.maximum(before, least), more / least, 0)
        )
    (sent_before, sent), received = rise("sent"), rise("received")[1]
    # The job sends less, so an uplink that carries more has somebody else's traffic.
    shared = ends[(sent[ends] > IDLE_RATE) & (sent_before[ends] > IDLE_RATE) & (pressure[ends] > 0)]
    # A job loses no more of its time to a link than that link is sending or held back.
    speed_bps = np.array([scope.ports[each].speed_bps or np.nan for each in shared.tolist()])
    busy = 8 * (sent_before + sent)[shared] / speed_bps + close.median("held", later)[shared]
    shared = shared[np.isnan(busy) | (busy >= 1 - change.after / change.before)]
    if not pressure[scope.nics].any() or not len(shared):
        return None
    port_id = int(shared[pressure[shared].argmax()])
    hosts = _busier_hosts(scope, np.maximum(sent, received), np.maximum(sent_before, IDLE_RATE))
    if not hosts:
        return None
    whose = "other hosts" if within.tenants else _whose(connection, hosts, change.latest)
    text = (
        f"The traffic of {whose} filled the link {scope.link_text(port_id)}, which this job uses."
    )
    links, end = frozenset([int(scope.link_of[port_id])]), change.until or scope.end
    place = scope.place(port_id)
    return Clue(scope.catalog.fabric, place, change.at, end, Weight.CROWDING, text, links)


def _busier_hosts(scope: Scope, rise: Array, before: Array) -> Counter[str]:
    """Return the other hosts on the job's leaves whose traffic doubled, each with its rise."""
    hosts: Counter[str] = Counter()
    for leaf in scope.leaves:
        for port in scope.cables[leaf]:
            nic = scope.catalog.peer(port)
            if nic and nic.on_host and rise[nic.port_id] > before[nic.port_id]:
                hosts[nic.device] += int(rise[nic.port_id])
    return Counter({host: more for host, more in hosts.items() if host not in scope.hosts})


def _whose(connection: sa.Connection, hosts: Counter[str], time: float) -> str:
    placements, jobs = Placements(read_runs(connection, time, window=(time, time))), Counter[str]()
    for host, more in hosts.items():
        for job in (run.job for run in placements.on([host])):
            jobs[f"job {job.id}" + (f" of {job.tenant}" if job.tenant else "")] += more
    return " and ".join(name for name, _ in jobs.most_common(MAX_NAMED)) or compress(hosts)
