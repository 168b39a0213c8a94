"""Make a tenant's report from its jobs, their hosts' links, and the alerts that touched them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.detect.alert import Alert, Role
from fabricmon.fabric.names import natural_order
from fabricmon.features.reports.definitions.flaps import MIN_SEEN_FOR_FULL_AVAILABILITY
from fabricmon.features.reports.grouped import share
from fabricmon.features.reports.intervals import NONE, Intervals
from fabricmon.features.reports.request import ReportRequest, fabric_names
from fabricmon.features.reports.tenant.document import (
    Gap,
    HostTime,
    Incident,
    TenantHost,
    TenantReport,
)
from fabricmon.features.reports.tenant.host_times import Hosts, host_states
from fabricmon.model.duration import format_duration
from fabricmon.model.errors import InputError
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.job_lists import Window, find_gaps
from fabricmon.storage.jobs import Placements, filter_runs
from fabricmon.storage.packing import unpack
from fabricmon.storage.sql import storable
from fabricmon.storage.tables import alerts, fabrics, job_runs
from fabricmon.util.hostlist import compress
from fabricmon.util.times import rfc3339, shown_time

_GRAVEST_FIRST: tuple[Role, ...] = ("cause", "victim", "exposed")


def tenant_report(
    connection: sa.Connection,
    tenant: str,
    window: tuple[float | None, float | None],
    now: float,
    within: Confinement = UNCONFINED,
) -> TenantReport:
    start, end = window[0], now if window[1] is None else min(window[1], now)
    if start is not None and start >= end:
        raise InputError("the window is empty, or has not begun")
    request = ReportRequest("flaps", confined_to=within.fabrics)
    if end == now and (read_until := _read_until(connection, request, now)) > (start or 0):
        end = read_until
    own = filter_runs(connection, (), [tenant], (start, end), within, now)
    if start is None:
        start = min((run.window[0] for run in own.runs), default=end)
    request = replace(request, start=start, end=end)
    hosts = Hosts(own.runs, start, end)
    touching = [each for each in _alerts(connection, request) if _hosts_in(each, own, start, end)]
    states = host_states(connection, request, hosts)
    harmed = _harmed(touching, hosts, end) & hosts.in_use
    parts = hosts.in_use, states.unwatched, states.down, states.planned, states.slow, harmed
    seconds = np.array([each.seconds(start, end, len(hosts.names)) for each in parts])
    rows = [
        TenantHost(host=name, **_figures(*seconds[:, number].tolist()))
        for number, name in enumerate(hosts.names)
    ]
    gaps = _job_gaps(connection, tenant, start, end)
    return TenantReport(
        made_at=rfc3339(now),
        warnings=list(_warnings(rows, gaps)),
        tenant=tenant,
        from_=rfc3339(start),
        to=rfc3339(end),
        jobs=len({run.job.id for run in own.runs}),
        gpu_hours=round(sum(r.job.gpus * r.seconds_within(start, end) for r in own.runs) / 3600, 3),
        gpu_hours_in_incidents=_gpu_hours(touching, own, start, end),
        job_gaps=[Gap(from_=rfc3339(first), to=rfc3339(last)) for first, last in gaps],
        total=HostTime(**_figures(*seconds.sum(axis=1).tolist())),
        hosts=sorted(rows, key=lambda row: natural_order(row.host)),
        incidents=[_incident(each, own, start, end) for each in touching],
    )


def _read_until(connection: sa.Connection, request: ReportRequest, now: float) -> float:
    """Return the time up to which all ports that are watched now have been read.

    Their next readings are not due yet, so the time since then is no gap.
    """
    query = sa.select(fabrics.c.watching)
    query = query.where(fabrics.c.fabric.in_(fabric_names(connection, request)))
    watches = map(unpack, connection.scalars(query))
    heard = (float(each["heard"][each["fresh_until"] >= now].min(initial=now)) for each in watches)
    return min(heard, default=now)


def _figures(
    used: float, unwatched: float, down: float, planned: float, slow: float, harmed: float
) -> dict[str, Any]:
    up = max(used - unwatched - down - planned, 0.0)
    availability, least = share(up, up + down), share(up, used - planned)
    is_guess = availability == 1 and (least or 0) < MIN_SEEN_FOR_FULL_AVAILABILITY
    return {
        "job_seconds": round(used, 3),
        "coverage": share(max(used - unwatched, 0.0), used),
        "availability": None if is_guess else availability,
        "min_availability": least,
        "down_seconds": round(down, 3),
        "planned_down_seconds": round(planned, 3),
        "degraded_seconds": round(slow, 3),
        "incident_seconds": round(harmed, 3),
    }


def _alerts(connection: sa.Connection, request: ReportRequest) -> Iterator[Alert]:
    """Yield the faults of the window that made a ticket or a page, each once."""
    column, (start, end) = alerts.c, request.window
    query = sa.select(column.body).where(
        column.fabric.in_(fabric_names(connection, request)),
        column.severity != "info",
        column.kind != "monitoring_gap",  # that shows in the coverage
        column.began_at < end,
        sa.func.coalesce(column.resolved_at, end) > start,
    )
    stored = connection.scalars(query.order_by(column.began_at).execution_options(yield_per=200))
    return (alert for alert in map(decode_alert, stored) if not alert.superseded_by)


def _open_within(alert: Alert, start: float, end: float) -> Window:
    return max(alert.began_at, start), min(alert.resolved_at or math.inf, end)


def _hosts_in(alert: Alert, own: Placements, start: float, end: float) -> list[str]:
    """Return the alert's hosts on which one of the jobs ran while it was open."""
    return [host for host in alert.hosts if own.on([host], *_open_within(alert, start, end))]


