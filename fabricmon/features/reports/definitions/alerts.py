"""The report of alerts that fired in a window: their impact, and how long they waited."""

import math
import statistics
from collections import Counter, defaultdict
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from fabricmon.detect.alert import SEVERITY_ORDER, Impact
from fabricmon.detect.registry import KINDS
from fabricmon.fabric.names import natural_order
from fabricmon.features.reports.catalog import Catalog, StoredPort
from fabricmon.features.reports.definition import (
    ChartPoint,
    Columns,
    TimeChart,
    Window,
    cell,
    label_columns,
    own_fields,
)
from fabricmon.features.reports.grouped import (
    COVERAGE_COLUMNS,
    GroupedReport,
    GroupRow,
    RowBatch,
    edges_of,
)
from fabricmon.features.reports.groups import LABELS, Group, GroupMember, labels
from fabricmon.features.reports.request import ReportRequest, Row, fabric_names
from fabricmon.model.duration import format_duration
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.tables import acknowledgements, alerts, muted_alerts
from fabricmon.util.times import shown_time

_SINGLE_ALERT_COLUMNS: Columns = {
    "Opened": cell("opened_at", lambda time: time[:19].replace("T", " ")),
    "Severity": cell("severity"),
    "Kind": cell("kind"),
    "To acknowledge": cell("seconds_to_acknowledge", format_duration),
    "To resolve": lambda row: (
        cell("seconds_to_resolve", format_duration)(row) or row["resolution"] or "firing"
    ),
    "GPU-hours": cell("gpu_hours"),
}


class AlertRow(GroupRow):
    id: str
    kind: str
    severity: str
    state: str
    summary: str
    began_at: str
    opened_at: str
    acknowledged_at: str | None
    acknowledged_by: str | None
    resolved_at: str | None
    superseded_by: str | None
    muted_by: str | None
    seconds_to_acknowledge: float | None
    seconds_to_resolve: float | None
    jobs: list[str]
    tenants: list[str]
    gpu_hours: float | None
    resolution: str | None


class AlertGroupRow(GroupRow):
    alerts: int
    info: int
    warning: int
    critical: int
    kinds: dict[str, int]
    acknowledged: int
    resolved: int
    mean_seconds_to_acknowledge: float | None
    mean_seconds_to_resolve: float | None
    jobs: list[str]
    tenants: list[str]
    gpu_hours: float | None
    resolutions: dict[str, int]


class _Body(msgspec.Struct):
    summary: str
    resolution: str | None = None
    superseded_by: str | None = None
    impact: Impact | None = None


class _Tracking(msgspec.Struct):
    port_ids: list[int] = []


class _Alert(NamedTuple):
    opened_at: float
    members: Group  # the culprit, or all ports of a device
    labels: Row
    row: Row


