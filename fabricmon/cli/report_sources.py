"""Where `fabricmon report` gets its answers: a running daemon, or the database itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from fabricmon.cli.asking import REPORT_TIMEOUT_SECONDS, path_of
from fabricmon.cli.client import Client, check
from fabricmon.cli.output import warn
from fabricmon.cli.time_flags import Window, as_query
from fabricmon.cli.token import local_user
from fabricmon.daemon.config import Config
from fabricmon.features.reports.offline import OfflineReports
from fabricmon.features.reports.request import ReportRequest, Row
from fabricmon.model.errors import InputError
from fabricmon.storage.read_only import open_history
from fabricmon.util.config_file import load_config
from fabricmon.util.errors import RunError

SEALS = "/api/v1/reports/seals"


class DaemonReports:
    """Gets from a running daemon what `OfflineReports` reads from a database."""

    def __init__(self, url: str | None) -> None:
        self._client = Client(url, REPORT_TIMEOUT_SECONDS)

    def _query(self, request: ReportRequest) -> Row:
        shape = {"group": request.group, "by": None if request.by == "total" else request.by}
        asked = as_query((request.start, request.end)) | request.filters | shape
        return {name: value for name, value in (asked | {"zeros": request.zeros}).items() if value}

    def rows(self, request: ReportRequest) -> tuple[Row, Iterator[Row]]:
        path, query = f"/api/v1/reports/{request.report}", self._query(request)

        def follow(page: Row) -> Iterator[Row]:
            yield from page["rows"]
            while page["next"]:
                page = self._client.get(path, cursor=page["next"], **query)
                yield from page["rows"]

        first = self._client.get(path, **query)
        return {name: first[name] for name in first if name not in ("rows", "next")}, follow(first)

    def csv(self, request: ReportRequest) -> Iterator[bytes]:
        path, query = f"/api/v1/reports/{request.report}", self._query(request) | {"format": "csv"}
        try:
            with self._client.http.stream("GET", path, params=query) as response:
                check(response)
                yield from response.iter_bytes()
        except httpx.HTTPError as error:
            raise RunError(f"no whole report came from {self._client.url}: {error}") from None
        except (UnicodeError, httpx.InvalidURL):
            raise InputError("an argument is too long, or is not valid text") from None

    def html(self, request: ReportRequest, summary: bool) -> bytes:
        name, form = ("summary", None) if summary else (request.report, "html")
        path = f"/api/v1/reports/{name}"
        return self._client.request("GET", path, format=form, **self._query(request)).content

    def seal(self, request: ReportRequest) -> Row:
        asked = self._query(request) | {"report": request.report}
        return dict(self._client.request("POST", SEALS, json=asked).json())

    def seals(self) -> list[Row]:
        return list(self._client.pages(SEALS, "seals"))

    def content(self, seal: str, amendment: int) -> bytes:
        path = path_of("reports/seals", seal) + "/content"
        return self._client.request("GET", path, amendment=amendment).content

    def verify(self, seal: str, sha256: str) -> Row:
        return dict(self._client.get(path_of("reports/seals", seal) + "/verify", sha256=sha256))

    def log(self, window: Window, filters: dict[str, str | None]) -> Iterator[Row]:
        return self._client.pages("/api/v1/log", "entries", **as_query(window), **filters)


@contextmanager
def open_source(
    url: str | None, config: Path | None, data_dir: Path | None
) -> Iterator[DaemonReports | OfflineReports]:
    if not config and not data_dir:
        yield DaemonReports(url)
        return
    settings = load_config(config, Config, {"data_dir": data_dir})
    with open_history(settings.data_dir, settings.history) as database:
        yield OfflineReports(database, local_user(), warn)
