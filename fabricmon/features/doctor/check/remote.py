"""Ask a daemon for a host's verdict.

This uses `http.client`, because httpx would double the time that `check` takes.
"""

import http.client
import json
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from fabricmon.features.doctor.check.answer import NAGIOS, Answer
from fabricmon.model.errors import InputError
from fabricmon.util.tls import client_context
from fabricmon.web import owner

MAX_ANSWER_BYTES = 2**20


class NoAnswerError(Exception):
    pass


class Daemon(NamedTuple):
    url: str
    read_token: Callable[[], str] = lambda: ""  # may raise `OSError`
    ca_file: str | Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


def choose_daemon(url: str | None, configured: Daemon) -> Daemon:
    """Apply `--url` and the environment. The config's token goes only to the config's hub."""
    daemon = configured
    if url and url.rstrip("/") != daemon.url:
        daemon = Daemon(url)
    if token := os.environ.get("FABRICMON_TOKEN", "").strip():
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("a token is printable ASCII, with no spaces")
        daemon = daemon._replace(read_token=lambda: token)
    return daemon._replace(ca_file=os.environ.get("FABRICMON_CA_FILE") or daemon.ca_file)


def fall_back(seen: Answer, why: str, has_hub: bool) -> Answer:
    """Give the host's own view in place of a verdict. In a fleet, that view drains nothing.

    A host can't tell its own cable from a dead switch, and only the hub can apply the drain limit.
    """
    withheld = seen.drain and has_hub
    how = "judged locally, so not drained" if withheld else "judged locally"
    summary = f"{seen.summary} ({how}: {why})"
    return seen._replace(summary=summary, drain=seen.drain and not has_hub)


def ask(daemon: Daemon, host: str, seconds: float) -> Answer:
    """Return the daemon's verdict, or `unknown` if there is none within `seconds`.

    The request runs in a thread, because a DNS look-up has no timeout of its own.
    """
    try:
        connection, path = _prepare(daemon, seconds)
    except NoAnswerError as error:
        return Answer("unknown", f"no verdict from {error}")
    path += f"/api/v1/hosts/{quote(host, safe='', errors='replace')}/verdict"
    outcome: list[Answer | Exception] = []

    def get() -> None:
        try:
            response = _request(connection, path, daemon.read_token())
            outcome.append(_parse(response.status, response.read(MAX_ANSWER_BYTES)))
        except (OSError, ValueError, http.client.HTTPException, NoAnswerError) as error:
            outcome.append(error)
        finally:
            connection.close()

    thread = threading.Thread(target=get, daemon=True)
    thread.start()
    thread.join(seconds)
    result = outcome[0] if outcome else TimeoutError("timed out")
    if isinstance(result, Answer):
        return result
    cause = getattr(result, "strerror", None) or result
    return Answer("unknown", f"no verdict from {daemon.url}: {cause!s:.200}")


def _request(
    connection: http.client.HTTPConnection, path: str, token: str
) -> http.client.HTTPResponse:
    """Ask with the token. If there is none and one is needed, ask again as the daemon's owner."""
    connection.connect()
    client, server = connection.sock.getsockname()[0], connection.sock.getpeername()[:2]
    if not token:
        connection.request("GET", path)
        response = connection.getresponse()
        token = owner.find_token(response.getheader(owner.HEADER), client, *server) or ""
        if not token:
            return response
        connection.close()
        connection.connect()
        if connection.sock.getpeername()[:2] != server:
            raise NoAnswerError("its name led to another address the second time")
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
    return connection.getresponse()


def _prepare(daemon: Daemon, seconds: float) -> tuple[http.client.HTTPConnection, str]:
    try:
        url = urlsplit(daemon.url if "://" in daemon.url else f"http://{daemon.url}")
        if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc:
            raise ValueError
        if url.scheme == "http":
            connection = http.client.HTTPConnection(url.hostname, url.port or 80, timeout=seconds)
        else:
            tls = client_context(daemon.ca_file, daemon.cert_file, daemon.key_file)
            connection = http.client.HTTPSConnection(
                url.hostname, url.port or 443, timeout=seconds, context=tls
            )
    except InputError as error:
        raise NoAnswerError(f"{daemon.url}: cannot load the certificates: {error}") from None
    except (ValueError, http.client.InvalidURL):
        raise InputError("--url: expected http://HOST:PORT or https://HOST:PORT") from None
    return connection, url.path.rstrip("/")


def _parse(status: int, body: bytes) -> Answer:
    try:
        shown: Any = json.loads(body)
    except (ValueError, RecursionError):
        shown = None
    match shown:
        case {"status": str(verdict), "summary": str(summary), "drain": bool(drain)} if (
            status == 200 and verdict in NAGIOS
        ):
            return Answer(verdict, summary, drain, "daemon", shown)
        case {"detail": str(detail)}:
            raise NoAnswerError(f"{detail} (HTTP {status})")
    raise NoAnswerError(f"not a verdict (HTTP {status})")
