"""Gather readings into batches, since a small batch costs nearly as much to ingest."""

import asyncio
from collections import deque
from collections.abc import Callable

from fabricmon.collect.packed_values import PackedReading
from fabricmon.fabric.count.batch import BATCH_PORTS, MAX_WAITING_PORTS
from fabricmon.model.reading import Reading

UNPACKED_SIZE = 8  # a port takes this many times the memory of a packed one


class _Batch:
    """Readings that are ingested together. Each counts as its ports, and one more for its device.

    Ports are counted side by side, but one port's readings in turn. So a backlog of a few hosts
    does not fill a batch, until it takes too much memory.
    """

    def __init__(self) -> None:
        self.readings: list[Reading] = []
        self._sources: set[tuple[str, str]] = set()
        self._distinct_ports = self._size = 0

    @property
    def is_full(self) -> bool:
        return self._distinct_ports >= BATCH_PORTS or self._size >= MAX_WAITING_PORTS

    def add(self, reading: Reading) -> None:
        self.readings.append(reading)
        ports, source = len(reading.ports) + 1, (reading.device, reading.source)
        self._size += ports if isinstance(reading, PackedReading) else ports * UNPACKED_SIZE
        if source not in self._sources:
            self._sources.add(source)
            self._distinct_ports += ports


class Inbox:
    def __init__(self, ingest: Callable[[list[Reading]], None]) -> None:
        self._ingest = ingest
        self._batches: deque[_Batch] = deque()

    @property
    def is_empty(self) -> bool:
        return not self._batches

    @property
    def has_batch(self) -> bool:
        return bool(self._batches) and self._batches[0].is_full

    def submit(self, readings: list[Reading]) -> None:
        """Queue readings. They are ingested before the next evaluation or commit."""
        batches = self._batches
        for reading in readings:
            if not batches or batches[-1].is_full:
                batches.append(_Batch())
            batches[-1].add(reading)
        if self.has_batch:
            self._ingest_batch()

    def flush(self) -> None:
        while self._batches:
            self._ingest_batch()

    async def flush_gradually(self) -> None:
        """Empty the inbox, letting other tasks run between batches but not after the last."""
        while self._batches:
            self._ingest_batch()
            if self._batches:
                await asyncio.sleep(0)

    def _ingest_batch(self) -> None:
        self._ingest(self._batches.popleft().readings)
