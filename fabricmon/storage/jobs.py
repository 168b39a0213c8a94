"""Remember which jobs ran, on which hosts, and how they ended."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from msgspec import Struct, structs

from fabricmon.detect.alert import Alert, Job
from fabricmon.model.errors import InputError
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.job_lists import forget_listed, note_listed
from fabricmon.storage.sql import replacing, storable, upsert
from fabricmon.storage.tables import job_runs, ports
from fabricmon.util.group_by import group_by
from fabricmon.util.name_keys import HostIndex

RESIZED = "resized"  # the outcome of a run whose job went on with more or fewer GPUs


class JobRun(Struct, kw_only=True, omit_defaults=True):
    """One run of a job. A job that is requeued or resized has several."""

    job: Job
    hosts: list[str]
    started_at: float | None = None  # None if the source does not say
    ended_at: float | None = None  # None while it runs
    outcome: str = ""  # in the scheduler's word, such as `completed`, `failed` or `timeout`

    @property
    def window(self) -> tuple[float, float]:
        return self.started_at or 0.0, math.inf if self.ended_at is None else self.ended_at

    def seconds_within(self, start: float, end: float) -> float:
        return max(0.0, min(end, self.window[1]) - max(start, self.window[0]))


class Placements:
    """Some runs of jobs, by host. It never changes, so another thread may build it."""

    def __init__(self, runs: list[JobRun]) -> None:
        self.runs = runs
        self._index = HostIndex()
        for number, run in enumerate(runs):
            for host in run.hosts:
                self._index.add(host, number)

    def on(self, hosts: Iterable[str], start: float = 0, end: float = math.inf) -> list[JobRun]:
        """Return the runs that had one of these hosts at some time in a window."""
        numbers = {number for host in hosts for number in self._index.find(host)}
        runs = (self.runs[number] for number in sorted(numbers))
        return [run for run in runs if run.window[0] <= end and run.window[1] > start]

    def touched_by(self, alert: Alert) -> bool:
        """Return whether one of the jobs ran on one of the alert's hosts while it fired."""
        return bool(self.on(alert.hosts, alert.began_at, alert.resolved_at or math.inf))


def record_list(
    connection: sa.Connection, source: str, runs: list[JobRun], read_at: float, valid_until: float
) -> None:
    """Store a source's whole list of jobs. A run that is no longer listed has ended."""
    columns, stored = job_runs.c, _stored_runs(connection, source, runs)
    rows, replaced = list[dict[str, Any]](), list[dict[str, Any]]()
    for run in runs:
        earlier = stored.get(storable(run.job.id), [])
        own = list(_rows_of(source, run, earlier, read_at, valid_until))
        if earlier and own and own[0]["started_at"] < earlier[-1].started_at < own[0]["until"]:
            # Its start has moved back, and that is part of the key.
            replaced.append({"job": earlier[-1].id, "start": earlier[-1].started_at})
        rows += own
    ended = sa.case((columns.until < read_at, columns.until), else_=read_at)
    running = job_runs.update().filter_by(source=source, running=True)
    connection.execute(running.values(running=False, until=ended))
    if replaced:
        old = job_runs.delete().filter_by(id=sa.bindparam("job"), started_at=sa.bindparam("start"))
        connection.execute(old.filter_by(source=source), replaced)
    unique = {(row["id"], row["started_at"]): row for row in rows}
    upsert(connection, job_runs, list(unique.values()))
    note_listed(connection, source, read_at, valid_until)


def _stored_runs(
    connection: sa.Connection, source: str, runs: list[JobRun]
) -> dict[str, list[sa.Row[Any]]]:
    """Return the last two rows of each of these jobs, the older first."""
    columns, ids = job_runs.c, sorted({storable(run.job.id) for run in runs})
    age = sa.func.row_number().over(partition_by=columns.id, order_by=columns.started_at.desc())
    numbered = sa.select(job_runs, age.label("age")).filter_by(source=source)
    rows = list[sa.Row[Any]]()
    for first in range(0, len(ids), 1000):
        batch = numbered.where(columns.id.in_(ids[first : first + 1000])).subquery()
        query = sa.select(*(batch.c[each.name] for each in columns)).where(batch.c.age <= 2)
        rows.extend(connection.execute(query.order_by(batch.c.started_at)).all())
    return group_by(rows, lambda row: row.id)


def _rows_of(
    source: str, run: JobRun, stored: list[sa.Row[Any]], read_at: float, valid_until: float
) -> Iterator[dict[str, Any]]:
    """Yield the rows that a listed run changes, oldest first.

    A list tells a job's present size. That must not change the GPU-hours that it has had so far.
    """
    known, start = stored[-1] if stored else None, run.started_at or read_at
    if known and not run.started_at and (known.running or run.ended_at):
        start = known.started_at
    if not known or start > known.started_at:
        if known and known.running:  # it was requeued, or its pods were replaced
            yield known._asdict() | {"running": False, "until": min(known.until, start)}
        yield _row(source, run, start, run.hosts, valid_until)
    elif start < known.started_at and run.window[1] <= known.started_at:  # an earlier run
        if not any(row.started_at < run.window[1] and row.until > start for row in stored):
            yield _row(source, run, start, run.hosts, valid_until)
    elif not run.ended_at and run.job.gpus != known.gpus and read_at > known.started_at:
        yield known._asdict() | {"running": False, "until": read_at, "outcome": RESIZED}
        yield _row(source, run, read_at, run.hosts, valid_until)
    else:
        start = min(max([start, *(row.until for row in stored[:-1])]), known.started_at)
        row = _row(source, run, start, [*_run(known, 0).hosts, *run.hosts], valid_until)
        # The list of a job that has ended may have all the pods that it ever had, or just one.
        yield row | ({"gpus": known.gpus} if run.ended_at and known.gpus else {})


