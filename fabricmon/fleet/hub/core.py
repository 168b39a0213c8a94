"""What every part of the daemon shares. All of it belongs to the event loop's thread."""

import asyncio
import itertools
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, cast

import pydantic
import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.case import Update
from fabricmon.detect.engine import Engine
from fabricmon.fabric.ingest import BATCH_PORTS
from fabricmon.fabric.pace import overdue_after
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.errors import InputError, RunError
from fabricmon.model.reading import Reading
from fabricmon.storage.cancellation import Cancellation
from fabricmon.storage.database import transact
from fabricmon.storage.errors import UNREADABLE, DamagedError
from fabricmon.storage.history.writer import HistoryWriter
from fabricmon.storage.store import Store, Write
from fabricmon.util.backoff import backoff
from fabricmon.util.threads import in_thread

log = logging.getLogger(__name__)

T = TypeVar("T")
C = TypeVar("C", bound=HubConfig)
P = TypeVar("P", bound="Component[Any]")

TICK_SECONDS = 0.25
IDLE_EVALUATION_SECONDS = 2.0  # with no new readings, only the passing of time can change a verdict
RULES_SHARE = 0.1  # of one core, at most
COMMIT_SECONDS = 5.0  # at most; a change to an alert is committed at once
MAX_QUERIES = 6  # at a time, for the API; the pool's other connections are left to the daemon
MAX_HEAVY_TASKS = 2  # at a time, besides those; more would only compete for the interpreter
QUERY_QUEUE_SECONDS, HEAVY_QUEUE_SECONDS = 15.0, 600.0
CLOCK_STEP_SECONDS = 5.0
FIRST_RESTART_SECONDS, LAST_RESTART_SECONDS = 1.0, 60.0

_in_part = ContextVar("in_part", default=False)  # the running task comes from a `Component.run`


class Component(Generic[C]):
    """A feature of the daemon. Its constructor does no I/O, and every hook may be left out."""

    # Its `part` and `ledger` label in the metrics, which must outlast a rename of the class.
    label: str

    def __init__(self, core: "Core") -> None:
        self.core = core

    @property
    def config(self) -> C:
        """The current config. The daemon's config is a subclass of every feature's."""
        return cast(C, self.core.config)

    def routers(self) -> Sequence[APIRouter]:
        return ()

    def restore(self, connection: sa.Connection) -> None:
        """Load stored state, on another thread, after the fabrics' and before any reading."""

    async def run(self) -> None:
        """Work until cancelled. Only the active hub runs its parts, and again if one fails."""

    def catching_up(self) -> Collection[str]:
        """The fabrics whose rules must wait, as their readings have only half arrived."""
        return ()

    def evaluated(self, updates: list[Update]) -> None:
        """The rules have run. What `drain` then hands over is committed with these alerts."""

    def drain(self) -> Write | None:
        return None

    def annotate(self, connection: sa.Connection, alerts: list[dict[str, Any]]) -> None:
        """Add this part's keys to alerts that the API is about to show. Runs on another thread."""

    def metrics(self) -> list[Metric]:
        return []

    def check(self, config: C) -> None:
        """Raise `InputError` if this part can't work with `config`, at the start or a reload."""

    def reconfigure(self, before: C) -> None:
        """`core.config` has been reloaded."""


