"""Read the increases and summaries of a window. A merged port's go to the surviving port."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.features.reports.catalog import Catalog
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.increases import RESETS
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE, Piece, ceil_to, floor_to, pieces
from fabricmon.storage.history.summaries import BLOCK, PART_BITS, Entries, combine, decode
from fabricmon.storage.tables import increases, summaries

MAX_LISTED_IDS = 1000
_HALF = 31  # sums are taken in two halves, as SQLite has no integers beyond 64 bits
_PARTS = (1 << PART_BITS) - 1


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


def with_merged(catalog: Catalog, ids: Collection[int]) -> set[int]:
    wanted = set(ids)
    return wanted | {each for each in catalog.merged if catalog.survivor(each) in wanted}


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
        for found in _sum_increases(connection, catalog.fabric, {merged_id}, shared, signals):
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
    table, wanted = increases.c, with_merged(catalog, ids)
    query = sa.select(table.port_id, table.part).filter_by(fabric=catalog.fabric, span=MINUTE)
    query = query.where(among(table.port_id, wanted), table.signal.in_(signals))
    for end in (end for end in window if end % MINUTE):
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


def _within(table: sa.Table, piece: Piece) -> sa.ColumnElement[bool]:
    return (table.c.span == piece.span) & table.c.start.between(piece.start, piece.end - 1)


def _sum_increases(
    connection: sa.Connection,
    fabric: str,
    ids: set[int],
    window: tuple[float, float],
    signals: Sequence[str] | None,
) -> Iterator[Increase]:
    if not ids or window[0] >= window[1]:
        return
    table = increases.c
    query = sa.select(increases).filter_by(fabric=fabric).where(among(table.port_id, ids))
    query = query if signals is None else query.where(table.signal.in_(signals))
    start, end = window
    whole = pieces(ceil_to(start, MINUTE), floor_to(end, MINUTE), (DAY, HOUR, MINUTE))
    tiers = [query.where(_within(increases, piece)) for piece in whole]
    if partial := {floor_to(each, MINUTE) for each in window if each % MINUTE}:
        edges = query.where(table.span == MINUTE, table.start.in_(partial))
        tiers.append(edges.where(table.first_at >= start, table.first_at < end))
    rows = sa.union_all(*tiers).subquery().c
    key = [rows.port_id, rows.part, rows.signal, rows.signal_index]
    shift: sa.ColumnClause[int] = sa.literal_column(str(_HALF))
    mask: sa.ColumnClause[int] = sa.literal_column(str((1 << _HALF) - 1))
    halves = [
        sa.func.sum(half)
        for column in (rows.amount, rows.across_gap)
        for half in (column.op(">>")(shift), column.op("&")(mask))
    ]
    summed = connection.execute(sa.select(*key, *halves).group_by(*key)).all()
    for port, part, signal, index, high, low, gap_high, gap_low in summed:
        if port in ids:
            amount, gap = (int(high) << _HALF) + int(low), (int(gap_high) << _HALF) + int(gap_low)
            yield Increase(port, part, signal, index, amount, gap)


def read_summaries(
    connection: sa.Connection,
    catalog: Catalog,
    ids: Collection[int],
    window: tuple[float, float],
    signals: Sequence[str],
) -> dict[Column, Entries]:
    """Combine the summaries of a window into one entry for each column, port and part."""
    wanted = np.zeros(catalog.size, bool)
    wanted[list(with_merged(catalog, ids))] = True
    blocks = np.unique(np.flatnonzero(wanted) // BLOCK).tolist()
    merged = [n for n in catalog.merged if wanted[n] and catalog.merged[n].first_seen is not None]
    table = summaries.c
    query = sa.select(table.signal, table.signal_index, table.start, table.data)
    query = query.filter_by(fabric=catalog.fabric).where(
        table.signal.in_(signals), table.block.in_(blocks)
    )
    found: dict[Column, list[Entries]] = defaultdict(list)
    for piece in pieces(*window, (DAY, HOUR)):
        stored = query.where(_within(summaries, piece)).execution_options(yield_per=64)
        for signal, index, start, data in connection.execute(stored):
            check_cancelled()
            keys, values = decode(data)
            kept = wanted[np.minimum(keys >> PART_BITS, catalog.size - 1)]
            kept &= keys >> PART_BITS < catalog.size  # newer than the catalog
            for n in np.flatnonzero(np.isin(keys >> PART_BITS, merged)) if merged else ():
                keys[n], is_unique = _inherited_key(
                    catalog, int(keys[n]), signal, start, piece.span
                )
                kept[n] &= is_unique
            entries = found[Column(signal, None if index < 0 else index)]
            entries.append(Entries(keys[kept], values[:, kept]))
            if len(entries) > 256:
                entries[:] = [combine(entries)]
    return {column: combine(entries) for column, entries in found.items()}


def _inherited_key(
    catalog: Catalog, key: int, signal: str, start: int, span: int
) -> tuple[int, bool]:
    """Return the surviving port's key, and False if that port counted the same entry too."""
    merged_id, overlap = key >> PART_BITS, catalog.overlaps.get(key >> PART_BITS)
    twice = overlap and signal in overlap.signals and overlap.start - span < start <= overlap.end
    part = _surviving_part(catalog, merged_id, key & _PARTS)
    return catalog.survivor(merged_id) << PART_BITS | part, not twice
