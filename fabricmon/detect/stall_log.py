"""Remember when each link last stood still.

A stall of seconds shows in one reading of one port. The readings that show where it started may
come a minute later, and by then only this log still has it.
"""

import numpy as np

from fabricmon.fabric.table import NEVER, Array, Table, blank

RECURS_WITHIN = 1800.0  # seconds; a stall so soon after another is a burst of the same storm


class StallLog(Table):
    """The latest stall by port row, with a row for what the port sends and what it receives."""

    def __init__(self) -> None:
        self.began_at = blank(NEVER, float, 2)
        self.seen_at = blank(NEVER, float, 2)  # the time of the last reading that showed it
        self.seconds = blank(0, float, 2)  # for which it stood still between those times
        self.recurred = blank(False, bool, 2)
        self.frozen = blank(False, bool, 2)  # nothing at all moved
        self.discarded = blank(False, bool, 2)  # the sender gave up packets that had waited
        self.fabric_wide_at = blank(NEVER, float, 2)  # when it was last one of very many

    def note(
        self, start: Array, end: Array, seconds: Array, frozen: Array, discarded: Array
    ) -> None:
        """Record readings that show a stall of so many `seconds`. Elsewhere `end` is `NEVER`."""
        cells = np.nonzero(end > NEVER)
        start, end, seconds, last = start[cells], end[cells], seconds[cells], self.seen_at[cells]
        goes_on = start - last <= (end - start) / 2
        # The two ends of a link count the same stall, and a reading is shown again until the next.
        overlaps = last > (start + end) / 2
        before = self.seconds[cells] * goes_on
        self.seconds[cells] = np.where(overlaps, np.maximum(before, seconds), before + seconds)
        self.recurred[cells] = np.where(
            goes_on, self.recurred[cells], start - last <= RECURS_WITHIN
        )
        self.began_at[cells] = np.where(goes_on, self.began_at[cells], start)
        self.seen_at[cells] = np.maximum(end, last)
        self.frozen[cells] = frozen[cells] | (goes_on & self.frozen[cells])
        self.discarded[cells] = discarded[cells] | (goes_on & self.discarded[cells])
