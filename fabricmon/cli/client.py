"""How commands talk to a running daemon."""

import os
import re
from collections.abc import Generator, Iterator
from json import loads
from typing import Any, NoReturn

import httpx

from fabricmon.cli.asking import DEFAULT_URL
from fabricmon.cli.output import warn
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError
from fabricmon.util.text import printable
from fabricmon.util.tls import client_context
from fabricmon.web import owner


class OwnerAuth(httpx.Auth):
    """Repeats a refused request with the owner's token, if this user owns the daemon."""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        response = yield request
        if response.status_code == 401 and (found := _find_owner_token(response)):
            address, token = found
            request.extensions["sni_hostname"] = request.url.host
            request.url = request.url.copy_with(host=address)
            request.headers["Authorization"] = f"Bearer {token}"
            yield request


def _find_owner_token(response: httpx.Response) -> tuple[str, str] | None:
    """Return the IP address that answered, and the token for it. The body must be unread."""
    if owner.HEADER not in response.headers:
        return None
    connection = response.extensions["network_stream"]
    try:
        client, server = map(connection.get_extra_info, ("client_addr", "server_addr"))
    except OSError:  # it has hung up
        return None
    token = owner.find_token(response.headers[owner.HEADER], client[0], *server[:2])
    return (server[0], token) if token else None


class Client:
    """Calls a daemon. The token comes from `FABRICMON_TOKEN`, as a flag would show in `ps`."""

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
            trusted = client_context(ca_file)
        except InputError as error:
            raise InputError(f"FABRICMON_CA_FILE: {error}") from None
        try:
            self.http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                auth=None if token else OwnerAuth(),
                # The owner's token may go only over a new connection.
                limits=httpx.Limits(max_keepalive_connections=0),
                verify=trusted,
                timeout=timeout,
                trust_env=False,
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"--url: {error}") from None

    def request(self, method: str, path: str, json: Any = None, **params: Any) -> httpx.Response:
        """Send a request. A parameter loses a trailing underscore, and is left out if None."""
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
        """Return the answer's JSON, or say that another program answered, as Prometheus might."""
        not_fabricmon = RunError(f"what answers at {self.url} is not fabricmon, or is an older one")

        class Fields(dict[str, Any]):
            def __missing__(self, key: str) -> NoReturn:
                raise not_fabricmon

        try:
            answer = self.request(method, path, json, **params).json(object_hook=Fields)
        except ValueError:
            raise not_fabricmon from None
        if not isinstance(answer, dict):
            raise not_fabricmon
        return answer

    def sign_in_link(self) -> str:
        """Return the page's URL with the owner's token in its fragment, which no server sees."""
        self.http.headers.pop("Authorization", None)
        self.http.auth = OwnerAuth()
        sent = self.request("GET", "/api/v1/tokens").request
        token = sent.headers.get("Authorization", "").removeprefix("Bearer ")
        page = httpx.URL(self.url)
        if page.scheme == "http":  # with TLS the certificate tells which server has the name
            page = page.copy_with(host=sent.url.host)
        return f"{page}/#/sign-in?token={token}" if token else f"{page}/"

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
    """Raise the daemon's error, or pass on its warnings."""
    if response.is_success:
        warn(loads(response.headers.get("Fabricmon-Warnings", "[]")))
        return
    response.read()
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"{response.reason_phrase}, from a proxy or from something other than fabricmon"
    error = InputError if response.status_code in (400, 404, 409, 413, 422) else RunError
    hint = "; set FABRICMON_TOKEN, or be the daemon's user" if response.status_code == 401 else ""
    raise error(f"{printable(detail)} (HTTP {response.status_code}){hint}")


def _why(error: httpx.HTTPError) -> str:
    why = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in why:
        return f"{why}; name its authority in FABRICMON_CA_FILE"
    if isinstance(error, httpx.RemoteProtocolError | httpx.ReadError):
        return f"{why.rstrip('.')}; if it serves TLS, give an https:// URL"
    return why
