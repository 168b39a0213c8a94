"""Back a history up while it is being written, and replace it. A backup is one SQLite file."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fabricmon.history.database import FILE_NAME, hold_folder, schema_of
from fabricmon.history.encoded import DECODERS, Decoder
from fabricmon.history.move import dump_postgres, load_into_postgres, sqlite_file
from fabricmon.history.salvage import Salvaged, copy_what_is_sound
from fabricmon.history.trouble import WAY_OUT, failing_as
from fabricmon.model.errors import InputError, RunError

_SIDE_FILES = ("-wal", "-shm")


def back_up(data_dir: Path, url: str | None, path: Path) -> None:
    """`path` appears only once it is whole and checked."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists already")
    if not url and not (data_dir / FILE_NAME).is_file():
        raise InputError(f"there is no history in {data_dir}")
    with failing_as("cannot back the history up"), _draft_of(path) as draft:
        if url:
            dump_postgres(url, draft)
        else:
            _snapshot(data_dir / FILE_NAME, draft)
        if damage := _damage(draft):
            raise RunError(f"cannot back the history up: it is damaged ({damage}); {WAY_OUT}")
        _publish(draft, path)


def restore(data_dir: Path, url: str | None, path: Path) -> Path | None:
    """Return where the SQLite history that it replaces has been put, if there was one."""
    _check_backup(path)
    if url:
        load_into_postgres(path, url)
        return None
    live = data_dir / FILE_NAME
    with hold_folder(data_dir), failing_as("cannot restore"), _draft_of(live) as draft:
        _snapshot(path, draft)
        return _take_place(draft, live)


def salvage(data_dir: Path, actor: str, typed: dict[str, Decoder]) -> tuple[Salvaged, Path | None]:
    """Replace the history with what can be read of it. Also return where the old file is now."""
    live = data_dir / FILE_NAME
    if not live.is_file():
        raise InputError(f"there is no history in {data_dir}")
    with hold_folder(data_dir), failing_as("cannot salvage"), _draft_of(live) as draft:
        salvaged = copy_what_is_sound(live, draft, DECODERS | typed, actor, time.time())
        return salvaged, _take_place(draft, live)


def _take_place(draft: Path, live: Path) -> Path | None:
    if live.exists():
        shutil.copymode(live, draft)
    if os.geteuid() == 0:  # the daemon seldom runs as root
        os.chown(draft, live.parent.stat().st_uid, live.parent.stat().st_gid)
    former = _set_aside(live)
    _publish(draft, live)
    return former


def _check_backup(path: Path) -> None:
    try:
        path.open("rb").close()
        if damage := _damage(path):
            raise InputError(f"{path} is not a sound backup: {damage}")
        with sqlite_file(path) as connection:
            if schema_of(connection) is None:
                raise InputError(f"{path} is not a backup of fabricmon")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _damage(path: Path) -> str | None:
    try:
        with sqlite_file(path) as connection:
            verdict = str(connection.scalar(sa.text("PRAGMA integrity_check(1)")))
    except sa.exc.DatabaseError as error:
        return str(error.orig)
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _snapshot(source: Path, target: Path) -> None:
    with sqlite_file(source) as connection, closing(sqlite3.connect(target)) as copy:
        driver: Any = connection.connection.driver_connection
        driver.backup(copy)  # in one step, and so of one moment
        copy.execute("PRAGMA journal_mode = DELETE")  # so that it can be read from read-only media


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Only its owner may read it: a history holds the hashes of tokens."""
    try:
        handle, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}") from None
    os.close(handle)
    try:
        yield Path(name)
    finally:
        for suffix in ("", "-journal", *_SIDE_FILES):
            Path(name + suffix).unlink(missing_ok=True)


def _publish(draft: Path, path: Path) -> None:
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _set_aside(live: Path) -> Path | None:
    """With its log, which SQLite would otherwise play into the restored file."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    former = live.with_name(f"{live.name}.replaced-{stamp}")
    while former.exists():
        former = former.with_name(former.name + "+")
    for suffix in ("", *_SIDE_FILES):
        if (file := Path(f"{live}{suffix}")).exists():
            file.rename(f"{former}{suffix}")
    return former if former.exists() else None
