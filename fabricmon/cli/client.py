"""How commands talk to a running daemon."""

import os
import re
import ssl
from collections.abc import Iterator
from typing import Any, NoReturn

import httpx

from fabricmon.cli.asking import DEFAULT_URL
from fabricmon.inspection.text import printable
from fabricmon.model.errors import InputError, RunError


class Client:
    """The token comes from `FABRICMON_TOKEN`, as a flag would show in the list of processes."""

    def __init__(self, url: str | None, timeout: float = 60) -> None:
        self.url = (url or DEFAULT_URL).rstrip("/")
        self.url = self.url if "://" in self.url else f"http://{self.url}"
        token = os.environ.get("FABRICMON_TOKEN", "").strip()
        # Either would be repeated in the message of whatever went wrong next.
        if "@" in self.url:
            raise InputError("--url: give the token in FABRICMON_TOKEN, not in the URL")
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError("FABRICMON_TOKEN: a token is printable ASCII, with no spaces")
        ca_file = os.environ.get("FABRICMON_CA_FILE") or None
        try:
            trusted = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            why = "expected certificates in PEM" if isinstance(error, ssl.SSLError) else None
            raise InputError(f"FABRICMON_CA_FILE: {ca_file}: {why or error.strerror}") from None
        try:
            self.http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                verify=trusted,
                timeout=timeout,
                trust_env=False,
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"--url: {error}") from None

    def request(self, method: str, path: str, json: Any = None, **params: Any) -> httpx.Response:
        """A trailing underscore is dropped from a parameter's name, and None leaves it out."""
        query = {key.rstrip("_"): value for key, value in params.items() if value is not None}
        try:
            response = self.http.request(method, path, params=query, json=json)
        except httpx.HTTPError as error:
            raise RunError(f"cannot reach fabricmon at {self.url}: {_why(error)}") from None
        except (UnicodeError, httpx.InvalidURL):
            raise InputError("an argument is too long, or is not valid text") from None
        check(response)
        return response

    def ask(self, method: str, path: str, json: Any = None, **params: Any) -> Any:
        """The answer's JSON. Prometheus and Alertmanager have routes of the same names."""
        stranger = RunError(f"what answers at {self.url} is not fabricmon, or is an older one")

        class Fields(dict[str, Any]):
            def __missing__(self, key: str) -> NoReturn:
                raise stranger

        try:
            answer = self.request(method, path, json, **params).json(object_hook=Fields)
        except ValueError:
            raise stranger from None
        if not isinstance(answer, dict):
            raise stranger
        return answer

    def get(self, path: str, **params: Any) -> Any:
        return self.ask("GET", path, **params)

    def pages(self, path: str, key: str, **params: Any) -> Iterator[Any]:
        cursor = None
        while True:
            page = self.get(path, cursor=cursor, **params)
            yield from page[key]
            if not (cursor := page["next"]):
                return


def check(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"{response.reason_phrase}, from a proxy or from something other than fabricmon"
    error = InputError if response.status_code in (400, 404, 409, 413, 422) else RunError
    hint = "; set FABRICMON_TOKEN" if response.status_code == 401 else ""
    raise error(f"{printable(detail)} (HTTP {response.status_code}){hint}")


def _why(error: httpx.HTTPError) -> str:
    why = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in why:
        return f"{why}; name its authority in FABRICMON_CA_FILE"
    if isinstance(error, httpx.RemoteProtocolError | httpx.ReadError):
        return f"{why.rstrip('.')}; if it serves TLS, give an https:// URL"
    return why
