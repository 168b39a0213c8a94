"""The interface of a collector, which registers in the `fabricmon.collectors` entry points."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

from fabricmon.model.reading import DEFAULT_FABRIC, Reading
from fabricmon.model.settings import Seconds, Settings


class CollectorSettings(Settings):
    interval: Seconds | None = None
    """Time between collections; by default the daemon's."""
    fabric: str | None = None
    """The fabric that its readings belong to; by default the daemon's."""


@dataclass(frozen=True)
class Context:
    """What a collector is given to work with. `interval` and `fabric` include its own settings."""

    host: str
    fabric: str = DEFAULT_FABRIC
    interval: float = 10.0
    sysfs_root: Path = Path("/sys")
    proc_root: Path = Path("/proc")
    clock: Callable[[], float] = time.time
    # Hands over readings between collections. Call it on the event loop only.
    emit: Callable[[list[Reading]], None] = lambda readings: None


@dataclass(frozen=True)
class Note:
    """Something an operator should know. The daemon logs it once; `doctor` prints it."""

    level: Literal["ok", "info", "warning", "error"]
    message: str
    fix: str = ""


@dataclass
class Collection:
    readings: list[Reading] = field(default_factory=list)
    targets: dict[str, bool] = field(default_factory=dict)  # whether each device answered
    errors: int = 0  # reads that failed in this collection
    notes: list[Note] = field(default_factory=list)


class CollectorError(Exception):
    """A whole collection failed, for a reason that an operator can act on."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.note = Note("error", message, fix)


SettingsT = TypeVar("SettingsT", bound=CollectorSettings)


class Collector(ABC, Generic[SettingsT]):
    """The base class of a source of readings.

    Its constructor must do no I/O, and `collect` must not block the event loop. Calls of `collect`
    never overlap.
    """

    settings_model: ClassVar[type[CollectorSettings]] = CollectorSettings

    def __init__(self, settings: SettingsT, context: Context) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    async def collect(self) -> Collection:
        """Read every device once. If one hangs or fails, still return the readings of the rest."""

    async def examine(self) -> list[Note]:
        """Return more notes for `doctor`: what was found, what cannot be seen, and fixes."""
        return []

    async def close(self) -> None:
        """Release sockets, threads and processes, without waiting for a hung one."""
        return
