"""Copy what can still be read of a damaged SQLite history into a new file."""

import json
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fabricmon.storage import log
from fabricmon.storage.database import schema_of, upgrade
from fabricmon.storage.errors import UNREADABLE, is_damage
from fabricmon.storage.move import sqlite_file
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.sql import count_rows
from fabricmon.storage.tables import burn_ins, checkpoints, fabrics, job_lists, watches
from fabricmon.util.errors import RunError

_IDENTITY = {"fabrics", "devices", "ports"}  # all other history names a port by its id in these
_RECORDS = {"log", "seals", "tokens", "burn_ins", "job_runs", "job_lists"}  # these need no ports
_FIGURES = {"increases", "summaries", "activity", "events", "spells"}
_NO_TABLES = (
    "cannot salvage: the file's list of tables is damaged; restore a backup, or move the file "
    "away to start with no history"
)


Decoder = Callable[[Any], object]
"""Raises one of `GARBLED` for a damaged value."""

GARBLED = (*UNREADABLE, ValueError, TypeError, KeyError)


def _packed(value: bytes) -> bytes:
    return zlib.decompress(value[1:])  # zlib has a checksum


DECODERS: dict[str, Decoder] = {
    "activity.data": _packed,
    "burn_ins.mark": _packed,
    "burn_ins.report": zlib.decompress,
    "checkpoints.data": _packed,
    "devices.data": _packed,
    "events.detail": json.loads,
    "fabrics.data": _packed,
    "fabrics.watching": _packed,
    "log.detail": json.loads,
    "modules.facts": json.loads,
    "port_signals.data": _packed,
    "ports.overlap": json.loads,
    "ports.serials": json.loads,
    "seals.content": lambda content: content,  # kept as it is: its hash shows damage
    "streams.positions": json.loads,
    "summaries.data": _packed,
    "watches.data": _packed,
    "writers.fabrics": json.loads,
}
"""How to check each encoded column. `daemon.stored_types` has those that hold a typed value."""


@dataclass
class Salvaged:
    rows: int = 0
    damaged_tables: list[str] = field(default_factory=list)  # the tables that have lost rows

    @property
    def only_records(self) -> bool:
        """Whether all history of ports had to go, as new ports would take the lost ones' ids."""
        return not _IDENTITY.isdisjoint(self.damaged_tables)

    @property
    def unwatched(self) -> bool:
        """Whether the past counts as unwatched, as nobody knows whose figures were lost."""
        return not _FIGURES.isdisjoint(self.damaged_tables)


def copy_what_is_sound(
    damaged: Path, fresh: Path, decoders: dict[str, Decoder], actor: str, now: float
) -> Salvaged:
    salvaged, schema = Salvaged(), sa.MetaData()
    with sqlite_file(damaged) as source, sqlite_file(fresh, writable=True) as target:
        upgrade(target, _revision(source))
        schema.reflect(target)
        if schema.tables.keys() - sa.inspect(source).get_table_names():
            raise RunError(_NO_TABLES)
        tables = [table for table in schema.sorted_tables if table.name != "alembic_version"]
        salvaged.damaged_tables = [
            each.name for each in tables if not _copy_table(source, target, each, decoders)
        ]
        if "job_runs" in salvaged.damaged_tables and "job_lists" in schema.tables:
            target.execute(job_lists.delete())  # so that reports say that jobs may be missing
        if salvaged.only_records:
            for table in (each for each in reversed(tables) if each.name not in _RECORDS):
                target.execute(table.delete())
            target.execute(burn_ins.delete().filter_by(ended_at=None))
        salvaged.rows = sum(count_rows(target, table) for table in tables)
        upgrade(target)
        if "checkpoints" in salvaged.damaged_tables:
            target.execute(checkpoints.delete())  # an older baseline would count increases again
        if salvaged.unwatched:
            _forget_watches(target)
        log.append(
            target, now, actor, "history.salvaged", "*", lost_rows_of=salvaged.damaged_tables
        )
    return salvaged


def _revision(source: sa.Connection) -> str:
    revision = None
    try:
        source.exec_driver_sql("PRAGMA writable_schema = ON")  # or a file cut short won't open
        revision = schema_of(source)
    except sa.exc.DatabaseError as error:
        if not is_damage(error):
            raise
    if revision is None:
        raise RunError(_NO_TABLES)
    return revision


def _copy_table(
    source: sa.Connection, target: sa.Connection, table: sa.Table, decoders: dict[str, Decoder]
) -> bool:
    """Copy rows from each end of the table up to the damage. Return whether it was undamaged."""
    reader: Any = source.connection.driver_connection
    writer: Any = target.connection.driver_connection
    names = table.columns.keys()
    keys = [f"{table.name}.{name}" for name in names]
    checks = [(at, decoders[key]) for at, key in enumerate(keys) if key in decoders]
    whole = True

    def sound(rows: Iterator[Any]) -> Iterator[Any]:
        nonlocal whole
        for row in rows:
            try:
                [decode(row[at]) for at, decode in checks if row[at] is not None]
            except GARBLED:
                whole = False
            else:
                yield row

    columns, places = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
    for way in ("ASC", "DESC"):
        order = ", ".join(f"{key} {way}" for key in _stored_order(writer, table))
        try:
            rows = reader.execute(
                f'SELECT {columns} FROM "{table.name}" NOT INDEXED ORDER BY {order}'
            )
            writer.executemany(
                f'INSERT INTO "{table.name}" ({columns}) VALUES ({places})', sound(rows)
            )
            break
        except sqlite3.DatabaseError as error:
            # A row that is garbled, or was copied from the other end, breaks a constraint.
            garbage = isinstance(error, sqlite3.IntegrityError) or "UTF-8" in str(error)
            if not (garbage or is_damage(error)):
                raise
            whole = False
    return whole


def _stored_order(writer: sqlite3.Connection, table: sa.Table) -> list[str]:
    """Return the columns that order the table on disk. Any other order reads it all first."""
    with suppress(sqlite3.OperationalError):
        writer.execute(f'SELECT rowid FROM "{table.name}" LIMIT 0')
        return ["rowid"]
    return [f'"{column.name}"' for column in table.primary_key]


def _forget_watches(connection: sa.Connection) -> None:
    """Mark the past as unwatched, so that a port whose errors were lost does not look clean."""
    connection.execute(watches.delete())
    for fabric, stored in connection.execute(sa.select(fabrics.c.fabric, fabrics.c.watching)).all():
        watching = unpack(stored)
        watching["watched_since"] = watching["heard"]
        connection.execute(fabrics.update().filter_by(fabric=fabric), {"watching": pack(watching)})
