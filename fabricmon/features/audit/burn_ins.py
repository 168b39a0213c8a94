"""Store burn-ins, so that one survives a restart and its report never changes."""

import zlib
from dataclasses import dataclass

import sqlalchemy as sa
from fastapi import HTTPException

from fabricmon.features.audit.report import Report, Verdict, decode_report, to_json
from fabricmon.features.audit.usage import CounterSnapshot
from fabricmon.storage import log
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.tables import burn_ins

MAX_RUNNING = 32

Snapshots = dict[str, list[CounterSnapshot]]  # by fabric


@dataclass(frozen=True)
class BurnIn:
    id: str
    name: str
    started_at: float
    started_by: str
    ended_at: float | None = None
    ended_by: str | None = None
    verdict: Verdict | None = None


_LISTED = sa.select(*(burn_ins.c[name] for name in BurnIn.__dataclass_fields__))
_RUNNING = burn_ins.c.ended_at.is_(None)


def start(connection: sa.Connection, new: BurnIn, snapshots: Snapshots) -> None:
    running = connection.scalar(sa.select(sa.func.count()).select_from(burn_ins).where(_RUNNING))
    if (running or 0) >= MAX_RUNNING:
        raise HTTPException(409, f"{MAX_RUNNING} burn-ins are running; end or cancel one")
    connection.execute(burn_ins.insert(), vars(new) | {"mark": pack(list(snapshots.items()))})
    log.append(connection, new.started_at, new.started_by, "burn_in.started", new.id, name=new.name)


def find(connection: sa.Connection, id: str) -> BurnIn:
    if (row := connection.execute(_LISTED.where(burn_ins.c.id == id)).first()) is None:
        raise HTTPException(404, f"no burn-in has the id {id[:64]}")
    return BurnIn(*row)


def page(connection: sa.Connection, before: str | None, limit: int) -> list[BurnIn]:
    """List burn-ins, newest first."""
    query = _LISTED if before is None else _LISTED.where(burn_ins.c.id < before)
    rows = connection.execute(query.order_by(burn_ins.c.id.desc()).limit(limit))
    return [BurnIn(*row) for row in rows]


def snapshots_of(connection: sa.Connection, id: str) -> Snapshots:
    find(connection, id)
    if (snapshot := connection.scalar(sa.select(burn_ins.c.mark).filter_by(id=id))) is None:
        raise HTTPException(409, f"burn-in {id} has ended")
    return dict(unpack(snapshot))


def end(connection: sa.Connection, id: str, by: str, now: float, report: Report) -> None:
    stored = zlib.compress(to_json(report).encode())
    ending = burn_ins.update().where(burn_ins.c.id == id, _RUNNING)
    changes = {"ended_at": now, "ended_by": by, "verdict": report.verdict, "report": stored}
    if not connection.execute(ending.values(changes | {"mark": None})).rowcount:
        raise HTTPException(409, f"burn-in {id} has ended")
    log.append(connection, now, by, "burn_in.ended", id, verdict=report.verdict)


def cancel(connection: sa.Connection, id: str, by: str, now: float) -> None:
    """Delete a running burn-in. One that has ended keeps its report for good."""
    find(connection, id)
    if not connection.execute(burn_ins.delete().where(burn_ins.c.id == id, _RUNNING)).rowcount:
        raise HTTPException(409, f"burn-in {id} has ended, and its report stays")
    log.append(connection, now, by, "burn_in.cancelled", id)


def report_of(connection: sa.Connection, id: str) -> Report:
    find(connection, id)
    if (stored := connection.scalar(sa.select(burn_ins.c.report).filter_by(id=id))) is None:
        raise HTTPException(409, f"burn-in {id} is still running")
    return decode_report(zlib.decompress(stored).decode(), f"burn-in {id}")
