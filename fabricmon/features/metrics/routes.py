"""Serve `/metrics` as a stream, without keeping the event loop from its other work."""

import asyncio
import logging
import math
import time
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from fabricmon.features.metrics.text_format import CONTENT_TYPE
from fabricmon.storage.confinement import Confinement
from fabricmon.web.access import Scraper

log = logging.getLogger(__name__)

# Each scrape holds a copy of the arrays until its client has read it all.
MAX_AT_ONCE = 8
MAX_SECONDS = 120.0
STALLED_SECONDS = 1.0  # a scrape that is not read for this long gives its place to a new one
TURN_SECONDS = 0.02
CHUNK_BYTES = 1 << 20
_GZIP_WINDOW = 31  # zlib's way to ask for a gzip header
_GZIP_LEVEL = 1  # the text is so repetitive that more effort gains little


class _Scrape(StreamingResponse):
    def __init__(self, steps: Iterator[bytes], gzip: bool, running: set["_Scrape"]) -> None:
        headers = {"Vary": "Accept-Encoding"} | ({"Content-Encoding": "gzip"} if gzip else {})
        self._chunks, self._running = stream(steps, gzip), running
        self._waiting_since = math.inf  # for its client to read
        super().__init__(self._chunks, headers=headers, media_type=CONTENT_TYPE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def timed(message: Message) -> None:
            self._waiting_since = time.monotonic()
            await send(message)
            self._waiting_since = math.inf

        if len(self._running) >= MAX_AT_ONCE and not self._make_room():
            detail = {"detail": f"{MAX_AT_ONCE} scrapes are under way already"}
            await JSONResponse(detail, 503, {"Retry-After": "5"})(scope, receive, send)
            return
        try:
            async with asyncio.timeout(MAX_SECONDS) as self._deadline:
                self._running.add(self)
                await super().__call__(scope, receive, timed)
        except TimeoutError:
            log.warning("Gave up on a scrape that its client was too slow to read")
        finally:
            self._running.discard(self)
            await self._chunks.aclose()

    def _make_room(self) -> bool:
        """Cut off a client that has stopped reading, so that it cannot lock Prometheus out."""
        slowest = min(self._running, key=lambda scrape: scrape._waiting_since)
        if time.monotonic() - slowest._waiting_since < STALLED_SECONDS:
            return False
        self._running.remove(slowest)
        if not slowest._deadline.expired():
            slowest._deadline.reschedule(0)
        return True


def metrics_router(render: Callable[[Confinement], Awaitable[Iterator[bytes]]]) -> APIRouter:
    router = APIRouter(tags=["metrics"])
    running: set[_Scrape] = set()

    @router.get(
        "/metrics",
        summary="The fabrics and the daemon's own health, for Prometheus",
        response_class=PlainTextResponse,
    )
    async def metrics(request: Request, caller: Scraper) -> Response:
        steps = await render(caller.confinement)
        return _Scrape(steps, accepts_gzip(request.headers.get("accept-encoding", "")), running)

    return router


def accepts_gzip(accept_encoding: str) -> bool:
    weights = {}
    for item in accept_encoding.lower().replace(" ", "").split(","):
        coding, _, weight = item.partition(";q=")
        weights[coding] = weight or "1"
    return bool(weights.get("gzip", weights.get("*", "0")).strip("0."))


async def stream(steps: Iterator[bytes], gzip: bool) -> AsyncGenerator[bytes, None]:
    """Run the steps on the event loop in short turns, and yield what they render.

    In a thread they would compete with the rules for the GIL. Compression releases the GIL, so
    that does run in a thread.
    """
    compressor = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_WINDOW) if gzip else None
    more = True
    while more:
        chunk, more = _take_a_turn(steps)
        if compressor and chunk:
            chunk = await asyncio.to_thread(compressor.compress, chunk)
        if chunk:
            yield chunk
        await asyncio.sleep(0)
    if compressor:
        yield compressor.flush()


def _take_a_turn(steps: Iterator[bytes]) -> tuple[bytes, bool]:
    pieces, size, end = [], 0, time.monotonic() + TURN_SECONDS
    for piece in steps:
        pieces.append(piece)
        size += len(piece)
        if size >= CHUNK_BYTES or time.monotonic() >= end:
            return b"".join(pieces), True
    return b"".join(pieces), False
