"""Detects what happened between two polls: restarts, link flaps and cleared counters."""

from collections import defaultdict, deque
from dataclasses import dataclass

from fabricmon.model.reading import PortReading, PortState
from fabricmon_collectors.snmp.mib import OIDS, Tables, Value
from fabricmon_collectors.snmp.ports import SnmpPort
from fabricmon_collectors.snmp.readings import FastPorts

UPTIME_SCALARS = [OIDS[name] + ".0" for name in ("sysUpTime", "hrSystemUptime", "snmpEngineBoots")]

TICKS_PER_SECOND = 100
_WRAP = 2**32  # after 497 days
_SLACK_TICKS = 60 * TICKS_PER_SECOND  # allows for a slow reply and for clock drift
_BOOT_TICKS = 900 * TICKS_PER_SECOND  # an agent this much younger than its host was restarted
CACHE_SECONDS = 15.0  # how long an agent may go on serving the state from before a trap
CLOCK_SLACK = 2.0
MAX_EVENTS = 32
MAX_TRAP_DELAY = 120.0  # seconds; an older timestamp must come from another clock


@dataclass
class Uptime:
    """Detects restarts of the switch, and of its SNMP agent, which can restart alone."""

    boot_id: str | None = None
    _agent: int | None = None
    _host: int | None = None
    _boots: int | None = None
    _time: float = 0.0

    def update(self, scalars: dict[str, Value], now: float) -> bool:
        """Return whether the agent or the switch has restarted since the last update."""
        agent, host, boots = (
            value if isinstance(value := scalars.get(oid), int) else None for oid in UPTIME_SCALARS
        )
        elapsed = max(now - self._time, 0) * TICKS_PER_SECOND
        rebooted = _restarted(self._host, host, elapsed)
        counted = None not in (boots, self._boots) and boots != self._boots
        restarted = rebooted or counted or _restarted(self._agent, agent, elapsed)
        if rebooted or not self._time:
            # snmpEngineBoots identifies a boot only if the agent started with the switch.
            together = host is not None and agent is not None and abs(host - agent) < _BOOT_TICKS
            usable = boots is not None and together and (counted or not rebooted)
            self.boot_id = str(boots) if usable else None
        self._agent, self._host, self._boots, self._time = agent, host, boots, now
        return restarted

    def time_of(self, ticks: int) -> float | None:
        """Convert a recent sysUpTime value to Unix time."""
        if self._agent is None:
            return None
        ahead = (ticks - self._agent + _WRAP // 2) % _WRAP - _WRAP // 2
        return self._time + ahead / TICKS_PER_SECOND


def _restarted(before: int | None, after: int | None, elapsed: float) -> bool:
    if before is None or after is None or before == after:
        return False
    if after < before:
        return abs(after + _WRAP - before - elapsed) > _SLACK_TICKS
    return after < elapsed - _SLACK_TICKS  # it restarted during a gap in polling


@dataclass(frozen=True)
class PolledState:
    """Holds a port's state as one poll saw it."""

    state: PortState
    oper_status: int
    last_change: int | None  # in the agent's ticks
    changed_at: float | None
    time: float


@dataclass(slots=True)
class FlapCounter:
    """Counts each down of one link once, whether a poll, a trap or both report it."""

    downs: int = 0
    trap_state: tuple[float, PortState] | None = None  # when the last trap came, and what it said
    _polled: PolledState | None = None
    # Tuples save memory: there are many ports, and most never flap.
    _new_times: tuple[float, ...] = ()  # of downs not yet reported
    _unconfirmed: tuple[float, ...] = ()  # downs seen in a trap, but not yet in a poll
    _awaiting_trap: float | None = None  # when a poll counted a down whose trap may yet come
    _traps: deque[tuple[bool, int]] | None = None

    def on_poll(self, poll: PolledState) -> None:
        before, self._polled = self._polled, poll
        if before and _went_down(before, poll):
            self._confirm(poll)
        if self._unconfirmed:
            oldest = poll.time - CACHE_SECONDS
            self._unconfirmed = tuple(time for time in self._unconfirmed if time > oldest)

    def on_trap(self, state: PortState, ticks: int, happened: float, now: float) -> bool:
        """Record a trap. Return False for a duplicate, such as a resent inform."""
        if self._is_repeat(state == "up", ticks):
            return False
        still_down = self._polled is not None and self._polled.state != "up"
        self.trap_state = now, state
        if state == "down":
            counted = self._awaiting_trap and (
                still_down or happened <= self._awaiting_trap + CLOCK_SLACK
            )
            if not counted:
                self._count(happened)
                self._unconfirmed = (*self._unconfirmed, happened)[-MAX_EVENTS:]
        if state == "down" or still_down:
            self._awaiting_trap = None
        return True

    def take_times(self) -> tuple[float, ...]:
        times, self._new_times = self._new_times, ()
        return times

    def _confirm(self, poll: PolledState) -> None:
        """Count a down that a poll saw, unless traps have already counted it."""
        if self._unconfirmed:
            shown_until = poll.changed_at or poll.time
            self._unconfirmed = tuple(time for time in self._unconfirmed[1:] if time > shown_until)
            self._awaiting_trap = None
        else:
            # If the link is back, ifLastChange holds the time at which it came up.
            self._count(poll.changed_at if poll.state == "down" else None)
            self._awaiting_trap = poll.time

    def _count(self, time: float | None) -> None:
        self.downs += 1
        if time is not None:
            self._new_times = (*self._new_times, time)[-MAX_EVENTS:]

    def _is_repeat(self, is_up: bool, ticks: int) -> bool:
        traps = self._traps = self._traps or deque(maxlen=MAX_EVENTS)
        # Some agents give every trap the same timestamp, so only the order tells them apart.
        if (is_up, ticks) in traps and (traps[-1] == (is_up, ticks) or traps[-1][1] != ticks):
            return True
        traps.append((is_up, ticks))
        return False


def _went_down(before: PolledState, after: PolledState) -> bool:
    """Return whether the link went down between two polls. Shutting a port does not count."""
    if "admin_down" in (before.state, after.state):
        return False
    if before.state == "up" and after.state != "up":
        return True
    # The same status with a new ifLastChange means that the link bounced.
    known = before.last_change is not None and after.last_change
    moved = known and before.last_change != after.last_change
    return bool(moved) and before.oper_status == after.oper_status


@dataclass(frozen=True)
class LinkTrap:
    state: PortState
    if_index: str
    ticks: int  # the sender's uptime


class LinkTracker:
    """Tracks flaps and cleared counters by port name. It is replaced when the switch restarts."""

    def __init__(self, uptime: Uptime, has_traps: bool) -> None:
        self._uptime = uptime
        self._has_traps = has_traps
        self._flaps: dict[str, FlapCounter] = defaultdict(FlapCounter)
        self._own_counts: set[str] = set()  # ports whose `link_downs` is counted here
        self._switch_counts: dict[str, tuple[int, int]] = {}  # the raw column, and the downs
        self._cleared_at: dict[str, int | None] = {}
        self._last_poll = 0.0

    def complete(self, fast: FastPorts, tables: Tables, began: float, now: float) -> None:
        """Add flap counts to a poll's ports, and mark the counters that were cleared."""
        opers, changes = tables.numbers("ifOperStatus"), tables.numbers("ifLastChange")
        clearings = tables.numbers("ifCounterDiscontinuityTime")
        for index, port in fast.ports.items():
            cleared_at = clearings.get(index, self._cleared_at.get(port.name))
            if self._cleared_at.get(port.name, -1) != cleared_at:
                if self._last_poll:
                    port.wraps = ()  # this decrease is a reset
                self._cleared_at[port.name] = cleared_at
            if not port.link_layer:
                continue
            flaps = self._flaps[port.name]
            if port.state:
                change = changes.get(index)
                changed_at = self._time_of(change, self._last_poll - CLOCK_SLACK, now)
                flaps.on_poll(PolledState(port.state, opers[index], change, changed_at, now))
            if flaps.trap_state and flaps.trap_state[0] > began:
                port.state = flaps.trap_state[1]
            self._set_downs(port, index, fast, can_count=self._has_traps or index in changes)
        self._last_poll = began

    def on_trap(self, port: SnmpPort, trap: LinkTrap, now: float) -> PortReading | None:
        flaps = self._flaps[port.name]
        happened = self._time_of(trap.ticks, now - MAX_TRAP_DELAY, now) or now
        if not port.link_layer or not flaps.on_trap(trap.state, trap.ticks, happened, now):
            return None
        reading = PortReading(name=port.name, state=trap.state, mac=port.mac, aliases=port.aliases)
        if port.name in self._own_counts:  # else the next poll reads the switch's counter
            reading.values = {"link_downs": flaps.downs}
            reading.down_times = flaps.take_times()
        return reading

    def _set_downs(self, port: PortReading, index: str, fast: FastPorts, can_count: bool) -> None:
        flaps = self._flaps[port.name]
        if port.name in self._own_counts or (can_count and self._lacks_counter(port, index, fast)):
            self._own_counts.add(port.name)
            port.values["link_downs"] = flaps.downs
            port.down_times = flaps.take_times()
        elif "link_downs" in port.values:
            raw, downs = (fast.flap_column or {}).get(index, 0), port.values["link_downs"]
            last_raw, last_downs = self._switch_counts.get(port.name, (0, downs))
            if raw >= last_raw:  # a link that came up in mid-poll must not look like a reset
                downs = port.values["link_downs"] = max(downs, last_downs)
            self._switch_counts[port.name] = raw, downs
            if downs > last_downs:
                port.down_times = flaps.take_times()[last_downs - downs :]

    def _lacks_counter(self, port: PortReading, index: str, fast: FastPorts) -> bool:
        """Return whether we must count. Mixing our count and the switch's would show jumps."""
        if fast.flap_column is None or port.name in self._switch_counts:
            return False
        return index not in fast.flap_column

    def _time_of(self, ticks: int | None, earliest: float, now: float) -> float | None:
        time = self._uptime.time_of(ticks) if ticks else None
        return min(time, now) if time and earliest <= time <= now + CLOCK_SLACK else None
