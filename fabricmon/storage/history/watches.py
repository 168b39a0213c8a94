"""Buffer and store the watches that have ended: the times when a port was read without a gap.

The watch that still goes on is stored in its fabric's row.
"""

from collections import deque

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.storage.packing import pack
from fabricmon.storage.sql import Step
from fabricmon.storage.tables import watches

MAX_WAITING_BYTES = 50_000_000


class WatchBuffer:
    def __init__(self) -> None:
        self._ended: deque[tuple[Array, Array, Array]] = deque()
        self._bytes = 0

    def add(self, ids: Array, starts: Array, ends: Array) -> None:
        """Add watches. A full buffer drops the oldest, so coverage is never overstated."""
        if len(ids):
            self._ended.append((ids, starts, ends))
            self._bytes += _size(ids)
        while self._bytes > MAX_WAITING_BYTES:
            self._bytes -= _size(self._ended.popleft()[0])

    def drain(self, fabric: str) -> Step:
        ended, self._ended, self._bytes = self._ended, deque(), 0

        def write(connection: sa.Connection) -> None:
            if ended:
                ids, starts, ends = (np.concatenate(each) for each in zip(*ended, strict=True))
                span = {"starts_at": float(starts.min()), "ends_at": float(ends.max())}
                data = pack({"id": ids, "watched_since": starts, "heard": ends})
                connection.execute(watches.insert().values(fabric=fabric, data=data, **span))

        return write


def _size(ids: Array) -> int:
    return 24 * len(ids) + 400