class Core:
    def __init__(self, config: HubConfig, database: sa.Engine, clock: Callable[[], float]) -> None:
        self.config, self.database, self.clock = config, database, clock
        self.fabrics = frozenset(config.ingest.fabrics)  # this hub's share; empty for all
        self.engine = Engine(config)
        self.store = Store(database, clock)
        self.history = HistoryWriter(self.engine, self.store, config.history)
        self.components: list[Component[Any]] = []
        self.active = False  # restored, and no standby
        self.ready = False  # the first collection has ended
        self.evaluation_seconds = 0.0
        self.clock_steps = 0
        self.errors: Counter[tuple[str, str]] = Counter()  # by part and hook
        self._inbox: deque[Reading] = deque()
        self._inbox_ports = 0
        self._news = False
        self._foreign: set[str] = set()
        self._commit_due = asyncio.Event()
        self._committing = asyncio.Lock()
        self._query_turns = asyncio.Semaphore(MAX_QUERIES)
        self._heavy_turns = asyncio.Semaphore(MAX_HEAVY_TASKS)

    def add(self, part: Component[Any]) -> None:
        self.components.append(part)
        self.store.buffers.append(part)

    def component(self, kind: type[P]) -> P:
        return next(part for part in self.components if isinstance(part, kind))

    def owns(self, fabric: str) -> bool:
        return not self.fabrics or fabric in self.fabrics

    @contextmanager
    def guard(self, label: str, hook: str, passing: Any = ()) -> Iterator[None]:
        """Log and count an exception, so that it costs only the one call."""
        try:
            yield
        except passing:
            raise
        except Exception:
            key = label, hook
            self.errors[key] += 1
            if self.errors[key].bit_count() == 1:  # ever more rarely
                log.exception("Internal error in %s.%s (%d so far)", *key, self.errors[key])

    def restore(self) -> None:
        """Damage stops the start: a part without its state would, say, page through a silence."""
        with self.database.connect() as connection:
            self.history.restore(connection, self.fabrics)
            for part in self.components:
                with self.guard(part.label, "restore", passing=sa.exc.SQLAlchemyError):
                    try:
                        part.restore(connection)
                    except (*UNREADABLE, pydantic.ValidationError) as error:
                        raise DamagedError(str(error)) from error

    async def run_component(self, part: Component[Any]) -> None:
        _in_part.set(True)
        for failures in itertools.count(1):
            with self.guard(part.label, "run", passing=(InputError, RunError)):
                await part.run()
                return
            await asyncio.sleep(backoff(failures, FIRST_RESTART_SECONDS, LAST_RESTART_SECONDS))

    async def query(self, work: Callable[[sa.Connection], T]) -> T:
        """Run short `work` in a transaction of its own, off the event loop. It may be run twice."""
        if _in_part.get():
            return await in_thread(lambda: transact(self.database, self._fenced(work)))
        return await _in_turn(
            self._query_turns, QUERY_QUEUE_SECONDS, lambda: transact(self.database, work)
        )

    async def heavy_query(self, work: Callable[[sa.Connection], T]) -> T:
        """Like `query`, for a long read such as a report, which no short query then waits for.

        Cancelling the caller stops the work and its SQL statement.
        """
        cancellation = Cancellation()

        def interruptible(connection: sa.Connection) -> T:
            with cancellation.interrupting(connection):
                return work(connection)

        return await self._heavy(lambda: transact(self.database, interruptible), cancellation)

    async def heavy_compute(self, work: Callable[[], T]) -> T:
        """Like `heavy_query`, for long work that needs no database."""
        return await self._heavy(work, Cancellation())

    async def _heavy(self, work: Callable[[], T], cancellation: Cancellation) -> T:
        return await _in_turn(
            self._heavy_turns,
            HEAVY_QUEUE_SECONDS,
            lambda: cancellation.run(work),
            on_cancel=lambda: in_thread(cancellation.cancel),
        )

    def _fenced(self, work: Callable[[sa.Connection], T]) -> Callable[[sa.Connection], T]:
        def fenced(connection: sa.Connection) -> T:
            if self.store.fence.claimed:  # a deposed hub must not read the outbox and page too
                self.store.fence.check(connection)
            return work(connection)

        return fenced

    def submit(self, readings: list[Reading]) -> None:
        """Take the readings in together with others, before the next evaluation or commit."""
        self._inbox += readings
        self._inbox_ports += sum(len(reading.ports) + 1 for reading in readings)
        if self._inbox_ports >= BATCH_PORTS:
            self._ingest_some()

    def ingest(self, readings: list[Reading]) -> None:
        readings = self._own(readings) if self.fabrics else readings
        try:
            self.engine.ingest(readings)
        except Exception:
            for reading in readings:  # what the first try took in now counts as a repeat
                with self.guard("Engine", "ingest"):
                    self.engine.ingest([reading])
        self._news = True

    def _own(self, readings: list[Reading]) -> list[Reading]:
        for fabric in {reading.fabric for reading in readings} - self.fabrics - self._foreign:
            log.warning("Dropping readings of fabric %r, which is not in ingest.fabrics", fabric)
            self._foreign.add(fabric)
        own = [reading for reading in readings if reading.fabric in self.fabrics]
        self.engine.refused_readings += len(readings) - len(own)
        return own

    def flush_inbox(self) -> None:
        while self._inbox:
            self._ingest_some()

    async def _work_off_inbox(self) -> None:
        """It returns with the inbox empty, and lets other tasks run on the way."""
        while self._inbox:
            self._ingest_some()
            if self._inbox:
                await asyncio.sleep(0)

    def _ingest_some(self) -> None:
        readings, ports = [], 0
        while self._inbox and ports < BATCH_PORTS:
            readings.append(self._inbox.popleft())
            ports += len(readings[-1].ports) + 1
        self._inbox_ports -= ports
        self.ingest(readings)

    def evaluate(self, now: float) -> None:
        started = time.thread_time()
        self._news = False
        held: set[str] = set()
        for part in self.components:
            with self.guard(part.label, "catching_up"):
                held.update(part.catching_up())
        updates: list[Update] = []
        with self.guard("Engine", "evaluate"):
            updates = self.engine.evaluate(now, skip=held)
        self.publish(updates)
        self.evaluation_seconds = time.thread_time() - started

    def publish(self, updates: list[Update]) -> None:
        """Hand updates to the history and to each part, then any that the parts have caused."""
        self.history.alerts.add(updates)
        for part in self.components:
            with self.guard(part.label, "evaluated"):
                part.evaluated(updates)
        if any(update.change for update in updates):
            self.commit_soon()
        if caused := self.engine.take_updates():
            self.publish(caused)

    def commit_soon(self) -> None:
        self._commit_due.set()

    async def commit(self) -> bool:
        """Return whether all that was submitted, or that the ledgers held, is in the database."""
        return await asyncio.shield(self._commit())  # one that has begun must end before the next

    async def _commit(self) -> bool:
        async with self._committing:
            for _ in range(2 if self.store.error else 1):  # first what failed, then what is new
                await self._work_off_inbox()
                if self.store.begin():
                    if not await in_thread(self.store.write):
                        return False
                    self.store.finish()
            return True

    async def detect(self) -> None:
        now = asyncio.get_running_loop().time
        evaluated = calm_at = now()
        offset = self.clock() - now()
        while True:
            asleep_at = now()
            await asyncio.sleep(TICK_SECONDS)
            overdue = overdue_after(self.config.interval)
            frozen = now() - asleep_at > overdue
            least = max(self.evaluation_seconds / RULES_SHARE, min(1, self.config.interval / 2))
            pause = least if self._news or self._inbox else max(least, IDLE_EVALUATION_SECONDS)
            due = now() >= evaluated + pause
            if due or self._inbox_ports >= BATCH_PORTS:  # a small batch costs nearly as much
                await self._work_off_inbox()
            time_of_day = self.clock()
            step, offset = time_of_day - now() - offset, time_of_day - now()
            if step > CLOCK_STEP_SECONDS:
                log.warning("The clock stepped forward %.0f s; waiting for new readings", step)
                self.clock_steps += 1
            if step > CLOCK_STEP_SECONDS or frozen:  # every source would seem to have gone quiet
                calm_at = now() + overdue
            if due and now() >= calm_at:
                evaluated = now()
                self.evaluate(time_of_day)

    async def keep_history(self) -> None:
        """Return once the store is deposed."""
        while not self.store.deposed:
            due = asyncio.ensure_future(self._commit_due.wait())
            try:
                await asyncio.wait([due], timeout=min(COMMIT_SECONDS, self.config.interval))
            finally:
                due.cancel()
            self._commit_due.clear()
            if not await self.commit():
                await asyncio.sleep(1)
                self.commit_soon()


async def _in_turn(
    turns: asyncio.Semaphore,
    patience: float,
    work: Callable[[], T],
    on_cancel: Callable[[], object] = lambda: None,
) -> T:
    """Wait for a turn, then run `work` on a thread. The turn lasts until the thread ends."""
    try:
        async with asyncio.timeout(patience):
            await turns.acquire()
    except TimeoutError:
        raise sa.exc.TimeoutError("too many queries are waiting for the database") from None
    running = in_thread(work)
    running.add_done_callback(lambda _: turns.release())
    try:
        await asyncio.wait([running])
    except asyncio.CancelledError:
        running.add_done_callback(lambda _: running.exception())  # or asyncio would log it
        on_cancel()
        raise
    return running.result()
