"""Run database queries and long computations off the event loop, a limited number at a time."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

import sqlalchemy as sa

from fabricmon.storage.cancellation import Cancellation
from fabricmon.storage.database import transact
from fabricmon.storage.fence import Fence
from fabricmon.util.tasks import in_thread

T = TypeVar("T")

MAX_QUERIES = 6  # at a time, for the API; the pool's other connections are left to the daemon
MAX_HEAVY_TASKS = 2  # at a time, besides those; more would only compete for the interpreter
QUERY_QUEUE_SECONDS, HEAVY_QUEUE_SECONDS = 15.0, 600.0

# True in a `Component.run` and the tasks that it starts. Their queries skip the API's queue.
in_background = ContextVar("in_background", default=False)


class QueryRunner:
    def __init__(self, database: sa.Engine, fence: Fence) -> None:
        self._database, self._fence = database, fence
        self._query_slots = asyncio.Semaphore(MAX_QUERIES)
        self._heavy_slots = asyncio.Semaphore(MAX_HEAVY_TASKS)

    async def query(self, work: Callable[[sa.Connection], T]) -> T:
        """Run short `work` in a transaction of its own. It may be run twice."""

        def fenced(connection: sa.Connection) -> T:
            if self._fence.claimed:  # a deposed hub must not read the outbox and page too
                self._fence.check(connection)
            return work(connection)

        if in_background.get():
            return await in_thread(lambda: transact(self._database, fenced))
        return await _in_slot(
            self._query_slots, QUERY_QUEUE_SECONDS, lambda: transact(self._database, work)
        )

    async def heavy_query(self, work: Callable[[sa.Connection], T]) -> T:
        """Run a long read, such as a report, without making short queries wait.

        Cancelling the caller stops the work and its SQL statement.
        """
        cancellation = Cancellation()

        def interruptible(connection: sa.Connection) -> T:
            with cancellation.interrupting(connection):
                return work(connection)

        return await self._heavy(lambda: transact(self._database, interruptible), cancellation)

    async def heavy_compute(self, work: Callable[[], T]) -> T:
        """Run long work that needs no database, under the same limit as `heavy_query`."""
        return await self._heavy(work, Cancellation())

    async def _heavy(self, work: Callable[[], T], cancellation: Cancellation) -> T:
        return await _in_slot(
            self._heavy_slots,
            HEAVY_QUEUE_SECONDS,
            lambda: cancellation.run(work),
            on_cancel=lambda: in_thread(cancellation.cancel),
        )


async def _in_slot(
    slots: asyncio.Semaphore,
    timeout: float,
    work: Callable[[], T],
    on_cancel: Callable[[], object] = lambda: None,
) -> T:
    """Wait for a slot, then run `work` on a thread. The slot is held until the thread ends."""
    try:
        async with asyncio.timeout(timeout):
            await slots.acquire()
    except TimeoutError:
        raise sa.exc.TimeoutError("too many queries are waiting for the database") from None
    running = in_thread(work)
    running.add_done_callback(lambda _: slots.release())
    try:
        await asyncio.wait([running])
    except asyncio.CancelledError:
        running.add_done_callback(lambda _: running.exception())  # or asyncio would log it
        on_cancel()
        raise
    return running.result()
