"""Store how far each stream has got, in the same commit as what its readings changed."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from fabricmon.fleet.hub.clocks import AgentClock
from fabricmon.fleet.hub.roster import Roster, Stream
from fabricmon.fleet.transport.receiver import STREAMS_PER_ROUTE
from fabricmon.fleet.transport.wire import Route
from fabricmon.storage.sql import upsert
from fabricmon.storage.store import Write
from fabricmon.storage.tables.fleet import streams

_DELETE = streams.delete().where(*(key == sa.bindparam(key.name) for key in streams.primary_key))


class Positions:
    def __init__(self, on_commit: Callable[[Mapping[str, int]], None]) -> None:
        self._on_commit = on_commit
        self._moved: set[Stream] = set()
        self._retired: set[Route] = set()

    def advance(self, stream: Stream, epoch: str, seq: int) -> None:
        if seq != stream.positions.get(epoch, 0):
            stream.positions.pop(epoch, None)
            stream.positions[epoch] = seq
            if len(stream.positions) > STREAMS_PER_ROUTE:
                del stream.positions[next(iter(stream.positions))]
            self._moved.add(stream)

    def forget(self, retired: list[Stream]) -> None:
        self._moved.difference_update(retired)
        self._retired.update(stream.route for stream in retired)

    def drain(self) -> Write | None:
        rows, reached = [_row(stream) for stream in self._moved], by_name(self._moved)
        retired = [route._asdict() for route in self._retired]
        self._moved, self._retired = set(), set()

        def apply(connection: sa.Connection) -> None:
            if retired:
                connection.execute(_DELETE, retired)
            upsert(connection, streams, rows)

        return Write(apply, lambda: self._on_commit(reached)) if rows or retired else None


def _row(stream: Stream) -> dict[str, Any]:
    return stream.route._asdict() | {
        "positions": json.dumps(stream.positions),
        "newest": max(stream.clock.newest, 0.0),
        "clock_offset": stream.clock.offset,
    }


def by_name(of: Iterable[Stream]) -> dict[str, int]:
    """The positions, as a `Receiver` names them."""
    return {f"{s.route.path}/{epoch}": seq for s in of for epoch, seq in s.positions.items()}


def load_streams(connection: sa.Connection, roster: Roster, fabrics: Collection[str]) -> None:
    own = streams.c.fabric.in_(fabrics) if fabrics else sa.true()
    for row in connection.execute(sa.select(streams).where(own)):
        _, stream = roster.enrol(Route(row.fabric, row.scope, row.host))
        stream.positions = json.loads(row.positions)
        stream.clock, stream.heard = AgentClock(row.clock_offset, row.newest), row.newest
