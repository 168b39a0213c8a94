"""The report of what happened to ports, with one row for each event."""

import json
from typing import Any, ClassVar, get_args

import sqlalchemy as sa

from fabricmon.fabric.observer import EventKind
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.definition import (
    STALE_CURSOR,
    Columns,
    HistoryReport,
    Position,
    RowLabels,
    cell,
    own_fields,
)
from fabricmon.features.reports.groups import LABELS, GroupMember, labels
from fabricmon.features.reports.queries import among, with_merged
from fabricmon.features.reports.request import ReportRequest, Row
from fabricmon.model.errors import InputError
from fabricmon.storage.tables import events
from fabricmon.util.times import rfc3339

EVENT_KINDS = (*get_args(EventKind), "reset")


class EventRow(RowLabels):
    time: str
    kind: str
    detail: dict[str, Any]


class Events(HistoryReport):
    title = "Events"
    row_model = EventRow
    filters: ClassVar = {"kind": EVENT_KINDS}
    columns: ClassVar[Columns] = {
        "Time": cell("time"),
        "Event": cell("kind"),
        "Detail": cell("detail"),
    }
    order = "In order of time"
    in_summary = False

    @staticmethod
    def rank(row: Row) -> float | None:
        return 1

    @classmethod
    def csv_columns(cls, request: ReportRequest) -> list[str]:
        return ["fabric", *LABELS["port"], *own_fields(EventRow, RowLabels)]

    def read(
        self, connection: sa.Connection, first: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        catalog, request, (start, end) = self.catalog, self.request, self.request.window
        key = first.key or "0"
        if not (key.isascii() and key.isdigit() and len(key) < 19):
            raise InputError(STALE_CURSOR)
        first_id = sa.literal(int(key), sa.BigInteger)
        ids = with_merged(
            catalog, [n for n, port in catalog.ports.items() if catalog.matches(port)]
        )
        query = sa.select(events).where(
            events.c.fabric == catalog.fabric,
            among(events.c.port_id, ids),
            events.c.kind.in_(request.filters.get("kind", EVENT_KINDS)),
            events.c.time >= max(start, first.time),
            events.c.time < end,
            (events.c.time > first.time) | (events.c.id >= first_id),
        )
        found = connection.execute(
            query.order_by(events.c.time, events.c.id).limit(limit + 1)
        ).all()
        rows = [event_row(catalog, event) for event in found[:limit] if event.port_id in ids]
        rows = [row for row in rows if any(request.selects("serial", s) for s in _serials(row))]
        if len(found) <= limit:
            return rows, None
        return rows, Position(catalog.fabric, found[limit].time, str(found[limit].id))


def event_row(catalog: Catalog, event: Any) -> Row:
    port, detail = catalog.ports[catalog.survivor(event.port_id)], json.loads(event.detail)
    if event.kind == "down":
        detail["excused"] = event.excused
    elif event.kind == "recabled":
        far = catalog.ports.get(catalog.survivor(detail["peer"]))
        detail = {"peer_device": far.device, "peer_port": far.port} if far else {}
    elif event.kind == "merged":
        merged_port = catalog.merged[event.port_id]
        detail = {"was_device": merged_port.device, "was_port": merged_port.port}
    row = labels(catalog, [GroupMember(port)]) | {"serial": catalog.serial_at(port, event.time)}
    return row | {"time": rfc3339(event.time), "kind": event.kind, "detail": detail}


def _serials(row: Row) -> list[str | None]:
    swapped_in = row["detail"].get("now") if row["kind"] == "part_swap" else None
    return [row["serial"], swapped_in and swapped_in.strip()]
