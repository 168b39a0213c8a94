"""Works out from a series' labels which device and port it is about."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from fabricmon.model.reading import DeviceKind, Peer
from fabricmon.util.name_keys import device_key, short_name
from fabricmon_collectors.ib_fabric.naming import name_nodes
from fabricmon_collectors.ib_fabric.topology import IbNode, guid_text
from fabricmon_collectors.prometheus.exporters import Exporter
from fabricmon_collectors.prometheus.mapping import CLOCKS, fill
from fabricmon_collectors.prometheus.netdevs import Netdevs
from fabricmon_collectors.prometheus.series import Labels, Series
from fabricmon_collectors.ufm.table import parse_guid, parse_port_number

# On Kubernetes, the `node` of an SNMP target would be where its exporter runs.
TARGET_LABELS: dict[DeviceKind, tuple[str, ...]] = {
    "host": (
        *("node", "nodename", "node_name", "kubernetes_node", "kubernetes_io_hostname"),
        *("k8s_node_name", "hostname", "Hostname", "host_name", "host", "instance"),
    ),
    "switch": ("switch", "hostname", "sysName", "device", "instance", "target", "host"),
}
MAX_NAME_LENGTH = 255
_TARGET = re.compile(r"(?:\w+://)?(\[[^\]]*\]|[^:/]*)(:\d+)?(?:/.*)?")
_KINDS: dict[str, DeviceKind] = {"sw": "switch", "switch": "switch", "ca": "host", "host": "host"}


class Device(NamedTuple):
    fabric: str
    name: str

    @property
    def key(self) -> tuple[str, str]:
        """The same for each exporter's spelling of the name."""
        return self.fabric, short_name(device_key(self.name))


class Place(NamedTuple):
    """What a series is about."""

    device: Device
    kind: DeviceKind
    port: str  # empty for the whole device
    handle: tuple[str, str]  # a label and a value that select the device's series
    guid: str | None = None


