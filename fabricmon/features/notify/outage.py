"""Keep what is sent while the database is away, until it is committed.

Before an uncommitted notification leaves, the hub saves its outage records to the outage file. A
hub that starts takes them up. On PostgreSQL it first moves them to the table `outages`, since
another hub may be the active one by then. The commit that stores a record's content also marks the
record in that table, so that each is taken up once.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import sqlalchemy as sa

from fabricmon.features.notify.manager import NotificationManager
from fabricmon.features.notify.outage_record import OutageRecord, PendingRecord, capture, recover
from fabricmon.features.notify.outbox import Delivery, Queue, State
from fabricmon.storage.alerts import encode_json
from fabricmon.storage.database import writing
from fabricmon.storage.outage_file import OutageFile
from fabricmon.storage.sql import insert, storable
from fabricmon.storage.store import Write
from fabricmon.storage.tables import outages
from fabricmon.util.tasks import in_thread

log = logging.getLogger(__name__)

SAVE_SECONDS = 5.0  # a disk that hangs must not hold back a page for longer

RecordKey = tuple[str, str]  # the writer and the fabric


class OutageLog:
    """Saves this hub's outage records, and takes up those of the hubs before it."""

    label = "OutageLog"

    def __init__(self, manager: NotificationManager) -> None:
        core = self._core = manager.core
        self.file, self._store = OutageFile(core.config.data_dir), core.store
        self._manager = manager
        self._failures = 0
        self._saves = 0
        self._clearing: asyncio.Task[None] | None = None
        self._saving = asyncio.Lock()
        self._saved: dict[Delivery, State] = {}  # what the file has, of what may have been sent
        self._unmarked: dict[RecordKey, int] = {}  # records whose content is in memory
        self._taken_up: set[tuple[str, str, int]] = set()
        self._foreign: list[OutageRecord] = []  # from the file, of another hub's fabrics

    async def before_sending(self, delivery: Delivery, queue: Queue, now: float) -> None:
        """Save this delivery and the one before it, unless the database or the file has them."""
        before = queue.unrecorded.get(delivery.notification.key)
        on_disk = delivery.stored or delivery in self._saved
        if not on_disk or (before and self._is_unsaved(before)):
            await self.save(now)

    async def after_sending(self, queue: Queue, now: float) -> None:
        """Save the deliveries that the database cannot take, so that a restart repeats none."""
        away = self._store.error is not None
        if any(self._is_unsaved(e) and (away or not e.stored) for e in queue.unrecorded.values()):
            await self.save(now)

    def _is_unsaved(self, delivery: Delivery) -> bool:
        return self._saved.get(delivery) != delivery.state

    async def save(self, now: float) -> None:
        """Write all uncommitted alerts and notifications to the file. A failure is only logged."""
        async with self._saving:
            self._saves += 1
            writer = self._store.fence.id
            records = [*capture(self._manager, writer, self._saves, now)]
            self._unmarked |= {(writer, record.fabric): self._saves for record in records}
            saved = {e: e.state for r in records for e in r.deliveries if r.may_have_sent(e)}
            await self._write(encode_json(records + self._foreign).encode())
            self._saved = saved

    async def _write(self, value: bytes) -> None:
        try:
            async with asyncio.timeout(SAVE_SECONDS):
                await in_thread(lambda: self.file.write(value))
        except OSError as error:  # a timeout is one too
            self._failures += 1
            if self._failures.bit_count() == 1:  # ever more rarely
                why = error.strerror or "the disk does not answer"
                log.error("Cannot write the outage file, so a restart may page again: %s", why)

    def _read_file(self) -> list[OutageRecord]:
        """Return what the process before this one left, and reserve the file's room."""
        value = b""
        try:
            value = self.file.read()
            self.file.reserve()
        except OSError as error:
            log.warning("Cannot prepare the outage file in the data folder: %s", error.strerror)
        try:
            return msgspec.json.decode(value, type=list[OutageRecord]) if value else []
        except msgspec.DecodeError as error:
            log.error("Ignoring the outage file, which this release cannot read: %s", error)
            return []

    def hand_over(self) -> None:
        """Move the file's records to the database, for whichever hub is active. It blocks."""
        if records := self._read_file():
            with writing(self._store.database) as connection:
                _offer(connection, records)
            with suppress(OSError):  # the database takes each record only once
                self.file.write(b"")

    def restore(self, connection: sa.Connection, now: float) -> None:
        """Take up the records in the file and in the database, after all else is restored."""
        in_file = self._read_file()
        self._foreign = [record for record in in_file if not self._core.owns(record.fabric)]
        for each in self.find(connection, in_file):
            self.take_up(each, now, late=self._core.engine.now > each.record.saved_at)

    async def refresh(self) -> None:
        """Take up what a former hub has handed over since this one became active."""
        for pending in await self._core.query(self.find):
            self.take_up(pending, self._core.clock(), late=True)
            self._core.publish([])
            self._core.commit_soon()

    def find(
        self, connection: sa.Connection, in_file: Iterable[OutageRecord] = ()
    ) -> list[PendingRecord]:
        """Return the records that wait for this hub, oldest first. It may run on another thread."""
        bodies = connection.scalars(sa.select(outages.c.body).where(outages.c.body.is_not(None)))
        records = [msgspec.json.decode(body, type=OutageRecord) for body in bodies]
        for record in in_file:
            own = outages.select().filter_by(writer=record.writer, fabric=storable(record.fabric))
            if not connection.execute(own.where(outages.c.number >= record.number)).first():
                records.append(record)
        records.sort(key=lambda record: record.saved_at)
        return [
            PendingRecord.read(connection, each) for each in records if self._core.owns(each.fabric)
        ]

    def take_up(self, pending: PendingRecord, now: float, late: bool) -> None:
        """Put a record's content into memory. It is `late` if a hub has been active since."""
        record = pending.record
        if (key := (record.writer, record.fabric, record.number)) not in self._taken_up:
            self._taken_up.add(key)
            self._unmarked[record.writer, record.fabric] = record.number
            recover(self._manager, pending, now, late)
            text = "Fabric %s: took up what a database outage left (alerts: %d, notifications: %d)"
            log.info(text, record.fabric, len(record.alerts), len(record.deliveries))

    async def close(self) -> None:
        """Leave the file to the next process."""
        if self._clearing:
            await self._clearing
        self.file.close()

    def drain(self) -> Write | None:
        """Mark the records whose content the other buffers hand to this same commit."""
        marks, self._unmarked, foreign, saves = self._unmarked, {}, self._foreign, self._saves
        rows = [
            {"writer": writer, "fabric": storable(fabric), "number": number, "body": None}
            for (writer, fabric), number in marks.items()
        ]

        def apply(connection: sa.Connection) -> None:
            _offer(connection, foreign)
            _replace_older(connection, rows, or_same=True)

        def done() -> None:
            self._foreign = []
            self._clearing = asyncio.create_task(self._clear(saves))

        return Write(apply, done) if rows or foreign else None

    async def _clear(self, saves: int) -> None:
        """Empty the file, or its records would come back with an older backup."""
        async with self._saving:
            if self._saves == saves:
                self._saved = {}
                await self._write(b"")


def _offer(connection: sa.Connection, records: list[OutageRecord]) -> None:
    rows = [
        {"writer": r.writer, "fabric": storable(r.fabric), "number": r.number}
        | {"body": encode_json(r)}
        for r in records
    ]
    _replace_older(connection, rows, or_same=False)


def _replace_older(connection: sa.Connection, rows: list[dict[str, Any]], or_same: bool) -> None:
    if rows:
        new, number = insert(connection, outages), outages.c.number
        replacing = new.on_conflict_do_update(
            index_elements=list(outages.primary_key),
            set_={"number": new.excluded.number, "body": new.excluded.body},
            where=number <= new.excluded.number if or_same else number < new.excluded.number,
        )
        connection.execute(replacing, rows)
