"""Copy a whole history between SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fabricmon.model.errors import InputError
from fabricmon.storage.database import (
    FILE_NAME,
    hold_folder,
    lift_time_limits,
    lock_key,
    postgres_engine,
    schema_of,
    upgrade,
)
from fabricmon.storage.errors import failing_as
from fabricmon.storage.read_only import connect_read_only
from fabricmon.storage.sql import count_rows, is_postgres
from fabricmon.util.errors import RunError

BATCH_ROWS = 10_000
_NOT_HISTORY = ("alembic_version", "writers")


def move(data_dir: Path, url: str) -> int:
    """Copy the SQLite history to PostgreSQL, and return the number of rows. The file is kept."""
    if not (data_dir / FILE_NAME).is_file():
        raise InputError(f"there is no history to move in {data_dir}")
    with hold_folder(data_dir):
        return load_into_postgres(data_dir / FILE_NAME, url)


def load_into_postgres(path: Path, url: str) -> int:
    """Copy a SQLite file into an empty PostgreSQL database, in one transaction."""
    with (
        failing_as("cannot copy the history"),
        sqlite_file(path) as source,
        _postgres(url) as target,
    ):
        if not target.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(lock_key("fabrics")))):
            raise RunError("a hub is using the database at history.url; stop it first")
        rows = _copy(source, target)
        upgrade(target)
    return rows


def dump_postgres(url: str, path: Path) -> int:
    """Copy a PostgreSQL history as it was at one moment, while hubs go on writing."""
    with _postgres(url, "REPEATABLE READ") as source, sqlite_file(path, writable=True) as target:
        lift_time_limits(source)
        return _copy(source, target)


@contextmanager
def sqlite_file(path: Path, writable: bool = False) -> Iterator[sa.Connection]:
    """Connect to a SQLite file, without migrating it or changing its journal mode."""
    connect = partial(sqlite3.connect if writable else connect_read_only, path)
    database = sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)
    with database.begin() as connection:
        yield connection


@contextmanager
def _postgres(url: str, isolation: str = "READ COMMITTED") -> Iterator[sa.Connection]:
    database = postgres_engine(url)
    try:
        with database.execution_options(isolation_level=isolation).begin() as connection:
            yield connection
    finally:
        database.dispose()


def _copy(source: sa.Connection, target: sa.Connection) -> int:
    """Copy every table, at the source's own revision, which may be an earlier release's."""
    revision = schema_of(source)
    if revision is None:
        raise InputError("the database to copy holds no history")
    if schema_of(target) not in (None, revision):
        raise InputError("the database at history.url has another schema; use an empty one")
    upgrade(target, revision)
    schema = sa.MetaData()
    schema.reflect(source if is_postgres(target) else target)  # PostgreSQL may hold others' tables
    tables = [table for table in schema.sorted_tables if table.name not in _NOT_HISTORY]
    if any(count_rows(target, table) for table in tables):
        raise InputError("the database at history.url holds a history already; use an empty one")
    total = 0
    for table in tables:
        rows = source.execute(sa.select(table).execution_options(yield_per=BATCH_ROWS))
        (_fill_postgres if is_postgres(target) else _fill_sqlite)(target, table, rows)
        copied, expected = count_rows(target, table), count_rows(source, table)
        if copied != expected:
            raise RunError(f"copied {copied} of the {expected} rows of {table.name}; kept none")
        total += copied
    return total


def _fill_sqlite(target: sa.Connection, table: sa.Table, rows: sa.Result[Any]) -> None:
    for batch in rows.mappings().partitions():
        target.execute(table.insert(), [dict(row) for row in batch])


def _fill_postgres(target: sa.Connection, table: sa.Table, rows: sa.Result[Any]) -> None:
    quote = target.dialect.identifier_preparer.quote
    name, columns = quote(table.name), ", ".join(quote(column.name) for column in table.columns)
    driver: Any = target.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {name} ({columns}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    for key in table.primary_key:  # numbering goes on where it was
        if sequence := target.scalar(sa.select(sa.func.pg_get_serial_sequence(name, key.name))):
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
