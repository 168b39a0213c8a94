"""Gather readings into batches, since a small batch costs nearly as much to ingest."""

import asyncio
from collections import deque
from collections.abc import Callable

from fabricmon.fabric.count.batch import BATCH_PORTS
from fabricmon.model.reading import Reading


class Inbox:
    def __init__(self, ingest: Callable[[list[Reading]], None]) -> None:
        self.ports = 0  # that are waiting; each reading counts one more, for its device
        self._ingest = ingest
        self._readings: deque[Reading] = deque()

    @property
    def has_batch(self) -> bool:
        return self.ports >= BATCH_PORTS

    def submit(self, readings: list[Reading]) -> None:
        """Queue readings. They are ingested before the next evaluation or commit."""
        self._readings += readings
        self.ports += sum(len(reading.ports) + 1 for reading in readings)
        if self.has_batch:
            self._ingest_batch()

    def flush(self) -> None:
        while self._readings:
            self._ingest_batch()

    async def flush_gradually(self) -> None:
        """Empty the inbox, letting other tasks run between batches but not after the last."""
        while self._readings:
            self._ingest_batch()
            if self._readings:
                await asyncio.sleep(0)

    def _ingest_batch(self) -> None:
        readings, ports = [], 0
        while self._readings and ports < BATCH_PORTS:
            readings.append(self._readings.popleft())
            ports += len(readings[-1].ports) + 1
        self.ports -= ports
        self._ingest(readings)
