"""Run the HTTP server. No client can hold a connection, or delay the shutdown, for long."""

import asyncio
import contextlib
import errno
import logging
import os
import resource
import socket
import ssl
from collections.abc import Generator
from typing import Any, ClassVar

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from fabricmon.model.errors import InputError
from fabricmon.util.addresses import split_address
from fabricmon.util.tls import server_context
from fabricmon.web.settings import TlsSettings

log = logging.getLogger(__name__)

IDLE_SECONDS = 75  # to send a request's head, or take some of an answer; over a scrape interval
GRACE_SECONDS = 0.5  # for answers under way at a shutdown
MAX_OPEN_FILES = 65536

_LATE = b'{"detail":"the request came too slowly"}'
_TOO_SLOW = (
    b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(_LATE), _LATE)
)


def bind(listen: str) -> list[socket.socket]:
    """Listen on every address of a name. An empty host, or `[::]`, means all of IPv4 and IPv6."""
    host, port = split_address(listen)
    sockets: list[socket.socket] = []
    try:
        if not host:
            host = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys((family, address) for family, *_, address in found))
        for family, address in addresses:
            both = address[0] == "::" and socket.has_dualstack_ipv6()
            try:
                sockets.append(socket.create_server(address, family=family, dualstack_ipv6=both))
            except OSError as error:
                # `localhost` also names ::1 on a machine that has no IPv6.
                absent = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
                if not absent or (not sockets and address == addresses[-1][1]):
                    raise
    except (OSError, UnicodeError) as error:
        for each in sockets:
            each.close()
        raise InputError(f"cannot listen on {listen}: {_why(error)}") from None
    for each in sockets:  # inherited by connections; without it each answer waits 40 ms for an ACK
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sockets


def _why(error: OSError | UnicodeError) -> str:
    if isinstance(error, socket.gaierror | UnicodeError) or not error.errno:
        return "no address has that name"
    hint = "; choose another with --listen" if error.errno == errno.EADDRINUSE else ""
    return os.strerror(error.errno) + hint


def tls_context(settings: TlsSettings) -> ssl.SSLContext:
    try:
        return server_context(settings.cert_file, settings.key_file)
    except InputError as error:
        raise InputError(f"api.tls: {error}") from None


class Certificate:
    """The server's certificate. A replacement applies to new connections only."""

    def __init__(self, settings: TlsSettings) -> None:
        self.listening = self._latest = tls_context(settings)
        self.listening.sni_callback = self._choose  # called also when a client names no server

    def replace(self, settings: TlsSettings) -> None:
        self._latest = tls_context(settings)

    def _choose(self, connection: Any, *_: Any) -> None:
        connection.context = self._latest


class _Connection(H11Protocol):
    """Drops a client that stalls in mid-request, or stops reading its answer.

    This overrides uvicorn's internals because no option does the same. `timeout_keep_alive` covers
    only the time between requests, and `limit_concurrency` refuses new clients, not stalled ones.
    """

    max_connections: ClassVar[int] = 1024
    waiting: ClassVar[dict["_Connection", asyncio.TimerHandle]] = {}  # longest first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > self.max_connections:
            next(iter(self.waiting)).drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def handle_events(self) -> None:
        cycle = self.cycle
        super().handle_events()
        if self.cycle is not cycle:  # a head is complete, and its body has its own time
            self._stop_timer()
        self._update_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._update_timer()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._update_timer()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_timer()
        self._update_timer()

    def drop(self) -> None:
        self._stop_timer()
        if self.flow.write_paused:
            client = self.client[0] if self.client else "a client"
            log.warning("Hung up on %s, which had stopped reading its answer", client)
        elif self._is_in_mid_request():
            self.transport.write(_TOO_SLOW)
        self.transport.abort()

    def _is_in_mid_request(self) -> bool:
        if self.cycle and not self.cycle.response_complete:
            return not self.cycle.response_started
        return bool(self.conn.trailing_data[0])

    def _update_timer(self) -> None:
        """Run the timer whenever the server is waiting for the client."""
        answering = self.cycle and not self.cycle.response_complete and not self.cycle.more_body
        if answering and not self.flow.write_paused:
            self._stop_timer()
        elif self in self.connections:
            self._start_timer()

    def _start_timer(self) -> None:
        if self not in self.waiting:
            self.waiting[self] = self.loop.call_later(IDLE_SECONDS, self.drop)

    def _stop_timer(self) -> None:
        if timer := self.waiting.pop(self, None):
            timer.cancel()


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        yield  # the daemon handles signals, and no option keeps uvicorn from taking them


async def serve(app: ASGIApp, sockets: list[socket.socket], tls: Certificate | None) -> None:
    """Serve the app until cancelled."""
    # The other half of the open files is for the collectors and the database.
    _Connection.max_connections = _raise_file_limit() // 2
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)  # it warns of every port scan
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        ssl_context_factory=(lambda *_: tls.listening) if tls else None,
    )
    server = _Uvicorn(config)
    serving = asyncio.create_task(server.serve(sockets))
    try:
        await asyncio.shield(serving)
    finally:
        # `timeout_graceful_shutdown` would log errors, and leave stalled connections open.
        server.should_exit = True
        try:
            await asyncio.wait([serving], timeout=GRACE_SECONDS)
        finally:
            server.force_exit = True
            for connection in list(server.server_state.connections):
                connection.transport.abort()
        await asyncio.wait([serving], timeout=GRACE_SECONDS)
        serving.cancel()


def _raise_file_limit() -> int:
    """Raise the limit on open files, usually 1024, since each agent keeps a connection open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
