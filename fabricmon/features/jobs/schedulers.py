"""The schedulers that the config names."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from fabricmon.features.jobs import kubernetes, slurm
from fabricmon.features.jobs.job_maps import RunningJob, SchedulerError
from fabricmon.features.jobs.settings import ImpactSettings

ListJobs = Callable[[], Awaitable[list[RunningJob]]]


def schedulers(settings: ImpactSettings) -> dict[str, ListJobs]:
    """Return each scheduler's poll by name. One that fails or is slow raises `SchedulerError`."""
    named: dict[str, ListJobs] = {}
    if settings.slurm:
        named["slurm"] = partial(slurm.list_jobs, settings.slurm)
    if settings.kubernetes:
        named["kubernetes"] = partial(kubernetes.list_jobs, settings.kubernetes)
    return {name: partial(_in_time, each, settings.timeout) for name, each in named.items()}


async def _in_time(list_jobs: ListJobs, seconds: float) -> list[RunningJob]:
    try:
        async with asyncio.timeout(seconds):
            return await list_jobs()
    except TimeoutError:
        raise SchedulerError(f"no list of jobs within {seconds:g} s") from None
