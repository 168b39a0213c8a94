"""Classify database errors, and explain each in one line."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import msgspec
import sqlalchemy as sa
from zlib_ng import zlib_ng

from fabricmon.util.errors import RunError

RECOVERY_HINT = "stop fabricmon, and run `fabricmon history restore` or `fabricmon history salvage`"
_ZlibNgError = cast(type[Exception], zlib_ng.error)  # its stub calls the class an instance
UNREADABLE = (zlib.error, _ZlibNgError, json.JSONDecodeError, msgspec.DecodeError)
"""The errors of decoding a damaged value. SQLite has no checksums, and does not notice one."""

_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
# A file that cannot grow gives the first two, and one that cannot be made the last.
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}
_WRONG_STATEMENT = {
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_RANGE,
    sqlite3.SQLITE_TOOBIG,
}
# Classes of SQLSTATE: connection, transaction state, login, no such database, rollback, resources,
# locks, operator, system, internal; and a missing privilege, which somebody can grant.
_TRANSIENT_STATES = ("08", "25", "28", "3D", "40", "53", "55", "57", "58", "XX", "42501")
# A prepared statement is missing or exists twice, as when a pooler has just left session mode.
_WRONG_SESSION = ("26000", "42P05")


class DamagedError(sa.exc.SQLAlchemyError):
    """The database works, but what it holds makes no sense."""


class NoRoomError(RunError):
    """The SQLite file could not be opened for writing, and its disk seems to be full."""


def lacks_room(error: BaseException) -> bool:
    return sqlite_code(error) in _NO_ROOM


def is_damage(error: BaseException) -> bool:
    return sqlite_code(error) in _DAMAGED or isinstance(error, (DamagedError, *UNREADABLE))


def sqlite_code(error: BaseException) -> int | None:
    code = getattr(_cause(error), "sqlite_errorcode", None)
    return None if code is None else int(code) & 0xFF


def is_transient(error: BaseException) -> bool:
    """Return whether the same statement can succeed once the database is healthy again."""
    if is_damage(error):
        return True
    if (code := sqlite_code(error)) is not None:
        return code not in _WRONG_STATEMENT
    if state := getattr(_cause(error), "sqlstate", None):
        return bool(state.startswith(_TRANSIENT_STATES + _WRONG_SESSION))
    # By name, since a write buffer may use either driver's own cursor.
    lost = type(_cause(error)).__name__ in ("OperationalError", "InterfaceError")
    return lost or isinstance(error, sa.exc.TimeoutError | MemoryError)


def explain(error: BaseException) -> str:
    cause = _cause(error)
    line = " ".join(str(cause).partition("\n")[0].split()) or type(cause).__name__
    if is_damage(error):
        return f"it is damaged ({line}); {RECOVERY_HINT}"
    if sqlite_code(error) in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY):
        return f"{line}; is the disk full?"
    return line


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn an error of the database or its files into a `RunError` that starts with `what`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{what}: {error.strerror}") from None
    except Exception as error:
        # The drivers' own errors too; psycopg may not be installed.
        of_driver = type(error).__module__.startswith(("sqlite3", "psycopg"))
        if not (of_driver or isinstance(error, sa.exc.SQLAlchemyError) or is_damage(error)):
            raise
        raise RunError(f"{what}: {explain(error)}") from None


def _cause(error: BaseException) -> BaseException:
    return getattr(error, "orig", None) or error