class Namer:
    """Names devices and ports. It first learns from the series that hold only names."""

    def __init__(self, fabric: str, host_label: str | None) -> None:
        self._fabric = fabric
        self._first = (host_label,) if host_label else ()
        self._names: dict[tuple[DeviceKind, str | int], str] = {}  # by address or GUID
        self._switches: set[int] = set()  # by GUID, where no series says so
        self.netdevs = Netdevs()
        self._places: dict[tuple[object, ...], Place | None] = {}  # until more is learnt

    def name_metrics(self, exporter: Exporter) -> list[str]:
        """Return the metrics that `learn` wants to see."""
        more = Netdevs.METRICS if exporter.mapping.table == "ethtool" else ()
        return [*exporter.mapping.names, *more]

    def learn(self, exporter: Exporter, found: Iterable[Series]) -> None:
        """Learn names from series of `name_metrics`, and kinds of node from those of ports."""
        self._places.clear()
        mapping, series = exporter.mapping, list(found)
        numbers: dict[int, set[int]] = defaultdict(set)
        for each in series:
            guid = _guid(exporter, each.labels)
            if name := each.labels.get(mapping.names.get(each.metric, "")):
                for label in self._labels(exporter):
                    if _is_address(target := _target(each.labels.get(label, ""))):
                        self._names[mapping.kind, target] = name
                if guid:
                    self._names[mapping.kind, guid] = name
            if guid and (number := parse_port_number(_port(mapping.port, each.labels) or "")):
                numbers[guid].add(number)
            if guid and "switch" in map(_kind, _own_kinds(exporter, each)):
                self._switches.add(guid)
        self._switches.update(guid for guid, seen in numbers.items() if max(seen) > 2)
        of_rdma = mapping.table == "rdma" and not mapping.guid
        on_hosts = (
            each
            for each in series
            if each.metric in Netdevs.METRICS or (of_rdma and each.metric in exporter.heartbeats)
        )
        self.netdevs.learn(
            (host[0], s) for s in on_hosts if (host := self._host(exporter, s.labels))
        )

    def place(self, exporter: Exporter, series: Series) -> Place | None:
        """Return what a series is about, or None if its labels do not say."""
        meaning = exporter.meanings[series.metric]
        templates = () if meaning.field in CLOCKS else meaning.metric.port or exporter.mapping.port
        # The metrics of one port have the same labels.
        if (key := (exporter, templates, *series.labels.items())) not in self._places:
            self._places[key] = self._place(exporter, series.labels, templates)
        return self._places[key]

    def _place(
        self, exporter: Exporter, labels: Labels, templates: tuple[str, ...]
    ) -> Place | None:
        mapping, port = exporter.mapping, _port(templates, labels) if templates else ""
        fabric = labels.get(mapping.fabric or "", self._fabric)[:MAX_NAME_LENGTH]
        if port is None:
            return None
        if mapping.guid:
            return self._on_infiniband(exporter, labels, fabric, port)
        if not (host := self._host(exporter, labels)):
            return None
        if mapping.table == "ethtool":
            port = self.netdevs.port_of(host[0], port)
        device = Device(fabric, host[0][:MAX_NAME_LENGTH])
        return Place(device, mapping.kind, port[:MAX_NAME_LENGTH], host[1])

    def peer(self, facts: dict[str, str]) -> Peer | None:
        """Return the far end that a port's facts name."""
        device, port = facts.get("peer_device", ""), facts.get("peer_port")
        kind, guid = _kind(facts.get("peer_kind", "")), parse_guid(facts.get("peer_guid", ""))
        if guid and (number := parse_port_number(port or "")):
            kind = kind or self._kind_of(guid, device, number)
            device, port = _ib_names(kind, guid, device, number)
            return Peer(device=device, port=port, kind=kind, guid=guid_text(guid))
        return Peer(device=device, port=port, kind=kind) if device and port else None

    def _labels(self, exporter: Exporter) -> tuple[str, ...]:
        mapping = exporter.mapping
        if mapping.fabric:  # a hub has named these devices, and its own name is of no use
            return mapping.device
        return self._first + (mapping.device or TARGET_LABELS[mapping.kind])

    def _host(self, exporter: Exporter, labels: Labels) -> tuple[str, tuple[str, str]] | None:
        """Return a device's name, and the label and value that it comes from."""
        handles = [(label, labels[label]) for label in self._labels(exporter) if label in labels]
        if handles and exporter.mapping.fabric:
            return handles[0][1], handles[0]
        targets = [(target, handle) for handle in handles if (target := _target(handle[1]))]
        for target, handle in targets:
            if not _is_address(target):
                return target, handle
        for target, handle in targets:
            if name := self._names.get((exporter.mapping.kind, target)):
                return name, handle
        return targets[0] if targets else None

    def _on_infiniband(
        self, exporter: Exporter, labels: Labels, fabric: str, port: str
    ) -> Place | None:
        mapping, guid, number = exporter.mapping, _guid(exporter, labels), parse_port_number(port)
        if not guid or not number:  # port 0 of a switch has no cable
            return None
        own = next((labels[label] for label in mapping.device if label in labels), "")
        description = own or self._names.get((mapping.kind, guid), "")
        if "Aggregation Node" in description:
            return None
        kind = "switch" if mapping.kind == "switch" else self._kind_of(guid, description, number)
        name, port = _ib_names(kind, guid, description, number)
        handle = next((label, labels[label]) for label in mapping.guid if label in labels)
        own_guid = parse_guid(labels.get("port_guid", "")) or guid
        return Place(Device(fabric, name), kind, port, handle, guid_text(own_guid))

    def _kind_of(self, guid: int, description: str, number: int) -> DeviceKind:
        is_switch = guid in self._switches or number > 2 or description.startswith("MF0;")
        return "switch" if is_switch else "host"


def _port(templates: tuple[str, ...], labels: Labels) -> str | None:
    return next((name for template in templates if (name := fill(template, labels))), None)


def _guid(exporter: Exporter, labels: Labels) -> int | None:
    return next(
        (parse_guid(labels[name]) for name in exporter.mapping.guid if name in labels), None
    )


def _kind(word: str) -> DeviceKind | None:
    return _KINDS.get(word.lower())


def _own_kinds(exporter: Exporter, series: Series) -> list[str]:
    labels = (meaning.metric.facts.get("kind", "") for meaning in exporter.meanings.values())
    return [series.labels[label] for label in labels if label in series.labels]


@lru_cache(maxsize=2**16)
def _ib_names(kind: DeviceKind, guid: int, description: str, number: int) -> tuple[str, str]:
    """Name a node and its port as a sweep of the fabric would."""
    node = IbNode("switch" if kind == "switch" else "adapter", guid, description[:200])
    name_nodes([node])
    return node.device, node.port(number).name


@lru_cache(maxsize=2**16)
def _target(value: str) -> str:
    """Return the host in `gpu-1:9100` or in a URL. On loopback, only the port tells two apart."""
    if not (match := _TARGET.fullmatch(value.strip())):
        return value
    host = match[1].strip("[]")
    return match[1] + (match[2] or "") if _is_loopback(host) else host


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


@lru_cache(maxsize=2**16)
def _is_address(target: str) -> bool:
    try:
        ipaddress.ip_address(target)
    except ValueError:
        return ":" in target or target == "localhost"
    return True
