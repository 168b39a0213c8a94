"""Commit what several write buffers hold in one transaction, so that they never disagree."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import sqlalchemy as sa

from fabricmon.storage.database import writing
from fabricmon.storage.errors import explain, is_transient
from fabricmon.storage.fence import DeposedError, Fence

log = logging.getLogger(__name__)

TRIES = 3  # of a write that fails by its own fault; a race with another writer can look the same


@dataclass(frozen=True)
class Write:
    apply: Callable[[sa.Connection], None]  # runs on another thread, and again after a failure
    done: Callable[[], None] = lambda: None  # runs on the caller's thread, once it is committed
    lost: Callable[[], None] = lambda: None  # runs in place of `done` if it can never be written


class WriteBuffer(Protocol):
    label: str  # its `ledger` label in the metrics, which must outlast a rename of the class

    def drain(self) -> Write | None:
        """Hand over a copy of what has changed since the last call.

        It is not called while the database is unavailable, so a buffer must bound what it holds.
        """


@dataclass
class _Pending:
    label: str
    write: Write
    faults: int = 0


class Store:
    """Commits the buffers in three steps: `begin`, `write` and `finish`.

    Only `write` may run on another thread.
    """

    def __init__(self, database: sa.Engine, clock: Callable[[], float] = time.time) -> None:
        self.database = database
        self.fence = Fence(clock)
        self.buffers: list[WriteBuffer] = []
        self.error: str | None = None  # why the latest commit failed
        self.failures = 0
        self.deposed = False  # it will never commit again
        self.lost: Counter[str] = Counter()  # writes that were given up, by label
        self._pending: list[_Pending] = []

    def begin(self) -> bool:
        """Drain the buffers, unless a failed commit still waits. Return whether to `write`."""
        for buffer in () if self._pending else self.buffers:
            try:
                if write := buffer.drain():
                    self._pending.append(_Pending(buffer.label, write))
            except Exception as error:
                self._count_loss(buffer.label, error)
        return bool(self._pending)

    def write(self) -> bool:
        try:
            with writing(self.database) as connection:
                if self.fence.advance(connection):
                    self._apply(connection)
        except Exception as error:
            self.deposed |= isinstance(error, DeposedError)
            reason = explain(error)
            if reason != self.error:
                then = "" if self.deposed else ", and will keep trying"
                log.error("Cannot write the history%s: %s", then, reason)
            self.error, self.failures = reason, self.failures + 1
            return False
        self.fence.commits += 1
        if self.error:
            log.info("The history is being written again")
        self.error = None
        return True

    def _apply(self, connection: sa.Connection) -> None:
        for each in self._pending:
            try:
                if each.faults < TRIES:
                    each.write.apply(connection)
            except Exception as error:
                each.faults += not is_transient(error)
                if each.faults == TRIES:  # or it would keep all later history out
                    self._count_loss(each.label, error)
                raise

    def _count_loss(self, label: str, error: Exception) -> None:
        self.lost[label] += 1
        if self.lost[label].bit_count() == 1:  # the 1st, 2nd, 4th, 8th and so on
            log.error("Gave up a write of %s (%d so far)", label, self.lost[label], exc_info=error)

    def finish(self) -> None:
        pending, self._pending = self._pending, []
        for each in pending:
            try:
                (each.write.done if each.faults < TRIES else each.write.lost)()
            except Exception:
                log.exception("%s failed after a commit", each.label)

    def commit(self) -> bool:
        """Run all three steps, for a caller that has no event loop to keep free."""
        if self.begin() and not self.write():
            return False
        self.finish()
        return True
