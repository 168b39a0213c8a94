"""Tune the C library's allocator for a daemon that keeps much, and makes large temporary arrays.

Only glibc has these calls. With another C library, nothing is done.
"""

import asyncio
import ctypes
from collections.abc import Awaitable, Callable

TRIM_SECONDS = 10.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # see mallopt(3)
_OPTIONS = {
    # Each thread's own heap would stay as large as the most that this thread has ever needed.
    M_ARENA_MAX: 1,
    # Left alone, glibc raises this to 32 MiB, and such blocks then leave holes in the heap.
    M_MMAP_THRESHOLD: 4 * 2**20,
    # With less, each run of the rules would get its memory from the kernel anew.
    M_TRIM_THRESHOLD: 32 * 2**20,
}
_libc = ctypes.CDLL(None)


def tune_heap() -> None:
    """Set the allocator's options. Call it before any thread starts."""
    if hasattr(_libc, "mallopt"):
        for option, value in _OPTIONS.items():
            _libc.mallopt(option, value)


async def trim_heap(sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> None:
    """Give the free pages in the middle of the heap back now and then, until cancelled."""
    while True:
        await sleep(TRIM_SECONDS)
        if hasattr(_libc, "malloc_trim"):
            _libc.malloc_trim(0)
