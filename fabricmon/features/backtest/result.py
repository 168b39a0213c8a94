"""The result of a backtest, which is read from the history that it has written."""

import heapq
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from fabricmon.detect.alert import Alert, alert_json
from fabricmon.detect.engine import Engine
from fabricmon.fabric.health.limits import ERRORS
from fabricmon.features.backtest.sources import BlindRule, Sight, Source, count_sources
from fabricmon.features.reports.grouped import CLEAN_COVERAGE
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.request import ReportRequest, Row, settle
from fabricmon.model.past import Gap, Past
from fabricmon.storage import tables
from fabricmon.storage.alerts import decode_alert
from fabricmon.util.times import rfc3339

WORST_LINKS = 20


class Coverage(Struct):
    ports: int
    watched: float  # the share of the window, on average
    poorly_watched_ports: int
    saturated_ports: int  # with a counter at its ceiling, so that their errors are unknown
    first_reading: float | None


class Result(Struct, kw_only=True):
    start: float
    end: float
    alerts: list[Alert]
    worst_links: list[Row]  # rows of the error report, with the `flaps` of the flap report
    coverage: Coverage
    gaps: list[Gap]
    exporters: list[Source]
    blind_rules: list[BlindRule]
    step: float  # see `Past.step`
    weakened_rules: list[str]
    warnings: list[str]

    @property
    def pages(self) -> int:
        return sum(alert.severity == "critical" for alert in self.alerts)

    @property
    def tickets(self) -> int:
        return sum(alert.severity == "warning" for alert in self.alerts)

    @property
    def firing(self) -> int:
        return sum(alert.state == "firing" for alert in self.alerts)

    def to_json(self) -> dict[str, Any]:
        first = self.coverage.first_reading
        gaps = [
            {"from": rfc3339(g.start), "to": rfc3339(g.end), "cause": g.cause} for g in self.gaps
        ]
        coverage = {"first_reading": first and rfc3339(first), "gaps": gaps}
        return {
            "alerts": [alert_json(alert) for alert in self.alerts],
            **{"from": rfc3339(self.start), "to": rfc3339(self.end)},
            **{"pages": self.pages, "tickets": self.tickets, "worst_links": self.worst_links},
            "coverage": msgspec.to_builtins(self.coverage) | coverage,
            "exporters": msgspec.to_builtins(self.exporters),
            "blind_rules": msgspec.to_builtins(self.blind_rules),
            "resolution": {
                "step_seconds": self.step or None,
                "weakened_rules": self.weakened_rules,
            },
            "warnings": self.warnings,
        }


def read_result(connection: sa.Connection, engine: Engine, past: Past, start: float) -> Result:
    """Sum up the history from `start`, which is before `past` if the backtest has resumed."""

    def report(name: str, **shape: Any) -> Iterable[Row]:
        request = settle(connection, ReportRequest(name, start, past.end, **shape), past.end)
        return Reader(request).everything(connection)

    sight = Sight(engine)
    first = connection.scalar(sa.select(sa.func.min(tables.ports.c.first_seen)))
    return Result(
        start=start,
        end=past.end,
        alerts=_alerts(connection, engine, start, past.end),
        worst_links=_worst_links(
            report("errors", group="link"), report("flaps", group="link", status="flaps")
        ),
        coverage=_coverage(report("errors"), first),
        gaps=past.gaps,
        exporters=count_sources(engine, past.intervals),
        blind_rules=sight.blind_rules(),
        step=past.step,
        weakened_rules=sight.weakened_rules() if past.step else [],
        warnings=[f"{note.message}. {note.fix}".strip() for note in past.notes],
    )


def _alerts(connection: sa.Connection, engine: Engine, start: float, end: float) -> list[Alert]:
    column = tables.alerts.c
    within = (column.opened_at <= end) & (sa.func.coalesce(column.resolved_at, end) >= start)
    bodies = connection.scalars(sa.select(column.body).where(within).order_by(column.opened_at))
    latest = {alert.id: alert for alert in engine.firing}
    return [latest.get(alert.id, alert) for alert in map(decode_alert, bodies)]


def _worst_links(errors: Iterable[Row], flaps: Iterable[Row]) -> list[Row]:
    """Rank the links. Flaps leave out the drops of a reboot, and include those with no counter."""
    link = itemgetter("fabric", "device", "port")
    counts = {link(row): row["flaps"] for row in flaps}
    rows = (row | {"flaps": counts.get(link(row), 0)} for row in errors)
    return heapq.nlargest(WORST_LINKS, (row for row in rows if any(_badness(row))), _badness)


def _badness(row: Row) -> tuple[int, int, int]:
    """Rank a link by its flaps, then by its corrupted data, then by its other errors."""
    errors = row["errors"]
    corrupted = max(errors.get(signal, 0) for signal in ERRORS)
    return row["flaps"], corrupted, sum(errors.values()) - errors.get("link_downs", 0)


def _coverage(rows: Iterable[Row], first_reading: float | None) -> Coverage:
    ports = [(row["coverage"], bool(row["saturated"])) for row in rows if row["watched_seconds"]]
    return Coverage(
        ports=len(ports),
        watched=round(sum(share for share, _ in ports) / max(len(ports), 1), 6),
        poorly_watched_ports=sum(share < CLEAN_COVERAGE for share, _ in ports),
        saturated_ports=sum(saturated for _, saturated in ports),
        first_reading=first_reading,
    )
