"""Keeps the latest value of each leaf that a switch has sent, by port or component."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.gnmi.fields import MAX_TEXT
from fabricmon_collectors.gnmi.paths import OWNERS, Captures, LeafChanges, LeafRule, PathNode

MIN_SPACING = 0.75  # of an interval; a sample that comes sooner is not the next regular one
MAX_DELAY = 0.2  # of an interval
_MAX_OUTRANKED = 16  # samples in a row from a lower-ranked leaf, before it takes over
MAX_RECORDS = 8192
MAX_CELLS = 512  # in one record; more than all its fields with bounded indexes
MAX_SPEED = 1e15
MAX_MISSED = 3  # samples before a leaf expires; a switch need not delete a sampled leaf
SAME_SAMPLE = 0.5  # of a period
STATUS = ("oper_status", "admin_status")
# For errors and flaps, prompt increases matter more than exact rates.
_NEVER_SKIPPED = {"link_transitions", *(name for name, s in SIGNALS.items() if s.topic == "error")}
_TRAFFIC = ("rx_bytes", "tx_bytes")
# When one of these fields is removed, its info key becomes "". A missing key means unknown.
_BLANKED = {"lag": "lag", "member_of": "lag", "description": "description"}

Key = tuple[str, int | str | None]  # field, index


@dataclass(slots=True)
class LastSample:
    """Remembers a counter's last reported sample, even across reconnections."""

    rank: int
    received: float
    stamp: float  # by the switch's clock; only differences are used
    late_since: float | None = None
    outranked: int = 0

    def accepts_rank(self, rank: int) -> bool:
        """Keep to one leaf when several count the same thing, because their totals differ."""
        if rank < self.rank and self.outranked < _MAX_OUTRANKED:
            self.outranked += 1
            return False
        self.rank, self.outranked = rank, 0
        return True

    def on_time(self, received: float, stamp: float, interval: float) -> bool:
        """Return whether a sample is neither early nor delayed, and so gives a true rate.

        Rates use the time of receipt. A delayed sample shortens the next interval, so a half-paused
        link would look fully paused. Skipping it loses nothing: the next includes its increase.
        """
        elapsed = received - self.received
        if 0 <= elapsed < MIN_SPACING * interval:
            return False
        if not 0 < stamp - self.stamp < elapsed - MAX_DELAY * interval:
            return True
        if self.late_since is None:
            self.late_since = received
        # A backlog ends soon. If samples stay late, the switch's clock was set back.
        return not 0 <= received - self.late_since < MIN_SPACING * interval

    def reported(self, received: float, stamp: float) -> None:
        self.received, self.stamp, self.late_since = received, stamp, None


@dataclass(eq=False)
class GnmiStream:
    """Tracks the timing of one Subscribe call."""

    period: float | None  # between samples; None if it sends changes
    whole: bool = False  # each notification replaces the last
    samples: float = 0.0  # how many it has sent, estimated from the time
    gap: float = 1.0  # samples between the last two copies of a repeated leaf
    _received: float = 0.0

    def tick(self, now: float) -> None:
        """Count the elapsed samples. A silence or clock step counts as one: it omitted no leaf."""
        if self.period:
            self.samples += min(abs(now - self._received) / self.period, 1)
        self._received = now


@dataclass(slots=True)
class LeafCell:
    value: Any
    rule: LeafRule
    stream: GnmiStream
    received: float
    stamp: float
    sample: float  # of its stream
    gap: float | None = None  # in samples, since the same leaf last had this value


@dataclass(slots=True)
class LeafRecord:
    cells: dict[Key, LeafCell] = field(default_factory=dict)  # facts and gauges
    counts: dict[Key, LeafCell] = field(default_factory=dict)  # counters not yet reported
    last_samples: dict[Key, LastSample] = field(default_factory=dict)
    # These three are kept only for a switch that omits zeros.
    latest: dict[Key, LeafCell] = field(default_factory=dict)  # each counter as last sent
    heard: LeafCell | None = None  # a leaf that was sampled since the last reading
    cleared_at: float = -math.inf  # when a counter last fell
    changed: bool = False  # a fact changed since the last reading
    status_changed: bool = False
    name: str | None = None  # the reported name of an `interface`; kept across reconnections
    transitions: tuple[int, int] | None = None  # the last count, and 1 if it began while up
    blanks: tuple[str, ...] = ()  # info keys that the switch has removed

    def fact(self, name: str) -> Any:
        cell = self.cells.get((name, None))
        return cell and cell.value

    def remove(self, key: Key) -> None:
        del self.cells[key]
        self.changed = True
        if (blank := _BLANKED.get(key[0])) and blank not in self.blanks:
            self.blanks += (blank,)


