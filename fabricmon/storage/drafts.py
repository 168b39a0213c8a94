"""Build a file in a hidden folder, so that it appears whole or leaves nothing behind."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fabricmon.model.errors import InputError
from fabricmon.util.data_folder import private_opener

_PREFIX, _NAME = ".fabricmon-draft-", "draft"
# Its input ends when this process does, even by SIGKILL. SQLite cannot write to a file that has
# no name, which would need no cleaning up.
_CLEANER = ("/bin/sh", "-c", 'trap "" HUP INT TERM; read -r _; rm -rf -- "$0"')


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """Yield an empty, private file on the same disk as `path`, and remove it unless it is moved."""
    remove_abandoned_drafts(path.parent)
    with ExitStack() as stack:
        try:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=path.parent))
        except OSError as error:
            raise InputError(f"cannot write to {path.parent}: {error.strerror}") from None
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.enter_context(
            subprocess.Popen([*_CLEANER, folder], stdin=subprocess.PIPE, start_new_session=True)
        )
        with _locked(folder, fcntl.LOCK_EX):
            os.close(private_opener(folder / _NAME, os.O_CREAT))
            yield folder / _NAME


def remove_abandoned_drafts(parent: Path) -> None:
    """Remove the drafts that outlived their cleaner too, as after a power cut."""
    for draft in list(parent.glob(f"{_PREFIX}*/{_NAME}")):
        with suppress(OSError), _locked(draft.parent, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(draft.parent)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, how)
        yield
    finally:
        os.close(handle)


def sync(path: Path) -> None:
    """Wait until the file, or the folder's list of files, is on the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
