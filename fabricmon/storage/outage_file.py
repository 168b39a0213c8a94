"""A file in the data folder for what must survive while the database cannot be written."""

import fcntl
import itertools
import os
import struct
import threading
import zlib
from contextlib import ExitStack
from pathlib import Path

from fabricmon.storage.drafts import sync
from fabricmon.util.data_folder import check_not_planted, prepare_data_folder, private_opener

RESERVED_BYTES = 2 * 2**20  # for each copy
_HEADER = struct.Struct("<QQ")  # the number of the write, and the length of what follows


class OutageFile:
    """Holds one value, which each write replaces. Its methods raise `OSError`.

    The disk may be full just when the file is needed, so it takes its room in advance and is
    written in place. Two copies take turns, so that a write cut short leaves the one before it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._copies: list[int] = []
        self._open_files = ExitStack()
        self._writes = 0
        self._in_use = threading.Lock()

    def read(self) -> bytes:
        """Return the latest value that was written whole, or nothing."""
        with self._in_use:
            self._open()
            return max(map(_read_copy, self._copies))[1]

    def reserve(self) -> None:
        """Take the room on the disk."""
        with self._in_use:
            self._open()
            for copy in self._copies:
                os.posix_fallocate(copy, 0, RESERVED_BYTES)
            sync(self._folder)

    def write(self, value: bytes) -> None:
        """Replace the value, and wait until it is on the disk."""
        packed = zlib.compress(value)
        with self._in_use:
            self._open()
            number = self._writes + 1
            with open(self._copies[number % 2], "r+b", closefd=False) as file:
                file.seek(0)
                file.write(_HEADER.pack(number, len(packed)) + packed)
            os.fsync(self._copies[number % 2])
            self._writes = number

    def close(self) -> None:
        """Leave the file to the next process. One that is still being written stays open."""
        if self._in_use.acquire(blocking=False):
            self._open_files.close()
            self._copies = []
            self._in_use.release()

    def _open(self) -> None:
        """Take the first file that no other process has. Hubs on PostgreSQL may share a folder."""
        if self._copies:
            return
        prepare_data_folder(self._folder)
        for number in itertools.count(1):
            with ExitStack() as stack:
                copies = []
                for path in (self._folder / f"fabricmon.outage.{number}{copy}" for copy in "ab"):
                    check_not_planted(path)
                    copies.append(private_opener(path, os.O_RDWR | os.O_CREAT))
                    stack.callback(os.close, copies[-1])
                try:
                    fcntl.flock(copies[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                self._writes = max(map(_read_copy, copies))[0]
                self._copies, self._open_files = copies, stack.pop_all()
                return


def _read_copy(copy: int) -> tuple[int, bytes]:
    """Return the number of a copy's write and its value, or 0 if the copy is not whole."""
    try:
        number, length = _HEADER.unpack(os.pread(copy, _HEADER.size, 0))
        packed = os.pread(copy, min(length, os.fstat(copy).st_size), _HEADER.size)
        return number, zlib.decompress(packed)  # zlib has a checksum
    except (struct.error, zlib.error):
        return 0, b""
