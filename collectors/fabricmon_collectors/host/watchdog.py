"""Reads devices on a background thread, and gives up on a read that hangs.

A thread that is stuck in a driver cannot be cancelled. It is left behind as a daemon thread, and
its device is skipped until it comes back.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass
class ReadResults(Generic[T]):
    time: float = 0.0  # when the reads began
    by_device: dict[str, T] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)


class HungError(Exception):
    """A device's read did not return in time."""


class _Attempt(Generic[T]):
    """Runs a list of reads once, on the background thread."""

    def __init__(self, reads: Mapping[str, Callable[[], T]], clock: Callable[[], float]) -> None:
        self.results: ReadResults[T] = ReadResults()
        self.returned = False
        self.device: str | None = None
        self.read_began = time.monotonic()
        self._reads = reads
        self._clock = clock
        self._lock = threading.Lock()
        self._abandoned = False
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def run(self) -> None:
        self.results.time = self._clock()
        for device, read in self._reads.items():
            with self._lock:
                if self._abandoned:
                    break
                self.device, self.read_began = device, time.monotonic()
            try:
                self.results.by_device[device] = read()
            except Exception as error:  # one failing device must not stop the others
                self.results.failures[device] = error.with_traceback(None)
        self._reads = {}
        self.returned = True
        with contextlib.suppress(RuntimeError):  # the loop closed while a read hung
            self._loop.call_soon_threadsafe(self._woken.set)

    async def wait(self, seconds: float) -> None:
        """Wait until the reads have returned, or for so many seconds."""
        self._woken.clear()
        timer = self._loop.call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()

    def abandon(self) -> str | None:
        """Start no more reads, and return the device that the thread may still be reading."""
        with self._lock:
            self._abandoned = True
            return self.device


def _work(attempts: SimpleQueue[_Attempt[Any] | None]) -> None:
    while each := attempts.get():
        each.run()


class Watchdog:
    def __init__(self, timeout: float, clock: Callable[[], float]) -> None:
        self._timeout = timeout
        self._clock = clock
        self._attempts: SimpleQueue[_Attempt[Any] | None] | None = None
        self._stuck: dict[str, _Attempt[Any]] = {}

    async def run(self, reads: Mapping[str, Callable[[], T]]) -> ReadResults[T]:
        """Run each device's read. After a hang, redo the others so that they share one time."""
        self._stuck = {device: each for device, each in self._stuck.items() if not each.returned}
        while ready := {
            device: read for device, read in reads.items() if device not in self._stuck
        }:
            attempt = _Attempt(ready, self._clock)
            if await self._finishes(attempt):
                results = attempt.results
                break
        else:
            results = ReadResults(self._clock())
        for device in reads.keys() & self._stuck.keys():
            results.failures[device] = HungError(f"a read has not returned in {self._timeout:g} s")
        return results

    def close(self) -> None:
        if self._attempts:
            self._attempts.put(None)
        self._attempts = None

    async def _finishes(self, attempt: _Attempt[T]) -> bool:
        if self._attempts is None:
            self._attempts = SimpleQueue()
            threading.Thread(target=_work, args=[self._attempts], name="reads", daemon=True).start()
        self._attempts.put(attempt)
        try:
            while not attempt.returned:
                left = attempt.read_began + self._timeout - time.monotonic()
                if left <= 0 and attempt.device is not None:
                    return False
                await attempt.wait(left if left > 0 else self._timeout)
            return True
        finally:
            if not attempt.returned:  # hung, or this task was cancelled
                if (device := attempt.abandon()) is not None:
                    self._stuck[device] = attempt
                self.close()
