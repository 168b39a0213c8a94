"""Say how much of a job's scope was watched, and what is missing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from fabricmon.features.explain.closeup import USUAL_SECONDS
from fabricmon.features.explain.clues import Weight
from fabricmon.features.explain.errors import SYMPTOMS
from fabricmon.features.explain.examination import Examination, Moment
from fabricmon.features.explain.periods import read_periods
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import IDLE_RATE
from fabricmon.storage.history.ports import load_port_signals
from fabricmon.util.hostlist import compress
from fabricmon.util.quantities import percent_text
from fabricmon.util.text import counted
from fabricmon.util.times import clock_text

ENOUGH = 0.8  # of all links together
ENOUGH_OF_A_HOST = 0.5

Failures = list[tuple[float, Moment]]
"""The times at which a job stopped or failed, each with a moment that must have been watched."""


@dataclass
class Watched:
    share: float
    text: str  # what the scope holds
    gaps: list[str]  # any of these keeps the network from being cleared
    limits: list[str]  # what else was not seen


def measure_watched(
    connection: sa.Connection, found: list[Examination], failures: Failures
) -> Watched:
    """Measure the coverage: of the window, and of the moments at which the job failed."""
    scopes = [each.scope for each in found]
    failed = {host for each in found for host in each.failed_hosts}  # so they could not report
    every = np.concatenate([scope.watched(scope.links, scope.start, scope.end) for scope in scopes])
    share = float(every.mean()) if len(every) else 0.0
    if not share:
        return Watched(0.0, "", ["Nothing was watched in this window."], [])
    gaps = [gap for scope in scopes for gap in _gaps(connection, scope, failures, failed)]
    if not any(each.host_clues for each in found):
        gaps += _untested_spines(connection, found[0])
    if share < ENOUGH:
        gaps.insert(0, f"The job's links were watched for {percent_text(share, 0)} of the time.")
    limits = [limit for scope in scopes for limit in _limits(scope)]
    if not any(len(each.traffic.rate) for each in found):
        limits.append("No traffic was counted, so a slowdown or a stop cannot be seen.")
    return Watched(share, _contents(scopes), *(list(dict.fromkeys(own)) for own in (gaps, limits)))


def _gaps(
    connection: sa.Connection, scope: Scope, failures: Failures, failed: Collection[str]
) -> Iterator[str]:
    def unwatched_hosts(start: float, end: float) -> set[str]:
        nics = scope.nics[scope.watched(scope.nics, start, end) < ENOUGH_OF_A_HOST]
        return {scope.ports[nic].device for nic in nics.tolist()}.difference(failed)

    if dark := unwatched_hosts(scope.start, scope.end):
        yield f"NICs of {compress(dark)} were watched for under half of the time."
    for time, moment in failures:
        if blind := unwatched_hosts(*moment) - dark:
            yield f"NICs of {compress(blind)} were not watched at {clock_text(time)}."
    if not _watched_switches(scope) and not _counts_resends(connection, scope):
        yield "Neither switches nor RDMA timeouts are watched, so a loss in the fabric cannot show."


def _untested_spines(connection: sa.Connection, main: Examination) -> Iterator[str]:
    """Name the spines that have carried nothing since the job fell silent.

    One that drops every packet stops all jobs that cross it, and then looks just like an idle one.
    Only the NICs' timeouts tell the two apart.
    """
    scope, traffic, stop = main.scope, main.traffic, main.traffic.final_stop
    if (traffic.got_going and not stop) or _counts_resends(connection, scope):
        return
    since = stop.latest if stop else scope.start
    periods = read_periods(connection, scope, since, min(since + USUAL_SECONDS, scope.end))
    rates = [each.at("sent", scope.uplinks) for each in periods if each.start >= since]
    if not rates:
        return
    spines = np.array([scope.ports[far].device for far in scope.peer[scope.uplinks].tolist()])
    most = np.fmax.reduce(rates, axis=0)
    if silent := set(spines[most < IDLE_RATE]) - set(spines[most >= IDLE_RATE]):
        yield (
            f"Nothing crossed {compress(map(str, silent))} after {clock_text(since)}, and no NIC "
            "counts RDMA timeouts, so a switch that drops every packet cannot be ruled out."
        )


def _limits(scope: Scope) -> Iterator[str]:
    shares = scope.watched(scope.uplinks, scope.start, scope.end)
    if unwatched := np.count_nonzero(shares < ENOUGH_OF_A_HOST):
        yield f"{unwatched:,} of {counted(len(shares), 'uplink')} were hardly watched."
    ports = (scope.ports[nic] for nic in scope.nics[scope.peer[scope.nics] == 0].tolist())
    uncabled = {port.device for port in ports if port.state == "up"}
    consequence = "so a fault there shows only in what NICs count."
    if not any(port.observed and not port.on_host for port in scope.ports.values()):
        yield f"No switch is watched, {consequence}"
        return
    if uncabled:
        yield f"It is not known which switches NICs of {compress(uncabled)} lead to, {consequence}"
    if unseen := scope.switches - _watched_switches(scope):
        yield f"These switches are not watched: {compress(unseen)}."


def _watched_switches(scope: Scope) -> set[str]:
    return {s for s in scope.switches if any(port.observed for port in scope.cables[s])}


def _counts_resends(connection: sa.Connection, scope: Scope) -> bool:
    names = [name for name, each in SYMPTOMS.items() if each.weight == Weight.RESENDS]
    signals = load_port_signals(connection, scope.catalog.fabric, names)
    return any(has[scope.nics[scope.nics < len(has)]].any() for has in signals.values())


def _contents(scopes: list[Scope]) -> str:
    nics, uplinks = sum(len(s.nics) for s in scopes), sum(len(s.uplinks) for s in scopes)
    switches = sum(len(_watched_switches(scope)) for scope in scopes)
    parts = [f"{counted(nics, 'NIC')} with their cables" if nics != 1 else "1 NIC and its cable"]
    parts += [counted(uplinks, "uplink")] if uplinks else []
    parts += [f"{switches:,} switch{'es' * (switches > 1)}"] if switches else []
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
