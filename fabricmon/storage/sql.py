"""Text from devices and users, as a database can hold it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and UTF-8 has no lone surrogates. Both are spelled out."""
    return _UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_postgres(database: sa.Engine | sa.Connection) -> bool:
    return database.dialect.name == "postgresql"


def insert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def in_batches(
    connection: sa.Connection, wanted: sa.Column[Any], key: sa.Column[Any], values: Iterable[Any]
) -> Iterator[Any]:
    """Select a column of the rows with these keys, which may be more than a statement can hold."""
    rest = iter(values)
    while batch := list(islice(rest, 1000)):
        yield from connection.scalars(sa.select(wanted).where(key.in_(batch)))


def upsert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert the rows, or replace those that have the same primary key."""
    if rows:
        new = insert(connection, table)
        keys = [column.name for column in table.primary_key]
        values = {name: new.excluded[name] for name in rows[0] if name not in keys}
        connection.execute(new.on_conflict_do_update(index_elements=keys, set_=values), rows)


def execute_many(
    connection: sa.Connection, statement: sa.Insert, table: sa.Table, rows: list[tuple[Any, ...]]
) -> None:
    """Each row has all of the table's columns, in order. The statement binds nothing else."""
    if not rows:
        return
    names = table.columns.keys()
    text = str(statement.compile(connection, column_keys=names))
    if connection.dialect.positional:
        connection.exec_driver_sql(text, rows)
    else:
        connection.exec_driver_sql(text, [dict(zip(names, row, strict=True)) for row in rows])
