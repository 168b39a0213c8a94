"""Make sure that each commit is applied once, and only by the writer that owns its fabrics.

Each writer has a row in the database, which counts its commits. The row shows whether a commit
succeeded before the connection was lost. A hub that takes over deletes the row, and the former
writer can then commit nothing more.
"""

import json
import uuid
from collections.abc import Callable, Collection

import sqlalchemy as sa

from fabricmon.storage.sql import insert, is_postgres
from fabricmon.storage.tables import writers

FORGET_AFTER = 30 * 86400

_END_SESSIONS = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE application_name = :name AND usename = current_user"
)


class DeposedError(sa.exc.SQLAlchemyError):
    """This writer must stop, because its state in memory no longer matches the database."""


class Fence:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.id = uuid.uuid4().hex
        self.commits = 0  # those that are known to have succeeded
        self.claimed = False
        self._clock = clock

    def claim(self, connection: sa.Connection, fabrics: Collection[str]) -> None:
        """Lock out the other writers of these fabrics, or with none of all. PostgreSQL only."""
        time = max(self._clock(), last_commit_time(connection, fabrics))
        for other in _writers_of(connection, fabrics):
            if other.id != self.id and other.fabrics is not None:
                # A hub that froze in the middle of a commit still has its row locked.
                connection.execute(_END_SESSIONS, {"name": _session_name(other.id)})
                connection.execute(writers.delete().where(writers.c.id == other.id))
        self._register(connection, json.dumps(sorted(fabrics)), time)
        self.claimed = True

    def check(self, connection: sa.Connection, lock: bool = False) -> int:
        """Return the number of the last commit that the database has from this writer."""
        own = sa.select(writers.c.commits).where(writers.c.id == self.id)
        known = self.commits  # read first, as another thread may be committing
        commits: int | None = connection.scalar(own.with_for_update() if lock else own)
        if commits is None:
            raise DeposedError("another hub has taken over, or the database has been replaced")
        if commits < known:
            raise DeposedError("the database has lost commits, as after a restore")
        return commits

    def advance(self, connection: sa.Connection) -> bool:
        """Begin the next commit. Return False if an earlier attempt at it has succeeded."""
        if is_postgres(connection):
            name = _session_name(self.id)
            connection.execute(sa.select(sa.func.set_config("application_name", name, True)))
        if not self.claimed and not self.commits:
            self._register(connection, None, self._clock())
        if self.check(connection, lock=True) > self.commits:
            return False
        step = {"commits": self.commits + 1, "committed_at": self._clock()}
        connection.execute(writers.update().where(writers.c.id == self.id), step)
        return True

    def _register(self, connection: sa.Connection, fabrics: str | None, now: float) -> None:
        long_gone = writers.c.fabrics.is_(None) & (writers.c.committed_at < now - FORGET_AFTER)
        connection.execute(writers.delete().where(long_gone, writers.c.id != self.id))
        row = {"id": self.id, "fabrics": fabrics, "commits": 0, "committed_at": now}
        connection.execute(insert(connection, writers).on_conflict_do_nothing(), row)


def last_commit_time(connection: sa.Connection, fabrics: Collection[str]) -> float:
    """Return when these fabrics were last written, by a clock that may be ahead of ours."""
    return max((row.committed_at for row in _writers_of(connection, fabrics)), default=0.0)


def _writers_of(connection: sa.Connection, fabrics: Collection[str]) -> list[sa.Row[tuple[()]]]:
    def overlaps(theirs: list[str]) -> bool:
        return not theirs or not fabrics or not set(theirs).isdisjoint(fabrics)

    rows = connection.execute(sa.select(writers))
    return [row for row in rows if overlaps(json.loads(row.fabrics or "[]"))]


def _session_name(writer: str) -> str:
    return f"fabricmon {writer}"
