"""What happened to ports, one event a row."""

import json
from typing import Any

import sqlalchemy as sa

from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.groups import LABELS, Member, labels
from fabricmon.features.reports.request import EVENT_KINDS, Row
from fabricmon.features.reports.stored import among, with_twins
from fabricmon.storage.tables.reports import events
from fabricmon.util.times import rfc3339

COLUMNS = ["fabric", *LABELS["port"], "time", "kind", "detail"]


def read_events(
    connection: sa.Connection, catalog: Catalog, first: tuple[float, int], limit: int
) -> tuple[list[Row], tuple[float, int] | None]:
    """From this time and id on. Also return those of the next event."""
    request, (start, end) = catalog.request, catalog.request.window
    ids = with_twins(catalog, [n for n, port in catalog.ports.items() if catalog.matches(port)])
    own = sa.select(events).filter_by(fabric=catalog.fabric).where(among(events.c.port_id, ids))
    own = own.where(events.c.kind.in_(request.filters.get("kind", EVENT_KINDS)))
    own = own.where(events.c.time >= max(start, first[0]), events.c.time < end)
    own = own.where(
        (events.c.time > first[0]) | (events.c.id >= sa.literal(first[1], sa.BigInteger))
    )
    found = connection.execute(own.order_by(events.c.time, events.c.id).limit(limit + 1)).all()
    rows = [_row(catalog, event) for event in found[:limit] if event.port_id in ids]
    rows = [row for row in rows if any(request.selects("serial", s) for s in _serials(row))]
    return rows, (found[limit].time, found[limit].id) if len(found) > limit else None


def _row(catalog: Catalog, event: Any) -> Row:
    port, detail = catalog.ports[catalog.heir(event.port_id)], json.loads(event.detail)
    if event.kind == "down":
        detail["excused"] = event.excused
    elif event.kind == "recabled":
        far = catalog.ports.get(catalog.heir(detail["peer"]))
        detail = {"peer_device": far.device, "peer_port": far.port} if far else {}
    elif event.kind == "merged":
        twin = catalog.twins[event.port_id]
        detail = {"was_device": twin.device, "was_port": twin.port}
    row = labels(catalog, [Member(port)]) | {"serial": catalog.serial_at(port, event.time)}
    return row | {"time": rfc3339(event.time), "kind": event.kind, "detail": detail}


def _serials(row: Row) -> list[str | None]:
    swapped_in = row["detail"].get("now") if row["kind"] == "part_swap" else None
    return [row["serial"], swapped_in and swapped_in.strip()]
