"""Polls a sysfs file through a descriptor that stays open."""

import errno
import os
import resource
from collections.abc import Callable
from pathlib import Path

_MIN_SKIP, _MAX_SKIP = 4, 360  # reads to skip; 360 is an hour at the default interval
# These errors will repeat, so back off. Each EINVAL from mlx5 also writes to the kernel log.
_PERMANENT = {errno.EINVAL, errno.EOPNOTSUPP, errno.EACCES, errno.EPERM}
_MAX_BYTES = 128


def _may_keep(descriptor: int) -> bool:
    """Return whether to keep it open. Hundreds of functions must not starve the sockets."""
    soft_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return descriptor < min(soft_limit, 1024) // 2


def _is_in_sysfs(descriptor: int) -> bool:
    try:
        return os.fstat(descriptor).st_dev == Path("/sys/kernel").stat().st_dev
    except OSError:
        return False


class PolledFile:
    """Reads one file repeatedly. It closes when unreferenced, so never under a hung read."""

    __slots__ = ("_descriptor", "_is_live", "_next_skip", "_on_error", "_path", "_skip")

    def __init__(self, path: str, on_error: Callable[[tuple[str, str]], None]) -> None:
        self._path = path
        self._on_error = on_error
        self._descriptor: int | None = None
        self._is_live = False
        self._skip = 0
        self._next_skip = _MIN_SKIP

    def read(self) -> bytes:
        """Return the file's bytes, or no bytes after an error or while backing off."""
        if self._skip:
            self._skip -= 1
            return b""
        try:
            descriptor = self._descriptor
            # In a copy of sysfs, the file may have been replaced since it was opened.
            if descriptor is not None and (self._is_live or os.fstat(descriptor).st_nlink):
                return os.pread(descriptor, _MAX_BYTES, 0)
            return self._open_and_read()
        except OSError as error:
            self._close()
            if error.errno in _PERMANENT:
                self._skip = self._next_skip
                self._next_skip = min(2 * self._skip, _MAX_SKIP)
            self._on_error((self._path, error.strerror or str(error)))
            return b""

    def count(self) -> int | None:
        data = self.read()
        try:
            count = int(data)
            if 0 <= count < 2**64:
                return count
        except ValueError:
            if not data or data.startswith(b"N/A"):  # `N/A (no PMA)`: there is no such counter
                return None
        self._on_error((self._path, "Not a counter"))
        return None

    def _open_and_read(self) -> bytes:
        self._close()
        self._descriptor = os.open(self._path, os.O_RDONLY)
        data = os.read(self._descriptor, _MAX_BYTES)
        self._is_live = _is_in_sysfs(self._descriptor)
        self._next_skip = _MIN_SKIP
        if not _may_keep(self._descriptor):
            self._close()
        return data

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    __del__ = _close
