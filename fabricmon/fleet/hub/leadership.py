"""Be the one active hub of some fabrics, by holding PostgreSQL advisory locks on them.

The locks only decide who goes next. What keeps two hubs from both writing is `history.fence`.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa

from fabricmon.storage.database import lock_key, schema_of
from fabricmon.storage.errors import explain
from fabricmon.storage.fence import DeposedError, Fence
from fabricmon.util.threads import in_thread

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
SILENCE_SECONDS = 12  # then the server ends the session of a hub that is frozen or cut off
STUCK_SECONDS = 45.0  # of the event loop; then the hub falls silent, to be replaced
ANSWER_SECONDS = 5.0
HEAD_START_SECONDS = 5.0  # that the active hub gets when the database has been away
_ACTIVE = "This hub is now the active one"


class Leadership:
    def __init__(self, database: sa.Engine, fence: Fence, fabrics: Collection[str]) -> None:
        self._database, self._fence, self._fabrics = database, fence, sorted(fabrics)
        self._session: sa.Connection | None = None
        self._locked = False
        self._in_use = threading.Lock()
        self._resigned = threading.Event()
        self._alive_at = math.inf
        self._said = ""

    async def win(self) -> None:
        """Stand by until no other hub has any of these fabrics."""
        while True:
            if not await self._attempt(self._take_over):
                while not await self._attempt(self._check_schema):
                    await asyncio.sleep(POLL_SECONDS)
                await asyncio.sleep(HEAD_START_SECONDS)
            elif self._locked:
                self._say(logging.INFO, _ACTIVE)
                return
            else:
                self._say(logging.INFO, "Another hub is active; standing by")
                await asyncio.sleep(POLL_SECONDS)

    async def keep(self) -> None:
        """Return once deposed. While the database is away nobody can take over, so work goes on."""
        pulse = asyncio.create_task(self._show_life())
        try:
            while True:
                await self._attempt(self._hold)
                await asyncio.sleep(POLL_SECONDS)
        except DeposedError as error:
            log.warning("This hub is no longer active: %s", error)
        finally:
            pulse.cancel()

    def resign(self) -> None:
        self._resigned.set()
        # A session that waits for a hung server is left to it: closing it here is not safe.
        if self._in_use.acquire(timeout=POLL_SECONDS):
            self._close()
            self._in_use.release()

    async def _show_life(self) -> None:
        while True:
            self._alive_at = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)

    async def _attempt(self, step: Callable[[sa.Connection], None]) -> bool:
        def run() -> None:
            with self._in_use:
                try:
                    step(self._session or self._connect())
                except sa.exc.SQLAlchemyError:
                    self._close()
                    raise

        try:
            await in_thread(run)
        except DeposedError:
            raise
        except sa.exc.SQLAlchemyError as error:
            self._say(logging.WARNING, f"Cannot reach the database: {explain(error)}")
            return False
        return True

    def _close(self) -> None:
        session, self._session, self._locked = self._session, None, False
        if session:
            session.invalidate()  # closes the socket, and waits for no answer

    def _connect(self) -> sa.Connection:
        session = self._database.connect().execution_options(isolation_level="AUTOCOMMIT")
        driver: Any = session.connection.driver_connection
        driver.patience = ANSWER_SECONDS
        self._session = session
        session.execute(sa.text(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'"))
        return session

    def _check_schema(self, session: sa.Connection) -> None:
        schema_of(session)  # a newer release may have migrated it while this one stood by

    def _take_over(self, session: sa.Connection) -> None:
        self._lock(session)
        if self._locked:
            self._check_schema(session)
            self._fence.claim(session, self._fabrics)

    def _hold(self, session: sa.Connection) -> None:
        """On a thread of its own, so that an event loop that is merely busy loses nothing."""
        while True:
            self._fence.check(session)
            if not self._locked:
                self._lock(session)
            if self._locked:
                self._say(logging.INFO, _ACTIVE)
            stuck = time.monotonic() - self._alive_at > STUCK_SECONDS
            if stuck or self._resigned.wait(POLL_SECONDS):
                return

    def _lock(self, session: sa.Connection) -> None:
        """A hub of every fabric and a hub of some shut each other out through one shared lock."""
        alone, shared = sa.func.pg_try_advisory_lock, sa.func.pg_try_advisory_lock_shared
        locks = [(shared if self._fabrics else alone)(lock_key("fabrics"))]
        locks += [alone(lock_key(f"fabric {name}")) for name in self._fabrics]
        self._locked = all(session.scalar(sa.select(lock)) for lock in locks)
        if not self._locked:
            session.execute(sa.select(sa.func.pg_advisory_unlock_all()))

    def _say(self, level: int, text: str) -> None:
        if text != self._said:
            log.log(level, "%s", text)
        self._said = text
