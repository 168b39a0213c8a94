"""Seal a report: store it permanently with the hash of its content. Later data amends it."""

import dataclasses
import gzip
import hashlib
import itertools
import json
import zlib
from importlib.metadata import version
from typing import Any

import sqlalchemy as sa

from fabricmon.features.reports.filters import filter_warnings
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.request import ReportRequest, Row, fabric_names, settle
from fabricmon.features.reports.thresholds import in_force
from fabricmon.model.errors import InputError
from fabricmon.storage import log
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.sql import insert
from fabricmon.storage.tables import fabrics, seals
from fabricmon.util.ids import new_id
from fabricmon.util.times import rfc3339

FORMAT = 1
MAX_ROWS = 250_000
CLOCK_SLACK_SECONDS = 60.0
HASH_PATTERN = "^[0-9a-fA-F]{64}$"
_FACTS = [column for column in seals.columns if column.name != "content"]


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _draft(request: ReportRequest, rows: list[Row], facts: Row, more: Row) -> Row:
    """Build a row of `seals`. It is stored apart, so that no writer waits for a report."""
    document = {
        **request.heading(),
        **more,
        "format": FORMAT,
        "fabricmon": version("fabricmon"),
        "seal": facts["id"],
        "amendment": facts["number"],
        "sealed_at": rfc3339(facts["sealed_at"]),
        "sealed_by": facts["sealed_by"],
        "rows": rows,
    }
    content = _canonical(document) + b"\n"
    return facts | {
        "request": json.dumps(dataclasses.asdict(request)),
        "rows": len(rows),
        "rows_sha256": _sha256(_canonical(rows)),
        "sha256": _sha256(content),
        "content": gzip.compress(content, 6, mtime=0),
    }


def draft_seal(connection: sa.Connection, request: ReportRequest, now: float, actor: str) -> Row:
    if request.end is not None and request.end > now + CLOCK_SLACK_SECONDS:
        raise InputError("to: a window can be sealed only once it has ended")
    request = settle(connection, request, now)
    if warnings := filter_warnings(connection, request):
        raise InputError(warnings[0])
    request = dataclasses.replace(request, known_at=max(now, request.window[1]))
    rows = list(itertools.islice(Reader(request).everything(connection), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"a seal holds at most {MAX_ROWS:,} rows; filter or group the report")
    facts = {"id": new_id(now), "number": 0, "sealed_at": now, "sealed_by": actor}
    more = {"thresholds": in_force(connection, *request.window, request.within)}
    return _draft(request, rows, facts, more)


def draft_amendment(connection: sa.Connection, seal: str, now: float) -> Row | None:
    """Draft an amendment, unless the report is unchanged or retention has cut its window."""
    query = sa.select(*_FACTS).filter_by(id=seal).order_by(seals.c.number.desc())
    if not (latest := connection.execute(query.limit(1)).first()):
        return None
    request = ReportRequest(**json.loads(latest.request))
    kept = sa.select(sa.func.max(fabrics.c.kept_since))
    kept = kept.where(fabrics.c.fabric.in_(fabric_names(connection, request)))
    if (connection.scalar(kept) or 0) > request.counted_window[0]:
        return None
    rows = list(Reader(request).everything(connection))
    if _sha256(_canonical(rows)) == latest.rows_sha256:
        return None
    before = json.loads(content(connection, seal, latest.number) or b"{}").get("rows", [])
    if before and _has_same_figures(before, rows):
        return None
    old, new = ({_canonical(row): row for row in each} for each in (before, rows))
    more = {
        "amends_sha256": latest.sha256,
        "withdrawn_rows": [row for key, row in old.items() if key not in new],
        "added_rows": [row for key, row in new.items() if key not in old],
    }
    facts = {"id": seal, "number": latest.number + 1, "sealed_at": now, "sealed_by": log.SYSTEM}
    return _draft(request, rows, facts, more)


def _has_same_figures(sealed: list[Row], rows: list[Row]) -> bool:
    """Compare only the fields that were sealed. One that a later release adds amends nothing."""
    return len(sealed) == len(rows) and all(
        old == {name: new.get(name) for name in old} for old, new in zip(sealed, rows, strict=True)
    )


def store(connection: sa.Connection, row: Row) -> None:
    """Store a draft, unless another hub has made the same amendment meanwhile."""
    if connection.scalar(sa.select(seals.c.id).filter_by(id=row["id"], number=row["number"])):
        return
    adding = insert(connection, seals).values(row).on_conflict_do_nothing().returning(seals.c.id)
    if connection.scalar(adding):
        detail = {"sha256": row["sha256"], "amendment": row["number"]}
        action = "report.amended" if row["number"] else "report.sealed"
        log.append(connection, row["sealed_at"], row["sealed_by"], action, row["id"], **detail)


def content(connection: sa.Connection, seal: str, number: int) -> bytes | None:
    """Return the bytes that were hashed: None if there are none, empty if they are damaged."""
    stored = connection.scalar(sa.select(seals.c.content).filter_by(id=seal, number=number))
    try:
        return None if stored is None else gzip.decompress(stored)
    except (OSError, EOFError, zlib.error):
        return b""


def describe(connection: sa.Connection, ids: list[str]) -> list[Row]:
    query = sa.select(*_FACTS).where(seals.c.id.in_(ids)).order_by(seals.c.id, seals.c.number)
    found: dict[str, Row] = {}
    for stored in connection.execute(query):
        facts = {
            "sealed_at": rfc3339(stored.sealed_at),
            "rows": stored.rows,
            "sha256": stored.sha256,
        }
        if stored.id in found:
            found[stored.id]["amendments"].append({"number": stored.number} | facts)
        else:
            heading = ReportRequest(**json.loads(stored.request)).heading()
            found[stored.id] = {"id": stored.id, **heading, "sealed_by": stored.sealed_by, **facts}
            found[stored.id]["amendments"] = []
    return [found[each] for each in ids if each in found]


def list_ids(
    connection: sa.Connection,
    after: str,
    limit: int,
    since: float = 0.0,
    within: Confinement = UNCONFINED,
) -> list[str]:
    """Return the ids of seals, oldest first."""
    query = sa.select(seals.c.id, seals.c.request).filter_by(number=0)
    query = query.where(seals.c.id > after, seals.c.sealed_at >= since).order_by(seals.c.id)
    rows = connection.execute(query if within else query.limit(limit))
    return [seal for seal, request in rows if _was_made_within(request, within)][:limit]


def is_within(connection: sa.Connection, seal: str, within: Confinement) -> bool:
    request = connection.scalar(sa.select(seals.c.request).filter_by(id=seal, number=0))
    return request is not None and _was_made_within(request, within)


def _was_made_within(request: str, within: Confinement) -> bool:
    """Return whether the seal's maker could see no more. Hashed content cannot be filtered."""
    if within.fabrics is None:
        return True
    theirs = json.loads(request).get("confined_to")
    return theirs is not None and set(theirs) <= set(within.fabrics)


def verify(connection: sa.Connection, seal: str, sha256: str) -> Row | None:
    """Check a seal against a hash. Its content is hashed again, as stored hashes can change."""
    stored = connection.execute(sa.select(seals.c.number, seals.c.sha256).filter_by(id=seal)).all()
    if not stored:
        return None
    actual = {number: _sha256(content(connection, seal, number) or b"") for number, _ in stored}
    matching = next((number for number, each in actual.items() if each == sha256.lower()), None)
    return {
        "id": seal,
        "matches": matching is not None,
        "amendment": matching,
        "intact": all(actual[number] == recorded for number, recorded in stored),
        "amendments": len(stored) - 1,
    }
