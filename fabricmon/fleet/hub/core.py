"""The state that the daemon's components share, and the loops that evaluate and commit it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar, cast

import pydantic
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from prometheus_client import Metric

from fabricmon.detect.active import Update
from fabricmon.detect.engine import Engine
from fabricmon.fabric.pace import overdue_after
from fabricmon.fleet.hub.inbox import Inbox
from fabricmon.fleet.hub.queries import QueryRunner, in_background
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.storage.errors import UNREADABLE, DamagedError
from fabricmon.storage.history.writer import HistoryWriter
from fabricmon.storage.store import Store, Write
from fabricmon.util.backoff import backoff
from fabricmon.util.errors import RunError
from fabricmon.util.tasks import in_thread

log = logging.getLogger(__name__)

C = TypeVar("C", bound=HubConfig)
P = TypeVar("P", bound="Component[Any]")

TICK_SECONDS = 0.25
IDLE_EVALUATION_SECONDS = 2.0  # with no new readings, only the passing of time can change a verdict
RULES_SHARE = 0.1  # of one core, at most
# Each run of the rules and each commit goes through every port, so a large hub does fewer of them.
PORTS_PER_RULES_SECOND, PORTS_PER_COMMIT_SECOND = 40_000, 10_000
COMMIT_SECONDS, MAX_COMMIT_SECONDS = 5.0, 15.0  # a change to an alert is committed at once
CLOCK_STEP_SECONDS = 5.0
FIRST_RESTART_SECONDS, LAST_RESTART_SECONDS = 1.0, 60.0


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
        """Work until cancelled. It runs only on the active hub, and is restarted if it fails."""

    def catching_up(self) -> Collection[str]:
        """Return the fabrics whose rules must wait, because some of their readings are late."""
        return ()

    def evaluated(self, updates: list[Update]) -> None:
        """React to a run of the rules. The next `drain` is committed with these updates."""

    def drain(self) -> Write | None:
        """Return what must be written in the next commit."""
        return None

    def annotate(self, connection: sa.Connection, alerts: list[dict[str, Any]]) -> None:
        """Add keys to alerts that the API is about to show. It runs on another thread."""

    def metrics(self) -> list[Metric]:
        return []

    def check(self, config: C) -> None:
        """Raise `InputError` if `config` is unusable. It is called at the start and on reloads."""

    def reconfigure(self, before: C) -> None:
        """Apply a reloaded config."""


class Core:
    """Holds the engine, the store and the components. It belongs to the event loop's thread."""

    def __init__(self, config: HubConfig, database: sa.Engine, clock: Callable[[], float]) -> None:
        self.config, self.database, self.clock = config, database, clock
        self.fabrics = frozenset(config.ingest.fabrics)  # this hub's share; empty for all
        self.engine = Engine(config)
        self.store = Store(database, clock)
        self.history = HistoryWriter(self.engine, self.store, config.history)
        self.inbox = Inbox(self.ingest)
        # Called with the readings of the hub's own collectors, to add what the site knows.
        self.on_collected: list[Callable[[list[Reading]], None]] = []
        self.components: list[Component[Any]] = []
        self.active = False  # the state is restored, and this hub is not a standby
        self.ready = False  # the first collection has ended
        self.evaluation_seconds = 0.0
        self.clock_steps = 0
        self.errors: Counter[tuple[str, str]] = Counter()  # by component and hook
        self._has_new_readings = False
        self._foreign: set[str] = set()
        self._commit_due = asyncio.Event()
        self._committing = asyncio.Lock()
        queries = QueryRunner(database, self.store.fence)
        self.query, self.heavy_query = queries.query, queries.heavy_query
        self.heavy_compute = queries.heavy_compute

    def add(self, component: Component[Any]) -> None:
        self.components.append(component)
        self.store.buffers.append(component)

    def component(self, kind: type[P]) -> P:
        return next(component for component in self.components if isinstance(component, kind))

    def owns(self, fabric: str) -> bool:
        return not self.fabrics or fabric in self.fabrics

    def require_active(self) -> None:
        """Refuse a request that needs the live state, on a hub that is starting or a standby."""
        if not self.active:
            raise HTTPException(503, "this hub is not active", {"Retry-After": "5"})

    @contextmanager
    def guard(self, label: str, hook: str, passing: Any = ()) -> Iterator[None]:
        """Log, count and swallow any exception but those in `passing`."""
        try:
            yield
        except passing:
            raise
        except Exception:
            key = label, hook
            self.errors[key] += 1
            if self.errors[key].bit_count() == 1:  # the 1st, 2nd, 4th, 8th and so on
                log.exception("Internal error in %s.%s (%d so far)", *key, self.errors[key])

    def restore(self) -> None:
        """Load the stored state of the fabrics and of each component.

        Damage stops the start: a component without its state might page despite a silence.
        """
        with self.database.connect() as connection:
            self.history.restore(connection, self.fabrics)
            for component in self.components:
                with self.guard(component.label, "restore", passing=sa.exc.SQLAlchemyError):
                    try:
                        component.restore(connection)
                    except (*UNREADABLE, pydantic.ValidationError) as error:
                        raise DamagedError(str(error)) from error

    async def run_component(self, component: Component[Any]) -> None:
        in_background.set(True)
        failures = 0
        while True:
            with self.guard(component.label, "run", passing=(InputError, RunError)):
                return await component.run()
            failures += 1
            await asyncio.sleep(backoff(failures, FIRST_RESTART_SECONDS, LAST_RESTART_SECONDS))

    def ingest(self, readings: list[Reading]) -> None:
        readings = self._own_readings(readings) if self.fabrics else readings
        try:
            self.engine.ingest(readings)
        except Exception:
            for reading in readings:  # what the first try took in now counts as a repeat
                with self.guard("Engine", "ingest"):
                    self.engine.ingest([reading])
        self._has_new_readings = True

    def _own_readings(self, readings: list[Reading]) -> list[Reading]:
        for fabric in {reading.fabric for reading in readings} - self.fabrics - self._foreign:
            log.warning("Dropping readings of fabric %r, which is not in ingest.fabrics", fabric)
            self._foreign.add(fabric)
        own = [reading for reading in readings if reading.fabric in self.fabrics]
        self.engine.refused_readings += len(readings) - len(own)
        return own

    def evaluate(self, now: float) -> None:
        started = time.thread_time()
        self._has_new_readings = False
        held: set[str] = set()
        for component in self.components:
            with self.guard(component.label, "catching_up"):
                held.update(component.catching_up())
        updates: list[Update] = []
        with self.guard("Engine", "evaluate"):
            updates = self.engine.evaluate(now, skip=held)
        self.publish(updates)
        self.evaluation_seconds = time.thread_time() - started

    def publish(self, updates: list[Update]) -> None:
        """Pass updates to the history and the components, and then any that those cause."""
        self.history.alerts.add(updates)
        for component in self.components:
            with self.guard(component.label, "evaluated"):
                component.evaluated(updates)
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
                await self.inbox.flush_gradually()
                if self.store.begin():
                    if not await in_thread(self.store.write):
                        return False
                    self.store.finish()
            return True

    @property
    def rules_pause(self) -> float:
        """The seconds from one run of the rules to the next, while readings come in."""
        usual = min(max(1, self._ports() / PORTS_PER_RULES_SECOND), self.config.interval / 2)
        return max(usual, self.evaluation_seconds / RULES_SHARE)

    @property
    def commit_pause(self) -> float:
        """The seconds between commits. Agents keep their readings until those are committed."""
        by_size = min(self._ports() / PORTS_PER_COMMIT_SECOND, MAX_COMMIT_SECONDS)
        return max(min(COMMIT_SECONDS, self.config.interval), by_size)

    def _ports(self) -> int:
        return sum(len(fabric.ports) for fabric in self.engine.fabrics)

    async def detect(self) -> None:
        """Run the rules as often as new readings and their share of the CPU allow."""
        now = asyncio.get_running_loop().time
        evaluated = resume_at = now()
        offset = self.clock() - now()
        while True:
            asleep_at = now()
            await asyncio.sleep(TICK_SECONDS)
            overdue = overdue_after(self.config.interval)
            frozen = now() - asleep_at > overdue
            pause = self.rules_pause
            if self.inbox.is_empty and not self._has_new_readings:
                pause = max(pause, IDLE_EVALUATION_SECONDS)
            due = now() >= evaluated + pause
            if due or self.inbox.has_batch:
                await self.inbox.flush_gradually()
            time_of_day = self.clock()
            step, offset = time_of_day - now() - offset, time_of_day - now()
            if step > CLOCK_STEP_SECONDS:
                log.warning("The clock stepped forward %.0f s; waiting for new readings", step)
                self.clock_steps += 1
            if step > CLOCK_STEP_SECONDS or frozen:  # every source would seem to have gone quiet
                resume_at = now() + overdue
            if due and now() >= resume_at:
                evaluated = now()
                self.evaluate(time_of_day)

    async def commit_forever(self) -> None:
        """Commit regularly, and at once when asked, until this hub is deposed."""
        while not self.store.deposed:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.commit_pause):
                    await self._commit_due.wait()
            self._commit_due.clear()
            if not await self.commit():
                await asyncio.sleep(1)
                self.commit_soon()
