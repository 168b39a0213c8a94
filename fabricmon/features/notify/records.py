"""Read the outbox: what was sent, what waits, and what shadow mode would have sent."""

from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.outbox import Entry
from fabricmon.storage.database import selected
from fabricmon.storage.tables.oncall import outbox
from fabricmon.util.selector import Selector


@dataclass(frozen=True)
class Search:
    equal: dict[str, str | None]  # by column; None is any
    receivers: Selector
    fabrics: Selector
    start: float | None
    end: float | None
    before: tuple[int, str] | None  # a sequence and id


def page(connection: sa.Connection, search: Search, limit: int) -> list[Entry]:
    """Newest first."""
    tests = [outbox.c[name] == value for name, value in search.equal.items() if value]
    tests.append(selected(connection, outbox.c.receiver, search.receivers))
    tests.append(selected(connection, outbox.c.fabric, search.fabrics))
    if search.start is not None:
        tests.append(outbox.c.time >= search.start)
    if search.end is not None:
        tests.append(outbox.c.time < search.end)
    if search.before:
        sequence, last = search.before
        tests.append(outbox.c.sequence <= sequence)
        tests.append((outbox.c.sequence < sequence) | (outbox.c.id < last))
    order = outbox.c.sequence.desc(), outbox.c.id.desc()
    return [
        Entry(
            msgspec.json.decode(row.body, type=Notice),
            row.sequence,
            state=row.state,
            attempts=row.attempts,
            finished_at=row.finished_at,
            error=row.error,
        )
        for row in connection.execute(outbox.select().where(*tests).order_by(*order).limit(limit))
    ]
