"""Helpers for statements that must work on both SQLite and PostgreSQL."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from fabricmon.util.selector import Selector

T = TypeVar("T")
Step = Callable[[sa.Connection], None]
"""One part of a commit."""

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Escape what a database cannot hold: NUL for PostgreSQL, and lone surrogates for UTF-8."""
    return UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_postgres(database: sa.Engine | sa.Connection) -> bool:
    return database.dialect.name == "postgresql"


def insert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def count_rows(connection: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*where)) or 0


def batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Split values into lists that one statement can hold."""
    rest = iter(values)
    while batch := list(islice(rest, 1000)):
        yield batch


def in_batches(
    connection: sa.Connection, wanted: sa.Column[Any], key: sa.Column[Any], values: Iterable[Any]
) -> Iterator[Any]:
    """Select a column of the rows with these keys, which may be more than a statement can hold."""
    for batch in batches(values):
        yield from connection.scalars(sa.select(wanted).where(key.in_(batch)))


def replacing(connection: sa.Connection, table: sa.Table, columns: Iterable[str]) -> sa.Insert:
    """Return an INSERT that sets these columns where a row with the same primary key exists."""
    new, keys = insert(connection, table), table.primary_key.columns.keys()
    values = {name: new.excluded[name] for name in columns if name not in keys}
    return new.on_conflict_do_update(index_elements=keys, set_=values)


def upsert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert the rows, or replace those that have the same primary key."""
    if rows:
        connection.execute(replacing(connection, table, rows[0]), rows)


def execute_many(
    connection: sa.Connection,
    statement: sa.Insert,
    table: sa.Table,
    rows: Iterable[tuple[Any, ...]],
) -> None:
    """Insert many rows, several times as fast as SQLAlchemy does.

    Each row has all of the table's columns, in order, and a primary key of its own. The statement
    may bind nothing else.
    """
    names = table.columns.keys()
    for batch in batches(rows):
        if is_postgres(connection):
            arrays = map(_unnested, table.columns, zip(*batch, strict=True))
            connection.execute(statement.from_select(names, sa.select(*arrays)))
        else:
            connection.exec_driver_sql(str(statement.compile(connection, column_keys=names)), batch)


def _unnested(column: sa.Column[Any], values: Iterable[Any]) -> sa.ColumnElement[Any]:
    kind = column.type.python_type  # the driver takes no array of both ints and floats
    items = [value if value is None else kind(value) for value in values]
    return sa.func.unnest(sa.literal(items, postgresql.ARRAY(column.type)))


def selected(
    connection: sa.Connection, column: sa.ColumnElement[str], selector: Selector
) -> sa.ColumnElement[bool]:
    """Return a condition that applies a selector to a column with few distinct values."""
    if not selector:
        return sa.true()
    names = connection.scalars(sa.select(column).distinct())
    return column.in_([name for name in names if selector.matches(name)])
