"""What happened in each step: unwatched time, downtime, drops, errors and other events."""

from collections.abc import Collection
from json import loads
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.health.limits import ERRORS
from fabricmon.fabric.table import Array
from fabricmon.features.console.past.scope import Measures, Scope
from fabricmon.features.reports.definitions.events import event_row
from fabricmon.features.reports.downtime import load_maintenance
from fabricmon.features.reports.intervals import NONE, Intervals
from fabricmon.features.reports.queries import among
from fabricmon.features.reports.request import Row
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.intervals import DOWN, OUTAGE
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE
from fabricmon.storage.history.ports import load_port_signals
from fabricmon.storage.tables import events, increases

DISCARDS = ("rx_discards", "tx_discards")
MAX_EVENTS = 100
_LISTED = ("down", "part_swap", "restart", "speed")


def read_states(connection: sa.Connection, scope: Scope, fresh_ids: Array, now: float) -> Measures:
    """Return the share of each step that was `watched`, and the ports that were `down` in it."""
    coverage, watching = scope.coverage, scope.catalog.watching
    # A port whose next reading is not overdue is being watched up to this moment.
    fresh = np.isin(watching["id"], fresh_ids) & np.isin(watching["id"], scope.ids)
    latest = Intervals(watching["id"], watching["heard"], np.full(len(fresh), now)).only(fresh)
    watched = coverage.watched | coverage.of_members(latest)
    stored = {DOWN: NONE, OUTAGE: NONE} | coverage.load_intervals(connection, (DOWN, OUTAGE))
    down = (coverage.of_members(stored[DOWN]) & watched) | coverage.of_members(stored[OUTAGE])
    shares, counts = [], []
    for start, end in scope.steps.windows:
        check_cancelled()
        window = start, min(end, now)
        seconds = scope.by_subject(scope.seconds(watched, window), np.add)
        shares.append(np.nan_to_num(seconds / np.maximum(scope.sizes, 1)) / (window[1] - start))
        counts.append(scope.by_subject(np.sign(scope.seconds(down, window)), np.add))
    return {"watched": np.transpose(shares), "down": np.transpose(counts)}


def has_any(connection: sa.Connection, scope: Scope, signals: Collection[str]) -> Array:
    """Return which ports have one of these counters."""
    found = np.zeros(len(scope.ports), bool)
    for has in load_port_signals(connection, scope.catalog.fabric, list(signals)).values():
        found |= np.pad(has, (0, scope.catalog.size))[scope.ids]
    return found


def read_errors(connection: sa.Connection, scope: Scope, watched: Array) -> Measures:
    """Return the `errors` and `discards` of each step. A zero that nobody saw is unknown."""
    measures = {}
    # One bad packet shows in several error counters, so a port has the highest of them.
    for name, signals, merge in (("errors", ERRORS, np.maximum), ("discards", DISCARDS, np.add)):
        positions, numbers, amounts = _increases(connection, scope, signals)
        cells, cell_of = np.unique(positions * scope.steps.size + numbers, return_inverse=True)
        merged = np.zeros(len(cells))
        merge.at(merged, cell_of, amounts)
        sums = scope.tally(*np.divmod(cells, scope.steps.size), merged)
        counting = scope.by_subject(has_any(connection, scope, signals), np.add) > 0
        measures[name] = np.where((sums > 0) | (counting[:, None] & (watched > 0)), sums, np.nan)
    return measures


def _increases(
    connection: sa.Connection, scope: Scope, signals: Collection[str]
) -> tuple[Array, Array, Array]:
    """Return the position, step and amount of each signal's increases."""
    steps, table = scope.steps, increases.c
    span = next(each for each in (DAY, HOUR, MINUTE) if steps.seconds % each == 0)
    number = ((table.start - steps.start) // steps.seconds).label("number")
    query = (
        sa.select(table.port_id, number, sa.func.sum(sa.cast(table.amount, sa.Double)))
        .where(table.fabric == scope.catalog.fabric, table.span == span)
        .where(table.start >= steps.start, table.start < steps.end)
        .where(among(table.port_id, scope.stored_ids), table.signal.in_(list(signals)))
        .group_by(table.port_id, sa.literal_column("number"), table.signal)
    )
    found = list(map(tuple, connection.execute(query)))
    ids, numbers, amounts = np.array(found, float).reshape(-1, 3).T
    own = (positions := scope.position_of(ids)) >= 0
    return positions[own], numbers[own].astype(np.intp), amounts[own]


def read_events(connection: sa.Connection, scope: Scope) -> tuple[Measures, list[Row], int]:
    """Return each step's `flaps`, `excused` drops and `swaps`, the latest events, and how many."""
    catalog, steps = scope.catalog, scope.steps
    query = sa.select(events).where(
        events.c.fabric == catalog.fabric,
        events.c.kind.in_(_LISTED),
        among(events.c.port_id, scope.stored_ids),
        events.c.time >= steps.start,
        events.c.time < steps.end,
    )
    stored = connection.execute(query.order_by(events.c.time.desc(), events.c.id)).all()
    found = [each for each in stored if each.port_id in scope.stored_ids and _is_own(scope, each)]
    positions = scope.position_of(np.array([each.port_id for each in found]))
    times = np.array([each.time for each in found])
    kinds = np.array([each.kind for each in found], str)
    drops = np.array([loads(e.detail)["count"] if e.kind == "down" else 0 for e in found], float)
    # Both ends count a drop. It is listed once, but each end of one link has its own marks.
    is_listed = _counts_drops(scope, np.bincount(positions, drops, len(scope.ports)))[positions]
    drops *= is_listed | (len(scope.subjects) > 1)
    planned = _maintenance(connection, scope).hold(positions, times)
    excused = planned | np.array([each.excused for each in found], bool)
    amounts = {"flaps": drops * ~excused, "excused": drops * excused, "swaps": kinds == "part_swap"}
    numbers = steps.number_of(times)
    counts = {name: scope.tally(positions, numbers, each) for name, each in amounts.items()}

    listed: dict[object, int] = {}
    for n in np.flatnonzero((kinds != "down") | is_listed).tolist():
        restart = scope.ports[positions[n]].device, times[n]  # each of its ports has that event
        listed.setdefault(restart if kinds[n] == "restart" else n, n)
    rows = [_row(scope, found[n], planned[n]) for n in list(listed.values())[:MAX_EVENTS]]
    return counts, rows, len(listed)


def _is_own(scope: Scope, event: Any) -> bool:
    """Return False for an event of a merged port that the surviving port has too."""
    overlap = scope.catalog.overlaps.get(event.port_id)
    return not (overlap and overlap.start <= event.time <= overlap.end)


def _far_ends(scope: Scope) -> Array:
    peers = np.array([scope.catalog.peers.get(port, 0) for port in scope.ids.tolist()], np.intp)
    return np.where(peers < scope.catalog.size, peers, 0)


def _counts_drops(scope: Scope, drops: Array) -> Array:
    """Mark each port, unless its far end is here too and saw more drops."""
    own, far = np.arange(len(drops)), scope.position_of(_far_ends(scope))
    far = np.where(far >= 0, far, own)
    return np.where(drops == drops[far], own <= far, drops > drops[far])


def _maintenance(connection: sa.Connection, scope: Scope) -> Intervals:
    by_port, of_members = load_maintenance(connection, scope.catalog)[0], scope.coverage.of_members
    return of_members(by_port) | of_members(by_port, _far_ends(scope))


def _row(scope: Scope, event: Any, planned: bool) -> Row:
    row = event_row(scope.catalog, event)
    if event.kind == "down":
        row["detail"]["planned"] = bool(planned)
    return row
