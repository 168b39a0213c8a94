"""Join what several readings say about one port into one row."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from fabricmon.model.reading import DeviceKind, PortReading, Reading

_FACTS = ("link_layer", "state", "speed_bps", "width", "peer", "rail", "guid", "mac")


@dataclass(slots=True, eq=False)
class Row:
    fabric: str
    device: str
    kind: DeviceKind
    port: PortReading

    def lanes(self, signal: str) -> dict[str, float]:
        """A signal's values by index. One with no index has the single key ``."""
        value = self.port.values.get(signal)
        if value is None:
            return {}
        return value if isinstance(value, dict) else {"": value}


def join_rows(readings: Sequence[Reading]) -> list[Row]:
    """Where two readings disagree, the higher rank wins, and then the later one."""
    rows: dict[tuple[str, str, str], Row] = {}
    for reading in sorted(readings, key=lambda reading: (reading.rank, reading.time)):
        for port in reading.ports:
            key = (reading.fabric, reading.device, port.name)
            if key in rows:
                rows[key].port = _overlay(rows[key].port, port)
            else:
                rows[key] = Row(reading.fabric, reading.device, reading.kind, port)
    return sorted(
        rows.values(), key=lambda row: (row.fabric, _natural(row.device), _natural(row.port.name))
    )


def join_devices(readings: Sequence[Reading]) -> list[Reading]:
    """One reading for each device, whose source names all that it was joined from."""
    parts: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in readings:
        parts[reading.fabric, reading.device].append(reading)
    order = sorted(parts, key=lambda key: (key[0], _natural(key[1])))
    return [_join_device(parts[key]) for key in order]


def _join_device(parts: Sequence[Reading]) -> Reading:
    # Counters are read against the time, so it is that of the source with most of them.
    main = max(parts, key=lambda part: sum(len(port.values) for port in part.ports))
    return replace(
        main,
        source="+".join(sorted({part.source for part in parts})),
        rank=0,
        boot_id=next((part.boot_id for part in parts if part.boot_id), None),
        subnet=next((part.subnet for part in parts if part.subnet), None),
        info={key: text for part in parts for key, text in part.info.items()},
        ports=[row.port for row in join_rows(parts)],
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


def _natural(name: str) -> str:
    """Sort `mlx5_2` before `mlx5_10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)
