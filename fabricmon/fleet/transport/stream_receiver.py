"""Receive agents' streams: check each message, and pass its readings on once, in order."""

import logging
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Protocol, TypeVar, get_args

from prometheus_client import Metric

from fabricmon.collect.salvage import BrokenReadingError, UnknownVersionError, decode_reading
from fabricmon.fleet.transport.change_decoder import ChangeDecoder, UnknownKeyError
from fabricmon.fleet.transport.refusals import Refusals
from fabricmon.fleet.transport.wire import (
    MAX_SEQ,
    MAX_UNPACKED_BYTES,
    Ack,
    Change,
    Message,
    Reason,
    Route,
    UnusableError,
    unpack,
)
from fabricmon.model.reading import Reading
from fabricmon.util.metrics import metric_family

log = logging.getLogger(__name__)

MAX_ROUTES = 200_000
STREAMS_PER_ROUTE = 4  # so that one agent that makes up epochs cannot crowd out the others
MAX_BROKEN_LINES = 16  # in a message; past that, the rest of it is not worth the time
LOG_EVERY = 60.0
MAX_RUNS = 8  # starts of an agent that are remembered for one stream
ATTEMPTS_IN_A_RUN = 2**16  # each start of an agent counts them from a random number
MAX_TRANSIT_SECONDS = 120.0
WHOLE_SECONDS = 3600.0  # for which a stream must send whole records, once a change was unusable

T = TypeVar("T")
Sifted = TypeVar("Sifted", bytes, Reading)
Outcome = Literal["accepted", "duplicate", "out_of_order", "refused"]
Hosts = tuple[str, ...] | None
"""The patterns of the hosts that a sender may speak for. It is None if the sender may speak for any
device, and empty where only a broker's ACL knows."""


class Consumer(Protocol):
    """Decides which messages the hub takes, and takes their readings. No method may block."""

    def admits(self, message: Message) -> bool:
        """Return False to make the agent send it later. Raise `UnusableError` to drop it."""

    def sift(self, message: Message, lines: list[Sifted]) -> list[Sifted]:
        """Return those lines or readings of an admitted message that should be taken in."""

    def deliver(
        self, message: Message, readings: list[Reading], seq: int, confined_to: Hosts
    ) -> None:
        """Take a message's new readings, oldest first. A heartbeat has none, and the old `seq`.

        Store `seq`, which needs 64 bits, with them. Then pass it to `StreamReceiver.committed`.
        """

    def handled(self, message: Message, outcome: Outcome) -> None:
        """Learn what became of a message."""


@dataclass(slots=True)
class _Run:
    """One start of an agent: its first attempt number, and the span of its messages' times."""

    attempt: int
    first: float
    last: float


@dataclass(slots=True)
class _Position:
    received: int = 0
    committed: int = 0
    refused: bool = False  # the latest batch was refused, so later messages must wait too
    runs: list[_Run] = field(default_factory=list)  # in the order that the hub first heard them
    copied: bool = False  # two agents send this stream, from copies of one spool
    whole_until: float = -math.inf  # it may send no changes before then

    def note_run(self, message: Message) -> None:
        """Detect a copied spool: two runs of the agent are sending at the same time."""
        sent_at = message.sent_at
        for run in self.runs:
            if abs(message.attempt - run.attempt) < ATTEMPTS_IN_A_RUN:
                run.last, other = max(run.last, sent_at), self.runs[-1]
                # A run that seems to have ended before this one began was only delivered late.
                # But if it keeps sending, it is a second machine whose clock is behind.
                alive = other.last > run.first or other.last - other.first > MAX_TRANSIT_SECONDS
                self.copied |= other is not run and sent_at > other.first and alive
                return
        self.runs = [*self.runs[1 - MAX_RUNS :], _Run(message.attempt, sent_at, sent_at)]


