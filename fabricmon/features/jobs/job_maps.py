"""Job maps: the jobs that one source says are running, and on which hosts.

Those that a site posts to the API are stored, so that the database carries them to every hub.
"""

from collections.abc import Iterable, Mapping

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from fabricmon.detect.alert import Job
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import job_maps
from fabricmon.util.name_keys import device_key, is_same_device, short_name

MAX_NAME_LENGTH = 255
MAX_SOURCES = 32


class SchedulerError(Exception):
    """A scheduler gave no list of jobs. The message says why, for an operator."""


class RunningJob(Struct, kw_only=True):
    job: Job
    hosts: list[str]
    started_at: float | None = None


def make_job(id: str, name: str, tenant: str, gpus: float) -> Job:
    """Make a job whose names can be stored. Users choose them, and PostgreSQL refuses a NUL."""
    id, name, tenant = (text[:MAX_NAME_LENGTH].replace("\0", "") for text in (id, name, tenant))
    return Job(id=id, name=name, tenant=tenant, gpus=gpus)


class HostIndex(dict[str, list[tuple[str, int]]]):
    """Finds what belongs to a host, by its short or full name."""

    def add(self, host: str, number: int) -> None:
        self.setdefault(short_name(device_key(host)), []).append((host, number))

    def find(self, host: str) -> list[int]:
        namesakes = self.get(short_name(device_key(host)), ())
        return [n for known, n in namesakes if known == host or is_same_device(known, host)]


class JobMap:
    """One source's running jobs, by host. It never changes, so another thread may build it."""

    def __init__(self, jobs: list[RunningJob], read_at: float, valid_until: float) -> None:
        self.jobs, self.read_at, self.valid_until = jobs, read_at, valid_until
        self._index = HostIndex()
        for number, running in enumerate(jobs):
            for host in running.hosts:
                self._index.add(host, number)

    def on(self, hosts: Iterable[str]) -> list[RunningJob]:
        numbers = {number for host in hosts for number in self._index.find(host)}
        return [self.jobs[number] for number in sorted(numbers)]


def save_map(connection: sa.Connection, source: str, job_map: JobMap) -> bool:
    """Store a posted map. Return False if there is no room for another source."""
    connection.execute(job_maps.delete().where(job_maps.c.valid_until < job_map.read_at))
    others = sa.select(sa.func.count()).select_from(job_maps).where(job_maps.c.source != source)
    if connection.execute(others).scalar_one() >= MAX_SOURCES:
        return False
    row = {"source": source, "posted_at": job_map.read_at, "valid_until": job_map.valid_until}
    upsert(connection, job_maps, [row | {"jobs": msgspec.json.encode(job_map.jobs).decode()}])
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
                jobs = msgspec.json.decode(row.jobs, type=list[RunningJob])
                maps[source] = JobMap(jobs, row.posted_at, row.valid_until)
    return maps
