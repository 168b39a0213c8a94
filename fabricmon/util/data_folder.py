"""Keep the data folder, and all that fabricmon stores in it, private to its owner."""

import errno
import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

# What fabricmon stores at the top of a data folder.
_STORED = (
    *("fabricmon.db*", "fabricmon.lock", "fabricmon.outage.*", ".fabricmon*"),
    *("owner-*.token", "spool", "check.json", ".check.json.*"),
)
# These do not make it somebody else's folder either: a config, a log, a backup, a volume's root.
_EXPECTED = (*_STORED, "fabricmon*", "*.db", "lost+found")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def prepare_data_folder(folder: Path) -> None:
    """Create the folder if needed, and close what it holds to other users. Raises `OSError`.

    The folder itself keeps its mode if it is shared, as /tmp, a home or a mounted volume may be.
    """
    make_private_folder(folder)
    try:
        entries = list(folder.iterdir())
    except PermissionError:  # a shared folder may let users write but not list
        return
    for entry in entries:
        if any(map(entry.match, _STORED)):
            make_private(entry)
    if _is_ours_alone(folder, entries):
        make_private(folder)


def _is_ours_alone(folder: Path, entries: list[Path]) -> bool:
    status, user = folder.stat(), os.geteuid()
    if status.st_uid != user or status.st_mode & stat.S_ISVTX:
        return False
    # Root may be visiting a volume that it owns, and that the daemon reaches through its group.
    return all(
        any(map(entry.match, _EXPECTED)) and _owner_of(entry) in (user, 0, None)
        for entry in entries
    )


def _owner_of(path: Path) -> int | None:
    with suppress(FileNotFoundError):  # another process has just removed it
        return path.lstat().st_uid
    return None


def check_not_planted(path: Path) -> None:
    """Raise `OSError` if another user has made this file in a folder that is open to all."""
    folder = path.parent.stat()
    if folder.st_mode & stat.S_ISVTX and _owner_of(path) not in (os.geteuid(), folder.st_uid, None):
        raise PermissionError(errno.EPERM, f"{path} belongs to another user")


def make_private_folder(folder: Path) -> None:
    """Create a folder and its missing parents, each for its owner alone. Raises `OSError`."""
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            try:
                each.mkdir(mode=0o700, exist_ok=True)
            except FileExistsError:
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(each)) from None


def make_private(path: Path) -> None:
    """Take all access away from the group and from others. A failure is only logged."""
    try:
        if path.is_symlink() and _owner_of(path) not in (os.geteuid(), 0):
            return  # another user's link could lead to any file
        if (mode := stat.S_IMODE(path.stat().st_mode)) & _OTHERS:
            path.chmod(mode & ~_OTHERS)
    except FileNotFoundError:
        pass
    except OSError as error:
        log.warning("Other users can read %s, and its mode cannot be changed: %s", path, error)


def private_opener(path: str | Path, flags: int) -> int:
    """Open a file so that only its owner can read it if it is new. Give this to `open`."""
    return os.open(path, flags, 0o600)