class StreamReceiver:
    """Tracks how far each stream has got, and answers its agent. Call it from one thread.

    With `fabrics`, the hub takes only those.
    """

    def __init__(
        self, consumer: Consumer, fabrics: Collection[str], clock: Callable[[], float]
    ) -> None:
        self.fabrics = frozenset(fabrics)
        self.messages: Counter[Outcome] = Counter()
        self.dropped: Counter[Reason] = Counter()
        self.refusals = Refusals()
        self._consumer = consumer
        self._clock = clock
        self._logged_at: dict[Reason, float] = {}
        self._changes = ChangeDecoder()
        self.restore({})

    def restore(self, positions: Mapping[str, int]) -> None:
        """Go back to the stored positions, after losing batches that were not yet committed."""
        self._positions: dict[str, _Position] = {}
        self._routes: OrderedDict[str, list[str]] = OrderedDict()
        for stream, seq in positions.items():
            self._positions[stream] = _Position(seq, seq)
            self._routes.setdefault(stream.rpartition("/")[0], []).append(stream)

    def committed(self, positions: Mapping[str, int]) -> None:
        """Record that these positions are in the database. The next answers tell the agents."""
        for stream, seq in positions.items():
            if position := self._positions.get(stream):
                position.committed = max(position.committed, seq)

    def takes(self, fabric: str) -> bool:
        return not self.fabrics or fabric in self.fabrics

    def receive(self, message: Message, confined_to: Hosts = ()) -> Ack | None:
        """Take a message whose sender may use its route. Return the answer, if one is due."""
        admitted = self._consumer.admits(message)
        position = self._find_position(message.route.path, message.epoch)
        position.received = max(position.received, position.committed)
        position.note_run(message)
        if position.copied:
            # An agent that hears that the hub is ahead of its spool starts a stream of its own.
            self.messages["refused"] += 1
            return Ack(message.epoch, message.attempt, MAX_SEQ, 0)
        outcome = self._take(message, position, confined_to) if admitted else "refused"
        self._consumer.handled(message, outcome)
        self.messages[outcome] += 1
        if outcome != "out_of_order":
            position.refused = outcome == "refused"
        if outcome == "accepted" and not message.wants_ack:
            return None
        return Ack(
            message.epoch,
            message.attempt,
            position.received,
            position.committed,
            resend=outcome in ("out_of_order", "refused"),
            busy=position.refused,
            takes_changes=self._clock() >= position.whole_until,
        )

    def drop(self, origin: str, error: UnusableError, route: Route | None = None) -> None:
        """Count unusable data, and log each reason at most once a minute.

        With a `route`, whole readings of that agent were refused.
        """
        self.dropped[error.reason] += 1
        now = self._clock()
        if route:
            self.refusals.add((route.fabric, route.host), str(error), now)
        if abs(now - self._logged_at.get(error.reason, -math.inf)) >= LOG_EVERY:
            self._logged_at[error.reason] = now
            log.warning("dropped data from %r (%s): %r", origin[:200], error.reason, str(error))

    def metrics(self) -> list[Metric]:
        return [
            metric_family(
                "fabricmon_ingest_messages_total",
                "Messages from agents; those out of order or refused are sent again",
                [({"outcome": each}, self.messages[each]) for each in get_args(Outcome)],
            ),
            metric_family(
                "fabricmon_ingest_dropped_total",
                "Messages from agents, or parts of them, that were dropped as unusable",
                [({"reason": each}, self.dropped[each]) for each in get_args(Reason)],
            ),
        ]

    def _find_position(self, path: str, epoch: str) -> _Position:
        stream = f"{path}/{epoch}"
        streams = self._routes.setdefault(path, [])
        self._routes.move_to_end(path)
        if stream not in self._positions:
            self._positions[stream] = _Position()
            streams.append(stream)
            if len(streams) > STREAMS_PER_ROUTE:
                del self._positions[streams.pop(0)]
            if len(self._routes) > MAX_ROUTES:
                for idle in self._routes.popitem(last=False)[1]:
                    del self._positions[idle]
        return self._positions[stream]

    def _take(self, message: Message, position: _Position, confined_to: Hosts) -> Outcome:
        route = message.route
        if message.after > position.received:
            return "out_of_order"
        seq, records = _newer(message.records, position.received)
        seq, changes = _newer(message.changes, seq)
        if message.record_count and seq == position.received:
            return "duplicate"
        rebuilt = self._rebuild(message, position, [each for some in changes for each in some])
        if rebuilt is None:
            return "out_of_order"
        # An unusable record is passed over. Asking for it again would block its stream for ever.
        problems: list[UnusableError] = []
        lines = self._consumer.sift(message, _unpack_records(records, problems))
        readings = _read_lines(lines, route, problems)
        lost = not readings or len(readings) < len(lines)
        readings += self._consumer.sift(message, rebuilt)
        try:
            self._consumer.deliver(message, readings, seq, confined_to)
        except Exception:
            log.exception("could not take in a batch of %s/%s", route.path, message.epoch)
            return "refused"
        position.received = seq
        for problem in {problem.reason: problem for problem in problems}.values():
            self.drop(route.path, problem, route if lost else None)
        return "accepted"

    def _rebuild(
        self, message: Message, position: _Position, changes: list[Change]
    ) -> list[Reading] | None:
        """Return the readings that these changes stand for, or None if they must be sent again."""
        if not changes:
            return []
        route, now = message.route, self._clock()
        stream, read = f"{route.path}/{message.epoch}", partial(_read_key, route=route)
        try:
            return self._changes.decode(stream, changes, read, now)
        except UnknownKeyError:
            return None
        except UnusableError as error:
            self.drop(route.path, error)
            position.whole_until = now + WHOLE_SECONDS
            return None


