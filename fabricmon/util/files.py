"""Read a user's file as it was really saved: compressed, UTF-16, with a BOM or CRLF.

Each reader has limits, so that senseless input is refused before it takes minutes or gigabytes.
"""

import bz2
import gzip
import io
import json
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from fabricmon.model.errors import InputError

MAX_TEXT_BYTES = 128 * 2**20
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 8 * 2**20
MAX_COMMAS = 4_000_000  # as JSON, each value between two becomes an object of up to 100 bytes


class DamagedFileError(InputError):
    """A file that is cut or corrupt cannot be read to its end."""


def decode_text(data: bytes) -> str:
    """Decode text in UTF-8, UTF-16 or Windows-1252."""
    unicode = json.detect_encoding(data)
    if data.isascii():  # nearly always, so an agent is spared the memory of the import
        return data.decode(unicode, "replace")
    # It tries encodings in a fixed order. Statistical detectors misread short UTF-8, such as `°C`.
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=[unicode, "cp1252"]).unicode_markup or ""


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return the whole file with plain newlines, or refuse it past `limit` unpacked bytes."""
    with open_unpacked(path) as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit / 2**20:g} MiB")
    return decode_text(data).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def open_json_text(path: Path) -> Iterator[TextIO]:
    """Open JSON of any length as a stream, in the encoding that `json.loads` would choose."""
    with open_unpacked(path) as stream:
        encoding = json.detect_encoding(stream.peek(4))
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        text._CHUNK_SIZE = 2**17  # type: ignore[attr-defined]  # a reading is longer than the default
        yield text


@contextmanager
def open_unpacked(path: Path) -> Iterator[Any]:
    """Open a file, and unpack it if its content is compressed. The path `-` is standard input."""
    with ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            )
            stream: Any = io.BufferedReader(raw, 2**20)
            magic = stream.peek(10)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if magic.startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
        elif magic.startswith(b"\xfd7zXZ\x00"):
            stream = stack.enter_context(lzma.LZMAFile(stream))
        elif re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", magic):  # text may begin with BZh too
            stream = bz2.BZ2File(stream)
        try:
            yield stream
        except (EOFError, zlib.error, lzma.LZMAError, OSError, UnicodeError) as error:
            raise DamagedFileError(f"{path}: cannot be read: {error}") from error


def read_output(path: Path) -> str:
    """Read the saved output of a tool, within the limits on lines and JSON values."""
    text = read_text(path)
    check_lines(text, str(path))
    check_values(text, str(path))
    return text


def check_lines(text: str, name: str) -> None:
    """Refuse text with too many lines, or with a line that is too long."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{name}: longer than the limit of {MAX_LINES:,} lines")
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        if not (start := text.rfind("\n", start, start + MAX_LINE_LENGTH + 1) + 1):
            raise InputError(f"{name}: a line is past the limit of {MAX_LINE_LENGTH >> 20} MiB")


def check_values(text: str, name: str) -> None:
    """Refuse text that would decode to too many JSON values."""
    if text.count(",") > MAX_COMMAS:
        raise InputError(f"{name}: past the limit of {MAX_COMMAS:,} values between commas")
