"""The schedulers that the config names."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from fabricmon.features.jobs import kubernetes, slurm
from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.settings import ImpactSettings
from fabricmon.model.errors import InputError
from fabricmon.storage.jobs import JobRun

T = TypeVar("T")
ListJobs = Callable[[], Awaitable[list[JobRun]]]
ListHosts = Callable[[], Awaitable[list[str]]]


def schedulers(settings: ImpactSettings) -> dict[str, ListJobs]:
    """Return each scheduler's poll by name. One that fails or is slow raises `SchedulerError`."""
    named: dict[str, ListJobs] = {}
    if settings.slurm:
        named["slurm"] = partial(slurm.list_jobs, settings.slurm)
    if settings.kubernetes:
        named["kubernetes"] = partial(kubernetes.list_jobs, settings.kubernetes)
    return {name: partial(_in_time, each, settings.timeout) for name, each in named.items()}


def drained_lists(settings: ImpactSettings) -> dict[str, ListHosts]:
    """Return each scheduler's poll for the hosts that were taken out of service on purpose."""
    named: dict[str, ListHosts] = {}
    if settings.slurm:
        named["slurm"] = partial(slurm.list_drained, settings.slurm)
    if settings.kubernetes:
        named["kubernetes"] = partial(kubernetes.list_cordoned, settings.kubernetes)
    return {name: partial(_in_time, each, settings.timeout) for name, each in named.items()}


async def find_job(settings: ImpactSettings, id: str) -> list[JobRun]:
    """Ask Slurm for the runs of one job, however old. Kubernetes keeps no such record."""
    if not settings.slurm:
        return []
    try:
        return await _in_time(partial(slurm.find_job, settings.slurm, id), settings.timeout)
    except SchedulerError as error:
        raise InputError(f"job: no job {id[:64]!r} is remembered, and {error}") from None


async def list_accounted(settings: ImpactSettings, start: float, end: float) -> list[JobRun]:
    """Ask Slurm for the runs of a window in the past."""
    if not settings.slurm:
        raise SchedulerError("Slurm is no longer in the config")
    asking = partial(slurm.list_accounted, settings.slurm, start, end)
    return await _in_time(asking, settings.timeout)


async def _in_time(poll: Callable[[], Awaitable[T]], seconds: float) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await poll()
    except TimeoutError:
        raise SchedulerError(f"no answer within {seconds:g} s") from None
