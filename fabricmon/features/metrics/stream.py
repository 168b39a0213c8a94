"""Send rendered text without keeping the event loop from its other work."""

import asyncio
import time
import zlib
from collections.abc import AsyncGenerator, Iterator

TURN_SECONDS = 0.02
CHUNK_BYTES = 1 << 20
_GZIP_WINDOW = 31  # zlib's way to ask for a gzip header
_GZIP_LEVEL = 1  # the text is so repetitive that more effort gains little


def accepts_gzip(accept_encoding: str) -> bool:
    weights = {}
    for item in accept_encoding.lower().replace(" ", "").split(","):
        coding, _, weight = item.partition(";q=")
        weights[coding] = weight or "1"
    return bool(weights.get("gzip", weights.get("*", "0")).strip("0."))


async def stream(steps: Iterator[bytes], gzip: bool) -> AsyncGenerator[bytes, None]:
    """Steps run on the loop in short turns: a thread would fight it for the interpreter at each
    of the rules' array operations. Compression needs no interpreter, so that goes to a thread."""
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
