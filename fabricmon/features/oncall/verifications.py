"""Verifications of repaired links. Any hub takes the request, and the link's own hub watches."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import msgspec
import sqlalchemy as sa
from fastapi import HTTPException

from fabricmon.detect.engine import Watched
from fabricmon.detect.view import View
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.link_tests import LinkTest, Result
from fabricmon.features.oncall.records import get_row
from fabricmon.storage import log
from fabricmon.storage.tables import verifications

MAX_RUNNING = 256
# One that has no result this long after twice its duration has no hub.
ABANDONED_AFTER = 3600.0


@dataclass(frozen=True, kw_only=True)
class Verification:
    id: str
    fabric: str
    device: str
    port: str
    duration: float
    least_load: float
    created_at: float
    created_by: str
    ended_at: float | None = None
    result: Result | None = None

    def outcome(self, now: float) -> Result | None:
        if not self.result and now > self.created_at + 2 * self.duration + ABANDONED_AFTER:
            return Result(verdict="insufficient_data", reasons=["No hub watched it to the end"])
        return self.result


def decode(row: sa.Row[Any]) -> Verification:
    result = row.result and msgspec.json.decode(row.result, type=Result)
    fields: dict[str, Any] = {**row._asdict(), "result": result}
    return Verification(**fields)


def running(connection: sa.Connection, now: float) -> list[Verification]:
    rows = connection.execute(verifications.select().where(verifications.c.ended_at.is_(None)))
    return [each for each in map(decode, rows) if not each.outcome(now)]


def create(connection: sa.Connection, new: Verification) -> None:
    if len(running(connection, new.created_at)) >= MAX_RUNNING:
        raise HTTPException(409, f"{MAX_RUNNING} verifications are running, which is the limit")
    row = asdict(new)
    connection.execute(verifications.insert(), row)
    detail = {name: row[name] for name in ("fabric", "device", "port", "duration", "least_load")}
    log.append(connection, new.created_at, new.created_by, "verification.started", new.id, **detail)


def get(connection: sa.Connection, wanted: str) -> Verification:
    return decode(get_row(connection, verifications, wanted, "verification"))


class Verifier:
    """Runs a `LinkTest` for each verification. After a restart, each one starts again."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._wanted: list[Verification] = []
        self._tests: dict[str, LinkTest] = {}
        self._ended: set[str] = set()  # perhaps not yet in the database

    def load(self, wanted: list[Verification]) -> None:
        ids = {each.id for each in wanted}
        self._wanted, self._ended = wanted, self._ended & ids
        self._tests = {key: test for key, test in self._tests.items() if key in ids}

    def advance(self, watched: Mapping[str, Watched], now: float) -> None:
        views = {name: View(each.fabric, now) for name, each in watched.items()}
        for each in self._wanted:
            ours = each.fabric in watched and each.id not in self._ended
            if ours and (result := self._watch(each, watched[each.fabric], views[each.fabric])):
                self._end(each.id, result, now)

    def _watch(self, wanted: Verification, watched: Watched, view: View) -> Result | None:
        port = view.fabric.ports.find_port(wanted.device, wanted.port)
        if not port:
            return Result(verdict="insufficient_data", reasons=["The fabric has no such port"])
        test = self._tests.get(wanted.id)
        if not test or test.port is not port:
            test = LinkTest(port, view.now, wanted.duration, wanted.least_load)
            self._tests[wanted.id] = test
        result = test.advance(view, (f for each in watched.findings.values() for f in each))
        if result and result.verdict == "pass":
            text = f"The link passed verification {wanted.id}, started by {wanted.created_by}"
            watched.link_verified(port, text, view.now)
        return result

    def _end(self, key: str, result: Result, now: float) -> None:
        def apply(connection: sa.Connection) -> None:
            change = {"ended_at": now, "result": msgspec.json.encode(result).decode()}
            connection.execute(verifications.update().where(verifications.c.id == key), change)
            detail = {"verdict": result.verdict, "reasons": result.reasons}
            log.append(connection, now, log.SYSTEM, "verification.ended", key, **detail)

        self._ended.add(key)
        self._journal.add(apply)
