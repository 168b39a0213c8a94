"""Weigh the alerts that were open on a job's links while it ran."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from fabricmon.detect.alert import Alert
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.errors import count_symptoms
from fabricmon.features.explain.idle import relative_loads
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import LEAST_HELD, Traffic
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.tables import alerts

UNEVEN = 0.8  # of the load of comparable NICs
# The weight of each kind that can harm a job. Drops have clues of their own, with exact times.
# Weak light or a changed setting harms nothing until it shows as errors.
_BACK_PRESSURE = {
    "pause_storm": Weight.STALL,
    "credit_stall": Weight.STALL,
    "pfc_deadlock": Weight.STALL,
    "congestion": Weight.CROWDING,
}
_STALLS = {kind for kind, weight in _BACK_PRESSURE.items() if weight == Weight.STALL}
_WEIGHTS = _BACK_PRESSURE | {
    "link_errors": Weight.LOSS,
    "link_degraded": Weight.LOSS,
    "rail_asymmetry": Weight.UPLINK,
    "miscabled": Weight.UPLINK,
    "retries_exceeded": Weight.RESENDS,
}


def alert_clues(connection: sa.Connection, scope: Scope, traffic: Traffic) -> Iterator[Clue]:
    """Yield a clue for each alert whose cause is in the scope, or that held the job's NICs back."""
    column = alerts.c
    query = sa.select(column.body).filter_by(fabric=scope.catalog.fabric)
    query = query.where(
        column.began_at < scope.end + scope.together, column.kind != "monitoring_gap"
    )
    query = query.where(column.resolved_at.is_(None) | (column.resolved_at > scope.start))
    for alert in map(decode_alert, connection.scalars(query.order_by(column.began_at)).all()):
        links = _links_at_fault(scope, alert)
        has_victim = any(m.role == "victim" and m.device in scope.hosts for m in alert.members)
        if (links or has_victim or alert.kind in _BACK_PRESSURE) and not alert.superseded_by:
            start, end = alert.began_at, min(alert.resolved_at or scope.end, scope.end)
            text = f"{alert.summary}."
            clue = Clue(alert.fabric, alert.culprit, start, end, Weight.NONE, text, links, alert.id)
            # A stall is dated by the readings that show it, which may be slow.
            felt = replace(clue, start=start - scope.together * (alert.kind in _STALLS))
            if alert.severity != "info" and felt.start < end and felt.overlaps(*traffic.running):
                clue.weight = _weigh(connection, scope, traffic, alert, felt, has_victim)
            if (links and start < scope.end) or clue.weight:
                yield clue


def _links_at_fault(scope: Scope, alert: Alert) -> frozenset[int]:
    places = {alert.culprit, *(each.place for each in alert.members if each.role == "cause")}
    ids = [
        port.port_id
        for place in places
        for port in scope.cables.get(place.device, ())
        if place.port in (None, port.port)
    ]
    return frozenset(scope.link_of[ids].tolist()) - {0}


def _weigh(
    connection: sa.Connection,
    scope: Scope,
    traffic: Traffic,
    alert: Alert,
    clue: Clue,
    has_victim: bool,
) -> Weight:
    """Return the alert's weight if its fault showed while the job ran. Alerts outlast faults."""
    weight = _WEIGHTS.get(alert.kind, Weight.NONE)
    start, end = max(clue.start, scope.start), clue.end
    if alert.kind in _BACK_PRESSURE:
        during = traffic.during(start, end)
        was_held = traffic.most_held[during].max(initial=0) >= LEAST_HELD
        changed = any(clue.overlaps(each.earliest, each.latest) for each in traffic.changes)
        if not clue.links:
            return weight if was_held and has_victim else Weight.NONE
        return weight if was_held or changed or not traffic.busy[during].any() else Weight.NONE
    if alert.kind == "link_errors" and alert.culprit.port:
        ends = [*clue.links, *scope.peer[list(clue.links)].tolist()]
        counts = count_symptoms(connection, scope, ends, start, end)
        return weight if any(each.total() for each in counts.values()) else Weight.NONE
    if alert.kind == "rail_asymmetry" and alert.culprit.port:  # it may be about an earlier job
        loads = relative_loads(scope, traffic)[np.isin(scope.nics, list(clue.links))]
        return (
            weight
            if clue.links and (start > scope.start or (loads < UNEVEN).any())
            else Weight.NONE
        )
    return weight if clue.links else Weight.NONE
