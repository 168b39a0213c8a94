"""Read and write recordings: JSON Lines with one reading to a line."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

import msgspec

from fabricmon.collect.salvage import (
    BrokenReadingError,
    UnknownVersionError,
    drop_null_values,
    salvage,
)
from fabricmon.model.errors import InputError, RunError
from fabricmon.model.reading import FORMAT_VERSION, Reading
from fabricmon.model.settings import wide_encoding
from fabricmon.util.files import DAMAGED, open_unpacked

MAX_LINE_BYTES = 8 * 2**20
# Blank, broken and repeated lines are filler. A recording may hold this much of it, plus twice
# what is sound. This stops a compression bomb, and no real recording, however well it packs.
MAX_FILLER_LINES = 50_000
MAX_FILLER_BYTES = 32 * 2**20

_CHUNK_BYTES = 2**18
_PROBLEMS_SHOWN = 3  # of a file that is no recording
_TOO_MUCH_FILLER = (
    f"past the limit of {MAX_FILLER_LINES:,} lines or {MAX_FILLER_BYTES >> 20} MiB "
    "that are blank, broken or repeated"
)
_LINES_REMEMBERED = 2**16
_decode = msgspec.json.Decoder(Reading).decode


def read_recording(path: Path, on_problem: Callable[[int, str], None]) -> Iterator[Reading]:
    """Yield each reading, and tell `on_problem` the number and fault of each odd line."""
    number = 0
    problems, filler = _Problems(on_problem), _Filler()
    report = problems.report
    with open_unpacked(path) as stream:
        try:
            for number, line in enumerate(_lines(_as_utf8(_chunks(stream))), 1):
                if len(line) > MAX_LINE_BYTES:
                    limit = f"{MAX_LINE_BYTES >> 20} MiB"
                    raise InputError(f"{path}:{number}: longer than the limit of {limit} a line")
                try:
                    reading = _read_line(line, number, report)
                except BrokenReadingError as error:
                    if isinstance(error, UnknownVersionError) and problems.holding:
                        raise InputError(f"{path}:{number}: {error}") from None
                    report(number, str(error))
                    reading = None
                if not filler.allows(line, sound=reading is not None):
                    before = f"{path}: {problems.summary()}\n" if problems.holding else ""
                    raise InputError(f"{before}{path}:{number}: {_TOO_MUCH_FILLER}")
                if reading is not None:
                    if problems.holding:
                        problems.release()
                    yield reading
        except _DamagedError as error:
            report(number + 1, f"the file is cut or damaged here: {error}")
    if problems.holding:
        raise InputError(f"{path}: {problems.summary()}")


class _Problems:
    """Holds them back until a reading shows that the file is a recording at all."""

    def __init__(self, on_problem: Callable[[int, str], None]) -> None:
        self.holding = True
        self._on_problem = on_problem
        self._held: list[tuple[int, str]] = []

    def report(self, number: int, problem: str) -> None:
        if self.holding:
            self._held.append((number, problem))
        else:
            self._on_problem(number, problem)

    def release(self) -> None:
        self.holding = False
        for number, problem in self._held:
            self._on_problem(number, problem)

    def summary(self) -> str:
        lines = [
            "holds no reading; a recording has one JSON object to a line, "
            "and `fabricmon inspect` reads other tools"
        ]
        lines += [f"line {number}: {problem}" for number, problem in self._held[:_PROBLEMS_SHOWN]]
        if more := len(self._held[_PROBLEMS_SHOWN:]):
            lines.append(f"and {more:,} more")
        return "\n  ".join(lines)


def _read_line(line: bytes, number: int, on_problem: Callable[[int, str], None]) -> Reading | None:
    try:
        reading = _decode(line)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        blank = not line.removeprefix(codecs.BOM_UTF8).strip()
        return None if blank else salvage(line, partial(on_problem, number))
    if reading.v != FORMAT_VERSION:
        raise UnknownVersionError(reading.v)
    if b"null" in line:
        drop_null_values(reading)
    return reading


class _Filler:
    def __init__(self) -> None:
        self._lines_left = MAX_FILLER_LINES
        self._bytes_left = MAX_FILLER_BYTES
        self._seen: set[int] = set()

    def allows(self, line: bytes, sound: bool) -> bool:
        if sound and (digest := hash(line)) not in self._seen:
            if len(self._seen) >= _LINES_REMEMBERED:
                self._seen.clear()
            self._seen.add(digest)
            self._lines_left += 2
            self._bytes_left += 2 * len(line)
            return True
        self._lines_left -= 1
        self._bytes_left -= len(line)
        return self._lines_left >= 0 and self._bytes_left >= 0


class _DamagedError(Exception):
    pass


def _chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    # A buffer in front of a cut archive would lose the last lines that it holds.
    packed = isinstance(stream.raw, gzip.GzipFile | lzma.LZMAFile | bz2.BZ2File)
    read = getattr(stream.raw if packed else stream, "read1")  # noqa: B009 - not on every raw
    try:
        while chunk := read(_CHUNK_BYTES):
            yield chunk
    except DAMAGED as error:
        raise _DamagedError(error) from None


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    start = next(chunks, b"")
    whole = chain([start], chunks)
    if encoding := wide_encoding(start):
        return (text.encode() for text in codecs.iterdecode(whole, encoding, errors="replace"))
    return whole


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split at LF, CRLF or CR. An endless line is yielded as soon as it is too long."""
    rest = b""
    after_cr = False
    for chunk in chunks:
        if after_cr:
            chunk = chunk.removeprefix(b"\n")
        after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        lines[0] = rest + lines[0]
        rest = lines.pop()
        yield from lines
        if len(rest) > MAX_LINE_BYTES:
            break
    if rest:
        yield rest


class RecordingWriter:
    """The file is whole after every `write`, so Ctrl-C or a kill leaves a usable recording.

    A name that ends in `.gz` is gzipped, and the path `-` is standard output.
    """

    def __init__(self, path: Path) -> None:
        self.count = 0
        self._path = path
        try:
            self._file = sys.stdout.buffer if str(path) == "-" else path.open("ab")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def write(self, readings: Iterable[Reading]) -> None:
        batch = list(readings)
        if not batch:
            return
        data = msgspec.json.Encoder().encode_lines(batch)
        if self._path.suffix.lower() == ".gz":
            data = gzip.compress(data, compresslevel=6, mtime=0)  # members may follow each other
        try:
            # Only now, so that a run that collects nothing loses nothing.
            if not self.count and str(self._path) != "-" and self._path.is_file():
                self._file.truncate(0)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise RunError(f"{self._path}: {error.strerror}") from None
        self.count += len(batch)

    def close(self) -> None:
        if str(self._path) != "-":
            with suppress(OSError):  # `write` has flushed, and has reported any failure
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