def record_ended(connection: sa.Connection, source: str, runs: list[JobRun]) -> None:
    """Store the runs that have ended, from a source's accounts of the past."""
    ended = {(run.job.id, run.started_at): run for run in runs if run.started_at and run.ended_at}
    rows = [_row(source, run, run.window[0], run.hosts, 0) for run in ended.values()]
    if rows:  # the accounts may lack the GPUs, so a run that is known gets only its end
        connection.execute(replacing(connection, job_runs, ("until", "running", "outcome")), rows)


def _row(
    source: str, run: JobRun, start: float, hosts: list[str], valid_until: float
) -> dict[str, object]:
    job = run.job
    texts = {"id": job.id, "name": job.name, "tenant": job.tenant, "outcome": run.outcome}
    texts |= {"source": source, "hosts": "\n".join(dict.fromkeys(hosts))}
    return {name: storable(text) for name, text in texts.items()} | {
        "started_at": start,
        "until": valid_until if run.ended_at is None else max(start, run.ended_at),
        "running": run.ended_at is None,
        "gpus": job.gpus,
    }


def forget_runs(connection: sa.Connection, before: float) -> None:
    connection.execute(job_runs.delete().where(job_runs.c.until < before))
    forget_listed(connection, before)


def read_runs(
    connection: sa.Connection,
    now: float,
    ids: Collection[str] = (),
    tenants: Collection[str] = (),
    window: tuple[float | None, float | None] = (None, None),
) -> list[JobRun]:
    """Return the runs that pass the filters, oldest first."""
    columns, (start, end) = job_runs.c, window
    query = job_runs.select().order_by(columns.started_at)
    for column, values in ((columns.id, ids), (columns.tenant, tenants)):
        query = query.where(column.in_([*map(storable, values)])) if values else query
    query = query if start is None else query.where(columns.until > start)
    query = query if end is None else query.where(columns.started_at < end)
    return [_run(row, now) for row in connection.execute(query)]


def read_job(connection: sa.Connection, now: float, id: str) -> list[JobRun]:
    """Return a job's runs. One that was resized is whole, with all the hosts that it has had."""
    whole = list[JobRun]()
    for run in read_runs(connection, now, [id]):
        if whole and whole[-1].outcome == RESIZED:
            first = whole.pop()
            run.started_at, run.hosts = first.started_at, [*dict.fromkeys(first.hosts + run.hosts)]
        whole.append(run)
    return whole


def _run(row: sa.Row[Any], now: float) -> JobRun:
    return JobRun(
        job=Job(id=row.id, name=row.name, tenant=row.tenant, gpus=row.gpus),
        hosts=row.hosts.split("\n") if row.hosts else [],
        started_at=row.started_at,
        ended_at=None if row.running and now <= row.until else row.until,
        outcome=row.outcome,
    )


def confine_runs(
    connection: sa.Connection, runs: Iterable[JobRun], within: Confinement
) -> list[JobRun]:
    """Return the runs of a confinement's tenants, each with only its hosts in those fabrics."""
    own = [run for run in runs if within.has_tenant(run.job.tenant)]
    if within.fabrics is None or not own:
        return own
    query = sa.select(ports.c.device).distinct().filter_by(on_host=True)
    index = HostIndex()
    for host in connection.scalars(query.where(within.condition(connection, ports.c.fabric))):
        index.add(host, 0)
    narrowed = (structs.replace(run, hosts=[*filter(index.find, run.hosts)]) for run in own)
    return [run for run in narrowed if run.hosts]


def filter_runs(
    connection: sa.Connection,
    ids: Collection[str],
    tenants: Collection[str],
    window: tuple[float | None, float | None],
    within: Confinement = UNCONFINED,
    now: float = math.inf,
) -> Placements:
    """Return the runs within a confinement that the filters `job` and `tenant` select.

    A name that was never seen is an error, since an empty answer would read as a healthy one.
    """
    for name, column, values in (("job", "id", ids), ("tenant", "tenant", tenants)):
        for value in values:
            if not _has_run(connection, job_runs.c[column] == storable(value), within):
                raise InputError(f"{name}: fabricmon has never seen the {name} {value[:64]!r}")
    runs = read_runs(connection, now, ids, tenants or within.tenants or (), window)
    return Placements(confine_runs(connection, runs, within))


def has_tenant(connection: sa.Connection, name: str) -> bool:
    return _has_run(connection, job_runs.c.tenant == storable(name), UNCONFINED)


def _has_run(
    connection: sa.Connection, condition: sa.ColumnElement[bool], within: Confinement
) -> bool:
    query = job_runs.select().where(condition)
    rows = connection.execute(query if within else query.limit(1))
    return bool(confine_runs(connection, [_run(row, math.inf) for row in rows], within))