class LeafStore:
    def __init__(self, queues: dict[str, int], omits_zeros: bool = False) -> None:
        self.records: dict[tuple[str, str], LeafRecord] = {}
        self._queues = queues
        self._omits_zeros = omits_zeros

    def apply(
        self, changes: LeafChanges, stream: GnmiStream, received: float, stamp: float
    ) -> None:
        """Apply a notification. An invalid leaf is skipped, and added to `changes.problems`."""
        for node, captures in changes.deletes:
            for record, key in self._below(node, captures):
                record.counts.pop(key, None)
                record.latest.pop(key, None)
                if key in record.cells:
                    record.remove(key)
        before = self._replaced(changes, stream)
        stream.tick(received)
        for rule, captures, raw in changes.leaves:
            try:
                key = rule.to, self._index(rule, captures)
                cell = LeafCell(_read(rule, raw), rule, stream, received, stamp, stream.samples)
                name = captures.get(rule.owner, "")
                # One row of SONiC's configuration may be for `Ethernet0,Ethernet4`.
                for each in name.split(",") if rule.owner == "interface" else (name,):
                    record = self._record(rule.owner, each)
                    (_count if rule.field.kind == "counter" else _keep)(record, key, cell)
                    if self._omits_zeros and stream.period:
                        _remember(record, key, cell)
            except (ValueError, OverflowError) as error:
                where = f"{rule.to} of {captures.get(rule.owner, 'the switch')[:MAX_TEXT]!r}"
                changes.problems.append(f"{where}: {str(error)[:200]}")
        for record, key, cell in before:
            if record.cells.get(key) is cell:
                record.remove(key)

    def expire(self) -> None:
        """Drop the facts that a stream used to repeat, but no longer sends."""
        for record in self.records.values():
            for key in [key for key, cell in record.cells.items() if _has_expired(cell)]:
                record.remove(key)

    def repeat_zeros(self) -> None:
        """Report the zeros that the switch has omitted, for the ports that it has just sampled.

        Otherwise a counter's first increase would follow a gap, and have no rate.
        """
        for record in self.records.values():
            heard, record.heard = record.heard, None
            for key, cell in record.latest.items():
                if heard and key not in record.counts and _is_due_zero(record, key, heard.received):
                    # It has no time by the switch's clock, so the next sample is never late.
                    _count(record, key, replace(cell, value=0, received=heard.received, stamp=0))

    def _replaced(
        self, changes: LeafChanges, stream: GnmiStream
    ) -> list[tuple[LeafRecord, Key, LeafCell]]:
        """List what an atomic or `whole` notification replaces: only values of its own stream."""
        if stream.whole:
            places = [(record, key) for record in self.records.values() for key in record.cells]
        else:
            places = [place for each in changes.replaced for place in self._below(*each)]
        cells = ((record, key, record.cells.get(key)) for record, key in places)
        return [(r, key, cell) for r, key, cell in cells if cell and cell.stream is stream]

    def overwrites_status(self, changes: LeafChanges) -> bool:
        """Return whether these changes would hide a link change that is not yet reported."""
        for rule, captures, raw in changes.leaves:
            if rule.to in STATUS:
                record = self.records.get((rule.owner, captures[rule.owner]))
                if record and record.status_changed and record.fact(rule.to) != _read(rule, raw):
                    return True
        return False

    def mark_reported(self) -> None:
        for record in self.records.values():
            for key, cell in record.counts.items():
                record.last_samples[key].reported(cell.received, cell.stamp)
            record.counts.clear()
            record.changed = record.status_changed = False
        self.records = {
            k: r for k, r in self.records.items() if r.cells or r.last_samples or r.name
        }

    def forget(self, stream: GnmiStream) -> None:
        """Drop the values of a stream that has ended, because they will get no more updates."""
        for record in self.records.values():
            record.cells = {k: c for k, c in record.cells.items() if c.stream is not stream}
            record.latest = {k: c for k, c in record.latest.items() if c.stream is not stream}

    def _record(self, owner: str, name: str) -> LeafRecord:
        record = self.records.get((owner, name))
        if record is None:
            if len(name) > MAX_TEXT or not name.isprintable():
                raise ValueError(f"a name must be at most {MAX_TEXT} printable characters")
            if len(self.records) >= MAX_RECORDS:
                raise ValueError(f"more than {MAX_RECORDS} ports and components")
            record = self.records[owner, name] = LeafRecord()
        return record

    def _index(self, rule: LeafRule, captures: Captures) -> int | str | None:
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

    def _below(self, node: PathNode, captures: Captures) -> Iterator[tuple[LeafRecord, Key]]:
        named = {name: value for name, value in captures.items() if value != "*"}
        owners = [(owner, named[owner]) for owner in OWNERS if owner in named]
        index = named.get("index")
        indexes = () if index is None else (index, self.number(index))
        for record in filter(None, map(self.records.get, owners or self.records)):
            for key, cell in (record.cells | record.latest | record.counts).items():
                if cell.rule in node.below and (index is None or key[1] in indexes):
                    yield record, key


