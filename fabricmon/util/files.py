"""Open a user's file as it was really saved: compressed, UTF-16, with a BOM or CRLF."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fabricmon.model.errors import InputError
from fabricmon.model.settings import wide_encoding

MAX_TEXT_BYTES = 128 * 2**20
DAMAGED = (EOFError, zlib.error, lzma.LZMAError, OSError)
"""What reading a cut or corrupt archive raises."""


@contextmanager
def open_unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """Go by content, not by suffix. The path `-` is standard input."""
    with ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            )
            stream = _unpack(io.BufferedReader(raw, 2**20))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        yield stream


def _unpack(stream: io.BufferedReader) -> io.BufferedReader:
    magic = stream.peek(10)
    if magic.startswith(b"\x1f\x8b"):
        return io.BufferedReader(gzip.GzipFile(fileobj=stream))
    if magic.startswith(b"\xfd7zXZ\x00"):
        return io.BufferedReader(lzma.LZMAFile(stream))
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", magic):  # text may begin with BZh too
        return io.BufferedReader(bz2.BZ2File(stream))
    return stream


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return the whole file with plain newlines, or refuse it past `limit` unpacked bytes."""
    with open_unpacked(path) as stream:
        try:
            data = stream.read(limit + 1)
        except DAMAGED as error:
            raise InputError(f"{path}: cannot be read: {error}") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit / 2**20:g} MiB")
    try:
        text = data.decode(wide_encoding(data) or "utf-8-sig")
    except UnicodeError:
        text = data.decode(wide_encoding(data) or "cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
