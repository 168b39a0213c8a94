"""The interface of a source that can also be asked about the past, which a backtest reads."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from fabricmon.model.collector import Note
from fabricmon.model.reading import Reading


class Guide(Protocol):
    """Tells a source where the rules need every sample."""

    def least_change(self, signal: str, speed_bps: float) -> float | None:
        """Return the rate of a counter, or the swing of a gauge, that a rule could mind.

        It is 0 if any change matters, and None if none does.
        """

    def far_end(self, fabric: str, device: str, port: str) -> str | None:
        """Return the device at the other end of a port's link, if it is known."""

    def alerting(self) -> Iterable[tuple[str, str]]:
        """Return the fabric and name of each device at which an alert has yet to clear."""


class Gap(NamedTuple):
    """A time that the source could not give in full. None of its data was used."""

    start: float
    end: float
    cause: str


class Past(ABC):
    """A window of a source's past. Its methods raise `CollectorError` or `InputError`."""

    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end
        self.step = 0.0  # between the readings of a quiet device; 0 if every sample is read
        self.intervals: dict[str, float] = {}  # the usual time between samples, by `source`
        self.gaps: list[Gap] = []
        self.notes: list[Note] = []

    @abstractmethod
    def read(self, guide: Guide) -> Iterator[Reading]:
        """Yield the readings in order of time."""

    @abstractmethod
    def close(self) -> None:
        """Release the connection."""


class HasPast(Protocol):
    """A collector whose source keeps its past."""

    def past(self, start: float, end: float, step: float | None) -> Past:
        """Find out what the window holds. With no `step`, one that suits its size is chosen."""
