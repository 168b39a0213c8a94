"""Just enough HTTP for Prometheus and for probes, where a web framework would not fit."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from fabricmon.model.errors import RunError
from fabricmon.util.addresses import split_address

MAX_REQUEST_BYTES = 16384
MAX_CLIENTS = 32
PATIENCE = 10.0

Page = Callable[[str], tuple[HTTPStatus, str]]
"""Gives the answer for a path with its query."""


async def start_server(address: str, page: Page) -> asyncio.Server:
    clients: set[asyncio.StreamWriter] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        try:
            # Python 3.11 would log a traceback for a client that is cancelled at exit.
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
                if len(clients) <= MAX_CLIENTS:
                    async with asyncio.timeout(PATIENCE):
                        writer.write(_respond(await reader.readuntil(b"\r\n\r\n"), page))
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


def _respond(request: bytes, page: Page) -> bytes:
    method, target = [*request.decode("latin-1").split(maxsplit=2), "", ""][:2]
    allowed = method in ("GET", "HEAD")
    status, text = page(target) if allowed else (HTTPStatus.METHOD_NOT_ALLOWED, "")
    body = text.encode(errors="replace")
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\n"
        "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + (b"" if method == "HEAD" else body)