class Alerts(GroupedReport):
    """Lists alerts one by one, or sums them by group. A group without alerts has no row."""

    title = "Alerts"
    row_model = AlertRow | AlertGroupRow
    filters: ClassVar = {"kind": tuple(KINDS), "severity": tuple(SEVERITY_ORDER)}
    needs_ports = False
    default_group = None
    columns: ClassVar[Columns] = {
        "Alerts": cell("alerts"),
        "Critical": cell("critical"),
        "Mean to acknowledge": cell("mean_seconds_to_acknowledge", format_duration),
        "Mean to resolve": cell("mean_seconds_to_resolve", format_duration),
        "GPU-hours": cell("gpu_hours"),
    }
    chart = TimeChart("Alerts opened")

    @staticmethod
    def rank(row: Row) -> float | None:
        return float(row["alerts"] if "alerts" in row else SEVERITY_ORDER[row["severity"]])

    @classmethod
    def fields(cls, request: ReportRequest) -> list[str]:
        return own_fields(AlertGroupRow if request.group else AlertRow, GroupRow)

    @classmethod
    def table_columns(cls, request: ReportRequest) -> Columns:
        columns = cls.columns if request.group else _SINGLE_ALERT_COLUMNS
        return label_columns(request) | columns | COVERAGE_COLUMNS

    @classmethod
    def newest_data(cls, connection: sa.Connection, request: ReportRequest) -> float:
        """Return the time of the newest data, which may be an alert after the last reading."""
        newest = sa.select(sa.func.max(alerts.c.opened_at))
        if "fabric" in request.filters:
            newest = newest.where(alerts.c.fabric.in_(fabric_names(connection, request)))
        return max(super().newest_data(connection, request), connection.scalar(newest) or 0.0)

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        grouping = catalog.request.group
        grouped: dict[Any, list[_Alert]] = defaultdict(list)
        for alert in _load(connection, catalog):
            if grouping is None:
                grouped[alert.row["id"]].append(alert)
            elif not alert.row["superseded_by"]:  # it is the same fault as another
                names = ("device", "port") if grouping in ("port", "link") else LABELS[grouping][:1]
                grouped[tuple(alert.labels[name] or "" for name in names)].append(alert)
        keys = sorted(grouped, key=lambda key: [*map(natural_order, key)]) if grouping else grouped
        self._alerts = [grouped[key] for key in keys]
        self.signals = catalog.request.signals
        super().__init__(connection, catalog)

    def make_groups(self) -> list[Group]:
        return [list({m: 0 for alert in group for m in alert.members}) for group in self._alerts]

    def chart_points(self, connection: sa.Connection, buckets: list[Window]) -> list[ChartPoint]:
        faults = (each for group in self._alerts for each in group if not each.row["superseded_by"])
        # An alert that was already firing counts in the first bucket.
        opened = [max(each.opened_at, buckets[0][0]) for each in faults]
        counts, _ = np.histogram(opened, edges_of(buckets))
        return [ChartPoint(count or None) for count in counts.tolist()]

    def cursor_key(self, number: int) -> str:
        return str(self._alerts[number][0].row["id"])

    def find(self, cursor_key: str) -> int | None:
        groups = enumerate(self._alerts)
        return next((n for n, group in groups for a in group if a.row["id"] == cursor_key), None)

    def labels(self, number: int) -> Row:
        row = dict(self._alerts[number][0].labels)
        if "places" in row:
            row["places"] = sorted({p for a in self._alerts[number] for p in a.labels["places"]})
        return row

    def shows(self, row: Row) -> bool:
        return bool(row.get("alerts", True))

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        super().figures(connection, batch)
        # An alert that was already firing counts in the first bucket.
        start, end = batch.window
        start = -math.inf if start == self.request.window[0] else start
        for number, row in batch.rows.items():
            group = [each.row for each in self._alerts[number] if start <= each.opened_at < end]
            row.update(_summed(group) if self.request.group else group[0])


def _summed(group: list[Row]) -> Row:
    def known(field: str) -> list[float]:
        return [row[field] for row in group if row[field] is not None]

    def mean(field: str) -> float | None:
        return round(statistics.fmean(values), 3) if (values := known(field)) else None

    resolutions = Counter(row["resolution"] for row in group if row["resolution"])
    return {
        "alerts": len(group),
        **{level: sum(row["severity"] == level for row in group) for level in SEVERITY_ORDER},
        "kinds": dict(Counter(row["kind"] for row in group)),
        "acknowledged": len(known("seconds_to_acknowledge")),
        "resolved": resolutions.total(),
        "resolutions": dict(resolutions),
        "mean_seconds_to_acknowledge": mean("seconds_to_acknowledge"),
        "mean_seconds_to_resolve": mean("seconds_to_resolve"),
        "jobs": sorted({job for row in group for job in row["jobs"]}),
        "tenants": sorted({tenant for row in group for tenant in row["tenants"]}),
        "gpu_hours": round(sum(known("gpu_hours")), 3) if known("gpu_hours") else None,
    }


