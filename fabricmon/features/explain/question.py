"""Turn a question about a job into its hosts in each fabric, and a window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from fabricmon.model.errors import InputError
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.storage.jobs import JobRun
from fabricmon.storage.tables import ports
from fabricmon.util.hostlist import compress, expand
from fabricmon.util.name_keys import HostIndex
from fabricmon.util.selector import DeviceSelector, Selector, split

MAX_SECONDS = 62 * DAY


@dataclass(frozen=True, kw_only=True)
class Question:
    """Hosts and times that are given override those of the job."""

    job: str | None = None
    hosts: Sequence[str] = ()  # names, globs or host lists
    start: float | None = None
    end: float | None = None
    fabric: Sequence[str] = ()
    failed_at: float | None = None  # when the job's log shows its first error
    within: Confinement = UNCONFINED


def choose_run(question: Question, runs: list[JobRun]) -> JobRun | None:
    """Return the run in which the job failed, or else its latest within the window."""
    if question.job is None:
        return None
    if not runs:
        raise InputError(
            f"job: no job {question.job[:64]!r} is known; connect its scheduler under `impact`, "
            "or give its hosts and times"
        )
    start, end = question.start or 0, question.end or float("inf")
    if not (within := [run for run in runs if run.window[0] < end and run.window[1] > start]):
        raise InputError(f"job: job {question.job[:64]!r} did not run in that window")
    time = question.failed_at or 0
    return next((run for run in within if run.window[0] <= time <= run.window[1]), within[-1])


def confine_times(question: Question, run: JobRun | None) -> Question:
    """Keep a tenant's times within its job's run. Before and after, others had those hosts."""
    if not (run and question.within.tenants):
        return question
    first, last = run.window
    start, end, failed_at = (
        None if time is None else min(max(time, first), last)
        for time in (question.start, question.end, question.failed_at)
    )
    return replace(question, start=start, end=end, failed_at=failed_at)


def find_window(question: Question, run: JobRun | None, latest: float) -> tuple[float, float]:
    """Return the window: by default the job's run, or else the hour before `latest`."""
    start, end = question.start, question.end
    if run:
        start, end = start or run.started_at, end or run.ended_at
    end = latest if end is None else end
    start = end - HOUR if start is None else start
    if start > end:
        raise InputError("from: it is later than the end of the window, or of the history")
    if end - start > MAX_SECONDS:
        raise InputError(f"from: the window is longer than {MAX_SECONDS // DAY} days; shorten it")
    return start, max(end, start + 1)


def find_hosts(
    connection: sa.Connection, patterns: Sequence[str], question: Question
) -> dict[str, list[str]]:
    """Return the hosts in each fabric. A name that no fabric knows is an error."""
    query = sa.select(ports.c.fabric, ports.c.device).distinct()
    query = query.filter_by(on_host=True, is_cable=True, merged_into=None)
    query = query.where(question.within.condition(connection, ports.c.fabric))
    allows = Selector(question.fabric).allows
    known = [(fabric, host) for fabric, host in connection.execute(query) if allows(fabric)]
    index = HostIndex()
    for number, (_, host) in enumerate(known):
        index.add(host, number)
    numbers, unknown = set[int](), []
    for entry in (entry for pattern in patterns for entry in split(pattern)):
        if names := _plain_names(entry):
            found = {name: index.find(name) for name in names}
        else:
            matches = DeviceSelector(entry).matches
            found = {entry: [n for n, (_, host) in enumerate(known) if matches(host)]}
        numbers.update(*found.values())
        unknown += [name for name, own in found.items() if not own]
    if not (unknown or numbers):
        raise InputError("hosts: neither the job nor the question names a host")
    if unknown:
        raise InputError(f"hosts: the history has no host named {compress(unknown)[:300]!r}")
    hosts: dict[str, list[str]] = {}
    for fabric, host in sorted(known[number] for number in numbers):
        hosts.setdefault(fabric, []).append(host)
    return hosts


def _plain_names(entry: str) -> list[str]:
    """Return the names in a host list, each of which must exist; or none if it is a glob."""
    try:
        return [] if {"*", "?"} & set(entry) else expand(entry)
    except ValueError:
        return []
