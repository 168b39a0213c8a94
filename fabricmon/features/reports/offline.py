"""Answer `fabricmon report` from the database itself, with no daemon running."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import sqlalchemy as sa

from fabricmon.features.reports import seals
from fabricmon.features.reports.definition import STREAM_ROWS, Position
from fabricmon.features.reports.filters import filter_warnings
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.render import report_page, sections
from fabricmon.features.reports.request import INSTANT, ReportRequest, Row, settle
from fabricmon.model.errors import InputError
from fabricmon.storage import log
from fabricmon.storage.database import transact
from fabricmon.storage.errors import failing_as
from fabricmon.util.errors import RunError

T = TypeVar("T")


class OfflineReports:
    """Offers what the report routes do. `warn` is given the warnings about filters."""

    def __init__(self, database: sa.Engine, user: str, warn: Callable[[list[str]], None]) -> None:
        self._database, self._user, self._warn = database, user, warn

    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        with failing_as("cannot use the database"):
            return transact(self._database, work)

    def _with_end(self, request: ReportRequest, summary: bool = False) -> ReportRequest:
        """End a request that has no window at the newest data, since the database may be old."""
        if request.start is not None or request.end is not None or request.job:
            return request
        requests = sections(request, summary)
        newest = self._run(lambda c: max(r.definition.newest_data(c, r) for r in requests))
        return replace(request, end=newest + INSTANT) if newest else request

    def _settle(
        self, request: ReportRequest, summary: bool = False
    ) -> tuple[ReportRequest, list[str]]:
        """Settle a request, and pass on and return the warnings about its filters."""
        bound = self._with_end(request, summary)
        settled = self._run(lambda connection: settle(connection, bound, time.time()))
        self._warn(warnings := self._run(lambda connection: filter_warnings(connection, settled)))
        return settled, warnings

    def _pages(self, read: Callable[..., tuple[T, Position | None]]) -> Iterator[T]:
        """Read each page in a transaction of its own."""
        position: Position | None = Position()
        while position:
            page, position = self._run(partial(read, position=position))
            yield page

    def rows(self, request: ReportRequest) -> tuple[Row, Iterator[Row]]:
        """Return the heading of a report, and its rows."""
        request, warnings = self._settle(request)
        heading = request.heading() | {"warnings": warnings}
        read = partial(Reader(request).read, limit=STREAM_ROWS)
        return heading, chain.from_iterable(self._pages(read))

    def csv(self, request: ReportRequest) -> Iterator[bytes]:
        yield from self._pages(Reader(replace(self._settle(request)[0], zeros=True)).read_csv)

    def html(self, request: ReportRequest, summary: bool) -> bytes:
        request, warnings = self._settle(request, summary)
        requests = sections(request, summary)
        return self._run(lambda c: report_page(c, requests, time.time(), warnings))

    def seal(self, request: ReportRequest) -> Row:
        request = self._with_end(request)
        draft = self._run(lambda c: seals.draft_seal(c, request, time.time(), self._user))
        self._run(lambda c: seals.store(c, draft))
        return self._run(lambda c: seals.describe(c, [draft["id"]]))[0]

    def seals(self) -> list[Row]:
        return self._run(lambda c: seals.describe(c, seals.list_ids(c, "", 30_000)))

    def content(self, seal: str, amendment: int) -> bytes:
        content = self._run(lambda c: seals.content(c, seal, amendment))
        if content is None:
            raise InputError(
                f"no seal has the id {seal}" + bool(amendment) * f" and amendment {amendment}"
            )
        if not content:
            raise RunError("the stored content is damaged; restore a backup")
        return content

    def verify(self, seal: str, sha256: str) -> Row:
        if draft := self._run(lambda c: seals.draft_amendment(c, seal, time.time())):
            self._run(lambda c: seals.store(c, draft))
        if not (found := self._run(lambda c: seals.verify(c, seal, sha256))):
            raise InputError(f"no seal has the id {seal}")
        return found

    def log(
        self, window: tuple[float | None, float | None], filters: dict[str, str | None]
    ) -> Iterator[Row]:
        read, after = partial(log.read, window=window, filters=filters, limit=STREAM_ROWS), 0
        while entries := self._run(partial(read, after=after)):
            yield from entries
            after = entries[-1]["id"]