def _has_expired(cell: LeafCell) -> bool:
    """Return whether a leaf has stopped repeating. One that never repeated never expires."""
    if cell.gap is None:
        return False
    # After its first full sample, a stream may take several periods to cover all ports.
    cycle = max(cell.gap, cell.stream.gap, 1)
    return cell.stream.samples - cell.sample > MAX_MISSED * cycle


def _read(rule: LeafRule, raw: Any) -> Any:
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


def _count(record: LeafRecord, key: Key, cell: LeafCell) -> None:
    if cell.value is None:
        return
    last = record.last_samples.get(key)
    if last is None:
        record.last_samples[key] = LastSample(cell.rule.rank, cell.received, cell.stamp)
    elif not last.accepts_rank(cell.rule.rank):
        return
    elif key not in record.counts and key[0] not in _NEVER_SKIPPED:
        period = cell.stream.period
        if period and not last.on_time(cell.received, cell.stamp, period):
            return
    record.counts[key] = cell


def _remember(record: LeafRecord, key: Key, cell: LeafCell) -> None:
    record.heard = cell
    last = record.last_samples.get(key)
    if cell.value is None:
        record.latest.pop(key, None)
    elif last and last.rank == cell.rule.rank:
        old = record.latest.get(key)
        if old and old.rule is cell.rule and cell.value < old.value and key[0] in _TRAFFIC:
            record.cleared_at = cell.received
        record.latest[key] = cell


def _is_due_zero(record: LeafRecord, key: Key, now: float) -> bool:
    """Return whether a counter that was not sent is 0, and is due to be reported again.

    One that was above 0 may be missing for other reasons, as when its link is down. It is 0 only
    if it went missing when the port's counters were cleared.
    """
    cell = record.latest[key]
    period = cell.stream.period or math.inf
    if 0 <= now - record.last_samples[key].received < MIN_SPACING * period:
        return False
    cleared = SAME_SAMPLE < (record.cleared_at - cell.received) / period < MAX_MISSED
    return cell.value == 0 or (cleared and now - cell.received > MAX_MISSED * period)


def _keep(record: LeafRecord, key: Key, cell: LeafCell) -> None:
    old = record.cells.get(key)
    if cell.value is None:
        if old and old.rule is cell.rule:
            record.remove(key)
        return
    if old is None and len(record.cells) >= MAX_CELLS:
        # Neighbours can come and go under new ids without ever being deleted.
        listed = (k for k in record.cells if isinstance(k[1], str))
        del record.cells[min(listed, key=lambda k: record.cells[k].received)]
    if old and _is_superseded(cell, old):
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


def _note_repeat(new: LeafCell, old: LeafCell) -> None:
    """Record a repeat. Only the same leaf in a later sample shows that the switch repeats it."""
    if new.rule is not old.rule or new.stream is not old.stream:
        return
    if new.sample - old.sample < SAME_SAMPLE:
        new.sample, new.gap = old.sample, old.gap
    else:
        new.gap = new.stream.gap = new.sample - old.sample


def _is_superseded(new: LeafCell, old: LeafCell) -> bool:
    if new.rule is not old.rule:
        return new.rule.rank < old.rule.rank and not _has_expired(old)
    # A sample taken just before a change can arrive just after it, and would undo it.
    period = new.stream.period
    overtaken = old.stream.period is None and new.stamp < old.stamp
    return bool(period and overtaken and new.received - old.received < period)
