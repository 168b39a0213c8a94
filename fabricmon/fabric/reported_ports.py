"""Join what several readings say about each port, for commands that look only once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from fabricmon.fabric.names import natural_order
from fabricmon.model.reading import DeviceKind, PortReading, Reading, Values
from fabricmon.model.signals import SIGNALS
from fabricmon.util.group_by import group_by

_FACTS = ("link_layer", "state", "speed_bps", "width", "peer", "rail", "guid", "mac")


@dataclass(slots=True, eq=False)
class ReportedPort:
    """One port, with all that the readings say about it."""

    fabric: str
    device: str
    kind: DeviceKind
    port: PortReading
    far_end: "ReportedPort | None" = field(default=None, repr=False)  # if it was reported too
    earlier: Values = field(default_factory=dict)  # the first values, where a source gave several

    @property
    def saturated(self) -> list[str]:
        """The counters at their ceiling, without those that get there on a healthy link."""
        signals = filter(None, map(SIGNALS.get, self.port.saturated))
        return [signal.name for signal in signals if not signal.saturates_when_healthy]

    def lanes(self, signal: str, earlier: bool = False) -> dict[str, float]:
        """Return a signal's values by index. A signal with no index has the single key `""`."""
        value = (self.earlier if earlier else self.port.values).get(signal)
        if value is None:
            return {}
        return value if isinstance(value, dict) else {"": value}


def join_ports(readings: Sequence[Reading]) -> list[ReportedPort]:
    """Return each port once. Where readings disagree, the higher rank wins, then the later one."""
    joined: dict[tuple[str, str, str], ReportedPort] = {}
    first: dict[tuple[object, ...], Values] = {}
    for reading in sorted(readings, key=lambda reading: (reading.rank, reading.time)):
        for port in reading.ports:
            key = (reading.fabric, reading.device, port.name)
            if key in joined:
                joined[key].port = _overlay(joined[key].port, port)
            else:
                joined[key] = ReportedPort(reading.fabric, reading.device, reading.kind, port)
            if port.values:
                series = (*key, reading.source, reading.rank)
                before = first.get(series, {})
                joined[key].earlier |= {s: before[s] for s in before.keys() & port.values.keys()}
                first[series] = port.values | before
    for each in joined.values():
        peer = each.port.peer
        if peer and (far := joined.get((each.fabric, peer.device, peer.port))):
            each.far_end, far.far_end = far, far.far_end or each
    order = sorted(joined, key=lambda key: (key[0], natural_order(key[1]), natural_order(key[2])))
    return [joined[key] for key in order]


def join_devices(readings: Sequence[Reading]) -> list[Reading]:
    """Return one reading for each device. Its source names all the sources that were joined."""
    parts = group_by(readings, lambda reading: (reading.fabric, reading.device))
    order = sorted(parts, key=lambda key: (key[0], natural_order(key[1])))
    return [_join_device(parts[key]) for key in order]


def _join_device(parts: Sequence[Reading]) -> Reading:
    # The time matters for counters, so it comes from the source that has the most of them.
    main = max(parts, key=lambda part: sum(len(port.values) for port in part.ports))
    return replace(
        main,
        source="+".join(sorted({part.source for part in parts})),
        rank=0,
        boot_id=next((part.boot_id for part in parts if part.boot_id), None),
        subnet=next((part.subnet for part in parts if part.subnet), None),
        info={key: text for part in parts for key, text in part.info.items()},
        ports=[row.port for row in join_ports(parts)],
    )


def _overlay(old: PortReading, new: PortReading) -> PortReading:
    kept = {name: getattr(old, name) for name in _FACTS if getattr(new, name) is None}
    return replace(
        new,
        values=old.values | new.values,
        info=old.info | new.info,
        aliases=tuple(dict.fromkeys(old.aliases + new.aliases)),
        down_times=new.down_times or old.down_times,
        wraps=(*(name for name in old.wraps if name not in new.values), *new.wraps),
        saturated=(*(name for name in old.saturated if name not in new.values), *new.saturated),
        **kept,
    )
