"""Audit the fabrics of a running engine. Only copying them takes the event loop's time."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import numpy as np
import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import BaseModel, Field

from fabricmon.fabric.health.errors import link_errors
from fabricmon.fabric.plans.cable_list import write_table
from fabricmon.fabric.plans.loader import parse_plan
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit import burn_ins, stored_usage
from fabricmon.features.audit.benchmark_logs import BenchmarkRun, parse_log
from fabricmon.features.audit.burn_ins import BurnIn, Snapshots
from fabricmon.features.audit.cabling import plan_links
from fabricmon.features.audit.fabric_copy import copy_fabric
from fabricmon.features.audit.report import Report
from fabricmon.features.audit.runner import prepare, run_audit
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import EVERY_FABRIC, SiteIntent
from fabricmon.features.audit.usage import (
    ERROR_SIGNALS,
    CounterSnapshot,
    Usage,
    take_snapshot,
    usage_between,
)
from fabricmon.features.reports.definitions import REPORTS
from fabricmon.features.reports.report_routes import refresh
from fabricmon.fleet.hub.core import Core
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.util.ids import new_id
from fabricmon.util.selector import Selector
from fabricmon.web.params import AttachedFile

MAX_LOGS = 20_000
Name = Annotated[str, Field(min_length=1, max_length=255)]
ReadUsage = Callable[[Fabric, list[CounterSnapshot], float, sa.Connection], Usage | None]
"""Reads the usage of a fabric's copy, given its latest counters and the time."""
_FOR_PROGRESS = (*ERROR_SIGNALS, "tx_bytes", "rx_bytes")


class AuditOptions(BaseModel, extra="forbid"):
    """What a caller sets for one audit."""

    criteria: AuditSettings | None = Field(None, description="In place of the config's `audit`")
    plan: AttachedFile | None = Field(None, description="In place of the config's plan")
    logs: list[AttachedFile] = Field([], max_length=MAX_LOGS, description="Benchmark logs")


@dataclass
class Progress:
    ports: int = 0  # whose counters are known since the start
    loaded_ports: int = 0
    drops: int = 0
    errors: int = 0
    alerts: int = 0  # firing, and opened since the start
    interval: float = 0.0  # between the readings of most ports


