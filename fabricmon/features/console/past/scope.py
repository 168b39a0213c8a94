"""What a history is about: its steps of time, and the ports of each of its subjects."""

import math
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog, StoredPort
from fabricmon.features.reports.coverage import Coverage
from fabricmon.features.reports.groups import GroupMember
from fabricmon.features.reports.intervals import Intervals
from fabricmon.features.reports.queries import with_merged
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE, widen

MAX_STEPS = 400
_STEPS = (*(n * MINUTE for n in (1, 2, 5, 10)), *(n * HOUR for n in (1, 3, 6, 12)), DAY)

Measures = dict[str, Array]
"""Each measure has a row for each subject and a column for each step. NaN is unknown."""


class Steps(NamedTuple):
    start: int
    end: int
    seconds: int

    @staticmethod
    def over(start: float, end: float) -> "Steps":
        """Return the shortest steps that cover a window. They begin at round times."""
        least = (end - start) / MAX_STEPS
        seconds = next((each for each in _STEPS if each >= least), math.ceil(least / DAY) * DAY)
        return Steps(*widen(start, end, seconds), seconds)

    @property
    def size(self) -> int:
        return (self.end - self.start) // self.seconds

    @property
    def windows(self) -> list[tuple[int, int]]:
        return list(pairwise(range(self.start, self.end + 1, self.seconds)))

    def number_of(self, times: Array) -> Array:
        numbers: Array = ((times - self.start) // self.seconds).astype(np.intp)
        return numbers


class Subject(NamedTuple):
    """One end of a link, a device, or with no `device` the whole fabric."""

    device: str | None
    port: str | None
    ports: list[StoredPort]


def find_subjects(catalog: Catalog, device: str | None, port_id: int | None) -> list[Subject]:
    if port_id is None:
        own = (each for each in catalog.ports.values() if device in (None, each.device))
        return [Subject(device, None, [p for p in own if p.is_cable and catalog.is_listed(p)])]
    near = catalog.ports.get(catalog.survivor(port_id))
    ends = filter(None, (near, near and catalog.peer(near)))
    return [Subject(end.device, end.port, [end]) for end in ends]


class Scope:
    """The subjects' ports in one list. Arrays and intervals go by the position in that list."""

    def __init__(
        self, connection: sa.Connection, catalog: Catalog, subjects: list[Subject], steps: Steps
    ) -> None:
        self.catalog, self.subjects, self.steps = catalog, subjects, steps
        self.ports = [port for subject in subjects for port in subject.ports]
        self.coverage = Coverage(connection, catalog, [GroupMember(port) for port in self.ports])
        self.ids = self.coverage.ids
        self.sizes = np.array([len(subject.ports) for subject in subjects], np.intp)
        self.subject_of = np.repeat(np.arange(len(subjects)), self.sizes)

    @cached_property
    def stored_ids(self) -> frozenset[int]:
        """The ids under which the ports' history is stored: also those of merged ports."""
        return with_merged(self.catalog, self.ids.tolist())

    @cached_property
    def speed_bps(self) -> Array:
        return np.array([port.speed_bps or 0.0 for port in self.ports])

    @cached_property
    def tick_bits(self) -> Array:
        return np.array([port.wait_tick_bits for port in self.ports])

    @cached_property
    def _positions(self) -> Array:
        positions = np.full(self.catalog.size + 1, -1)
        positions[self.ids] = np.arange(len(self.ids))
        positions[:-1] = positions[self.coverage.survivors]
        return positions

    def position_of(self, ids: Array) -> Array:
        """Return the position of each stored id, or -1 for a port of no subject."""
        positions: Array = self._positions[np.minimum(ids, self.catalog.size).astype(np.intp)]
        return positions

    def by_subject(self, values: Array, merge: np.ufunc) -> Array:
        """Merge the known values of each subject's ports. With none, the result is NaN."""
        parts = (part[~np.isnan(part)] for part in np.split(values, self.sizes.cumsum()[:-1]))
        return np.array([merge.reduce(part) if len(part) else np.nan for part in parts])

    def tally(self, positions: Array, numbers: Array, amounts: Array) -> Array:
        """Sum amounts by the subject of their port and the number of their step."""
        sums = np.zeros((len(self.subjects), self.steps.size))
        np.add.at(sums, (self.subject_of[positions], numbers), amounts)
        return sums

    def seconds(self, intervals: Intervals, window: tuple[float, float]) -> Array:
        return intervals.seconds(*window, len(self.ports))
