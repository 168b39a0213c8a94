"""Find the host or the rail whose traffic fell before that of the rest of a job."""

import numpy as np

from fabricmon.fabric.names import Place
from fabricmon.fabric.table import Array
from fabricmon.features.explain.closeup import CloseUp
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import IDLE_RATE, Change
from fabricmon.model.duration import format_duration

LEAST_LEAD = 15.0  # seconds. Stored rates are rounded, and hosts are read at different moments
STANDS_OUT = 4  # times the spread among the others


def first_host(scope: Scope, close: CloseUp, change: Change) -> Clue | None:
    """Return a clue about the one host that went quiet, or stopped reporting, before the others."""
    names = [scope.ports[nic].device for nic in scope.nics.tolist()]
    if found := _leader(scope, close, names):
        host, lead = found
        text = f"{host} went quiet about {format_duration(round(lead))} before the other hosts."
        at = change.at - lead
        return Clue(scope.catalog.fabric, Place(host), at, change.at, Weight.NONE, text)
    if len(gone := _stopped_reporting(scope, close, names)) == 1 < len(scope.hosts):
        text = f"{gone[0]} stopped reporting as the job's traffic stopped."
        return Clue(scope.catalog.fabric, Place(gone[0]), change.at, change.at, Weight.NONE, text)
    return None


def first_rail(scope: Scope, close: CloseUp) -> str | None:
    """Say which rail fell before the others, or fell further, if one did."""
    found = _leader(scope, close, [scope.ports[nic].rail or "" for nic in scope.nics.tolist()])
    return f"Rail {found[0]} fell first." if found and found[0] else None


def _leader(scope: Scope, close: CloseUp, names: list[str]) -> tuple[str, float] | None:
    """Return the group of NICs that lost the most seconds of its usual traffic, and its lead."""
    groups, group_of = np.unique(names, return_inverse=True)

    def by_group(rates: Array) -> Array:
        return np.bincount(group_of, rates[scope.nics], len(groups))

    usual = by_group(close.median("sent", close.before))
    rates = close.rates("sent", close.during)
    seconds = np.array([each.span for each in close.during], float) @ rates
    busy = np.flatnonzero((usual > IDLE_RATE) & ~np.isnan(by_group(seconds)))
    if len(busy) < 2:
        return None
    lasted = by_group(seconds)[busy] / usual[busy]
    order = np.argsort(lasted)
    others = lasted[order[1:]]
    lead = float(np.median(others) - lasted[order[0]])
    spread = float(np.median(np.abs(others - np.median(others))))
    # The second may be the first one's partner in a ring, which has less to pass on.
    is_alone = others[0] - lasted[order[0]] >= lead / 3
    if lead >= max(LEAST_LEAD, scope.nic_interval / 4, STANDS_OUT * spread) and is_alone:
        return str(groups[busy[order[0]]]), lead
    return None


def _stopped_reporting(scope: Scope, close: CloseUp, names: list[str]) -> list[str]:
    if not close.before or len(later := [*close.during, *close.after][-2:]) < 2:
        return []

    def reporting(rates: Array) -> set[str]:
        return {name for name, rate in zip(names, rates[scope.nics], strict=True) if rate >= 0}

    still = set().union(*(reporting(each.of_ports("sent")) for each in later))
    return sorted(reporting(close.before[-1].of_ports("sent")) - still)
