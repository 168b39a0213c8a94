"""Serve the agent's `/metrics`, `/healthz` and `/readyz`.

prometheus-client parses each request and writes the answer. Its own listener is not used: that
starts a thread for every connection, with no limit on their number, time or size.
"""

import asyncio
import os
from contextlib import suppress
from http import HTTPStatus
from io import BytesIO
from typing import Protocol

from prometheus_client import CollectorRegistry, Metric, MetricsHandler

from fabricmon.util.addresses import split_address
from fabricmon.util.errors import RunError
from fabricmon.util.metrics import Snapshot

MAX_REQUEST_BYTES = 16384
MAX_CLIENTS = 32
REQUEST_TIMEOUT = 10.0


class Source(Protocol):
    @property
    def ready(self) -> bool: ...
    def metrics(self, with_ports: bool) -> list[Metric]: ...


class _Exchange(MetricsHandler):
    """Answers one request in memory. The answer is in `wfile` once the constructor returns."""

    wfile: BytesIO

    def __init__(self, request: bytes, source: Source) -> None:
        self.rfile, self.wfile, self._source = BytesIO(request), BytesIO(), source
        self.handle_one_request()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/metrics":
            families = self._source.metrics(with_ports="ports=false" not in query.split("&"))
            self.registry = registry = CollectorRegistry(auto_describe=True)
            registry.register(Snapshot(families))
            super().do_GET()
        elif path == "/readyz" and not self._source.ready:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"the first collection has not ended\n")
        elif path in ("/healthz", "/readyz"):
            self._answer(HTTPStatus.OK, b"ok\n")
        else:
            self._answer(HTTPStatus.NOT_FOUND, b"try /metrics\n")

    def do_HEAD(self) -> None:
        self.do_GET()
        self.wfile.truncate(self.wfile.getvalue().index(b"\r\n\r\n") + 4)

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(body)


async def start_server(address: str, source: Source) -> asyncio.Server:
    clients: set[asyncio.StreamWriter] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        try:
            # Python 3.11 would log a traceback for a client that is cancelled at exit.
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
                if len(clients) <= MAX_CLIENTS:
                    async with asyncio.timeout(REQUEST_TIMEOUT):
                        request = await reader.readuntil(b"\r\n\r\n")
                        writer.write(_Exchange(request, source).wfile.getvalue())
                        writer.close()
                        await writer.wait_closed()
        finally:
            clients.discard(writer)
            writer.transport.abort()

    host, port = split_address(address)
    try:
        return await asyncio.start_server(serve, host or None, port, limit=MAX_REQUEST_BYTES)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise RunError(f"cannot listen on {address}: {why}") from None
