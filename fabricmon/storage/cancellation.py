"""Stop work on another thread that nobody waits for: its SQL statement and its Python code."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # an audit of files uses this module, and needs no database
    import sqlalchemy as sa

T = TypeVar("T")

REPEAT_SECONDS = 0.2
CANCEL_TIMEOUT_SECONDS = 5.0


class WorkCancelledError(Exception):
    pass


class Cancellation:
    """Lets one thread stop the work that another runs through `run`."""

    def __init__(self) -> None:
        self.requested = False
        self._finished = threading.Event()
        self._lock = threading.Lock()
        self._interrupt: Callable[[], None] | None = None  # stops the running statement

    def run(self, work: Callable[[], T]) -> T:
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)
            self._finished.set()

    def cancel(self) -> None:
        """Stop the work, and return once it has ended."""
        self.requested = True
        # A database ignores an interrupt that arrives just before a statement, so it is repeated.
        while True:
            with self._lock:
                if self._interrupt:
                    self._interrupt()
            if self._finished.wait(REPEAT_SECONDS):
                return

    @contextmanager
    def interrupting(self, connection: "sa.Connection") -> Iterator[None]:
        """Within this block, `cancel` also stops the connection's statements."""
        from sqlalchemy import event

        event.listen(connection, "before_cursor_execute", lambda *_: check_cancelled())
        self._interrupt = _interrupter(connection)
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None
            if self.requested:  # a late interrupt must not hit the connection's next user
                connection.invalidate()


_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def check_cancelled() -> None:
    """Raise if this thread's work has been cancelled. Call it in long loops that run no SQL."""
    if (cancellation := _current.get()) and cancellation.requested:
        raise WorkCancelledError


def _interrupter(connection: "sa.Connection") -> Callable[[], None]:
    driver: Any = connection.connection.driver_connection
    dialect = connection.dialect

    def interrupt() -> None:
        with suppress(dialect.loaded_dbapi.Error):  # a failed connection runs no statement
            if dialect.name == "postgresql":
                driver.cancel_safe(timeout=CANCEL_TIMEOUT_SECONDS)
            else:
                driver.interrupt()

    return interrupt