@dataclass
class LiveAudits:
    core: Core
    site: SiteIntent = field(default_factory=lambda: SiteIntent(AuditSettings()))
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    _latest_snapshots: tuple[str, Snapshots] = field(default_factory=lambda: ("", {}))

    def _fabrics(self, name: str | None) -> list[Fabric]:
        if not self.core.active:
            raise HTTPException(503, "this hub is starting, or is a standby")
        wanted = Selector(name)
        found = [fabric for fabric in self.core.engine.fabrics if wanted.allows(fabric.name)]
        if name and not found:
            raise HTTPException(404, f"this hub has no fabric {name}")
        return sorted(found, key=lambda fabric: fabric.name)

    async def cabling(self, fabric: str | None) -> tuple[str, list[str]]:
        """Return the cabling as a plan in CSV, and the warnings about it."""
        async with self._one_at_a_time:
            copies = [await copy_fabric(each) for each in self._fabrics(fabric)]
            return await self.core.heavy_compute(partial(self._as_plan, copies, self.core.clock()))

    def _as_plan(self, fabrics: list[Fabric], now: float) -> tuple[str, list[str]]:
        settings = self.core.engine.settings
        links, warnings = plan_links(prepare(f, now, None, self.site, settings) for f in fabrics)
        return write_table(links), warnings

    async def audit(
        self, options: AuditOptions, fabric: str | None, start: float | None, end: float | None
    ) -> Report:
        def usage(
            copy: Fabric, counters: list[CounterSnapshot], now: float, connection: sa.Connection
        ) -> Usage | None:
            until = now if end is None else min(end, now)
            usual = until - (options.criteria or self.site.criteria).window
            first = stored_usage.first_watched(connection, copy.name) or usual
            since = max(usual, first) if start is None else start
            return stored_usage.load_usage(connection, copy, counters, (since, until), now)

        return await self._run(options, self._fabrics(fabric), usage, None)

    async def _run(
        self, options: AuditOptions, fabrics: list[Fabric], usage: ReadUsage, title: str | None
    ) -> Report:
        async with self._one_at_a_time:
            site, settings = self.site, self.core.engine.settings
            site = replace(site, criteria=options.criteria or site.criteria)
            if options.plan:
                parse = partial(parse_plan, options.plan.text, options.plan.name)
                site = replace(site, plans={EVERY_FABRIC: await self.core.heavy_compute(parse)})
            runs = await self.core.heavy_compute(partial(_parse_logs, options.logs))
            await refresh(self.core, REPORTS)
            now, copies = self.core.clock(), []
            for live in fabrics:
                copy = await copy_fabric(live)
                counters = take_snapshot(live, self.site.criteria.signals)
                read = partial(usage, copy, counters, now)
                copies.append((copy, await self.core.heavy_query(read)))

            def judge() -> Report:
                subjects = [prepare(copy, now, its, site, settings) for copy, its in copies]
                sources = ["the daemon", *(log.name for log in options.logs)]
                return run_audit(
                    subjects, runs, site.criteria, now=now, sources=sources, title=title
                )

            return await self.core.heavy_compute(judge)

    async def start(self, name: str, fabric: str | None, by: str) -> BurnIn:
        now, signals = self.core.clock(), self.site.criteria.signals
        snapshots = {each.name: take_snapshot(each, signals, now) for each in self._fabrics(fabric)}
        if not any(len(snapshot["ids"]) for its in snapshots.values() for snapshot in its):
            raise HTTPException(
                409, "no port's counters are being read, so there is nothing to burn in"
            )
        new = BurnIn(new_id(now), name, now, by)
        await self.core.query(lambda connection: burn_ins.start(connection, new, snapshots))
        return new

    async def _snapshots(self, burn_in: BurnIn) -> tuple[Snapshots, list[Fabric]]:
        if self._latest_snapshots[0] != burn_in.id:
            stored = await self.core.query(lambda c: burn_ins.snapshots_of(c, burn_in.id))
            self._latest_snapshots = burn_in.id, stored
        snapshots = self._latest_snapshots[1]
        return snapshots, [fabric for fabric in self._fabrics(None) if fabric.name in snapshots]

    async def progress(self, burn_in: BurnIn) -> Progress | None:
        """Return the progress of a burn-in, or None if this hub has none of its fabrics."""
        snapshots, fabrics = await self._snapshots(burn_in)
        progress, window = Progress(), (burn_in.started_at, self.core.clock())
        for fabric in fabrics:
            last, table = take_snapshot(fabric, _FOR_PROGRESS), fabric.table
            watched = table.interval[table.fresh_until >= window[1]]
            if len(watched):
                progress.interval = max(progress.interval, float(np.median(watched)))
            if usage := usage_between(snapshots[fabric.name], last, table.id, *window):
                _count(progress, fabric, usage, self.site.criteria.link_health.least_load)
        firing = (alert for alert in self.core.engine.firing if alert.fabric in snapshots)
        progress.alerts = sum(alert.opened_at >= burn_in.started_at for alert in firing)
        return progress if fabrics else None

    async def end(self, burn_in: BurnIn, options: AuditOptions, by: str) -> Report:
        if burn_in.ended_at is not None:
            raise HTTPException(409, f"burn-in {burn_in.id} has ended")
        snapshots, fabrics = await self._snapshots(burn_in)
        if absent := sorted(snapshots.keys() - {fabric.name for fabric in fabrics}):
            raise HTTPException(409, f"fabric {absent[0]} is on another hub; end the burn-in there")

        def usage(
            copy: Fabric, counters: list[CounterSnapshot], now: float, connection: sa.Connection
        ) -> Usage | None:
            first = snapshots[copy.name]
            found = usage_between(first, counters, copy.table.id, burn_in.started_at, now)
            return found and stored_usage.without_gaps(connection, copy, found)

        report, now = await self._run(options, fabrics, usage, burn_in.name), self.core.clock()
        await self.core.query(lambda c: burn_ins.end(c, burn_in.id, by, now, report))
        self._latest_snapshots = "", {}
        return report


def _parse_logs(logs: list[AttachedFile]) -> list[BenchmarkRun]:
    runs = []
    for log in logs:
        check_cancelled()
        runs += parse_log(log.text, log.name)
    return runs


def _count(progress: Progress, fabric: Fabric, usage: Usage, least_load: float) -> None:
    table = fabric.table
    up = table.seen_up & table.is_cable & (usage.seconds > 0)
    rate = 8 * np.fmax(usage.rate("tx_bytes"), usage.rate("rx_bytes"))
    progress.ports += int(up.sum())
    progress.loaded_ports += int((up & (rate >= least_load * table.speed_bps)).sum())
    drops = np.nan_to_num(usage.total("link_downs"))
    # Both ends count a drop, so the link's higher count is taken once.
    once = (table.peer == 0) | (np.arange(len(drops)) < table.peer)
    progress.drops += int(np.maximum(drops, drops[table.peer])[once].sum())
    progress.errors += int(np.nansum(link_errors(fabric, np.arange(len(drops)), usage.total)))
