"""Where `fabricmon report` gets its answers: a running daemon, or the database itself."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import quote

import httpx
import sqlalchemy as sa

from fabricmon.cli.client import Client, check
from fabricmon.cli.output import warn
from fabricmon.cli.token import local_user
from fabricmon.cli.window import Window, as_query
from fabricmon.daemon.config import Config
from fabricmon.features.reports import page, seals
from fabricmon.features.reports.filters import filter_warnings
from fabricmon.features.reports.reader import STREAM_ROWS, Position, Reader
from fabricmon.features.reports.request import (
    INSTANT,
    Request,
    Row,
    fabric_names,
    newest_reading,
    settle,
)
from fabricmon.model.errors import InputError, RunError
from fabricmon.storage import log
from fabricmon.storage.database import FILE_NAME, transact
from fabricmon.storage.errors import failing_as
from fabricmon.storage.read_only import open_for_reports
from fabricmon.storage.tables.alerts import alerts
from fabricmon.util.config_file import load_config

T = TypeVar("T")
SEALS = "/api/v1/reports/seals"
PATIENCE_SECONDS = 600


class Source(Protocol):
    def rows(self, request: Request) -> tuple[Row, Iterator[Row]]:
        """The heading too."""

    def csv(self, request: Request) -> Iterator[bytes]: ...
    def html(self, request: Request, summary: bool) -> bytes: ...
    def seal(self, request: Request) -> Row: ...
    def seals(self) -> list[Row]: ...
    def content(self, seal: str, amendment: int) -> bytes: ...
    def verify(self, seal: str, sha256: str) -> Row: ...
    def log(self, window: Window, filters: dict[str, str | None]) -> Iterator[Row]: ...


class Daemon:
    def __init__(self, url: str | None) -> None:
        self._client = Client(url, PATIENCE_SECONDS)

    def _query(self, request: Request) -> Row:
        shape = {"group": request.group, "by": None if request.by == "total" else request.by}
        asked = as_query((request.start, request.end)) | request.filters | shape
        return {name: value for name, value in (asked | {"zeros": request.zeros}).items() if value}

    def rows(self, request: Request) -> tuple[Row, Iterator[Row]]:
        path, query = f"/api/v1/reports/{request.report}", self._query(request)

        def follow(page: Row) -> Iterator[Row]:
            yield from page["rows"]
            while page["next"]:
                page = self._client.get(path, cursor=page["next"], **query)
                yield from page["rows"]

        first = self._client.get(path, **query)
        return {name: first[name] for name in first if name not in ("rows", "next")}, follow(first)

    def csv(self, request: Request) -> Iterator[bytes]:
        path, query = f"/api/v1/reports/{request.report}", self._query(request) | {"format": "csv"}
        try:
            with self._client.http.stream("GET", path, params=query) as response:
                check(response)
                yield from response.iter_bytes()
        except httpx.HTTPError as error:
            raise RunError(f"no whole report came from {self._client.url}: {error}") from None
        except (UnicodeError, httpx.InvalidURL):
            raise InputError("an argument is too long, or is not valid text") from None

    def html(self, request: Request, summary: bool) -> bytes:
        name, form = ("summary", None) if summary else (request.report, "html")
        path = f"/api/v1/reports/{name}"
        return self._client.request("GET", path, format=form, **self._query(request)).content

    def seal(self, request: Request) -> Row:
        asked = self._query(request) | {"report": request.report}
        return dict(self._client.request("POST", SEALS, json=asked).json())

    def seals(self) -> list[Row]:
        return list(self._client.pages(SEALS, "seals"))

    def content(self, seal: str, amendment: int) -> bytes:
        path = f"{SEALS}/{quote(seal, safe='', errors='replace')}/content"
        return self._client.request("GET", path, amendment=amendment).content

    def verify(self, seal: str, sha256: str) -> Row:
        path = f"{SEALS}/{quote(seal, safe='', errors='replace')}/verify"
        return dict(self._client.get(path, sha256=sha256))

    def log(self, window: Window, filters: dict[str, str | None]) -> Iterator[Row]:
        return self._client.pages("/api/v1/log", "entries", **as_query(window), **filters)


class Database:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        with failing_as("cannot use the database"):
            return transact(self._database, work)

    def _bound(self, request: Request, summary: bool = False) -> Request:
        """With no window it is of what the database holds, which may be an old recording."""
        if request.start is not None or request.end is not None:
            return request
        newest = self._run(lambda c: newest_reading(c, request))
        if summary or request.report == "alerts":  # one may say that the readings have stopped
            newest = max(newest, self._run(lambda c: _newest_alert(c, request)))
        return replace(request, end=newest + INSTANT) if newest else request

    def _settle(self, request: Request, summary: bool = False) -> tuple[Request, list[str]]:
        """Also print and return the warnings about its filters."""
        bound = self._bound(request, summary)
        settled = self._run(lambda connection: settle(connection, bound, time.time()))
        warn(warnings := self._run(lambda connection: filter_warnings(connection, settled)))
        return settled, warnings

    def _pages(self, reader: Reader) -> Iterator[list[Row]]:
        position: Position | None = Position()
        while position:
            rows, position = self._run(partial(reader.read, position=position, limit=STREAM_ROWS))
            yield rows

    def rows(self, request: Request) -> tuple[Row, Iterator[Row]]:
        request, warnings = self._settle(request)
        heading = request.heading() | {"warnings": warnings}
        return heading, chain.from_iterable(self._pages(Reader(request)))

    def csv(self, request: Request) -> Iterator[bytes]:
        reader = Reader(replace(self._settle(request)[0], zeros=True))
        for number, rows in enumerate(self._pages(reader)):
            yield reader.csv(rows, with_header=number == 0)

    def html(self, request: Request, summary: bool) -> bytes:
        request, warnings = self._settle(request, summary)
        requests = page.summary_requests(request) if summary else [request]
        return self._run(lambda c: page.render(c, requests, time.time(), warnings))

    def seal(self, request: Request) -> Row:
        request = self._bound(request)
        draft = self._run(lambda c: seals.draft_seal(c, request, time.time(), local_user()))
        self._run(lambda c: seals.store(c, draft))
        return self._run(lambda c: seals.describe(c, [draft.row["id"]]))[0]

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

    def log(self, window: Window, filters: dict[str, str | None]) -> Iterator[Row]:
        read, after = partial(log.read, window=window, filters=filters, limit=STREAM_ROWS), 0
        while entries := self._run(partial(read, after=after)):
            yield from entries
            after = entries[-1]["id"]


def _newest_alert(connection: sa.Connection, request: Request) -> float:
    """Return when the newest alert in the request's fabrics opened, or 0."""
    own = sa.select(sa.func.max(alerts.c.opened_at))
    if "fabric" in request.filters:
        own = own.where(alerts.c.fabric.in_(fabric_names(connection, request)))
    return connection.scalar(own) or 0.0


@contextmanager
def open_source(url: str | None, config: Path | None, data_dir: Path | None) -> Iterator[Source]:
    if not config and not data_dir:
        yield Daemon(url)
        return
    settings = load_config(config, Config, {"data_dir": data_dir})
    if not settings.history.url and not os.path.isfile(settings.data_dir / FILE_NAME):  # noqa: PTH113
        raise InputError(f"there is no history in {settings.data_dir}")
    database = open_for_reports(settings.data_dir, settings.history)
    try:
        yield Database(database)
    finally:
        database.dispose()
