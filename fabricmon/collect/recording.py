"""Read recordings: JSON Lines with one reading to a line."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fabricmon.collect.salvage import BrokenReadingError, UnknownVersionError, decode_reading
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.util.files import MAX_LINE_LENGTH, DamagedFileError, open_json_text

# Blank, broken and repeated lines are filler. A recording may hold this much of it, plus twice
# what is valid. This stops a compression bomb, and no real recording, however well it packs.
MAX_FILLER_LINES = 50_000
MAX_FILLER_BYTES = 32 * 2**20

_PROBLEMS_SHOWN = 3  # of a file that is not a recording
_TOO_MUCH_FILLER = (
    f"past the limit of {MAX_FILLER_LINES:,} lines or {MAX_FILLER_BYTES >> 20} MiB "
    "that are blank, broken or repeated"
)
_LINES_REMEMBERED = 2**16


def read_recording(
    path: Path,
    on_problem: Callable[[int, str], None],
    decode: Callable[[bytes, Callable[[str], None]], Reading] = decode_reading,
) -> Iterator[Reading]:
    """Yield each reading, and call `on_problem` with the number and error of each invalid line."""
    # Problems are held back until a reading shows that the file is a recording at all.
    held: list[tuple[int, str]] = []
    started, filler = False, _FillerBudget()

    def report(number: int, problem: str) -> None:
        if started:
            on_problem(number, problem)
        else:
            held.append((number, problem))

    for number, line in _numbered_lines(path, report):
        reading = None
        try:
            if line.removeprefix(codecs.BOM_UTF8).strip():
                reading = decode(line, partial(report, number))
        except BrokenReadingError as error:
            if isinstance(error, UnknownVersionError) and not started:
                raise InputError(f"{path}:{number}: {error}") from None
            report(number, str(error))
        if not filler.allows(line, valid=reading is not None):
            before = "" if started else _not_a_recording(path, held) + "\n"
            raise InputError(f"{before}{path}:{number}: {_TOO_MUCH_FILLER}")
        if reading is not None:
            started = True
            while held:
                on_problem(*held.pop(0))
            yield reading
    if not started:
        raise InputError(_not_a_recording(path, held))


def _numbered_lines(path: Path, report: Callable[[int, str], None]) -> Iterator[tuple[int, bytes]]:
    number = 1
    try:
        with open_json_text(path) as stream:
            while line := stream.readline(MAX_LINE_LENGTH + 1):
                if len(line := line.removesuffix("\n")) > MAX_LINE_LENGTH:
                    limit = f"{MAX_LINE_LENGTH >> 20} MiB"
                    raise InputError(f"{path}:{number}: longer than the limit of {limit} a line")
                yield number, line.encode(errors="surrogateescape")
                number += 1
    except DamagedFileError as error:
        report(number, f"the file is cut or damaged here: {error.__cause__}")


def _not_a_recording(path: Path, problems: list[tuple[int, str]]) -> str:
    lines = [
        f"{path}: holds no reading; a recording has one JSON object to a line, "
        "and `fabricmon inspect` reads other tools",
        *(f"line {number}: {problem}" for number, problem in problems[:_PROBLEMS_SHOWN]),
    ]
    if more := len(problems[_PROBLEMS_SHOWN:]):
        lines.append(f"and {more:,} more")
    return "\n  ".join(lines)


class _FillerBudget:
    def __init__(self) -> None:
        self._lines_left = MAX_FILLER_LINES
        self._bytes_left = MAX_FILLER_BYTES
        self._seen: set[int] = set()

    def allows(self, line: bytes, valid: bool) -> bool:
        if valid and (digest := hash(line)) not in self._seen:
            if len(self._seen) >= _LINES_REMEMBERED:
                self._seen.clear()
            self._seen.add(digest)
            self._lines_left += 2
            self._bytes_left += 2 * len(line)
            return True
        self._lines_left -= 1
        self._bytes_left -= len(line)
        return self._lines_left >= 0 and self._bytes_left >= 0
