"""Recognise a saved file's format and read it. Formats come from an entry-point group."""

import functools
import logging
import re
import time
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path

import msgspec

from fabricmon.collect.terminal_log import Passage, reports_failure, split_passages
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.model.saved import Parsed, SavedFormat
from fabricmon.util.files import read_output
from fabricmon.util.text import printable

PROBE_LENGTH = 8 * 2**20
_SUFFIXES = re.compile(r"(?<=.)(\.(txt|log|out|json|snmpwalk|snmprec|walk|gz|xz|bz2))+$", re.I)
_SECRET_ARGUMENTS = re.compile(
    r"(\bsnmp(?:bulk)?(?:walk|get)\b|\bsshpass\b| -y(?= )| --(?:m_key|sm_?key)\b)[ =].+"
)
_FIRST_WORD = re.compile(r"\[?\d+[\] ]|[^\W\d][\w -]{0,40}:(?=\s|\.)")
_LINES_COMPARED = 2000
_LONGEST_SHOWN = 120

log = logging.getLogger(__name__)


@functools.cache
def known_formats() -> tuple[SavedFormat, ...]:
    formats: list[SavedFormat] = []
    for entry in sorted(entry_points(group="fabricmon.formats"), key=lambda entry: entry.name):
        try:
            formats += entry.load()
        except Exception as error:  # the other formats must still work
            log.warning("cannot load the formats of %s: %s", entry.value, error)
    return tuple(formats)


def device_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Name each file's device after the file, or after its whole path if two share a name."""
    names = {path: "stdin" if str(path) == "-" else _SUFFIXES.sub("", path.name) for path in paths}
    uses = Counter(names.values())
    return {
        path: printable(name if uses[name] == 1 else path)[-255:] for path, name in names.items()
    }


def read_saved(path: Path, device: str | None = None) -> tuple[str, Parsed]:
    """Return the format's name and the content. A log of several tools names each of them.

    A reading with no device gets the host of the shell prompt above it, else `device`, else the
    file's name. One with no time gets the file's modification time.
    """
    text = read_output(path)
    device, saved_at = device or device_names([path])[path], _modified(path)
    content = _Content()
    for passage in split_passages(text) if _starts_in_known_format(text) else ():
        for reading in content.read(passage):
            host = passage.host if reading.kind == "host" else ""  # switches are read remotely
            reading.device = reading.device or host or device
            reading.time = reading.time or saved_at
            content.keep(reading)
    if content.failures and not content.parsed.readings:
        raise InputError(f"{path}: {printable(content.failures[0])}")
    if not content.formats:
        cause = "its format is not recognised" if text.strip() else "it is empty"
        cause = content.near_misses[0] if content.near_misses else cause
        known = ", ".join(saved.name for saved in known_formats())
        raise InputError(f"{path}: {cause}. Known formats: {known}")
    content.parsed.unread += [*content.failures, *_mixed_hosts(content.parsed.readings)]
    content.parsed.skipped.sort()
    return ", ".join(content.formats), content.parsed


def _starts_in_known_format(text: str) -> bool:
    """Check that a large file starts in a known format, since cleaning all of it takes long."""
    if len(text) <= PROBE_LENGTH:
        return True
    passages = ("\n".join(each.lines) for each in split_passages(text[:PROBE_LENGTH]))
    return any(saved.recognise(start) for start in passages for saved in known_formats())


def _without_secrets(line: str) -> str:
    """Hide any community or key in a command line, since skipped lines are printed."""
    return _SECRET_ARGUMENTS.sub(r"\1 (hidden)", line)


def _lost_data(passage: Passage, skipped: dict[int, str]) -> list[int]:
    """Return the skipped lines that report a failure, or that begin like lines which were read.

    The rest are titles, comments and the output of other commands.
    """

    def shape(line: str) -> str:
        word = _FIRST_WORD.match(line.strip())
        return re.sub(r"\d+", "0", word[0]) if word else ""

    start = enumerate(passage.lines[:_LINES_COMPARED], 1) if skipped else ()
    read = {shape(line) for at, line in start if at not in skipped} - {""}
    return [at for at, line in skipped.items() if shape(line) in read or reports_failure(line)]


def _mixed_hosts(readings: Sequence[Reading]) -> list[str]:
    """Report the ports that are listed again with another GUID, which hides the first of them."""
    guids: dict[tuple[str, str, str], object] = {}
    mixed = {}
    for reading in (each for each in readings if each.kind == "host"):
        for port in reading.ports:
            guid = port.guid or port.info.get("system_guid")
            if guid and guids.setdefault((reading.source, reading.device, port.name), guid) != guid:
                mixed[reading.device] = port.name
    return [
        f"{device}: {port} is listed again with another GUID; if these are several hosts, "
        "save each in a file of its own"
        for device, port in mixed.items()
    ]


def _gave_no_output(passage: Passage) -> str | None:
    """Return the tool that a host ran last, if nothing follows it, as `ibstat` with no NIC."""
    last = next((line.split() for line in reversed(passage.lines) if line.strip()), [""])
    is_call = passage.host and (len(last) == 1 or last[0] in ("sudo", "ssh"))
    return last[-1] if is_call and any(last[-1] == each.name for each in known_formats()) else None


def _modified(path: Path) -> float:
    modified = path.stat().st_mtime if str(path) != "-" and path.is_file() else time.time()
    return modified if 0 <= modified < 2**35 else time.time()


class _Content:
    def __init__(self) -> None:
        self.formats: list[str] = []
        self.failures: list[str] = []
        self.near_misses: list[str] = []  # reported only if no format fits
        self.parsed = Parsed()

    def read(self, passage: Passage) -> list[Reading]:
        """Read a passage with every format that recognises it, and note the skipped lines."""
        text = "\n".join(passage.lines)
        skipped = {at for at, line in enumerate(passage.lines, 1) if line.strip()}
        readings, host = [], f"{passage.host}: " if passage.host else ""
        for saved in known_formats():
            if not saved.recognise(text):
                continue
            try:
                parsed = saved.parse(text)
            except InputError as error:
                self.failures.append(f"{host}{error}")
                continue
            if not (parsed.readings or parsed.warnings or parsed.unread):
                self.near_misses.append(f"it looks like {saved.name}, but holds no whole port")
                continue
            if saved.name not in self.formats:
                self.formats.append(saved.name)
            readings += parsed.readings
            self.parsed.warnings += parsed.warnings
            self.parsed.unread += [host + what for what in parsed.unread]
            skipped &= {number for number, _ in parsed.skipped}
        lines = {at: _without_secrets(passage.lines[at - 1].strip()) for at in sorted(skipped)}
        self.parsed.skipped += [(passage.numbers[at - 1], line) for at, line in lines.items()]
        if lost := _lost_data(passage, lines):
            first = f"line {passage.numbers[lost[0] - 1]}: {lines[lost[0]][:_LONGEST_SHOWN]}"
            more = f" (and {len(lost) - 1:,} more)" if lost[1:] else ""
            self.parsed.unread.append(f"{host}an error or damage at {first}{more}")
        if tool := _gave_no_output(passage):
            self.parsed.unread.append(f"{host}{tool} printed nothing")
        return readings

    def keep(self, reading: Reading) -> None:
        """Keep only what a recording may hold, so that the output can always be replayed."""
        try:
            msgspec.json.decode(msgspec.json.encode(reading), type=Reading)
        except (msgspec.ValidationError, UnicodeError) as error:
            self.failures.append(f"left out {reading.device[:60]}: {error}")
        else:
            self.parsed.readings.append(reading)
