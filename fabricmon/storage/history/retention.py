"""Remove old history, a little at a time. The log, seals, cabling, speeds and part swaps stay."""

import math
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from fabricmon.storage.history.activity import KEPT_SECONDS
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE
from fabricmon.storage.history.summaries import SUMMARISED
from fabricmon.storage.tables import (
    acknowledgements,
    activity,
    alerts,
    closures,
    comments,
    events,
    fabrics,
    increases,
    muted_alerts,
    port_intervals,
    ports,
    summaries,
    watches,
)

ROWS_PER_STEP = 5000
_ABOUT_ALERTS = (acknowledgements, closures, comments, muted_alerts)
_PASSING_EVENTS = ("state", "down", "restart", "reset", "merged", "retired")


def prune(connection: sa.Connection, fabric: str, retention: float, now: float) -> bool:
    """Delete one batch of old rows, and return whether there may be more.

    Age is counted from the fabric's newest reading, so the history of an old recording is kept
    after its replay.
    """
    own = sa.select(fabrics.c.heard, fabrics.c.kept_since).filter_by(fabric=fabric)
    heard, kept_since = connection.execute(own).first() or (None, None)
    if heard is None:
        return False
    cutoff = math.floor((min(now, heard) - retention) / DAY) * DAY
    if cutoff > (kept_since or 0):  # first, so that no report takes what is left for the whole
        connection.execute(fabrics.update().filter_by(fabric=fabric).values(kept_since=cutoff))
    for table, time, conditions in _expired():
        limit = int(min(now, heard) - KEPT_SECONDS) if table is activity else 0
        old = [table.c.fabric == fabric, time < max(cutoff, limit, 0), *conditions]
        some = sa.select(time).where(*old).order_by(time).limit(ROWS_PER_STEP).subquery()
        if (last := connection.scalar(sa.select(sa.func.max(some.c[0])))) is not None:
            for about in _ABOUT_ALERTS if table is alerts else ():
                ids = sa.select(alerts.c.id).where(*old, time <= last)
                connection.execute(about.delete().where(about.c.alert_id.in_(ids)))
            connection.execute(table.delete().where(*old, time <= last))
            return True
    return False


def _expired() -> Iterator[tuple[sa.Table, sa.ColumnElement[Any], list[Any]]]:
    for span in (MINUTE, HOUR, DAY):
        yield increases, increases.c.start, [increases.c.span == span]
    for span in (HOUR, DAY):
        for signal in sorted(SUMMARISED):
            own = [summaries.c.span == span, summaries.c.signal == signal]
            yield summaries, summaries.c.start, own
    for kind in _PASSING_EVENTS:
        yield events, events.c.time, [events.c.kind == kind]
    # Virtual functions come and go without end. Release 0.1 took each new one for a part swap.
    virtual = ports.c.fabric == events.c.fabric, ports.c.port_id == events.c.port_id
    of_virtual = sa.exists().where(*virtual, ~ports.c.is_cable)
    yield events, events.c.time, [events.c.kind.in_(("part_swap", "recabled")), of_virtual]
    yield ports, ports.c.retired_at, [~ports.c.is_cable, ports.c.merged_into.is_(None)]
    yield port_intervals, port_intervals.c.ends_at, []
    yield activity, activity.c.start, []
    yield watches, watches.c.ends_at, []
    yield alerts, alerts.c.resolved_at, [alerts.c.state == "resolved"]
