"""Find alerts: in the database, and in memory for as long as the database is away or behind."""

import asyncio
import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

import sqlalchemy as sa

from fabricmon.detect.alert import Alert, alert_json
from fabricmon.features.console.live.holds import why_still_firing
from fabricmon.features.oncall.component import OnCall
from fabricmon.fleet.hub.core import Core
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.jobs import Placements, filter_runs
from fabricmon.storage.tables import alerts
from fabricmon.util.selector import Selector
from fabricmon.web.errors import database_away
from fabricmon.web.tenant_alerts import for_tenant

DATABASE_TIMEOUT = 5.0  # where memory can answer instead
MILLISECOND = 0.001  # times are shown cut to it, and come back as the ends of windows

_ANY = Selector(None)

Position = tuple[float, str]


@dataclass(frozen=True, kw_only=True)
class Search:
    """Filters on alerts. `matches` applies them in memory; `conditions` and `has_names` in SQL."""

    within: Confinement = UNCONFINED
    id: str | None = None
    state: str | None = None
    kinds: Collection[str] = ()
    severities: Collection[str] = ()
    fabrics: Selector = _ANY
    devices: Selector = _ANY
    shared: Collection[str] = ()  # firing alerts that name another, but find a device at fault too
    jobs: Placements | None = None
    start: float | None = None
    end: float | None = None
    before: Position | None = None
    limit: int = 1
    brief: bool = False

    def has_names(self, alert_id: str, fabric: str, at_a_device: bool) -> bool:
        """Return whether an alert passes the filters on fabrics and devices."""
        in_fabric = self.fabrics.allows(fabric) and self.within.has_fabric(fabric)
        return in_fabric and (not self.devices or at_a_device or alert_id in self.shared)

    def matches(self, alert: Alert) -> bool:
        ends = [place.device for place in (alert.culprit, alert.far_end) if place]
        resolved_at = alert.resolved_at
        return (
            self.id in (None, alert.id)
            and self.state in (None, alert.state)
            and (not self.kinds or alert.kind in self.kinds)
            and (not self.severities or alert.severity in self.severities)
            and self.has_names(alert.id, alert.fabric, self.devices.matches(*ends))
            and (self.jobs is None or self.jobs.touched_by(alert))
            and (not self.start or not resolved_at or resolved_at >= self.start + MILLISECOND)
            and (self.end is None or alert.opened_at < self.end)
            and (self.before is None or _position(alert) < self.before)
        )

    def conditions(self) -> Iterable[sa.ColumnElement[bool]]:
        column = alerts.c
        for name in ("id", "state"):
            if (value := getattr(self, name)) is not None:
                yield column[name] == value
        if self.kinds:
            yield column.kind.in_(self.kinds)
        if self.severities:
            yield column.severity.in_(self.severities)
        if self.start:
            yield column.resolved_at.is_(None) | (column.resolved_at >= self.start + MILLISECOND)
        if self.end is not None:
            yield column.opened_at < self.end
        if self.jobs and self.jobs.runs:
            starts, ends = zip(*(run.window for run in self.jobs.runs), strict=True)
            yield column.resolved_at.is_(None) | (column.resolved_at >= min(starts))
            yield column.began_at <= max(ends)
        if self.before:
            yield sa.tuple_(column.opened_at, column.id) < self.before


@dataclass(frozen=True)
class AlertResults:
    alerts: list[dict[str, Any]]  # newest first
    next: Position | None
    from_memory: bool = False


