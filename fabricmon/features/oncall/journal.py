"""Collect small writes for the next commit, in order."""

from collections import deque
from collections.abc import Callable

import sqlalchemy as sa

from fabricmon.storage.store import Write

MAX_STEPS = 100_000  # while the database is away


class Journal:
    def __init__(self, commit_soon: Callable[[], None]) -> None:
        self._commit_soon = commit_soon
        self._steps: deque[Callable[[sa.Connection], object]] = deque(maxlen=MAX_STEPS)

    def add(self, step: Callable[[sa.Connection], object]) -> None:
        self._steps.append(step)
        self._commit_soon()

    def drain(self) -> Write | None:
        steps = list(self._steps)
        self._steps.clear()

        def apply(connection: sa.Connection) -> None:
            for step in steps:
                step(connection)

        return Write(apply) if steps else None
