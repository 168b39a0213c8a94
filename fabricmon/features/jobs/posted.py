"""Job maps that a site posts to the API. The database carries them to every hub."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from fabricmon.features.jobs.jobs import JobMap, RunningJob
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import job_maps

MAX_SOURCES = 32


def save_map(connection: sa.Connection, source: str, job_map: JobMap) -> bool:
    """Return False if there is no room for another source."""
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
    """Those that are newer than the ones held."""
    posts = sa.select(job_maps.c.source, job_maps.c.posted_at)
    maps = {}
    for source, time in connection.execute(posts.where(job_maps.c.valid_until >= valid_at)).all():
        if source not in held or time > held[source].read_at:
            for row in connection.execute(job_maps.select().where(job_maps.c.source == source)):
                jobs = msgspec.json.decode(row.jobs, type=list[RunningJob])
                maps[source] = JobMap(jobs, row.posted_at, row.valid_until)
    return maps
