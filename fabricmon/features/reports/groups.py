"""Sort a fabric's ports into the groups that a report has a row for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from fabricmon.fabric.names import natural_order
from fabricmon.features.reports.catalog import Catalog, StoredPort
from fabricmon.features.reports.request import Row

ANY_PART = -1

LABELS = {
    "port": ("device", "port", "peer_device", "peer_port", "rail", "serial", "description"),
    "link": ("device", "port", "peer_device", "peer_port", "rail", "serial", "peer_serial"),
    "device": ("device",),
    "rail": ("rail",),
    "serial": ("serial", "places"),
    "fabric": (),
}
MAX_PLACES = 64


class GroupMember(NamedTuple):
    """A port in a group; with a `part`, only for the time that it held that module."""

    port: StoredPort
    part: int = ANY_PART


Group = list[GroupMember]


def make_groups(catalog: Catalog) -> list[Group]:
    """Group the ports that pass the filters, in the order of the report's rows."""
    request = catalog.request
    listed = filter(catalog.is_listed, catalog.ports.values())
    chosen = list(filter(catalog.matches, listed) if request.filters else listed)
    order = cache(natural_order)
    chosen.sort(key=lambda port: (order(port.device), order(port.port), port.port_id))
    by_part = request.group == "serial" or "serial" in request.filters
    members = _by_part(catalog, chosen) if by_part else map(GroupMember, chosen)
    if request.group in ("port", None):
        return [[member] for member in members]
    if request.group == "link":
        return _links(catalog, members)
    groups: dict[str | None, Group] = defaultdict(list)
    for member in members:
        groups[_name(member, request.group)].append(member)
    names = sorted(groups, key=lambda name: (name is None, order(name or ""), name))
    return [groups[name] for name in names]


def _by_part(catalog: Catalog, ports: Iterable[StoredPort]) -> Iterator[GroupMember]:
    start, end = catalog.request.window
    for port in ports:
        present = {part for part, a, b in catalog.module_periods(port) if a < end and b >= start}
        for part, serial in enumerate(port.modules):
            if part in present and catalog.request.selects("serial", serial):
                yield GroupMember(port, part)


def _name(member: GroupMember, grouping: str) -> str | None:
    if grouping == "serial":
        return member.port.modules[member.part]
    name: str | None = None if grouping == "fabric" else getattr(member.port, grouping)
    return name


def _links(catalog: Catalog, members: Iterable[GroupMember]) -> list[Group]:
    """Pair each port with its far end, the host's end first. Either end may match a filter."""
    links: dict[int, Group] = {}
    for member in members:
        port, far = member.port, catalog.peer(member.port)
        if far and far.port_id in links:
            continue
        ends = links[port.port_id] = [member, GroupMember(far)] if far else [member]
        if far and far.on_host and not port.on_host:
            ends.reverse()
    order = cache(natural_order)
    return sorted(links.values(), key=lambda e: (order(e[0].port.device), order(e[0].port.port)))


def labels(catalog: Catalog, group: Group) -> Row:
    grouping, (port, part) = catalog.request.group or "port", group[0]
    row: dict[str, Any] = {"fabric": catalog.fabric}
    if grouping in ("port", "link"):
        far = catalog.peer(port)
        row["device"], row["port"] = port.device, port.port
        row["peer_device"], row["peer_port"] = (far.device, far.port) if far else (None, None)
        row["rail"], row["serial"] = port.rail, _serial(catalog, port, part)
        if grouping == "port":
            row["description"] = port.description
        else:
            row["peer_serial"] = _serial(catalog, *group[1]) if len(group) > 1 else None
    elif grouping != "fabric":
        row[grouping] = _name(group[0], grouping)
    if grouping == "serial":
        row["places"] = [f"{each.device} {each.port}" for each, _ in group[:MAX_PLACES]]
    return row


def _serial(catalog: Catalog, port: StoredPort, part: int) -> str | None:
    if not port.serials:
        return None
    if part == ANY_PART:
        return catalog.serial_at(port, catalog.request.window[1])
    return port.modules[part]
