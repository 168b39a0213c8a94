"""The daemon's component for jobs: it polls schedulers, counts impact and judges hosts."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.active import Update
from fabricmon.detect.alert import Alert, Impact
from fabricmon.features.jobs.backfill import SOURCE, Backfill
from fabricmon.features.jobs.drained import DrainedHosts
from fabricmon.features.jobs.impact import ImpactCounter
from fabricmon.features.jobs.job_maps import JobMap, SchedulerError, load_maps, save_map
from fabricmon.features.jobs.routes.hosts import host_routes
from fabricmon.features.jobs.routes.jobs import job_routes
from fabricmon.features.jobs.schedulers import ListJobs, drained_lists, find_job, schedulers
from fabricmon.features.jobs.settings import JobsConfig
from fabricmon.features.jobs.verdicts import Verdicts, fleet_size
from fabricmon.features.oncall.component import OnCall
from fabricmon.features.oncall.silence_matcher import SilenceMatcher
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.model.errors import InputError
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.jobs import JobRun, confine_runs, forget_runs, read_job, record_list
from fabricmon.util.metrics import metric_family

log = logging.getLogger(__name__)

TRUSTED_POLLS = 3  # a scheduler's last answer stands for so many intervals
MAX_JOB_HOSTS = 20_000  # series in a scrape


class Jobs(Component[JobsConfig]):
    label = "Scheduling"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._impact = ImpactCounter()
        core.engine.impact_of = self._impact_of
        self._drained = DrainedHosts(core.clock)
        core.engine.is_drained = self._is_drained
        self._backfill = Backfill(core)
        self._errors: dict[str, str] = {}
        self._verdicts: Verdicts | None = None
        self._fleet: tuple[list[int], int] = ([], 0)  # the fabrics' layouts, and the size then
        self._windows: list[SilenceMatcher] = []  # the maintenance windows behind the verdicts
        self._planned: set[str] = set()  # the hosts whose faults they cover
        self._planned_until: dict[str, float] = {}

    def routers(self) -> Sequence[APIRouter]:
        return [
            host_routes(self.verdicts, self.core.clock),
            job_routes(
                self._impact.maps, self._errors, self._post, self.core.query, self.core.clock
            ),
        ]

    def restore(self, connection: sa.Connection) -> None:
        # A map that ran out while the daemon was stopped may still add GPU-hours.
        self._impact.maps.update(load_maps(connection, {}, valid_at=0))
        for alert in self.core.engine.firing:
            self._impact.resume(alert)

    def verdicts(self) -> Verdicts | None:
        """Return the verdicts, or None if not ready. They are cached, as every host may ask."""
        engine = self.core.engine
        if not (self.core.active and self.core.ready):
            return None
        layouts = [fabric.layout for fabric in engine.fabrics]
        if layouts != self._fleet[0]:
            self._fleet, self._verdicts = (layouts, fleet_size(engine.fabrics)), None
        matchers = self.core.component(OnCall).manager.muting.matchers.values()
        windows = [each for each in matchers if each.silence.maintenance]
        if self._verdicts is None or windows != self._windows:
            self._windows = windows
            self._verdicts = self._judge_hosts()
        return self._verdicts

    def _judge_hosts(self) -> Verdicts:
        engine, drain = self.core.engine, self.config.impact.drain
        self._planned_until |= dict.fromkeys(self._planned, self.core.clock())
        found = Verdicts(engine, self._windows, self._fleet[1], drain, self._planned_until)
        self._planned = {each.host for each in found.candidates if each.planned}
        self._planned_until = {
            each.host: self._planned_until[each.host]
            for each in found.candidates
            if each.host in self._planned_until
        }
        return found

    def evaluated(self, updates: list[Update]) -> None:
        if updates:
            self._verdicts = None

    def _impact_of(self, alert: Alert, now: float) -> Impact | None:
        with self.core.guard(self.label, "evaluated"):  # an error here must cost no page
            return self._impact.settle(alert, now)
        return alert.impact

    def _is_drained(self, host: str) -> bool:
        # Until the schedulers have been asked, a start would raise a ticket for each repair.
        waiting = not self._drained.asked and bool(drained_lists(self.config.impact))
        return waiting or host in self._drained

    def reconfigure(self, before: JobsConfig) -> None:
        self._verdicts = None
        for name in schedulers(before.impact).keys() - schedulers(self.config.impact).keys():
            self._impact.maps.pop(name, None)
            self._errors.pop(name, None)

    async def run(self) -> None:
        while True:
            await self.poll()
            await asyncio.sleep(self.config.impact.interval)

    async def poll(self) -> None:
        polls = (self._poll(*each) for each in schedulers(self.config.impact).items())
        drained = self._drained.poll(drained_lists(self.config.impact))
        await asyncio.gather(self._load_posted(), drained, *polls)

    async def _poll(self, name: str, list_jobs: ListJobs) -> None:
        settings = self.config.impact
        try:
            jobs = await list_jobs()
        except SchedulerError as error:
            if str(error) != self._errors.get(name):
                log.warning("Cannot learn the running jobs from %s: %s", name, error)
            self._errors[name] = str(error)
            return
        self._errors.pop(name, None)
        now = self.core.clock()
        trusted_seconds = TRUSTED_POLLS * settings.interval + settings.timeout
        job_map = await asyncio.to_thread(JobMap, jobs, now, now + trusted_seconds)
        self._take(name, job_map)
        with suppress(sa.exc.SQLAlchemyError):  # the store reports that the database is away
            await self._remember(name, job_map)
            if name == SOURCE:
                await self._backfill.step(settings, trusted_seconds)

    async def _remember(self, source: str, job_map: JobMap) -> None:
        def write(connection: sa.Connection) -> None:
            record_list(connection, source, job_map.listed, job_map.read_at, job_map.valid_until)
            forget_runs(connection, job_map.read_at - self.config.history.retention)

        await self.core.query(write)

    async def find_job(self, id: str, within: Confinement) -> list[JobRun]:
        """Return the runs of a job that lie within a confinement."""
        # Slurm's error would tell a job that is unknown from one that is another's.
        with suppress(*([InputError] if within else [])):
            runs = await self._find_job(id)
            return await self.core.query(lambda connection: confine_runs(connection, runs, within))
        return []

    async def _find_job(self, id: str) -> list[JobRun]:
        """Return a job's runs. Slurm is asked too, unless the history knows how the job ended."""
        now = self.core.clock()
        runs = await self.core.query(lambda connection: read_job(connection, now, id))
        if runs and runs[-1].outcome:
            return runs
        with suppress(*([InputError] if runs else [])):
            return await find_job(self.config.impact, id) or runs
        return runs

    async def _load_posted(self) -> None:
        """Load the job maps that were posted to other hubs."""
        held, now = dict(self._impact.maps), self.core.clock()
        try:
            maps = await self.core.query(lambda connection: load_maps(connection, held, now))
        except sa.exc.SQLAlchemyError:
            return  # the store reports that the database is away
        for source, job_map in maps.items():
            self._take(source, job_map)

    async def _post(self, source: str, job_map: JobMap) -> bool:
        saved = await self.core.query(lambda connection: save_map(connection, source, job_map))
        if saved:
            self._take(source, job_map)
            await self._remember(source, job_map)
        return saved

    def _take(self, source: str, job_map: JobMap) -> None:
        """Replace a source's job map. The jobs that have just ended get their hours first."""
        now, maps = self.core.clock(), self._impact.maps
        if source in maps and job_map.read_at < maps[source].read_at:
            return
        self._update_impact(now)
        for name in [name for name, held in maps.items() if held.valid_until < now]:
            del maps[name]
        maps[source] = job_map
        self._update_impact(now)

    def _update_impact(self, now: float) -> None:
        """Store the impact now, since an alert may go a long time without an update."""
        if self.core.active:
            self.core.history.alerts.add(self.core.engine.update_impact(now))

    def metrics(self) -> list[Metric]:
        maps, found = self._impact.maps, self.verdicts()
        up = [
            ({"source": name}, int(name in maps and name not in self._errors))
            for name in schedulers(self.config.impact)
        ]
        counts = [("listed", len(found.listed)), ("withheld", len(found.withheld))] if found else []
        return [
            metric_family(
                "fabricmon_scheduler_up", "Whether the latest poll of a scheduler succeeded", up
            ),
            metric_family(
                "fabricmon_drain_hosts",
                "Hosts worth draining: those listed, and those that the limit withholds",
                [({"state": state}, count) for state, count in counts],
            ),
            metric_family(
                "fabricmon_job_host",
                "1 for each host of each running job, by the name that the fabric gives it",
                [(labels, 1) for labels in self._job_hosts()],
            ),
        ]

    def _job_hosts(self) -> list[dict[str, str]]:
        maps = [
            held for held in self._impact.maps.values() if self.core.clock() <= held.valid_until
        ]
        placed = (
            (fabric.name, device.name, run.job.id, run.job.tenant)
            for held in maps
            for run in held.runs
            for fabric in self.core.engine.fabrics
            for device in filter(None, map(fabric.ports.find_device, run.hosts))
        )
        names = ("fabric", "device", "job_id", "tenant")
        distinct = dict.fromkeys(islice(placed, MAX_JOB_HOSTS if self.core.active else 0))
        return [dict(zip(names, values, strict=True)) for values in distinct]
