"""Elect the one active hub of some fabrics, with PostgreSQL advisory locks on them.

The locks only decide who goes next. What keeps two hubs from both writing is `storage.fence`.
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
from fabricmon.util.tasks import in_thread

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
SILENCE_SECONDS = 12  # then the server ends the session of a hub that is frozen or cut off
STUCK_SECONDS = 45.0  # a hub whose event loop hangs this long gives up its session
ANSWER_SECONDS = 5.0
HEAD_START_SECONDS = 5.0  # that the active hub gets when the database has been away
_ACTIVE = "This hub is now the active one"


class Leadership:
    """Wins and keeps this hub's locks, in a database session of its own."""

    def __init__(self, database: sa.Engine, fence: Fence, fabrics: Collection[str]) -> None:
        self._database, self._fence, self._fabrics = database, fence, sorted(fabrics)
        self._session: sa.Connection | None = None
        self._locked = False
        self._in_use = threading.Lock()
        self._resigned = threading.Event()
        self._alive_at = math.inf
        self._logged = ""

    async def win(self) -> None:
        """Stand by until no other hub has any of these fabrics."""
        while True:
            if not await self._attempt(self._take_over):
                while not await self._attempt(self._check_schema):
                    await asyncio.sleep(POLL_SECONDS)
                await asyncio.sleep(HEAD_START_SECONDS)
            elif self._locked:
                self._log_change(logging.INFO, _ACTIVE)
                return
            else:
                self._log_change(logging.INFO, "Another hub is active; standing by")
                await asyncio.sleep(POLL_SECONDS)

    async def keep(self) -> None:
        """Hold the locks until deposed. While the database is down, nobody can take over."""
        heartbeat = asyncio.create_task(self._heartbeat())
        try:
            while True:
                await self._attempt(self._hold)
                await asyncio.sleep(POLL_SECONDS)
        except DeposedError as error:
            log.warning("This hub is no longer active: %s", error)
        finally:
            heartbeat.cancel()

    def resign(self) -> None:
        self._resigned.set()
        # A session that waits for a hung server is left to it: closing it here is not safe.
        if self._in_use.acquire(timeout=POLL_SECONDS):
            self._close()
            self._in_use.release()

    async def _heartbeat(self) -> None:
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
            self._log_change(logging.WARNING, f"Cannot reach the database: {explain(error)}")
            return False
        return True

    def _close(self) -> None:
        session, self._session, self._locked = self._session, None, False
        if session:
            session.invalidate()  # closes the socket, and waits for no answer

    def _connect(self) -> sa.Connection:
        session = self._database.connect().execution_options(isolation_level="AUTOCOMMIT")
        driver: Any = session.connection.driver_connection
        driver.max_silence = ANSWER_SECONDS
        self._session = session
        for timeout in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
            session.execute(sa.text(f"SET {timeout} = '{SILENCE_SECONDS}s'"))
        return session

    def _check_schema(self, session: sa.Connection) -> None:
        schema_of(session)  # a newer release may have migrated it while this one stood by

    def _take_over(self, session: sa.Connection) -> None:
        self._lock(session)
        if self._locked:
            # A pooler may have left session mode since the start. Only a new connection checks.
            self._database.dispose()
            self._database.connect().close()
            self._check_schema(session)
            # Without these, Pgpool-II begins a transaction of its own and never commits it.
            session.execute(sa.text("BEGIN"))
            self._fence.claim(session, self._fabrics)
            session.execute(sa.text("COMMIT"))

    def _hold(self, session: sa.Connection) -> None:
        """Keep the session alive. It runs on its own thread, so a busy event loop loses no lock."""
        while True:
            self._fence.check(session)
            if not self._locked:
                self._lock(session)
            if self._locked:
                self._log_change(logging.INFO, _ACTIVE)
            stuck = time.monotonic() - self._alive_at > STUCK_SECONDS
            if stuck or self._resigned.wait(POLL_SECONDS):
                return

    def _lock(self, session: sa.Connection) -> None:
        """Try to lock the fabrics. One more lock keeps a hub of all apart from hubs of some."""
        alone, shared = sa.func.pg_try_advisory_lock, sa.func.pg_try_advisory_lock_shared
        locks = [(shared if self._fabrics else alone)(lock_key("fabrics"))]
        locks += [alone(lock_key(f"fabric {name}")) for name in self._fabrics]
        self._locked = all(session.scalar(sa.select(lock)) for lock in locks)
        if not self._locked:
            session.execute(sa.select(sa.func.pg_advisory_unlock_all()))

    def _log_change(self, level: int, text: str) -> None:
        if text != self._logged:
            log.log(level, "%s", text)
        self._logged = text