def _harmed(touching: list[Alert], hosts: Hosts, end: float) -> Intervals:
    return Intervals.of(
        (number, *_open_within(alert, 0, end))
        for alert in touching
        for device in {each.device for each in alert.members if each.role != "exposed"}
        for number in hosts.index.find(device)
    )


def _gpu_hours(touching: list[Alert], own: Placements, start: float, end: float) -> float:
    """Return the GPU-hours of the runs while any of these alerts was open on their hosts."""
    spans, runs = [], dict[int, tuple[int, float]]()  # a number and the GPUs, by identity
    for alert in touching:
        first, last = _open_within(alert, start, end)
        for run in own.on(alert.hosts, first, last):
            number, _ = runs.setdefault(id(run), (len(runs), run.job.gpus))
            spans.append((number, max(first, run.window[0]), min(last, run.window[1])))
    seconds = (Intervals.of(spans) | NONE).seconds(start, end, len(runs))
    return round(float(sum(seconds[number] * gpus for number, gpus in runs.values())) / 3600, 3)


def _incident(alert: Alert, own: Placements, start: float, end: float) -> Incident:
    hosts = set(_hosts_in(alert, own, start, end))
    roles = {each.role for each in alert.members if each.device in hosts}
    runs = own.on(hosts, *_open_within(alert, start, end))
    return Incident(
        id=alert.id,
        fabric=alert.fabric,
        kind=alert.kind,
        severity=alert.severity,
        summary=alert.summary,
        began_at=rfc3339(alert.began_at),
        resolved_at=shown_time(alert.resolved_at),
        role=min(roles, key=_GRAVEST_FIRST.index, default="exposed"),
        hosts=sorted(hosts, key=natural_order),
        jobs=list(dict.fromkeys(run.job.id for run in runs)),
        gpu_hours=_gpu_hours([alert], own, start, end),
    )


def _job_gaps(connection: sa.Connection, tenant: str, start: float, end: float) -> list[Window]:
    """Return when a source of the tenant's jobs was not read. Those of the window come first."""
    column = job_runs.c
    ever = sa.select(column.source).distinct().filter_by(tenant=storable(tenant))
    lately = ever.where(column.until > start, column.started_at < end)
    sources = connection.scalars(lately).all() or connection.scalars(ever).all()
    gaps = ((0, *gap) for source in sources for gap in find_gaps(connection, source, start, end))
    joined = Intervals.of(gaps) | NONE
    return list(zip(joined.starts.tolist(), joined.ends.tolist(), strict=True))


def _warnings(hosts: list[TenantHost], gaps: list[Window]) -> Iterator[str]:
    if gaps:
        length = format_duration(sum(last - first for first, last in gaps))
        yield (
            f"Jobs may be missing: there is no list from their scheduler for {length}, "
            f"between {rfc3339(gaps[0][0])} and {rfc3339(gaps[-1][1])}."
        )
    if unwatched := [each.host for each in hosts if each.coverage == 0]:
        yield f"These hosts were not watched at all: {compress(unwatched)[:300]}."
