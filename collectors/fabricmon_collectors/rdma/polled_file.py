"""Polls sysfs files through descriptors that stay open."""

import errno
import os
import resource
import time
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_MIN_SKIP, _MAX_SKIP = 4, 360  # reads to skip; 360 is an hour at the default interval
# These errors will repeat, so back off. Each EINVAL from mlx5 also writes to the kernel log.
_PERMANENT = {errno.EINVAL, errno.EOPNOTSUPP, errno.EACCES, errno.EPERM}
_MAX_BYTES = 128
_CLOCK_STEP = 2.0  # seconds; a file system may give changes that are so close the same time


def _may_keep(descriptor: int) -> bool:
    """Return whether to keep it open. Hundreds of functions must not starve the sockets."""
    soft_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return descriptor < min(soft_limit, 1024) // 2


def _is_in_sysfs(folder: Path) -> bool:
    try:
        return folder.stat().st_dev == Path("/sys/kernel").stat().st_dev
    except OSError:
        return False


class _KeptOpen:
    """Holds a descriptor. It closes when unreferenced, so never under a hung read."""

    __slots__ = ("_descriptor",)

    def __init__(self) -> None:
        self._descriptor: int | None = None

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    __del__ = _close


class PolledFile(_KeptOpen):
    """Reads one file repeatedly."""

    __slots__ = ("_next_skip", "_on_error", "_path", "_skip")

    def __init__(self, path: str, on_error: Callable[[tuple[str, str]], None]) -> None:
        super().__init__()
        self._path = path
        self._on_error = on_error
        self._skip = 0
        self._next_skip = _MIN_SKIP

    def read(self) -> bytes:
        """Return the file's bytes, or no bytes after an error or while backing off."""
        if self._skip:
            self._skip -= 1
            return b""
        try:
            if self._descriptor is None:
                return self._open_and_read()
            return os.pread(self._descriptor, _MAX_BYTES, 0)
        except OSError as error:
            self._close()
            if error.errno in _PERMANENT:
                self._skip = self._next_skip
                self._next_skip = min(2 * self._skip, _MAX_SKIP)
            self._on_error((self._path, error.strerror or str(error)))
            return b""

    def count(self) -> int | None:
        return self.parse_count(self.read())

    def parse_count(self, data: bytes) -> int | None:
        try:
            count = int(data)
            if 0 <= count < 2**64:
                return count
        except ValueError:
            if not data or data.startswith(b"N/A"):  # `N/A (no PMA)`: there is no such counter
                return None
        self._on_error((self._path, "Not a counter"))
        return None

    def close_if_replaced(self) -> None:
        with suppress(OSError):
            if self._descriptor is None or os.fstat(self._descriptor).st_nlink:
                return
        self._close()

    def _open_and_read(self) -> bytes:
        self._descriptor = os.open(self._path, os.O_RDONLY)
        data = os.read(self._descriptor, _MAX_BYTES)
        self._next_skip = _MIN_SKIP
        if not _may_keep(self._descriptor):
            self._close()
        return data


def read_counts(files: Sequence[PolledFile]) -> Sequence[int | None]:
    """Return each file's count. Usually all are sound, and then they are parsed together."""
    texts = [file.read() for file in files]
    try:
        return array("Q", map(int, texts)).tolist()
    except (ValueError, OverflowError):
        return list(map(PolledFile.parse_count, files, texts))


class _CopiedFolder(_KeptOpen):
    """A folder in a copy of sysfs. Unlike the kernel's, its files may be replaced while open.

    It is kept open only while it is known to be unchanged.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.files: list[PolledFile] = []
        self._path = path
        self._changed_at = 0.0

    def close_replaced(self) -> None:
        """Look at the files only if the folder may have changed. Replacing a file changes it."""
        if self._descriptor is not None and os.fstat(self._descriptor).st_ctime == self._changed_at:
            return
        self._close()
        with suppress(OSError):
            self._descriptor = os.open(self._path, os.O_PATH)
            self._changed_at = os.fstat(self._descriptor).st_ctime
            if time.time() - self._changed_at <= _CLOCK_STEP or not _may_keep(self._descriptor):
                self._close()
        for file in self.files:
            file.close_if_replaced()


class PolledFiles:
    """The polled files of one device. They are kept across refreshes, and so is their back-off."""

    def __init__(self, on_error: Callable[[tuple[str, str]], None]) -> None:
        self._on_error = on_error
        self._files: dict[str, PolledFile] = {}
        self._copied: dict[Path, _CopiedFolder] = {}

    def get(self, path: str) -> PolledFile:
        if path not in self._files:
            self._files[path] = file = PolledFile(path, self._on_error)
            if (folder := Path(path).parent) in self._copied or not _is_in_sysfs(folder):
                self._copied.setdefault(folder, _CopiedFolder(folder)).files.append(file)
        return self._files[path]

    def close_replaced(self) -> None:
        """Have the next read of each file that has been replaced or removed open it again."""
        for folder in self._copied.values():
            folder.close_replaced()
