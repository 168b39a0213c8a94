"""Open the history for reports, even a SQLite one whose disk is full."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from fabricmon.model.errors import InputError
from fabricmon.storage.database import FILE_NAME, is_current, open_database, upgrade
from fabricmon.storage.errors import NoRoomError, failing_as, lacks_room
from fabricmon.storage.settings import HistorySettings


@contextmanager
def open_history(data_dir: Path, settings: HistorySettings) -> Iterator[sa.Engine]:
    """Open the database for a command that reports on it, but never create one."""
    if not settings.url and not os.path.isfile(data_dir / FILE_NAME):  # noqa: PTH113
        raise InputError(f"there is no history in {data_dir}")
    database = open_for_reports(data_dir, settings)
    try:
        yield database
    finally:
        database.dispose()


def open_for_reports(data_dir: Path, settings: HistorySettings) -> sa.Engine:
    """Open the database as usual, or only for reading if its disk is full."""
    with suppress(NoRoomError):
        return open_database(data_dir, settings)
    path = data_dir / FILE_NAME
    with failing_as(f"cannot open the database {path}"):
        database = _engine(partial(connect_read_only, path))
        with database.connect() as connection:
            if is_current(connection):
                return database
        database.dispose()
        try:
            return _migrated_copy(path, "")  # a temporary file, which SQLite leaves without a name
        except (sqlite3.Error, sa.exc.DBAPIError) as error:
            if not lacks_room(error):
                raise
        return _migrated_copy(path, ":memory:")


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Connect to a SQLite file, whether or not there is room for the files that go beside it."""
    uri = f"{path.resolve().as_uri()}?mode=ro"
    # Even a reader writes an index of the log to the -shm file. With `readonly_shm` it builds
    # that index in memory, and still takes its locks.
    ways = [uri, f"{uri}&readonly_shm=1"]
    log = Path(f"{path.resolve()}-wal")
    if not log.exists() or not log.stat().st_size:
        ways.append(f"{uri}&immutable=1")  # not even an empty file can be made, so nobody writes
    usable = next((way for way in ways if _has_room(way)), uri)
    return sqlite3.connect(usable, uri=True)


def _has_room(uri: str) -> bool:
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return not lacks_room(error)  # the caller will meet any other error itself
    return True


def _migrated_copy(path: Path, where: str) -> sa.Engine:
    copy = sqlite3.connect(where)
    database = _engine(lambda: copy)
    try:
        if where == ":memory:":
            copy.execute("PRAGMA temp_store = MEMORY")
        with closing(connect_read_only(path)) as source:
            source.backup(copy)
        with database.begin() as connection:
            upgrade(connection)
        copy.execute("PRAGMA query_only = ON")  # a seal that was made in the copy would be lost
    except BaseException:
        copy.close()
        raise
    return database


def _engine(connect: Callable[[], sqlite3.Connection]) -> sa.Engine:
    database = sa.create_engine(
        "sqlite://", creator=connect, poolclass=sa.StaticPool, hide_parameters=True
    )
    sa.event.listen(database, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return database