class AlertFinder:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._overdue: asyncio.Task[AlertResults] | None = None

    async def find(self, search: Search) -> AlertResults:
        if search.within.tenants:
            return await self._find_for_tenant(search)
        found, core = await self._find(search), self._core
        for alert in found.alerts:
            if why := why_still_firing(core.engine, alert["fabric"], alert["id"], core.clock()):
                alert["still_firing_because"] = why
        return found

    async def _find_for_tenant(self, search: Search) -> AlertResults:
        """Find the alerts that touched a tenant's jobs, without what on-call has said of them."""
        unsaved, now = self._unsaved(), self._core.clock()

        def read(connection: sa.Connection) -> AlertResults:
            first = sa.select(sa.func.min(alerts.c.began_at)).where(*search.conditions())
            since = min([connection.scalar(first) or now, *(each.began_at for each in unsaved)])
            own = filter_runs(connection, (), (), (since, None), search.within, now)
            found = _stored(connection, replace(search, jobs=search.jobs or own), unsaved)
            return _page(search, [for_tenant(alert, own, now) for alert in found])

        return await self._core.query(read)

    async def _find(self, search: Search) -> AlertResults:
        unsaved = self._unsaved()
        if search.devices:
            search = replace(search, shared=self._also_at_fault(search.devices))

        def read(connection: sa.Connection) -> AlertResults:
            found = _page(search, _stored(connection, search, unsaved))
            if found.alerts:
                self._annotate(connection, found.alerts)
            return found

        if search.state != "firing" and not (search.id and self._from_memory(search)):
            return await self._core.query(read)
        # A database that hangs must not collect a thread from each refresh of the page.
        if self._overdue is None or self._overdue.done():
            reading = asyncio.create_task(self._core.query(read))
            reading.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.wait([reading], timeout=DATABASE_TIMEOUT)
            if not reading.done():
                self._overdue = reading
            elif not isinstance(reading.exception(), sa.exc.SQLAlchemyError):
                return reading.result()
        found = await asyncio.to_thread(_page, search, self._from_memory(search))
        if search.id and not found.alerts:
            raise database_away()
        return replace(found, from_memory=True)

    async def placements(
        self,
        ids: list[str],
        tenants: list[str],
        window: tuple[float | None, float | None],
        within: Confinement,
    ) -> Placements | None:
        """Return the runs that the filters on jobs select, or None with no such filter."""
        if not (ids or tenants):
            return None
        return await self._core.query(lambda db: filter_runs(db, ids, tenants, window, within))

    def _also_at_fault(self, devices: Selector) -> set[str]:
        """Return the firing alerts that find one of the devices at fault beside their culprit."""
        firing = self._core.component(OnCall).manager.firing if self._core.active else {}
        return {key for key, status in firing.items() if devices.matches(*status.other_devices)}

    def _unsaved(self) -> list[Alert]:
        """Return the alerts that the database cannot take now.

        Otherwise an alert shows only once it is stored, so that a crash keeps its id.
        """
        core = self._core
        updates = core.history.alerts.uncommitted() if core.store.error else []
        return [update.alert for update in updates]

    def _annotate(self, connection: sa.Connection, shown: list[dict[str, Any]]) -> None:
        for component in self._core.components:
            with self._core.guard(component.label, "annotate", passing=sa.exc.SQLAlchemyError):
                component.annotate(connection, shown)

    def _from_memory(self, search: Search) -> list[Alert]:
        return [copy.copy(alert) for alert in self._core.engine.firing if search.matches(alert)]


def _stored(connection: sa.Connection, search: Search, unsaved: list[Alert]) -> list[Alert]:
    select = sa.select(alerts.c.id, alerts.c.body).where(*search.conditions())
    select = select.order_by(alerts.c.opened_at.desc(), alerts.c.id.desc())
    most = search.limit + 1 + len(unsaved)
    if search.fabrics or search.devices or search.jobs or search.within:
        select = select.where(alerts.c.id.in_(_matching_ids(connection, search, select, most)))
    rows = connection.execute(select.limit(most))
    newer = {alert.id for alert in unsaved}
    stored = [decode_alert(row.body) for row in rows if row.id not in newer]
    return stored + [copy.copy(alert) for alert in unsaved if search.matches(alert)]


def _matching_ids(
    connection: sa.Connection, search: Search, select: sa.Select[Any], most: int
) -> list[str]:
    """Return the first ids that pass the filters on names and jobs, which SQL can't apply."""
    column, selects, jobs = alerts.c, cache(search.devices.matches), search.jobs
    names = select.with_only_columns(
        column.id, column.fabric, column.device, column.far_device, column.shared_devices
    ).add_columns(column.body if jobs else sa.null())
    with connection.execute(names.execution_options(yield_per=1000)) as rows:
        ids = (
            alert_id
            for alert_id, fabric, *ends, shared, body in rows
            for devices in [filter(None, (*ends, *(shared or "").split("\n")))]
            if search.has_names(alert_id, fabric, any(map(selects, devices)))
            and (jobs is None or jobs.touched_by(decode_alert(body)))
        )
        return list(islice(ids, most))


def _page(search: Search, candidates: list[Alert]) -> AlertResults:
    page = sorted(candidates, key=_position, reverse=True)[: search.limit]
    for alert in page if search.brief else ():
        alert.evidence, alert.affected, alert.hosts, alert.timeline = [], [], [], []
        ends = (alert.culprit, alert.far_end)
        alert.members = [m for m in alert.members if m.role == "cause" or m.place in ends]
    following = _position(page[-1]) if len(candidates) > search.limit else None
    return AlertResults(list(map(alert_json, page)), following)


def _position(alert: Alert) -> Position:
    return alert.opened_at, alert.id
