"""Job maps: the jobs that one source says are running, and on which hosts.

Those that a site posts to the API are stored, so that the database carries them to every hub.
"""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from fabricmon.detect.alert import Job
from fabricmon.storage.jobs import JobRun, Placements
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import job_maps

MAX_NAME_LENGTH = 255
MAX_SOURCES = 32


class SchedulerError(Exception):
    """A scheduler gave no list of jobs. The message says why, for an operator."""


def make_job(id: str, name: str, tenant: str, gpus: float) -> Job:
    """Make a job whose names can be stored. Users choose them, and PostgreSQL refuses a NUL."""
    id, name, tenant = (text[:MAX_NAME_LENGTH].replace("\0", "") for text in (id, name, tenant))
    return Job(id=id, name=name, tenant=tenant, gpus=gpus)


class JobMap(Placements):
    """One source's running jobs. `listed` also has those that it says have ended."""

    def __init__(self, listed: list[JobRun], read_at: float, valid_until: float) -> None:
        super().__init__([run for run in listed if run.ended_at is None])
        self.listed, self.read_at, self.valid_until = listed, read_at, valid_until


def save_map(connection: sa.Connection, source: str, job_map: JobMap) -> bool:
    """Store a posted map. Return False if there is no room for another source."""
    connection.execute(job_maps.delete().where(job_maps.c.valid_until < job_map.read_at))
    others = sa.select(sa.func.count()).select_from(job_maps).where(job_maps.c.source != source)
    if connection.execute(others).scalar_one() >= MAX_SOURCES:
        return False
    row = {"source": source, "posted_at": job_map.read_at, "valid_until": job_map.valid_until}
    upsert(connection, job_maps, [row | {"jobs": msgspec.json.encode(job_map.runs).decode()}])
    return True


def load_maps(
    connection: sa.Connection, held: Mapping[str, JobMap], valid_at: float
) -> dict[str, JobMap]:
    """Return the stored maps that are valid at `valid_at`, and newer than those `held`."""
    posts = sa.select(job_maps.c.source, job_maps.c.posted_at)
    maps = {}
    for source, time in connection.execute(posts.where(job_maps.c.valid_until >= valid_at)).all():
        if source not in held or time > held[source].read_at:
            for row in connection.execute(job_maps.select().where(job_maps.c.source == source)):
                jobs = msgspec.json.decode(row.jobs, type=list[JobRun])
                maps[source] = JobMap(jobs, row.posted_at, row.valid_until)
    return maps
