"""Connect to PostgreSQL so that a dead server hangs nothing, and no message shows the password."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import Buffer, PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown

from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError

T = TypeVar("T")

OLDEST_SERVER = 14  # the first with `idle_session_timeout`, which a failover relies on
STATEMENT_SECONDS = 120
PING_SECONDS = 5.0
_POOLER_PROBES = 3  # the traffic of other clients may hide a shared session from one

# The URL may override these. The keepalives find a machine that has gone within about 15 s.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
    "application_name": "fabricmon",
}
_SESSION = (
    f"SET statement_timeout = '{STATEMENT_SECONDS}s';"
    "SET idle_in_transaction_session_timeout = '10min';"
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)


class _SilenceError(Exception):
    pass


class Connection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server.

    TCP keepalives are not enough, because the kernel of a frozen server still answers them.
    """

    max_silence: float = STATEMENT_SECONDS + 10

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except _SilenceError:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer for {self.max_silence:.0f} s") from None

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        heard = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                ready = yield awaited  # nothing is ready when a tenth of a second has passed
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.max_silence:
                    raise _SilenceError
                awaited = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class _TextDumper(StrDumperUnknown):
    """Replaces NUL, which PostgreSQL refuses, so that one odd name cannot fail a commit."""

    def dump(self, obj: str) -> Buffer:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


def make_engine(url: str) -> sa.Engine:
    """Return an engine for the URL. Its own URL is empty, so printing it shows no password."""
    options: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "utf8"}

    def connect() -> Connection:
        connection = Connection.connect(autocommit=True, **options)
        connection.adapters.register_dumper(str, _TextDumper)
        if (version := connection.info.server_version // 10_000) < OLDEST_SERVER:
            connection.close()
            raise RunError(f"PostgreSQL {version} is too old: use {OLDEST_SERVER} or later")
        # This comes before the check for a pooler, since it makes RDS Proxy keep the session.
        _ask_briefly(connection, _SESSION)
        return connection

    database = sa.create_engine(
        "postgresql+psycopg://",
        creator=lambda: _connect_to_own_session(connect),
        hide_parameters=True,
        pool_timeout=10,
    )
    sa.event.listen(database, "checkout", _ping)
    return database


def _connect_to_own_session(connect: Callable[[], Connection]) -> Connection:
    """Connect, and refuse a pooler that shares the server's sessions among its clients.

    Behind one, every hub could get the same advisory lock. No pooler tells its mode, but with a
    second client, it either gives both the same server process or moves one of them to another.
    The error is that of an outage, so that a running hub goes on paging and keeps its writes.
    """
    with ExitStack() as on_error:
        connection = on_error.enter_context(connect())
        with connect() as other:
            clients = (connection, connection, other, other) * _POOLER_PROBES
            pids = [_ask_briefly(each, "SELECT pg_backend_pid()").fetchone() for each in clients]
        if len(set(pids)) != 2 or len(set(zip(clients, pids, strict=True))) != 2:
            raise psycopg.OperationalError(
                "it is behind a pooler in transaction or statement mode, where the hub's locks do "
                "not hold; use session mode, or connect to PostgreSQL directly"
            )
        on_error.pop_all()
    return connection


def _ask_briefly(connection: Connection, statement: str) -> psycopg.Cursor[Any]:
    connection.autocommit, connection.max_silence = True, PING_SECONDS
    answer = connection.execute(statement, prepare=False)
    connection.autocommit, connection.max_silence = False, Connection.max_silence
    return answer


def _ping(connection: Connection, *_: object) -> None:
    try:
        _ask_briefly(connection, ";")
    except psycopg.Error as error:
        raise sa.exc.DisconnectionError(str(error)) from None


def _parse(url: str) -> dict[str, Any]:
    """Return the URL's connection options, or raise an error that does not quote the URL.

    libpq's own errors quote it, and libpq takes part of an unescaped password for a host.
    """
    unusable = InputError(
        "history.url: expected postgresql://USER:PASSWORD@HOST:PORT/NAME, with any of "
        "@ : / ? % in the password percent-encoded"
    )
    if not url.startswith(("postgresql://", "postgres://")):
        raise unusable
    try:
        options = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise unusable from None
    place = "".join(str(options.get(key, "")) for key in ("host", "dbname"))
    if "@" in place or str(options.get("port", "")).strip("0123456789,"):
        raise unusable
    return options
