"""Audit the fabrics of a running engine. Only copying them takes the event loop's time."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import sqlalchemy as sa

from fabricmon.detect.engine import Engine
from fabricmon.fabric.health.errors import link_errors
from fabricmon.fabric.plans.cable_list import write_table
from fabricmon.fabric.plans.loader import parse_plan
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit import burn_ins, past
from fabricmon.features.audit.benchmark_logs import Run, parse_log
from fabricmon.features.audit.burn_ins import BurnIn, ConflictError, Marks, UnknownError
from fabricmon.features.audit.links import plan_links
from fabricmon.features.audit.marks import take_mark, usage_between
from fabricmon.features.audit.report import Report
from fabricmon.features.audit.running import prepare, run_audit
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import EVERY_FABRIC, Site
from fabricmon.features.audit.snapshot import copy_fabric
from fabricmon.features.audit.usage import ERROR_SIGNALS, Usage
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.util.ids import new_id
from fabricmon.util.selector import Selector

T = TypeVar("T")
_FOR_PROGRESS = (*ERROR_SIGNALS, "tx_bytes", "rx_bytes")


class Workers(Protocol):
    """Runs work off the event loop. Heavy work stops when its caller is cancelled."""

    async def query(self, work: Callable[[sa.Connection], T], /) -> T: ...
    async def heavy_query(self, work: Callable[[sa.Connection], T], /) -> T: ...
    async def heavy_compute(self, work: Callable[[], T], /) -> T: ...


@dataclass(frozen=True)
class Terms:
    """What a caller sets for one audit, in place of the config. A file is its name and text."""

    fabric: str | None = None
    criteria: AuditSettings | None = None
    plan: tuple[str, str] | None = None
    logs: list[tuple[str, str]] = field(default_factory=list)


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
    engine: Engine
    workers: Workers
    clock: Callable[[], float]
    store_all: Callable[[], Awaitable[None]]  # has the history catch up with the readings
    site: Site = field(default_factory=lambda: Site(AuditSettings()))
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    _latest_marks: tuple[str, Marks] = field(default_factory=lambda: ("", {}))

    def _fabrics(self, name: str | None) -> list[Fabric]:
        wanted = Selector(name)
        found = [fabric for fabric in self.engine.fabrics if wanted.allows(fabric.name)]
        if name and not found:
            raise UnknownError(f"this hub has no fabric {name}")
        return sorted(found, key=lambda fabric: fabric.name)

    async def cabling(self, fabric: str | None) -> tuple[str, list[str]]:
        """Return the cabling as a plan in CSV, and the warnings about it."""
        async with self._one_at_a_time:
            copies = [await copy_fabric(each) for each in self._fabrics(fabric)]
            return await self.workers.heavy_compute(partial(self._as_plan, copies, self.clock()))

    def _as_plan(self, fabrics: list[Fabric], now: float) -> tuple[str, list[str]]:
        settings = self.engine.settings
        links, warnings = plan_links(prepare(f, now, None, self.site, settings) for f in fabrics)
        return write_table(links), warnings

    async def audit(self, terms: Terms, start: float | None, end: float | None) -> Report:
        async def usage(live: Fabric, copy: Fabric, now: float) -> Usage | None:
            counters, until = take_mark(live), min(now if end is None else end, now)

            def read(connection: sa.Connection) -> Usage | None:
                usual = until - (terms.criteria or self.site.criteria).window
                first = past.first_watched(connection, copy.name) or usual
                since = max(usual, first) if start is None else start
                return past.stored_usage(connection, copy, counters, (since, until), now)

            return await self.workers.heavy_query(read)

        return await self._run(terms, self._fabrics(terms.fabric), usage, None)

    async def _run(
        self,
        terms: Terms,
        fabrics: list[Fabric],
        usage: Callable[[Fabric, Fabric, float], Awaitable[Usage | None]],
        title: str | None,
    ) -> Report:
        async with self._one_at_a_time:
            site, settings = self.site, self.engine.settings
            site = replace(site, criteria=terms.criteria or site.criteria)
            if terms.plan:
                plan = await self.workers.heavy_compute(
                    partial(parse_plan, terms.plan[1], terms.plan[0])
                )
                site = replace(site, plans={EVERY_FABRIC: plan})
            runs = await self.workers.heavy_compute(partial(_parse_logs, terms.logs))
            await self.store_all()
            now, copies = self.clock(), []
            for live in fabrics:
                copy = await copy_fabric(live)
                copies.append((copy, await usage(live, copy, now)))

            def judge() -> Report:
                subjects = [prepare(copy, now, its, site, settings) for copy, its in copies]
                sources = ["the daemon", *(name for name, _ in terms.logs)]
                return run_audit(
                    subjects, runs, site.criteria, now=now, sources=sources, title=title
                )

            return await self.workers.heavy_compute(judge)

    async def start(self, name: str, fabric: str | None, by: str) -> BurnIn:
        now = self.clock()
        marks = {each.name: take_mark(each, now) for each in self._fabrics(fabric)}
        if not any(len(mark["ids"]) for its in marks.values() for mark in its):
            raise ConflictError("no port's counters are being read, so there is nothing to burn in")
        new = BurnIn(new_id(now), name, now, by)
        await self.workers.query(lambda connection: burn_ins.start(connection, new, marks))
        return new

    async def _marks(self, burn_in: BurnIn) -> tuple[Marks, list[Fabric]]:
        if self._latest_marks[0] != burn_in.id:
            self._latest_marks = (
                burn_in.id,
                await self.workers.query(lambda c: burn_ins.marks_of(c, burn_in.id)),
            )
        marks = self._latest_marks[1]
        return marks, [fabric for fabric in self._fabrics(None) if fabric.name in marks]

    async def progress(self, burn_in: BurnIn) -> Progress | None:
        """None on a hub that has none of its fabrics."""
        marks, fabrics = await self._marks(burn_in)
        progress, window = Progress(), (burn_in.started_at, self.clock())
        for fabric in fabrics:
            last, table = take_mark(fabric, signals=_FOR_PROGRESS), fabric.table
            watched = table.interval[table.fresh_until >= window[1]]
            progress.interval = max(
                progress.interval, float(np.median(watched)) if len(watched) else 0
            )
            if usage := usage_between(marks[fabric.name], last, table.id, *window):
                _count(progress, fabric, usage, self.site.criteria.link_health.least_load)
        firing = (alert for alert in self.engine.firing if alert.fabric in marks)
        progress.alerts = sum(alert.opened_at >= burn_in.started_at for alert in firing)
        return progress if fabrics else None

    async def end(self, burn_in: BurnIn, terms: Terms, by: str) -> Report:
        if burn_in.ended_at is not None:
            raise ConflictError(f"burn-in {burn_in.id} has ended")
        marks, fabrics = await self._marks(burn_in)
        if absent := sorted(marks.keys() - {fabric.name for fabric in fabrics}):
            raise ConflictError(f"fabric {absent[0]} is on another hub; end the burn-in there")

        async def usage(live: Fabric, copy: Fabric, now: float) -> Usage | None:
            first, last = marks[live.name], take_mark(live)
            window = burn_in.started_at, now
            found = await self.workers.heavy_compute(
                lambda: usage_between(first, last, copy.table.id, *window)
            )
            return found and await self.workers.heavy_query(
                lambda c: past.without_gaps(c, copy, found)
            )

        report, now = await self._run(terms, fabrics, usage, burn_in.name), self.clock()
        await self.workers.query(
            lambda connection: burn_ins.end(connection, burn_in.id, by, now, report)
        )
        self._latest_marks = "", {}
        return report


def _parse_logs(logs: list[tuple[str, str]]) -> list[Run]:
    runs = []
    for name, text in logs:
        check_cancelled()
        runs += parse_log(text, name)
    return runs


def _count(progress: Progress, fabric: Fabric, usage: Usage, least_load: float) -> None:
    table = fabric.table
    up = table.seen_up & table.is_cable & (usage.seconds > 0)
    rate = np.fmax(usage.bits_per_second("tx_bytes"), usage.bits_per_second("rx_bytes"))
    progress.ports += int(up.sum())
    progress.loaded_ports += int((up & (rate >= least_load * table.speed_bps)).sum())
    drops = np.nan_to_num(usage.total("link_downs"))
    # Both ends count a drop, so the link's higher count is taken once.
    once = (table.peer == 0) | (np.arange(len(drops)) < table.peer)
    progress.drops += int(np.maximum(drops, drops[table.peer])[once].sum())
    progress.errors += int(np.nansum(link_errors(fabric, np.arange(len(drops)), usage.total)))
