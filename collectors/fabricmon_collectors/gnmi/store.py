"""What a switch has said so far, by port or component."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.gnmi.decode import Changes
from fabricmon_collectors.gnmi.fields import MAX_TEXT
from fabricmon_collectors.gnmi.pacing import Pace
from fabricmon_collectors.gnmi.paths import OWNERS, Captures, Node, Rule

MAX_RECORDS = 8192
MAX_CELLS = 512  # in one record; more than all its fields with bounded indexes
MAX_SPEED = 1e15
SAMPLE_LIFE = 3  # missed repeats: a switch need not say that a sampled leaf is gone
SAME_SAMPLE = 0.5  # of a period
STATUS = ("oper_status", "admin_status")
# Their rates matter little, and every increase should be known at once.
_UNPACED = {"link_transitions", *(name for name, s in SIGNALS.items() if s.topic == "error")}
# The info key that each of these fields fills. One that is left out would mean "unknown".
_BLANKED = {"lag": "lag", "member_of": "lag", "description": "description"}

Key = tuple[str, int | str | None]  # field, index


@dataclass(eq=False)
class Stream:
    """One Subscribe call."""

    period: float | None  # between samples; None if it sends changes
    whole: bool = False  # each notification replaces the last
    samples: float = 0.0  # how many it has sent, going by the time
    gap: float = 1.0  # in samples, how long the leaf that it repeated last had waited
    _heard: float = 0.0

    def hear(self, now: float) -> None:
        """A silence or a step of the clock counts as one sample, as it left no leaf out."""
        if self.period:
            self.samples += min(abs(now - self._heard) / self.period, 1)
        self._heard = now


@dataclass(slots=True)
class Cell:
    value: Any
    rule: Rule
    stream: Stream
    received: float
    stamp: float
    sample: float  # of its stream
    gap: float | None = None  # in samples, since the same leaf last had this value


@dataclass(slots=True)
class Record:
    cells: dict[Key, Cell] = field(default_factory=dict)  # facts and gauges
    counts: dict[Key, Cell] = field(default_factory=dict)  # counters not yet reported
    paces: dict[Key, Pace] = field(default_factory=dict)
    changed: bool = False  # a fact did, since the last reading
    status_changed: bool = False
    name: str | None = None  # what an `interface` is reported as; it outlives the connection
    transitions: tuple[int, int] | None = None  # the last count, and 1 if it began while up
    blanks: tuple[str, ...] = ()  # info keys that it has had, and the switch has taken away

    def fact(self, name: str) -> Any:
        cell = self.cells.get((name, None))
        return cell and cell.value

    def remove(self, key: Key) -> None:
        del self.cells[key]
        self.changed = True
        if (blank := _BLANKED.get(key[0])) and blank not in self.blanks:
            self.blanks += (blank,)


class Store:
    def __init__(self, queues: dict[str, int]) -> None:
        self.records: dict[tuple[str, str], Record] = {}
        self._queues = queues

    def apply(self, changes: Changes, stream: Stream, received: float, stamp: float) -> None:
        """A leaf that makes no sense is added to the problems, and costs only itself."""
        for node, captures in changes.deletes:
            for record, key in self._below(node, captures):
                record.counts.pop(key, None)
                if key in record.cells:
                    record.remove(key)
        before = self._said_by(stream) if stream.whole else self._replaced(changes, stream)
        stream.hear(received)
        for rule, captures, raw in changes.leaves:
            try:
                key = rule.to, self._index(rule, captures)
                cell = Cell(_read(rule, raw), rule, stream, received, stamp, stream.samples)
                name = captures.get(rule.owner, "")
                # One row of SONiC's configuration may be for `Ethernet0,Ethernet4`.
                for each in name.split(",") if rule.owner == "interface" else (name,):
                    record = self._record(rule.owner, each)
                    (_count if rule.field.kind == "counter" else _keep)(record, key, cell)
            except (ValueError, OverflowError) as error:
                where = f"{rule.to} of {captures.get(rule.owner, 'the switch')[:MAX_TEXT]!r}"
                changes.problems.append(f"{where}: {str(error)[:200]}")
        for record, key, cell in before:
            if record.cells.get(key) is cell:
                record.remove(key)

    def expire(self) -> None:
        """Drop the facts that a stream used to repeat, and has left out of its latest samples."""
        for record in self.records.values():
            for key in [key for key, cell in record.cells.items() if _has_lapsed(cell)]:
                record.remove(key)

    def _replaced(self, changes: Changes, stream: Stream) -> list[tuple[Record, Key, Cell]]:
        """An atomic notification is complete only as far as its own subscription reaches."""
        return [
            (record, key, cell)
            for node, captures in changes.replaced
            for record, key in self._below(node, captures)
            if (cell := record.cells.get(key)) and cell.stream is stream
        ]

    def _said_by(self, stream: Stream) -> list[tuple[Record, Key, Cell]]:
        cells = ((r, key, cell) for r in self.records.values() for key, cell in r.cells.items())
        return [(record, key, cell) for record, key, cell in cells if cell.stream is stream]

    def overwrites_status(self, changes: Changes) -> bool:
        """Whether these changes would hide a link change that is not yet reported."""
        for rule, captures, raw in changes.leaves:
            if rule.to in STATUS:
                record = self.records.get((rule.owner, captures[rule.owner]))
                if record and record.status_changed and record.fact(rule.to) != _read(rule, raw):
                    return True
        return False

    def mark_reported(self) -> None:
        for record in self.records.values():
            for key, cell in record.counts.items():
                record.paces[key].reported(cell.received, cell.stamp)
            record.counts.clear()
            record.changed = record.status_changed = False
        self.records = {k: r for k, r in self.records.items() if r.cells or r.paces or r.name}

    def forget(self, stream: Stream) -> None:
        """Nobody would tell us any more if what this stream said were to change."""
        for record in self.records.values():
            record.cells = {k: c for k, c in record.cells.items() if c.stream is not stream}

    def _record(self, owner: str, name: str) -> Record:
        record = self.records.get((owner, name))
        if record is None:
            if len(name) > MAX_TEXT or not name.isprintable():
                raise ValueError(f"a name must be at most {MAX_TEXT} printable characters")
            if len(self.records) >= MAX_RECORDS:
                raise ValueError(f"more than {MAX_RECORDS} ports and components")
            record = self.records[owner, name] = Record()
        return record

    def _index(self, rule: Rule, captures: Captures) -> int | str | None:
        allowed = rule.field.index
        if allowed is None:
            return None
        given = captures.get("index", "")[:MAX_TEXT]
        if allowed == "text":
            return given
        index = self.number(given)
        if index is None:
            raise ValueError(f"{given!r} is not a number; give it one in a profile's `queues`")
        if index not in allowed:
            raise ValueError(f"index {index} is outside {allowed[0]} to {allowed[-1]}")
        return index

    def number(self, index: str) -> int | None:
        return self._queues.get(index, int(index) if index.isdecimal() else None)

    def _below(self, node: Node, captures: Captures) -> Iterator[tuple[Record, Key]]:
        named = {name: value for name, value in captures.items() if value != "*"}
        owners = [(owner, named[owner]) for owner in OWNERS if owner in named]
        index = named.get("index")
        indexes = () if index is None else (index, self.number(index))
        for record in filter(None, map(self.records.get, owners or self.records)):
            for key, cell in (record.cells | record.counts).items():
                if cell.rule in node.below and (index is None or key[1] in indexes):
                    yield record, key


def _has_lapsed(cell: Cell) -> bool:
    """Some switches send a sampled leaf only when it changes, and then silence says nothing."""
    if cell.gap is None:
        return False
    # A stream may need several periods to go round its ports, after a first sample of them all.
    round_trip = max(cell.gap, cell.stream.gap, 1)
    return cell.stream.samples - cell.sample > SAMPLE_LIFE * round_trip


def _read(rule: Rule, raw: Any) -> Any:
    if rule.when_true is not None:
        raw = rule.when_true if str(raw).lower() == "true" else None
    value = None if raw is None else rule.field.read(raw)
    if rule.scale != 1 and isinstance(value, int | float):
        # Dividing keeps 90 mA at 0.09 A; multiplying by 0.001 does not always.
        value = value / round(1 / rule.scale, 6) if rule.scale < 1 else value * rule.scale
        if rule.field.kind == "counter" and not rule.to.endswith("_seconds"):
            value = round(value)
    if rule.to == "speed_bps" and value and value > MAX_SPEED:
        raise ValueError("not a port's speed")
    return value


def _count(record: Record, key: Key, cell: Cell) -> None:
    if cell.value is None:
        return
    pace = record.paces.get(key)
    if pace is None:
        record.paces[key] = Pace(cell.rule.rank, cell.received, cell.stamp)
    elif not pace.follows(cell.rule.rank):
        return
    elif key not in record.counts and key[0] not in _UNPACED:
        period = cell.stream.period
        if period and not pace.on_time(cell.received, cell.stamp, period):
            return
    record.counts[key] = cell


def _keep(record: Record, key: Key, cell: Cell) -> None:
    old = record.cells.get(key)
    if cell.value is None:
        if old and old.rule is cell.rule:
            record.remove(key)
        return
    if old is None and len(record.cells) >= MAX_CELLS:
        # Neighbours can come and go under new ids without ever being deleted.
        listed = (k for k in record.cells if isinstance(k[1], str))
        del record.cells[min(listed, key=lambda k: record.cells[k].received)]
    if old and _outdone(cell, old):
        return
    record.cells[key] = cell
    if cell.rule.field.kind != "fact":
        return
    if old and cell.value == old.value:
        _note_repeat(cell, old)
    else:
        record.changed = True
        record.status_changed |= old is not None and key[0] in STATUS
    if key[0] == "name":
        record.name = cell.value


def _note_repeat(new: Cell, old: Cell) -> None:
    """Only the same leaf in a later sample shows that the switch sends what has not changed."""
    if new.rule is not old.rule or new.stream is not old.stream:
        return
    if new.sample - old.sample < SAME_SAMPLE:
        new.sample, new.gap = old.sample, old.gap
    else:
        new.gap = new.stream.gap = new.sample - old.sample


def _outdone(new: Cell, old: Cell) -> bool:
    if new.rule is not old.rule:
        return new.rule.rank < old.rule.rank and not _has_lapsed(old)
    # A sample taken just before a change can arrive just after it, and would undo it.
    period = new.stream.period
    overtaken = old.stream.period is None and new.stamp < old.stamp
    return bool(period and overtaken and new.received - old.received < period)
