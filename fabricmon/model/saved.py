"""The interface for reading a tool's saved output, for the `fabricmon.formats` entry points."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fabricmon.model.reading import Reading


@dataclass
class Parsed:
    readings: list[Reading] = field(default_factory=list)
    skipped: list[tuple[int, str]] = field(default_factory=list)  # line number and text
    warnings: list[str] = field(default_factory=list)  # about the file as a whole
    unread: list[str] = field(default_factory=list)  # what the tool failed to read; no audit passes


@dataclass(frozen=True)
class SavedFormat:
    name: str
    recognise: Callable[[str], bool]
    parse: Callable[[str], Parsed]
