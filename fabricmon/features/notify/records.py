"""Read the outbox: what was sent, what waits, and what shadow mode would have sent."""

from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.outbox import Entry
from fabricmon.storage.tables.oncall import outbox


@dataclass(frozen=True)
class Search:
    equal: dict[str, str | None]  # by column; None is any
    start: float | None
    end: float | None
    before: tuple[int, str] | None  # a sequence and id


def page(connection: sa.Connection, search: Search, limit: int) -> list[Entry]:
    """Newest first."""
    tests = [outbox.c[name] == value for name, value in search.equal.items() if value]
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
