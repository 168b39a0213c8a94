"""Walks a switch's columns, so that one failing column does not affect the others."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from fabricmon_collectors.snmp.engine import (
    BadReplyError,
    SnmpAuthError,
    SnmpBackend,
    SnmpEndpoint,
    SnmpError,
    SnmpSession,
    SnmpTimeoutError,
)
from fabricmon_collectors.snmp.mib import OIDS, Rows, Tables, Value, oid_order

MAX_ROWS = 100_000
MIN_PAGE = 5
MAX_SKIPPED_POLLS = 15
_MAX_TABLE_TIMEOUTS = 2
_UPTIME = [OIDS["sysUpTimeInstance"]]

T = TypeVar("T")


class WalkError(SnmpError):
    """The agent's data is unusable, so smaller requests would not help."""


class Walker:
    """Walks columns, and remembers how long each is and which ones time out."""

    def __init__(self, engine: SnmpBackend, retries: int, max_repetitions: int) -> None:
        self.problems: dict[str, str] = {}  # of the latest poll, by column
        self._engine = engine
        self._retries = retries
        self._max_page = max_repetitions
        self._session: SnmpSession | None = None
        self._scalars: list[str] = []  # those that the agent has
        self._lengths: dict[str, int] = {}
        self._page_limits: dict[str, int] = {}
        self._timeouts: Counter[str] = Counter()  # in successive polls
        self._skips: Counter[str] = Counter()  # polls left to skip

    @asynccontextmanager
    async def connected(
        self, endpoint: SnmpEndpoint, scalars: list[str]
    ) -> AsyncIterator[dict[str, Value]]:
        """Open a session for one poll, and yield the values of `scalars`."""
        self.problems = {}
        try:
            try:
                values = await self._with_retries(lambda: self._open_session(endpoint, scalars))
            except SnmpAuthError:  # the agent may have restarted; a new session fixes that
                values = await self._open_session(endpoint, scalars)
            self._scalars = list(values)
            yield values
        finally:
            self._disconnect()

    async def fill(self, tables: Tables, columns: Iterable[str]) -> None:
        """Walk the columns that `tables` lacks. Raises only if the whole agent fails."""
        timeouts: Counter[str] = Counter()
        for column in columns:
            if column in tables.columns:
                continue
            rows = tables.columns[column] = {}
            table = column.rpartition(".")[0]
            if self._skips[column] or timeouts[table] >= _MAX_TABLE_TIMEOUTS:
                self._skips[column] = max(self._skips[column] - 1, 0)
                self.problems[column] = "no answer"
            elif await self._walk_timed_out(column, rows):
                timeouts[table] += 1
            if column in self.problems:
                tables.failed.add(column)

    def forget(self) -> None:
        """Forget what was learned about the switch, after it restarts."""
        for learned in (self._lengths, self._page_limits, self._timeouts, self._skips):
            learned.clear()

    async def _open_session(self, endpoint: SnmpEndpoint, scalars: list[str]) -> dict[str, Value]:
        self._disconnect()
        self._session = await self._engine.connect(endpoint)
        return await self._session.get(scalars) or await self._session.get(_UPTIME)

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    async def _with_retries(self, request: Callable[[], Awaitable[T]]) -> T:
        for _ in range(self._retries):
            try:
                return await request()
            except SnmpTimeoutError:
                continue
        return await request()

    async def _walk_timed_out(self, column: str, rows: Rows) -> bool:
        """Walk a column and record any error. Each timeout skips the column for more polls."""
        try:
            await self._walk_or_shrink(column, rows)
        except SnmpTimeoutError as error:
            self.problems[column] = str(error)
            self._skips[column] = min(2 ** self._timeouts[column] - 1, MAX_SKIPPED_POLLS)
            self._timeouts[column] += 1
            return True
        except (WalkError, BadReplyError) as error:
            self.problems[column] = str(error)
        else:
            self._lengths[column] = len(rows)
            self._timeouts.pop(column, None)
        return False

    async def _walk_or_shrink(self, column: str, rows: Rows) -> None:
        """Retry in small pages: a large reply may be too much for agent, network or library."""
        session = self._session
        assert session
        size = self._page_size(column)
        try:
            await self._walk(session, column, size, rows)
            return
        except SnmpTimeoutError:
            await self._check_agent(session)
            if size <= MIN_PAGE:
                raise
        except BadReplyError:
            if size <= MIN_PAGE:
                raise
        rows.clear()
        await self._walk(session, column, MIN_PAGE, rows)
        self._page_limits[column] = max(size // 2, MIN_PAGE)

    async def _check_agent(self, session: SnmpSession) -> None:
        try:
            await self._with_retries(lambda: session.get(_UPTIME))
        except SnmpTimeoutError:
            raise SnmpError("stopped answering in the middle of a poll") from None

    def _page_size(self, column: str) -> int:
        """Choose equal pages that end one value past the column, which wastes the least."""
        limit = self._page_limits.get(column, self._max_page)
        if column not in self._lengths:
            return limit
        wanted = self._lengths[column] + 1
        return max(math.ceil(wanted / math.ceil(wanted / limit)), min(MIN_PAGE, limit))

    async def _walk(self, session: SnmpSession, column: str, size: int, rows: Rows) -> None:
        next_page = session.walk(column, size)
        cut, last, ended = len(column) + 1, "", False
        while not ended:
            page, ended = await self._with_retries(next_page)
            if not page:
                if not ended and self._has_later_column(column):
                    raise BadReplyError("the agent answered with an error")
                return
            indexes = tuple([oid[cut:] for oid, _ in page])
            good = _count_rising(last, indexes)
            rows.update(zip(indexes[:good], [value for _, value in page], strict=False))
            if good < len(page):
                raise WalkError("an OID did not increase")
            if len(rows) > MAX_ROWS:
                raise WalkError(f"more than {MAX_ROWS} rows")
            last = indexes[-1]

    def _has_later_column(self, column: str) -> bool:
        """Check that the MIB goes on, because gufo_snmp reports an error as the MIB's end."""
        known = [*self._scalars, *(other for other, rows in self._lengths.items() if rows)]
        return max(map(_column_order, known), default=()) > _column_order(f"{column}.{2**32}")


_column_order = lru_cache(maxsize=1024)(oid_order)


@lru_cache(maxsize=512)
def _count_rising(last: str, indexes: tuple[str, ...]) -> int:
    """Count the leading indexes that increase. Cached, because many columns share indexes."""
    for count, (before, after) in enumerate(pairwise(map(oid_order, (last, *indexes)))):
        if after <= before:
            return count
    return len(indexes)