def _newer(records: list[tuple[int, T]], seq: int) -> tuple[int, list[T]]:
    """Return the highest record number, and the contents of the records that follow `seq`."""
    newer = []
    for number, content in records:
        if number > seq:
            seq = number
            newer.append(content)
    return seq, newer


def _read_key(line: bytes, route: Route) -> Reading:
    problems: list[UnusableError] = []
    reading = _read_line(line, route, problems)
    if problems:
        raise problems[0]
    return reading


def _unpack_records(records: list[bytes], problems: list[UnusableError]) -> list[bytes]:
    texts = []
    room = MAX_UNPACKED_BYTES
    for data in records:
        try:
            texts.append(unpack(data, room))
            room -= len(texts[-1])
        except UnusableError as error:
            problems.append(error)
            if error.reason == "oversized" or len(problems) >= MAX_BROKEN_LINES:
                break
    return b"\n".join(texts).split(b"\n") if texts else []


def _read_lines(lines: list[bytes], route: Route, problems: list[UnusableError]) -> list[Reading]:
    readings = []
    for line in lines:
        try:
            readings.append(_read_line(line, route, problems))
        except UnusableError as error:
            problems.append(error)
            if len(problems) >= MAX_BROKEN_LINES:
                break
    return readings


def _read_line(line: bytes, route: Route, problems: list[UnusableError]) -> Reading:
    skipped: list[str] = []
    try:
        reading = decode_reading(line, skipped.append)
    except UnknownVersionError as error:
        raise UnusableError("version", str(error)) from None
    except BrokenReadingError as error:
        raise UnusableError("malformed", str(error)) from None
    if skipped and not problems:
        problems.append(UnusableError("malformed", f"{reading.device}: {skipped[0]}"))
    if reading.fabric != route.fabric or (route.scope == "host" and reading.device != route.host):
        raise UnusableError("uncovered", f"a reading about {reading.fabric}/{reading.device}")
    reading.stream = reading.seq = None  # the batch has the numbers, and they cannot be forged
    reading.sender = None
    return reading
