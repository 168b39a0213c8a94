"""Find the ports that held a job's traffic back, with pauses or by giving no credit."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fabricmon.fabric.table import Array
from fabricmon.features.explain.closeup import CloseUp
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import LEAST_HELD, Traffic
from fabricmon.model.duration import format_duration

LEAST_SECONDS = 5.0  # at a change of the traffic
HARMFUL_SECONDS = 12.0  # at any time, within one stall
PAUSE_SECONDS = 300.0  # a longer pause ends a stall
STANDS_OUT = 4  # times what comparable ports do


def stalling_nics(scope: Scope, traffic: Traffic) -> Iterator[Clue]:
    """Yield a clue for each time that one of the job's NICs held its leaf back, unlike the rest."""
    stalls: dict[int, list[list[float]]] = defaultdict(list)  # start, end and seconds held
    began, ended = traffic.running
    for start, end, shares in traffic.holding:
        middle = (len(shares) - 1) // 2
        usual = float(np.partition(shares, middle)[middle]) if len(shares) > 1 else 0.0
        limit = max(LEAST_HELD, STANDS_OUT * usual)
        for number in np.flatnonzero(shares >= limit) if began < end and start < ended else ():
            own = stalls[int(scope.nics[number])]
            if not own or start > own[-1][1] + PAUSE_SECONDS:
                own.append([start, end, 0.0])
            own[-1][1:] = end, own[-1][2] + float(shares[number]) * (end - start)
    changes = [(each.earliest, each.latest) for each in traffic.changes] + [(ended - 60, ended)]
    for nic, own in stalls.items():
        for start, end, seconds in own:
            at_a_change = any(start < last and end > first for first, last in changes)
            if seconds >= (LEAST_SECONDS if at_a_change else HARMFUL_SECONDS):
                yield _clue(scope, nic, start, end, seconds)


def stall_sources(scope: Scope, close: CloseUp) -> Iterator[Clue]:
    """Yield the ports at which back-pressure began, if the job's NICs felt it at a change."""
    held = close.extra_seconds("held")
    if (felt := held[scope.nics].max(initial=0)) < LEAST_SECONDS:
        return
    holding = close.extra_seconds("holding")
    for port_id in np.flatnonzero(holding >= max(LEAST_SECONDS, felt / 2)).tolist():
        if not (port := scope.ports.get(port_id)) or port.device in scope.hosts:
            continue
        if port.on_host or (scope.link_of[port_id] and _is_stuck(scope, port_id, held, holding)):
            yield _clue(scope, port_id, close.start, close.end, holding[port_id])


def _is_stuck(scope: Scope, port_id: int, held: Array, holding: Array) -> bool:
    """Return whether a switch port held its peer back for no reason further on.

    A switch that is held back itself, or that has one full queue, holds back several senders.
    """
    others = [port.port_id for port in scope.cables[scope.ports[port_id].device]]
    others.remove(port_id)
    most = max(held[[port_id, *others]].max(), holding[others].max(initial=0))
    return bool(others) and bool(holding[port_id] >= max(2 * LEAST_SECONDS, STANDS_OUT * most))


def _clue(scope: Scope, port_id: int, start: float, end: float, seconds: float) -> Clue:
    place = scope.place(port_id)
    text = f"{place} held back the traffic to it for {format_duration(round(seconds))} in all."
    links = frozenset([int(scope.link_of[port_id])]) - {0}
    return Clue(scope.catalog.fabric, place, start, end, Weight.STALL, text, links)
