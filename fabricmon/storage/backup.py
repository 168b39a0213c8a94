"""Back up, restore and salvage a history. A backup is one SQLite file."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fabricmon.model.errors import InputError
from fabricmon.storage.database import FILE_NAME, give_to_daemon, hold_folder, schema_of
from fabricmon.storage.drafts import draft_beside, sync
from fabricmon.storage.errors import RECOVERY_HINT, failing_as
from fabricmon.storage.move import dump_postgres, load_into_postgres, sqlite_file
from fabricmon.storage.salvage import DECODERS, Decoder, Salvaged, copy_what_is_sound
from fabricmon.util.errors import RunError

_SIDE_FILES = ("-wal", "-shm")


def back_up(data_dir: Path, url: str | None, path: Path) -> None:
    """Back the history up while it is being written. `path` appears only when it is checked."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists already")
    if not url and not (data_dir / FILE_NAME).is_file():
        raise InputError(f"there is no history in {data_dir}")
    with failing_as("cannot back the history up"), draft_beside(path) as draft:
        if url:
            dump_postgres(url, draft)
        else:
            _snapshot(data_dir / FILE_NAME, draft)
        if damage := _damage(draft):
            raise RunError(f"cannot back the history up: it is damaged ({damage}); {RECOVERY_HINT}")
        sync(draft)
        draft.replace(path)
        sync(path.parent)


def restore(data_dir: Path, url: str | None, path: Path) -> Path | None:
    """Replace the history with a backup. Return where the former SQLite file is now, if any."""
    _check_backup(path)
    if url:
        load_into_postgres(path, url)
        return None
    live = data_dir / FILE_NAME
    with hold_folder(data_dir), failing_as("cannot restore"), draft_beside(live) as draft:
        _snapshot(path, draft)
        return _replace_live(draft, live)


def salvage(data_dir: Path, actor: str, typed: dict[str, Decoder]) -> tuple[Salvaged, Path | None]:
    """Replace the history with what can be read of it. Also return where the old file is now."""
    live = data_dir / FILE_NAME
    if not live.is_file():
        raise InputError(f"there is no history in {data_dir}")
    with hold_folder(data_dir), failing_as("cannot salvage"), draft_beside(live) as draft:
        salvaged = copy_what_is_sound(live, draft, DECODERS | typed, actor, time.time())
        return salvaged, _replace_live(draft, live)


def _replace_live(draft: Path, live: Path) -> Path | None:
    give_to_daemon(draft, live.parent)
    sync(draft)
    former = _set_aside(live)
    draft.replace(live)
    sync(live.parent)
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


def _set_aside(live: Path) -> Path | None:
    """Give the history a second name, and move its log there, away from the file that follows.

    The first name stays until it is replaced, so a kill never leaves the folder with no history.
    """
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    former = live.with_name(f"{live.name}.replaced-{stamp}")
    while former.exists():
        former = former.with_name(former.name + "+")
    if live.exists():
        os.link(live, former, follow_symlinks=False)
    for suffix in _SIDE_FILES:
        if (file := Path(f"{live}{suffix}")).exists():
            file.rename(f"{former}{suffix}")
    return former if former.exists() else None
