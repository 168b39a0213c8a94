"""Tune Python's garbage collector.

A fabric is many objects that all stay, and readings make no cycles. At its default thresholds the
garbage collector would walk every port for each few readings.
"""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

DAEMON_OBJECTS = 50_000  # new objects between two collections
COMMAND_OBJECTS = 1_000_000  # a command ends soon, so it can let more pile up
MIN_PAUSE_SECONDS = 60.0
SWEEP_SHARE = 0.001  # of one core


@contextmanager
def rare_garbage_collection(new_objects: int = COMMAND_OBJECTS) -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(new_objects, 20, 50)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


async def sweep_garbage(sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> None:
    """Collect garbage now and then, until cancelled.

    The thresholds count objects, not bytes. A quiet daemon would take days to reach them, while a
    few cycles, such as the HTTP clients from before a reload, hold megabytes each.
    """
    while True:
        started = time.thread_time()
        gc.collect()
        await sleep(max(MIN_PAUSE_SECONDS, (time.thread_time() - started) / SWEEP_SHARE))
