"""Open the database, and bring its schema up to date."""

import fcntl
import hashlib
import math
import os
import pkgutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from fabricmon.model.errors import InputError
from fabricmon.storage.drafts import remove_abandoned_drafts
from fabricmon.storage.errors import (
    UNREADABLE,
    DamagedError,
    NoRoomError,
    explain,
    lacks_room,
    sqlite_code,
)
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.sql import is_postgres
from fabricmon.util.data_folder import check_not_planted, prepare_data_folder, private_opener
from fabricmon.util.errors import RunError

T = TypeVar("T")

FILE_NAME = "fabricmon.db"
LOCK_NAME = "fabricmon.lock"
_VERSION = sa.table("alembic_version", sa.column("version_num"))


def open_database(data_dir: Path, settings: HistorySettings) -> sa.Engine:
    if settings.url:
        database, name = postgres_engine(settings.url.get_secret_value()), "at history.url"
    else:
        _prepare_folder(data_dir)
        _create(data_dir / FILE_NAME)
        database, name = sqlite_engine(data_dir / FILE_NAME), str(data_dir / FILE_NAME)
    try:
        migrate(database)
    except BaseException as error:
        database.dispose()
        if isinstance(error, sa.exc.SQLAlchemyError):
            kind = NoRoomError if lacks_room(error) else RunError
            raise kind(f"cannot open the database {name}: {explain(error)}") from None
        raise
    return database


def postgres_engine(url: str) -> sa.Engine:
    try:
        from fabricmon.storage.postgres import make_engine
    except ImportError:
        raise InputError("history.url needs psycopg: install fabricmon[postgres]") from None
    return make_engine(url)


def sqlite_engine(path: Path) -> sa.Engine:
    database = sa.create_engine(sa.URL.create("sqlite", database=str(path)), hide_parameters=True)
    sa.event.listen(database, "connect", _tune_sqlite)
    sa.event.listen(database, "begin", _begin_sqlite)
    return database


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # the driver would begin no transaction for a read or DDL
    connection.execute("PRAGMA busy_timeout = 10000")
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        # Another process is making the same change, and this pragma does not wait for its lock.
        connection.executescript("BEGIN IMMEDIATE; COMMIT; PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # agents forget what is committed
    connection.execute("PRAGMA journal_size_limit = 67108864")


def _begin_sqlite(connection: sa.Connection) -> None:
    options = connection.get_execution_options()
    if options.get("isolation_level") != "AUTOCOMMIT":
        connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writing") else "BEGIN")


def _prepare_folder(data_dir: Path) -> None:
    try:
        prepare_data_folder(data_dir)
    except OSError as error:
        raise _unwritable(data_dir, error.strerror) from None
    # Opening the file to find out would, on closing it, drop this process's SQLite locks.
    for path in (data_dir, data_dir / FILE_NAME):
        if os.path.lexists(path) and not os.access(path, os.W_OK):
            raise _unwritable(data_dir, f"{path} is read-only for this user")


def _create(path: Path) -> None:
    """Create a missing database file as private. SQLite gives its -wal and -shm the same mode."""
    with suppress(OSError):  # it exists, or SQLite will say what is wrong
        os.close(private_opener(path.resolve(), os.O_CREAT | os.O_EXCL))


def give_to_daemon(path: Path, data_dir: Path) -> None:
    """If root has made this file, give it to the owner of the database, or of the folder."""
    if os.geteuid() == 0:
        live = data_dir / FILE_NAME
        owner = (live if live.exists() else data_dir).stat()
        with suppress(PermissionError):  # root in a container may lack the capability
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _unwritable(data_dir: Path, why: str | None) -> InputError:
    return InputError(f"cannot write to the data folder {data_dir}: {why}")


@contextmanager
def hold_folder(data_dir: Path) -> Iterator[None]:
    """Lock the data folder, so that only this process writes fabric state. Others may query."""
    _prepare_folder(data_dir)
    try:
        for suffix in ("", "-wal", "-shm"):
            check_not_planted(data_dir / (FILE_NAME + suffix))
        lock = os.fdopen(private_opener(data_dir / LOCK_NAME, os.O_RDONLY | os.O_CREAT))
        give_to_daemon(data_dir / LOCK_NAME, data_dir)
    except OSError as error:
        raise _unwritable(data_dir, error.strerror) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunError(f"another fabricmon is using the data folder {data_dir}") from None
        remove_abandoned_drafts(data_dir)
        yield


def writing(database: sa.Engine) -> AbstractContextManager[sa.Connection]:
    """Begin a transaction that may write after it has read. SQLite takes its write lock first."""
    return database.execution_options(writing=True).begin()


def transact(database: sa.Engine, work: Callable[[sa.Connection], T]) -> T:
    """Run `work` in a transaction. If another writer or a full disk stops it, it runs once more."""
    try:
        try:
            with database.begin() as connection:
                return work(connection)
        except sa.exc.OperationalError as error:
            if lacks_room(error):
                return _without_temporary_files(database, work)
            if sqlite_code(error) != sqlite3.SQLITE_BUSY:
                raise
        with writing(database) as connection:
            return work(connection)
    except UNREADABLE as error:
        raise DamagedError(str(error)) from None


def _without_temporary_files(database: sa.Engine, work: Callable[[sa.Connection], T]) -> T:
    """Have SQLite sort in memory. That has no bound, so it is kept for when the disk is full."""
    with database.connect() as connection:
        driver: Any = connection.connection.driver_connection
        driver.execute("PRAGMA temp_store = MEMORY")
        try:
            with connection.begin():
                return work(connection)
        finally:
            driver.execute("PRAGMA temp_store = DEFAULT")


def lock_key(name: str) -> int:
    """Return the number of a PostgreSQL advisory lock. It must be the same in every release."""
    return int.from_bytes(hashlib.sha256(f"fabricmon {name}".encode()).digest()[:8], signed=True)


def migrate(database: sa.Engine) -> None:
    with database.connect() as connection:
        if is_current(connection):
            return
    with writing(database) as connection:
        upgrade(connection)


def is_current(connection: sa.Connection) -> bool:
    """Return whether the database has had every migration."""
    return schema_of(connection) == revisions()[0]


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    """Run the migrations in the caller's transaction, and lift that transaction's time limits."""
    from alembic import command  # it is slow to import, and seldom needed
    from alembic.config import Config

    if is_postgres(connection):
        lift_time_limits(connection)
        # Two hubs may start at once.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_key("schema"))))
    schema_of(connection)
    config = Config()
    config.set_main_option("script_location", "fabricmon.storage:migrations")
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def lift_time_limits(connection: sa.Connection) -> None:
    """Lift PostgreSQL's time limits for this transaction."""
    driver: Any = connection.connection.driver_connection
    driver.max_silence = math.inf
    connection.execute(sa.text("SET LOCAL statement_timeout = 0"))


def schema_of(connection: sa.Connection) -> str | None:
    """Return the database's revision, or None if it is empty. Refuse one from a newer release."""
    if not sa.inspect(connection).has_table(_VERSION.name):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSION))
    known = revisions()
    if revision is not None and revision not in known:
        raise RunError(
            f"the database is from a newer release (schema {revision}; this one knows up to "
            f"{known[0]}): upgrade fabricmon, or restore a backup"
        )
    return revision


@cache
def revisions() -> list[str]:
    """Return the revisions that this release knows, newest first. Each begins its file's name."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent / "migrations" / "versions")])
    return sorted((each.name.partition("_")[0] for each in modules), reverse=True)
