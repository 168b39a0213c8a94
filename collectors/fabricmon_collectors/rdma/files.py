"""A sysfs file that is read on every sweep."""

import errno
import os
import resource
from collections.abc import Callable
from pathlib import Path

_FIRST_REST, _LONGEST_REST = 4, 360  # sweeps; 360 is an hour at the usual interval
# Refusals that will be repeated. Each EINVAL from mlx5 also writes a line to the kernel log.
_LASTING = {errno.EINVAL, errno.EOPNOTSUPP, errno.EACCES, errno.EPERM}
_LONGEST_TEXT = 128


def _may_keep(descriptor: int) -> bool:
    """A host with hundreds of functions must not take the descriptors that sockets need."""
    soft_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return descriptor < min(soft_limit, 1024) // 2


def _is_in_sysfs(descriptor: int) -> bool:
    try:
        return os.fstat(descriptor).st_dev == Path("/sys/kernel").stat().st_dev
    except OSError:
        return False


class PolledFile:
    """Keeps its descriptor until it is dropped, which a thread stuck in `read` delays."""

    __slots__ = ("_descriptor", "_is_live", "_next_rest", "_on_error", "_path", "_rest")

    def __init__(self, path: str, on_error: Callable[[tuple[str, str]], None]) -> None:
        self._path = path
        self._on_error = on_error
        self._descriptor: int | None = None
        self._is_live = False
        self._rest = 0
        self._next_rest = _FIRST_REST

    def read(self) -> bytes:
        """The file's bytes, or none when it fails or is being left to rest."""
        if self._rest:
            self._rest -= 1
            return b""
        try:
            descriptor = self._descriptor
            # In a tree that is a copy, a file may have been replaced under its descriptor.
            if descriptor is not None and (self._is_live or os.fstat(descriptor).st_nlink):
                return os.pread(descriptor, _LONGEST_TEXT, 0)
            return self._open_and_read()
        except OSError as error:
            self._close()
            if error.errno in _LASTING:
                self._rest = self._next_rest
                self._next_rest = min(2 * self._rest, _LONGEST_REST)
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
        data = os.read(self._descriptor, _LONGEST_TEXT)
        self._is_live = _is_in_sysfs(self._descriptor)
        self._next_rest = _FIRST_REST
        if not _may_keep(self._descriptor):
            self._close()
        return data

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    __del__ = _close
