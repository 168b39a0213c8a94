"""Helps the parsers to go through lines, find JSON and name ports."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fabricmon.model.reading import FORMAT_VERSION, DeviceKind, PortReading, Reading
from fabricmon_collectors.host.adapters import is_smi_name

COUNT = r"[0-9]{1,20}"
_MAX_LINE = 20_000
_JSON_START = re.compile(r'^[ \t]*((?:\[\s{0,80})?\{\s{0,80}")', re.MULTILINE)
_LOOP = re.compile(r"\b(watch|while|for) ")
_MAX_BROKEN_DOCUMENTS = 20  # each costs a pass over the text


def walk(text: str, take: Callable[[str], bool]) -> list[tuple[int, str]]:
    """Pass each non-blank line to `take`, and return those that it did not understand."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return [
        (number, line)
        for number, line in lines
        if line and (len(line) > _MAX_LINE or not take(line))
    ]


def walk_mixed(
    text: str, take: Callable[[str], bool], take_json: Callable[[Any], bool]
) -> list[tuple[int, str]]:
    """Work like `walk`, but pass each JSON document in the text to `take_json`."""
    skipped: list[tuple[int, str]] = []
    position = lines_before = 0
    for start, end, document in (*_documents(text), (len(text), len(text), None)):
        skipped += [(lines_before + at, line) for at, line in walk(text[position:start], take)]
        lines_before += text.count("\n", position, start)
        if document is not None and not take_json(document):
            refused = walk(text[start:end], lambda line: False)
            skipped += [(lines_before + at, line) for at, line in refused]
        lines_before += text.count("\n", start, end)
        position = end
    return skipped


def _documents(text: str) -> Iterator[tuple[int, int, Any]]:
    decoder = json.JSONDecoder(strict=False)
    position = broken = 0
    while broken < _MAX_BROKEN_DOCUMENTS and (match := _JSON_START.search(text, position)):
        try:
            document, position = decoder.raw_decode(text, match.start(1))
        except (ValueError, RecursionError):
            broken, position = broken + 1, match.start(1) + 1
        else:
            yield match.start(1), position, document


def counter(digits: str) -> int | None:
    """Parse a count. A number above 64 bits is corrupt, and gives None."""
    return int(digits) if int(digits) < 2**64 else None


def undated(
    source: str, ports: list[PortReading], device: str = "", kind: DeviceKind = "host"
) -> list[Reading]:
    """Return readings with time 0. `inspect` fills in the time and a missing device name.

    A port that is listed again is a later sample, and goes into the next reading. The ports of an
    SMI device are left out, because they repeat another device's port.
    """
    samples: list[list[PortReading]] = []
    seen = Counter[str]()
    for port in [port for port in ports if not is_smi_name(port.name)] or ports:
        if seen[port.name] == len(samples):
            samples.append([])
        samples[seen[port.name]].append(port)
        seen[port.name] += 1
    return [
        Reading(v=FORMAT_VERSION, time=0, source=source, device=device, kind=kind, ports=sample)
        for sample in samples
    ]


class PortNamer:
    """Names the ports of a tool that prints no name, from its command line if that was saved."""

    def __init__(self) -> None:
        self._announced: list[str] = []
        self._repeats = False
        self._unnamed = 0
        self._last = ""

    @property
    def has_name(self) -> bool:
        return bool(self._announced)

    def announce(self, names: Iterable[str], command: str = "") -> None:
        """Note the ports that a command line asks about, in order. A loop asks again and again."""
        self._announced, self._repeats = list(names), bool(_LOOP.search(command))

    def announce_again(self) -> None:
        """Note that the next output is of the same port as the last, unless one is announced."""
        self._announced = self._announced or [self._last]

    def next_name(self) -> str:
        name = self._announced.pop(0) if self._announced else ""
        if self._repeats:
            self._announced.append(name)
        if not name:
            self._unnamed += 1
            name = "unnamed" if self._unnamed == 1 else f"unnamed-{self._unnamed}"
        self._last = name
        return name
