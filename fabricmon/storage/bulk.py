"""Insert many rows at the driver's own speed, several times SQLAlchemy's."""

from typing import Any

import sqlalchemy as sa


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
