"""What a hub has said and not yet committed, in a form that another process can take up."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from fabricmon.detect.active import Update
from fabricmon.detect.engine import Engine
from fabricmon.detect.port_ids import port_ids_of
from fabricmon.fabric.names import Place
from fabricmon.features.notify.desk import Desk
from fabricmon.features.notify.outbox import Entry
from fabricmon.features.notify.threads import Thread
from fabricmon.storage.alerts import AlertBuffer, LoggedChange


class OutageRecord(Struct, kw_only=True):
    """The uncommitted alerts and notifications of one fabric.

    It is stored, so a new field needs a default, here and in the types that it holds.
    """

    v: int = 1
    writer: str
    number: int  # a writer's later record replaces its earlier ones
    fabric: str
    saved_at: float
    due_until: float  # an uncommitted notification that was made after this has not been sent
    alerts: list[Update] = []
    changes: list[LoggedChange] = []
    # A port that was first seen in the outage gets another id in the next process.
    ports: dict[int, Place] = {}
    threads: list[Thread] = []
    dropped_threads: list[Thread] = []
    entries: list[Entry] = []

    def may_have_sent(self, entry: Entry) -> bool:
        return entry.stored or entry.notice.time <= self.due_until


def capture(
    engine: Engine, ledger: AlertBuffer, desk: Desk, writer: str, number: int, now: float
) -> Iterable[OutageRecord]:
    """Return a record for each fabric that has uncommitted changes. They share live objects."""
    due_until = desk.overdue(now) if desk.settings.wait_for_database else 0.0
    records: dict[str, OutageRecord] = {}

    def of(fabric: str) -> OutageRecord:
        if fabric not in records:
            records[fabric] = OutageRecord(
                writer=writer, number=number, fabric=fabric, saved_at=now, due_until=due_until
            )
        return records[fabric]

    changes = defaultdict(list)
    for logged in ledger.uncommitted_changes():
        changes[logged.alert_id].append(logged)
    for update in ledger.uncommitted():
        record = of(update.alert.fabric)
        record.alerts.append(update)
        record.changes += changes[update.alert.id]
        by_id = engine.watched[record.fabric].fabric.ports.by_id
        record.ports |= {n: by_id[n].place for n in port_ids_of(update.tracking) if n in by_id}
    for thread, kept in desk.dispatcher.threads.uncommitted():
        (of(thread.fabric).threads if kept else of(thread.fabric).dropped_threads).append(thread)
    for entry in desk.outbox.uncommitted():
        of(entry.notice.fabric).entries.append(entry)
    return records.values()
