"""Decide what one stream sends next. It does no network I/O, and the caller gives the time.

The agent never resends on a timer. Each message says which record it follows, and a hub that lacks
that record asks for a resend. A timer only sends an empty message, to get an answer from the hub.
"""

import logging
import math
import random
from collections import deque
from collections.abc import Callable

from fabricmon.collect.health import CollectorHealth
from fabricmon.fleet.transport.changes import ChangeEncoder
from fabricmon.fleet.transport.spool import Record, Spool
from fabricmon.fleet.transport.wire import MAX_RECORDS, RECORD_BYTES, Ack, Message, Route, pack
from fabricmon.model.reading import Reading

log = logging.getLogger(__name__)

# How far the agent runs ahead of the hub's answers. After a resend it starts again with one
# message, or a whole fleet would flood the broker and the hub with its backlog.
WINDOW_MESSAGES = 32
WINDOW_BYTES = 4 * RECORD_BYTES
# A hub counts different hosts side by side, so backlogs that come in turns cost it far less.
MAX_CHANGE_RECORDS = 16
ACK_EVERY = 30.0  # answering every message would nearly double the hub's work
FIRST_RETRY, LAST_RETRY = 2.0, 15.0
BUSY_PAUSE = 3.0
WARN_AFTER_SILENCE = 60.0

GetStatus = Callable[[], tuple[float, dict[str, CollectorHealth]]]
"""Gives the time of day and the collectors' health."""


class StreamSender:
    def __init__(self, route: Route, spool: Spool, status: GetStatus) -> None:
        self.route = route
        self.spool = spool
        self.heartbeat = 15.0
        self.former_hosts: tuple[tuple[str, str], ...] = ()  # see `Message`
        self.last_ack: float | None = None
        self._status = status
        self._sent = 0
        self._attempt = random.getrandbits(62)  # so wide that the hub never confuses two runs
        self._in_flight: deque[tuple[int, int]] = deque()  # last record and size of each message
        self._window = WINDOW_MESSAGES  # 0 while the hub is busy: then it only asks
        self._paused_until = -math.inf
        self._sent_at = self._asked_at = -math.inf
        self._ask_at = -math.inf  # when to send a message even if there is nothing new
        self._waiting_since: float | None = None
        self._warned = False
        self._changes = ChangeEncoder()
        self._hub_takes_changes = False

    def add(self, readings: list[Reading]) -> None:
        """Write readings to the spool, to be sent."""
        records = list(pack(readings))
        for packed in records:
            if packed.size > RECORD_BYTES:
                log.warning("dropped a reading with more than 512 KiB for one port")
                self.spool.count_dropped(packed.readings)
                continue
            self.spool.append(packed)
            if self.route.scope == "host" and len(records) == 1:
                self._changes.add(self.spool.last, readings)

    @property
    def due(self) -> float:
        """When `next_message` will have something, unless readings or an answer come first."""
        return max(self._ask_at, self._paused_until)

    def ask(self, at: float) -> None:
        """Ask the hub for its position in the stream, no later than `at`."""
        self._ask_at = min(self._ask_at, at)

    def next_message(self, now: float) -> Message | None:
        if now < self._paused_until:
            return None
        after = self._sent
        unsent = self._sent < self.spool.last
        records = self._take_records() if unsent and self._window_used() < 1 else []
        prompted = now >= self._ask_at
        if not records and not prompted:
            return None
        backlog = self.spool.readings_after(self._sent)
        urgent = backlog > 0 or len(records) > 16 or self._window_used() >= 0.5
        wants_ack = prompted or urgent or now - self._asked_at >= ACK_EVERY
        self._sent_at = now
        self._schedule_probe(now, wants_ack)
        time_of_day, health = self._status()
        changes = [(r.seq, self._changes.encode(r.seq)) for r in records if self._as_changes(r)]
        return Message(
            *self.route,
            epoch=self.spool.epoch,
            after=after,
            attempt=self._attempt,
            wants_ack=wants_ack,
            sent_at=time_of_day,
            backlog=backlog,
            dropped=self.spool.dropped,
            health=health,
            records=[] if changes else [(record.seq, record.packed.data) for record in records],
            former_hosts=self.former_hosts,
            changes=changes,
        )

    def on_ack(self, ack: Ack, now: float) -> None:
        if ack.epoch != self.spool.epoch:
            return
        if self._warned:
            log.info("the hub answers again on %s", self.route.path)
        self.last_ack, self._waiting_since, self._warned = now, None, False
        if max(ack.received, ack.committed) > self.spool.last:
            log.warning(
                "%s is older than what the hub has, or is a copy of another agent's; "
                "starting a new stream",
                self.spool.folder,
            )
            self.spool.renew()
            self._rewind(0)
            return
        self.spool.release(ack.committed)
        self._changes.release(ack.committed)
        self._hub_takes_changes = ack.takes_changes
        if ack.resend and ack.attempt == self._attempt:
            self._rewind(ack.received)
            self._window = 0 if ack.busy else 1
            if ack.busy:
                self._paused_until = now + BUSY_PAUSE * random.uniform(0.5, 1.5)
        elif ack.attempt == self._attempt:
            self._window = min(self._window + 1, WINDOW_MESSAGES)
        self._sent = max(self._sent, ack.received)
        while self._in_flight and self._in_flight[0][0] <= ack.received:
            self._in_flight.popleft()
        # With messages still on their way, the last of them may be lost and nothing follow it.
        wait = FIRST_RETRY if self._in_flight else math.inf
        self._ask_at = min(now + wait, self._sent_at + self.heartbeat) if self._window else now

    def _rewind(self, seq: int) -> None:
        self._sent = seq
        self._attempt += 1
        self._in_flight.clear()
        self._changes.send_keys_again()
        self._asked_at = -math.inf

    def _window_used(self) -> float:
        if not self._window:
            return 1.0
        size = sum(size for _, size in self._in_flight)
        return max(len(self._in_flight) / self._window, size / WINDOW_BYTES)

    def _as_changes(self, record: Record) -> bool:
        return self._hub_takes_changes and self._changes.holds(record.seq)

    def _take_records(self) -> list[Record]:
        records: list[Record] = []
        size = 0
        for record in self.spool.after(self._sent):
            most = MAX_CHANGE_RECORDS if self._as_changes(record) else MAX_RECORDS
            full = size + record.packed.size > RECORD_BYTES or len(records) >= most
            if records and (full or self._as_changes(record) != self._as_changes(records[0])):
                break
            records.append(record)
            size += record.packed.size
        if records:
            self._sent = records[-1].seq
            self._in_flight.append((self._sent, size))
        return records

    def _schedule_probe(self, now: float, asking: bool) -> None:
        if asking:
            self._asked_at = now
            if self._waiting_since is None:
                self._waiting_since = now
        if self._waiting_since is None:
            self._ask_at = now + self.heartbeat
            return
        waited = now - self._waiting_since
        self._ask_at = now + min(max(waited, FIRST_RETRY), LAST_RETRY)
        if waited >= WARN_AFTER_SILENCE and not self._warned:
            self._warned = True
            log.warning(
                "no answer from the hub on %s for %d s; readings are kept. Check that it runs "
                "and takes this fabric, and that the broker's ACL or the token allows this host",
                self.route.path,
                waited,
            )
