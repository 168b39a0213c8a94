"""Read the increases and summaries of a window. A merged port's count as its heir's."""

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
from fabricmon.storage.tables.reports import increases, summaries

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
    """With many ids it lets others through too."""
    if len(ids) <= MAX_LISTED_IDS:
        return column.in_(list(ids))
    return column.between(min(ids), max(ids))


def with_twins(catalog: Catalog, ids: Collection[int]) -> set[int]:
    wanted = set(ids)
    return wanted | {twin for twin in catalog.twins if catalog.heir(twin) in wanted}


def _heirs_part(catalog: Catalog, twin: int, part: int) -> int:
    serials, heir = catalog.twins[twin].modules, catalog.ports.get(catalog.heir(twin))
    serial = serials[min(part, len(serials) - 1)]
    return heir.modules.index(serial) if heir and serial in heir.modules else 0


def read_increases(
    connection: sa.Connection,
    catalog: Catalog,
    ids: Collection[int],
    window: tuple[float, float],
    signals: Sequence[str] | None = None,
) -> Iterator[Increase]:
    """A port and signal may come more than once, even with a negative amount: add them up.

    A minute's increase counts at its first reading, so windows that meet add up to the whole.
    """
    wanted, twins = with_twins(catalog, ids), set()
    for found in _sum_increases(connection, catalog.fabric, wanted, window, signals):
        if found.port_id in catalog.twins:
            twins.add(found.port_id)
            yield _inherit(catalog, found, 1)
        else:
            yield found
    for twin in twins & catalog.overlaps.keys():
        start, end, counted = catalog.overlaps[twin]
        first, after = floor_to(start, MINUTE), floor_to(end, MINUTE) + MINUTE
        shared = max(window[0], first), min(window[1], after)
        for found in _sum_increases(connection, catalog.fabric, {twin}, shared, signals):
            if found.signal in (*counted, RESETS):
                yield _inherit(catalog, found, -1)


def cut_minutes(
    connection: sa.Connection,
    catalog: Catalog,
    ids: Collection[int],
    window: tuple[float, float],
    signals: Sequence[str],
) -> Iterator[tuple[int, int]]:
    """Each port and part whose counters rose on both sides of an end, within that end's minute."""
    table, wanted = increases.c, with_twins(catalog, ids)
    own = sa.select(table.port_id, table.part).filter_by(fabric=catalog.fabric, span=MINUTE)
    own = own.where(among(table.port_id, wanted), table.signal.in_(signals))
    for end in (end for end in window if end % MINUTE):
        cut = table.start == floor_to(end, MINUTE), table.first_at < end, table.last_at >= end
        for port, part in connection.execute(own.where(*cut)):
            if port in catalog.twins:
                yield catalog.heir(port), _heirs_part(catalog, port, part)
            else:
                yield port, part


def _inherit(catalog: Catalog, found: Increase, sign: int) -> Increase:
    return found._replace(
        port_id=catalog.heir(found.port_id),
        part=_heirs_part(catalog, found.port_id, found.part),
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
    own = sa.select(increases).filter_by(fabric=fabric).where(among(table.port_id, ids))
    own = own if signals is None else own.where(table.signal.in_(signals))
    start, end = window
    whole = pieces(ceil_to(start, MINUTE), floor_to(end, MINUTE), (DAY, HOUR, MINUTE))
    tiers = [own.where(_within(increases, piece)) for piece in whole]
    if partial := {floor_to(each, MINUTE) for each in window if each % MINUTE}:
        edges = own.where(table.span == MINUTE, table.start.in_(partial))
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
    """Each column has one entry for a port and part."""
    wanted = np.zeros(catalog.size, bool)
    wanted[list(with_twins(catalog, ids))] = True
    blocks = np.unique(np.flatnonzero(wanted) // BLOCK).tolist()
    twins = [n for n in catalog.twins if wanted[n] and catalog.twins[n].first_seen is not None]
    table = summaries.c
    own = sa.select(table.signal, table.signal_index, table.start, table.data)
    own = own.filter_by(fabric=catalog.fabric).where(
        table.signal.in_(signals), table.block.in_(blocks)
    )
    found: dict[Column, list[Entries]] = defaultdict(list)
    for piece in pieces(*window, (DAY, HOUR)):
        stored = own.where(_within(summaries, piece)).execution_options(yield_per=64)
        for signal, index, start, data in connection.execute(stored):
            check_cancelled()
            keys, values = decode(data)
            kept = wanted[np.minimum(keys >> PART_BITS, catalog.size - 1)]
            kept &= keys >> PART_BITS < catalog.size  # newer than the catalog
            for n in np.flatnonzero(np.isin(keys >> PART_BITS, twins)) if twins else ():
                keys[n], stands = _inherited_key(catalog, int(keys[n]), signal, start, piece.span)
                kept[n] &= stands
            entries = found[Column(signal, None if index < 0 else index)]
            entries.append(Entries(keys[kept], values[:, kept]))
            if len(entries) > 256:
                entries[:] = [combine(entries)]
    return {column: combine(entries) for column, entries in found.items()}


def _inherited_key(
    catalog: Catalog, key: int, signal: str, start: int, span: int
) -> tuple[int, bool]:
    """Also whether the entry stands, or was counted by the heir too."""
    twin, overlap = key >> PART_BITS, catalog.overlaps.get(key >> PART_BITS)
    twice = overlap and signal in overlap.signals and overlap.start - span < start <= overlap.end
    return catalog.heir(twin) << PART_BITS | _heirs_part(catalog, twin, key & _PARTS), not twice
