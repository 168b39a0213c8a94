"""Asks a server with Prometheus's HTTP API, one query at a time and with rests between them."""

import ssl
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import httpx
import msgspec
import numpy as np

from fabricmon.model.collector import CollectorError
from fabricmon.util.backoff import backoff
from fabricmon.util.text import printable
from fabricmon.util.tls import client_context
from fabricmon_collectors.prometheus.series import Labels, Series
from fabricmon_collectors.prometheus.settings import PrometheusSettings

MAX_ANSWER_BYTES = 256 * 2**20
MAX_FAILURES = 8  # in a row; the waits between them add up to about two minutes
MAX_WAIT = 60.0
BURST_SECONDS = 10.0  # of rest that may be owed, so that a small backtest never waits
_TOO_LARGE = ("too many", "too much", "too large", "exceed", "limit", "timeout", "timed out")
_LOGIN = "Give a token, or a username and password. Mimir and Cortex also want a tenant's header."
_ADDRESS = "Give the address that Grafana's data source has, with any path such as /prometheus."

T = TypeVar("T")


class IncompleteError(CollectorError):
    """The server gave a partial answer, or none that can be used."""


class TooLargeError(IncompleteError):
    """The server has refused a query, but may answer a smaller one."""


class _Result(msgspec.Struct, gc=False):
    metric: Labels
    values: msgspec.Raw = msgspec.Raw()


class _Results(msgspec.Struct):
    result: list[_Result] | None = None


class _Answer(msgspec.Struct, Generic[T], rename="camel"):
    status: str
    data: T | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False  # VictoriaMetrics


