"""Read the increases and summaries of a window. A merged port's go to the surviving port."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.increases import RESETS
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE, ceil_to, floor_to, pieces
from fabricmon.storage.history.summaries import BLOCK, PART_BITS, Entries, add, combine, decode
from fabricmon.storage.tables import increases, summaries

MAX_LISTED_IDS = 1000
_HALF = 31  # sums are taken in two halves, as SQLite has no integers beyond 64 bits
_PARTS = (1 << PART_BITS) - 1
_STORED = (
    sa.select(*(summaries.c[n] for n in ("signal", "signal_index", "block", "start", "data")))
    .filter_by(fabric=sa.bindparam("fabric"), span=sa.bindparam("span"))
    .where(summaries.c.start >= sa.bindparam("start"), summaries.c.start < sa.bindparam("end"))
    .where(summaries.c.signal.in_(sa.bindparam("signals")))
    .where(summaries.c.block.in_(sa.bindparam("blocks")))
    .execution_options(yield_per=64)
)


class Increase(NamedTuple):
    port_id: int
    part: int
    signal: str
    signal_index: int
    amount: int
    across_gap: int


def among(column: sa.ColumnElement[Any], ids: Collection[int]) -> sa.ColumnElement[bool]:
    """Filter a column by ids. Past 1,000 ids it uses a range, so callers must filter again."""
    if len(ids) <= MAX_LISTED_IDS:
        return column.in_(list(ids))
    return column.between(min(ids), max(ids))


class PortIds(frozenset[int]):
    """A set of port ids. It is sorted only once, however many buckets of a report ask for it."""

    @cached_property
    def in_order(self) -> Array:
        return np.sort(np.fromiter(self, np.intp, len(self)))


def with_merged(catalog: Catalog, ids: Collection[int]) -> PortIds:
    wanted = ids if isinstance(ids, PortIds) else PortIds(ids)
    merged = {each for each in catalog.merged if catalog.survivor(each) in wanted}
    return PortIds(wanted | merged) if merged else wanted


def _surviving_part(catalog: Catalog, merged_id: int, part: int) -> int:
    serials = catalog.merged[merged_id].modules
    survivor = catalog.ports.get(catalog.survivor(merged_id))
    serial = serials[min(part, len(serials) - 1)]
    return survivor.modules.index(serial) if survivor and serial in survivor.modules else 0


def read_increases(
    connection: sa.Connection,
    catalog: Catalog,
    ids: Collection[int],
    window: tuple[float, float],
    signals: Sequence[str] | None = None,
) -> Iterator[Increase]:
    """Yield the increases in a window. Sum them: a port and signal may repeat, or be negative.

    A minute's increase counts at its first reading, so adjacent windows add up to the whole.
    """
    wanted, merged = with_merged(catalog, ids), set()
    for found in _sum_increases(connection, catalog.fabric, wanted, window, signals):
        if found.port_id in catalog.merged:
            merged.add(found.port_id)
            yield _inherit(catalog, found, 1)
        else:
            yield found
    for merged_id in merged & catalog.overlaps.keys():
        start, end, counted = catalog.overlaps[merged_id]
        first, after = floor_to(start, MINUTE), floor_to(end, MINUTE) + MINUTE
        shared = max(window[0], first), min(window[1], after)
        for found in _sum_increases(
            connection, catalog.fabric, PortIds([merged_id]), shared, signals
        ):
            if found.signal in (*counted, RESETS):
                yield _inherit(catalog, found, -1)


def cut_minutes(
    connection: sa.Connection,
    catalog: Catalog,
    ids: Collection[int],
    window: tuple[float, float],
    signals: Sequence[str],
) -> Iterator[tuple[int, int]]:
    """Yield each port and part whose increases of one minute lie on both sides of an edge."""
    if not (edges := [end for end in window if end % MINUTE]):
        return
    table, wanted = increases.c, with_merged(catalog, ids)
    query = sa.select(table.port_id, table.part).filter_by(fabric=catalog.fabric, span=MINUTE)
    query = query.where(among(table.port_id, wanted), table.signal.in_(signals))
    for end in edges:
        cut = table.start == floor_to(end, MINUTE), table.first_at < end, table.last_at >= end
        for port, part in connection.execute(query.where(*cut)):
            if port in catalog.merged:
                yield catalog.survivor(port), _surviving_part(catalog, port, part)
            else:
                yield port, part


def _inherit(catalog: Catalog, found: Increase, sign: int) -> Increase:
    return found._replace(
        port_id=catalog.survivor(found.port_id),
        part=_surviving_part(catalog, found.port_id, found.part),
        amount=sign * found.amount,
        across_gap=sign * found.across_gap,
    )


def _sum_increases(
    connection: sa.Connection,
    fabric: str,
    ids: PortIds,
    window: tuple[float, float],
    signals: Sequence[str] | None,
) -> Iterator[Increase]:
    if not ids or window[0] >= window[1]:
        return
    start, end = window
    whole = pieces(ceil_to(start, MINUTE), floor_to(end, MINUTE), (DAY, HOUR, MINUTE))
    partial = list({floor_to(each, MINUTE) for each in window if each % MINUTE})
    listed = len(ids) <= MAX_LISTED_IDS
    values: dict[str, Any] = {
        "fabric": fabric,
        "signals": signals,
        "partial": partial,
        "start": start,
        "end": end,
    }
    least, most = ids.in_order[[0, -1]].tolist()
    values |= {"ids": list(ids)} if listed else {"least": least, "most": most}
    for n, piece in enumerate(whole):
        values |= {f"span{n}": piece.span, f"start{n}": piece.start, f"end{n}": piece.end}
    query = _summing(len(whole), bool(partial), listed, signals is not None)
    summed = connection.execute(query, values).all()
    for port, part, signal, index, high, low, gap_high, gap_low in summed:
        if port in ids:
            amount, gap = (int(high) << _HALF) + int(low), (int(gap_high) << _HALF) + int(gap_low)
            yield Increase(port, part, signal, index, amount, gap)


@cache
def _summing(whole: int, has_partial: bool, has_ids: bool, has_signals: bool) -> sa.Executable:
    """Return the query of `_sum_increases`. Building one takes longer than running it for a day."""
    table, given = increases.c, sa.bindparam
    query = sa.select(increases).where(
        table.fabric == given("fabric"),
        table.port_id.in_(given("ids"))
        if has_ids
        else table.port_id.between(given("least"), given("most")),
    )
    query = query.where(table.signal.in_(given("signals"))) if has_signals else query
    tiers = [
        query.where(
            table.span == given(f"span{n}"),
            table.start >= given(f"start{n}"),
            table.start < given(f"end{n}"),
        )
        for n in range(whole)
    ]
    if has_partial:
        edges = query.where(table.span == MINUTE, table.start.in_(given("partial")))
        tiers.append(edges.where(table.first_at >= given("start"), table.first_at < given("end")))
    rows = sa.union_all(*tiers).subquery().c
    key = [rows.port_id, rows.part, rows.signal, rows.signal_index]
    shift: sa.ColumnClause[int] = sa.literal_column(str(_HALF))
    mask: sa.ColumnClause[int] = sa.literal_column(str((1 << _HALF) - 1))
    halves = [
        sa.func.sum(half)
        for column in (rows.amount, rows.across_gap)
        for half in (column.op(">>")(shift), column.op("&")(mask))
    ]
    return sa.select(*key, *halves).group_by(*key)


def read_summaries(
    connection: sa.Connection,
    catalog: Catalog,
    ids: Collection[int],
    window: tuple[float, float],
    signals: Sequence[str],
) -> dict[Column, Entries]:
    """Combine the summaries of a window into one entry for each column, port and part."""
    wanted = np.zeros(catalog.size + 1, bool)  # the last stands for ports newer than the catalog
    wanted[numbers := with_merged(catalog, ids).in_order] = True
    blocks = np.flatnonzero(np.bincount(numbers // BLOCK)).tolist()
    merged = [n for n in catalog.merged if wanted[n] and catalog.merged[n].first_seen is not None]
    asked = {"fabric": catalog.fabric, "signals": list(signals), "blocks": blocks}
    sums: dict[tuple[str, int], dict[int, Entries]] = defaultdict(dict)  # by column and block
    for piece in pieces(*window, (DAY, HOUR)):
        for signal, index, block, start, data in connection.execute(
            _STORED, asked | piece._asdict()
        ):
            check_cancelled()
            entries = decode(data)
            if merged:
                entries = _inherited(catalog, entries, merged, signal, start, piece.span)
            own = sums[signal, index]
            own[block] = add(own[block], entries) if block in own else entries
    found = {}
    for (signal, index), by_block in sums.items():
        column = Column(signal, None if index < 0 else index)
        found[column] = keys, values = combine(list(by_block.values()))
        if not (kept := wanted[np.minimum(keys >> PART_BITS, catalog.size)]).all():
            found[column] = Entries(keys[kept], values[:, kept])
    return found


def _inherited(
    catalog: Catalog, entries: Entries, merged: list[int], signal: str, start: int, span: int
) -> Entries:
    """Give the entries of merged ports to the surviving ports."""
    keys, kept = entries.keys.copy(), np.ones(len(entries.keys), bool)
    for n in np.flatnonzero(np.isin(keys >> PART_BITS, merged)):
        keys[n], kept[n] = _inherited_key(catalog, int(keys[n]), signal, start, span)
    return Entries(keys[kept], entries.values[:, kept])


def _inherited_key(
    catalog: Catalog, key: int, signal: str, start: int, span: int
) -> tuple[int, bool]:
    """Return the surviving port's key, and False if that port counted the same entry too."""
    merged_id, overlap = key >> PART_BITS, catalog.overlaps.get(key >> PART_BITS)
    twice = overlap and signal in overlap.signals and overlap.start - span < start <= overlap.end
    part = _surviving_part(catalog, merged_id, key & _PARTS)
    return catalog.survivor(merged_id) << PART_BITS | part, not twice
