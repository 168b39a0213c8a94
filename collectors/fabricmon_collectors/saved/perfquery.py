"""Parses `perfquery`: plain, extended (`-x`), error details (`-E`) and discard details (`-D`)."""

import functools
import re
from dataclasses import dataclass, field

from fabricmon.model.errors import InputError
from fabricmon.model.reading import DeviceKind, PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.rdma.counters import layout_of
from fabricmon_collectors.saved.lines import COUNT, counter, undated, walk

_HEADER = re.compile(
    r"#[ \t]*(?P<block>Port|Port extended|PortRcvErrorDetails|PortXmitDiscardDetails) counters:"
    r" +Lid (?P<lid>\d{1,5})(?: .{0,80}?)? port (?P<port>\d{1,3})\b"
    r"(?: +\(CapMask: 0x(?P<mask>[0-9A-Fa-f]{1,8}))?"
)
_ROW = re.compile(rf"([A-Z]\w{{1,60}}):(?:\.+ *)?({COUNT}|0x[0-9a-f]+)")
_FAILURE = re.compile(r"perfquery: iberror: .*")
_ALL_PORTS = 255
_ALL_PORT_SELECT = 0x100  # switches have this capability, and adapters do not


@dataclass
class PortCounters:
    """Holds one port's counters, under the names that infiniband-diags gives them."""

    narrow: dict[str, int] = field(default_factory=dict)  # these saturate
    wide: dict[str, int] = field(default_factory=dict)  # 64 bits, and so preferred
    queries: set[str] = field(default_factory=set)  # those that have filled it

    def fill(self, port: PortReading) -> PortReading:
        counts = self.narrow | self.wide
        by_file = {_sysfs_name(name): count for name, count in counts.items()}
        layout = layout_of(tuple(map(_sysfs_name, counts)))
        narrow = {_sysfs_name(name) for name in self.narrow.keys() - self.wide.keys()}
        port.values = layout.values([by_file[name] for name in layout.names])
        port.saturated = layout.saturated(
            [by_file[name] if name in narrow else None for name in layout.names]
        )
        details = [
            f"{n}={count}" for n, count in counts.items() if _sysfs_name(n) not in layout.names
        ]
        if details:
            port.info["error_details"] = ",".join(details)
        return port


def sample_for(samples: list[PortCounters], query: str) -> PortCounters:
    """Return a port's latest sample, or a new one if that has already had this query."""
    if not samples or query in samples[-1].queries:
        samples.append(PortCounters())
    samples[-1].queries.add(query)
    return samples[-1]


@functools.lru_cache(maxsize=256)
def _sysfs_name(name: str) -> str:
    """Return the name of the same counter in sysfs: `LinkDownedCounter` is `link_downed`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.removesuffix("Counter")).lower()
    return words.replace("pkts", "packets").replace("vl15", "VL15")


@dataclass
class _Node:
    is_switch: bool = False
    ports: dict[int, list[PortCounters]] = field(default_factory=dict)  # the oldest sample first


def recognise(text: str) -> bool:
    return bool(_HEADER.search(text) or _FAILURE.search(text))


def parse(text: str) -> Parsed:
    parser = _Parser()
    parsed = Parsed(skipped=walk(text, parser.take))
    for lid, node in parser.nodes.items():
        ports = []
        for number, samples in node.ports.items():
            name = "all" if number == _ALL_PORTS else str(number)
            for counters in samples:
                port = PortReading(name=name, link_layer="infiniband", info={"lid": str(lid)})
                ports.append(counters.fill(port))
        kind: DeviceKind = "switch" if node.is_switch else "host"
        parsed.readings += undated("perfquery", ports, f"lid-{lid}", kind)
    if not parsed.readings and (failure := _FAILURE.search(text)):
        raise InputError(f"it holds an error and no counters: {failure[0][:200]}")
    return parsed


class _Parser:
    def __init__(self) -> None:
        self.nodes: dict[int, _Node] = {}
        self._block: dict[str, int] | None = None
        self._seen: set[str] = set()

    def take(self, line: str) -> bool:
        if header := _HEADER.match(line):
            self._start(header)
            return True
        row = _ROW.fullmatch(line)
        # Rows under a header that is unknown, damaged or lost must not go to the port before.
        if line.startswith("#") or (row and row[1] in self._seen):
            self._block = None
        if not row or self._block is None:
            return False
        self._seen.add(row[1])
        if "Select" in row[1]:
            return True
        if row[2].startswith("0x") or (count := counter(row[2])) is None:
            return False
        self._block[row[1]] = count
        return True

    def _start(self, header: re.Match[str]) -> None:
        node, number = self.nodes.setdefault(int(header["lid"]), _Node()), int(header["port"])
        sums = int(header["mask"] or "0", 16) & _ALL_PORT_SELECT
        node.is_switch |= bool(sums) or 2 < number < _ALL_PORTS
        counters = sample_for(node.ports.setdefault(number, []), header["block"])
        self._block = counters.wide if header["block"] == "Port extended" else counters.narrow
        self._seen = set()