class Client:
    def __init__(
        self,
        settings: PrometheusSettings,
        patient: bool,
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """A `patient` client rests between queries, and waits for a server that is failing."""
        self.name = f"Prometheus at {settings.url}"
        self._settings, self._patient, self._sleep, self._clock = settings, patient, sleep, clock
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        password = settings.password.get_secret_value() if settings.password else ""
        self._http = httpx.Client(
            base_url=f"{settings.url}/api/v1/",
            headers=headers,
            auth=None if settings.username is None else (settings.username, password),
            verify=client_context(settings.ca_file),
            timeout=httpx.Timeout(settings.timeout, connect=min(settings.timeout, 10)),
            trust_env=False,
        )
        self.partial_listing = ""  # why a list of metrics or series may lack some
        self._has_answered = False
        self._failures = 0
        self._rested_at = 0.0  # when the server will have had its share of rest

    def close(self) -> None:
        self._http.close()

    def metric_names(self, start: float, end: float) -> list[str]:
        window = {"start": f"{start:.3f}", "end": f"{end:.3f}"}
        return self._ask("GET", "label/__name__/values", window, _Answer[list[str]]) or []

    def series(self, selector: str, start: float, end: float) -> list[Series]:
        """Return the series that a window holds, without their samples."""
        asked = {"match[]": selector, "start": f"{start:.3f}", "end": f"{end:.3f}"}
        found = self._ask("POST", "series", asked, _Answer[list[Labels]]) or []
        return [_series(_Result(labels)) for labels in found]

    def query(self, expression: str, at: float) -> list[Series]:
        return self._results("query", {"query": expression, "time": f"{at:.3f}"})

    def query_range(self, expression: str, start: float, end: float, step: float) -> list[Series]:
        times = {"start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:g}"}
        # VictoriaMetrics would otherwise move the times, to suit its cache.
        return self._results("query_range", {"query": expression, "nocache": "1"} | times)

    def _results(self, path: str, asked: dict[str, str]) -> list[Series]:
        data = self._ask("POST", path, asked, _Answer[_Results])
        try:
            return [_series(each) for each in (data.result if data else None) or ()]
        except ValueError:
            raise IncompleteError(f"{self.name} sent samples that are no numbers") from None

    def _ask(
        self, method: str, path: str, asked: dict[str, str], form: type[_Answer[T]]
    ) -> T | None:
        status, body = self._send_until_answered(method, path, asked)
        if status in (401, 403):
            raise CollectorError(f"{self.name} refused the login (HTTP {status})", _LOGIN)
        try:
            answer = msgspec.json.decode(body, type=form)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            answer = None
        if status != 200 or not answer or answer.status != "success":
            raise self._refusal(status, answer.error if answer else "")
        self._has_answered, self._failures = True, 0
        # Some versions also warn about the style of a query.
        warnings = [text for text in answer.warnings or () if not text.startswith("PromQL ")]
        if warnings or answer.is_partial:
            cause = f"{self.name} gave a partial answer{self._quote(*warnings[:1])}"
            if path.startswith("query"):
                raise IncompleteError(cause)
            self.partial_listing = cause
        return answer.data

    def _refusal(self, status: int, error: str) -> CollectorError:
        said = f"{self.name} answered HTTP {status}{self._quote(error)}"
        if status in (413, 422, 503, 504) or any(word in error.lower() for word in _TOO_LARGE):
            return TooLargeError(said)
        if status == 400 and error:
            return CollectorError(said, "Check the selector.")
        if self._has_answered:
            return IncompleteError(said)
        return CollectorError(
            f"{self._settings.url} has no Prometheus API (HTTP {status})", _ADDRESS
        )

    def _quote(self, text: str = "") -> str:
        """Quote the server, which may repeat the request's secrets."""
        settings = self._settings
        keys = (value for value in settings.headers.values() if len(value) >= 8)  # no tenant's id
        for secret in filter(None, (settings.token, settings.password, *keys)):
            text = text.replace(secret.get_secret_value(), "***")
        return f": {printable(text[:300])}" if text else ""

    def _send_until_answered(
        self, method: str, path: str, asked: dict[str, str]
    ) -> tuple[int, bytearray]:
        """Send a request again for as long as the server is busy or away."""
        while True:
            try:
                response, body = self._send(method, path, asked)
            except httpx.ReadTimeout:
                cause = f"gave no answer within {self._settings.timeout:g} s"
                self._back_off(cause, retry=self._has_answered)
                raise TooLargeError(f"{self.name} {cause}") from None
            except httpx.HTTPError as error:
                cause, fix = _why_unreachable(error)
                self._back_off(f"cannot be reached: {cause}", self._has_answered, fix)
                continue
            status, wait = response.status_code, response.headers.get("Retry-After", "")
            if status in (429, 502, 503, 504):
                asked_for = float(wait) if wait.isascii() and wait.isdigit() else None
                self._back_off(f"is too busy, or not ready (HTTP {status})", True, wait=asked_for)
            # A 503 or a 504 may be a timeout, which a smaller query avoids.
            if status not in (429, 502) and (self._has_answered or status not in (503, 504)):
                return status, body

    def _back_off(self, cause: str, retry: bool, fix: str = "", wait: float | None = None) -> None:
        self._failures += 1
        if not (retry and self._patient) or self._failures > MAX_FAILURES:
            raise CollectorError(f"{self.name} {cause}", fix or "Try again later.")
        self._sleep(backoff(self._failures, 1, MAX_WAIT) if wait is None else min(wait, MAX_WAIT))

    def _send(
        self, method: str, path: str, asked: dict[str, str]
    ) -> tuple[httpx.Response, bytearray]:
        if self._patient and (owed := self._rested_at - self._clock() - BURST_SECONDS) > 0:
            self._sleep(owed)
        began, body = self._clock(), bytearray()
        where: dict[str, Any] = {"params" if method == "GET" else "data": asked}
        try:
            with self._http.stream(method, path, **where) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        limit = f"{MAX_ANSWER_BYTES >> 20} MiB"
                        raise TooLargeError(f"{self.name} sent more than the limit of {limit}")
                    if self._clock() - began > self._settings.timeout:
                        raise httpx.ReadTimeout("")
        finally:
            took = self._clock() - began
            self._rested_at = max(self._rested_at, began) + took / self._settings.load
        return response, body


def _why_unreachable(error: httpx.HTTPError) -> tuple[str, str]:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message})", "Give its CA's file."
    fix = "Check the address and the port, and whether it is http or https."
    return printable(error) or type(error).__name__, fix


def _series(result: _Result) -> Series:
    """Parse a result's `[[time, "value"], ...]`, with no Python object for each sample."""
    text = bytes(result.values).translate(None, b'[]" \n\t')
    numbers = np.fromstring(text, sep=",") if text else np.empty(0)
    times, values = numbers.reshape(-1, 2).T
    return Series(result.metric.pop("__name__", ""), result.metric, times, values)
