"""`/metrics`."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from fabricmon.features.metrics.stream import accepts_gzip, stream
from fabricmon.features.metrics.text import CONTENT_TYPE
from fabricmon.web.access import Scraper

log = logging.getLogger(__name__)

# Each scrape holds a copy of the arrays until its client has read it all.
MAX_AT_ONCE = 8
LONGEST_SECONDS = 120.0
STALLED_SECONDS = 1.0  # unread for so long, a scrape gives its place to a new one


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
            async with asyncio.timeout(LONGEST_SECONDS) as self._deadline:
                self._running.add(self)
                await super().__call__(scope, receive, timed)
        except TimeoutError:
            log.warning("Gave up on a scrape that its client was too slow to read")
        finally:
            self._running.discard(self)
            await self._chunks.aclose()

    def _make_room(self) -> bool:
        """Clients that have stopped reading must not lock Prometheus out."""
        slowest = min(self._running, key=lambda scrape: scrape._waiting_since)
        if time.monotonic() - slowest._waiting_since < STALLED_SECONDS:
            return False
        self._running.remove(slowest)
        if not slowest._deadline.expired():
            slowest._deadline.reschedule(0)
        return True


def metrics_router(render: Callable[[], Iterator[bytes]]) -> APIRouter:
    router = APIRouter(tags=["metrics"])
    running: set[_Scrape] = set()

    @router.get(
        "/metrics",
        summary="The fabrics and the daemon's own health, for Prometheus",
        response_class=PlainTextResponse,
    )
    async def metrics(request: Request, _: Scraper) -> Response:
        return _Scrape(render(), accepts_gzip(request.headers.get("accept-encoding", "")), running)

    return router
