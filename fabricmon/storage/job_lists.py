"""Keep the times for which a source's jobs are known. In a gap, jobs may have come and gone."""

from collections.abc import Iterator

import sqlalchemy as sa

from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import job_lists

Window = tuple[float, float]


def note_listed(connection: sa.Connection, source: str, start: float, end: float) -> None:
    """Note that the source's jobs are known for a window. It joins a row in which it starts."""
    columns = job_lists.c
    query = job_lists.select().where(
        columns.source == source, columns.starts_at <= start, columns.ends_at >= start
    )
    joined = connection.execute(query.order_by(columns.starts_at)).first()
    row = {"source": source, "starts_at": joined.starts_at if joined else start, "ends_at": end}
    upsert(connection, job_lists, [row])


def find_gaps(connection: sa.Connection, source: str, start: float, end: float) -> Iterator[Window]:
    """Yield the parts of a window for which the source's jobs are not known, oldest first."""
    columns = job_lists.c
    query = sa.select(columns.starts_at, columns.ends_at).order_by(columns.starts_at)
    query = query.where(columns.source == source, columns.ends_at > start, columns.starts_at < end)
    for first, last in connection.execute(query).all():
        if first > start:
            yield start, first
        start = max(start, last)
    if start < end:
        yield start, end


def first_listed(connection: sa.Connection, source: str) -> float | None:
    query = sa.select(sa.func.min(job_lists.c.starts_at)).filter_by(source=source)
    first: float | None = connection.scalar(query)
    return first


def forget_listed(connection: sa.Connection, before: float) -> None:
    """Make the time before this a gap, since its jobs are no longer kept."""
    columns = job_lists.c
    older = job_lists.select().where(columns.starts_at < before, columns.ends_at > before)
    older = older.order_by(columns.ends_at)
    cut = {row.source: row._asdict() | {"starts_at": before} for row in connection.execute(older)}
    connection.execute(job_lists.delete().where(columns.starts_at < before))
    upsert(connection, job_lists, list(cut.values()))