def _load(connection: sa.Connection, catalog: Catalog) -> list[_Alert]:
    request, (start, end) = catalog.request, catalog.request.window
    acked, muted = acknowledgements.c, muted_alerts.c
    wanted = [
        alerts.c[name].in_(values)
        for name in ("kind", "severity")
        if (values := request.filters.get(name))
    ]
    query = (
        sa.select(alerts, acked.time, acked.actor, muted.reason)
        .where(alerts.c.fabric == catalog.fabric, *wanted)
        .outerjoin(acknowledgements, acked.alert_id == alerts.c.id)
        .outerjoin(muted_alerts, muted.alert_id == alerts.c.id)
        .where(alerts.c.opened_at < end, sa.func.coalesce(alerts.c.resolved_at, end) >= start)
        .order_by(alerts.c.opened_at, alerts.c.id)
    )
    devices: dict[str, list[StoredPort]] = defaultdict(list)
    for port in catalog.ports.values():
        devices[port.device].append(port)
    found = []
    for stored in connection.execute(query.execution_options(yield_per=200)):
        if catalog.jobs and not catalog.jobs.touched_by(decode_alert(stored.body)):
            continue
        if placed := _place(catalog, stored, devices.get(stored.device, [])):
            found.append(_Alert(stored.opened_at, *placed, _single(stored)))
    return found


def _place(catalog: Catalog, stored: Any, device: list[StoredPort]) -> tuple[Group, Row] | None:
    """Return the ports that an alert is about and its labels, or None if it is filtered out."""
    request, culprit = catalog.request, _culprit(catalog, stored, device)
    shared = _is_shared_by(stored, request)
    if culprit is None:
        named = shared or request.selects("device", stored.device)
        named &= request.selects("port", stored.port)
        if not named or request.filters.keys() & {"rail", "serial"}:
            return None
        known = {"device": stored.device, "port": stored.port, "places": [stored.device]}
        row = {"fabric": catalog.fabric} | {
            n: known.get(n) for n in LABELS[request.group or "port"]
        }
        return [GroupMember(port) for port in device if stored.port is None], row

    known_ends = filter(None, (culprit, catalog.peer(culprit)))
    ends = [GroupMember(port, catalog.part_at(port, stored.began_at)) for port in known_ends]
    has_serial = any(request.selects("serial", port.modules[part]) for port, part in ends)
    if not (has_serial and (shared or any(catalog.has_names(port) for port, _ in ends))):
        return None
    if request.group == "link":
        ends.sort(
            key=lambda end: (not end.port.on_host, natural_order(end.port.device), end.port.port)
        )
    members = ends if request.group == "link" else ends[:1]
    row = labels(catalog, members)
    return members if request.group == "serial" else [GroupMember(port) for port, _ in members], row


def _is_shared_by(stored: Any, request: ReportRequest) -> bool:
    """Return whether the request names a whole device that was one of several at fault."""
    if request.filters.keys() & {"device", "port", "rail"} != {"device"}:
        return False
    names = filter(None, (stored.shared_devices or "").split("\n"))
    return any(request.selects("device", name) for name in names)


def _culprit(catalog: Catalog, stored: Any, device: list[StoredPort]) -> StoredPort | None:
    """Find the alert's culprit by its name, or by its id if the port has been renamed since."""
    if stored.port is None:
        return None
    ids = msgspec.json.decode(stored.tracking, type=_Tracking).port_ids
    at_fault = [port for number in ids if (port := catalog.ports.get(catalog.survivor(number)))]
    place = stored.device, stored.port
    named = [port for port in (*at_fault, *device) if (port.device, port.port) == place]
    return next(iter(named or at_fault), None)


def _single(stored: Any) -> Row:
    body = msgspec.json.decode(stored.body, type=_Body)
    impact = body.impact or Impact()

    def waited(time: float | None) -> float | None:
        return None if time is None else round(max(time - stored.opened_at, 0.0), 3)

    return {name: getattr(stored, name) for name in ("id", "kind", "severity", "state")} | {
        "summary": body.summary,
        "began_at": shown_time(stored.began_at),
        "opened_at": shown_time(stored.opened_at),
        "acknowledged_at": shown_time(stored.time),
        "acknowledged_by": stored.actor,
        "resolved_at": shown_time(stored.resolved_at),
        "resolution": body.resolution,
        "superseded_by": body.superseded_by,
        "muted_by": stored.reason,
        "seconds_to_acknowledge": waited(stored.time),
        "seconds_to_resolve": waited(stored.resolved_at) if body.resolution == "mended" else None,
        "jobs": [job.id for job in impact.jobs],
        "tenants": impact.tenants,
        "gpu_hours": round(impact.gpu_hours, 3) if body.impact else None,
    }
