"""A fabric's tiers and the links between them, in a picture of bounded size.

A tier that is too wide is folded into groups. Devices at fault, and those on a storm's path, are
taken out of their groups for as long as there is room.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Severity
from fabricmon.fabric.health.state import is_down, link_states
from fabricmon.fabric.ports import UNKNOWN, Device, Port
from fabricmon.fabric.table import Array
from fabricmon.features.console.live.devices import CAUSE, VICTIM, DeviceStates, DeviceSummary
from fabricmon.features.console.live.grouping import Cabling
from fabricmon.web.alert_models import Place

MAX_PATHS = 3
_SEVERITIES = sorted(SEVERITY_ORDER, key=SEVERITY_ORDER.__getitem__)


class Group(BaseModel):
    first: str = Field(description="With `last`, the parameters that open this group")
    last: str
    example: str = Field(description="The first of its devices that is not drawn apart")
    devices: int
    at_fault: int = Field(description="As a whole, or by a port")
    severity: Severity | None = Field(description="The highest among those at fault")
    down: int
    stale: int
    victims: int
    ports_down: int


class Node(BaseModel):
    """One device, or else a group."""

    device: DeviceSummary | None = None
    group: Group | None = None


class Tier(BaseModel):
    name: str
    devices: int
    nodes: list[Node]


class Bundle(BaseModel):
    """All the links between two nodes."""

    ends: tuple[int, int] = Field(description="Nodes, counted through all tiers; the lower first")
    links: int
    down: int
    unknown: int
    victims: int
    at_fault: int
    severity: Severity | None = Field(description="The highest among those at fault or on a path")
    on_path: bool


class Path(BaseModel):
    alert: str
    kind: str
    severity: Severity
    hops: list[Place] = Field(description="From a victim to the source, or around a deadlock")


class Topology(BaseModel):
    tiers: list[Tier] = Field(description="From the top down")
    bundles: list[Bundle]
    paths: list[Path] = Field(description=f"Of the {MAX_PATHS} worst alerts that have one")


def draw_topology(
    states: DeviceStates,
    leaf_names: Sequence[str],
    columns: int,
    between: tuple[Device, Device] | None = None,
    alert_id: str | None = None,
) -> Topology:
    """Draw the fabric, or only what is around the devices `between` two of one tier."""
    fabric, index = states.fabric, states.index
    version = index, tuple(leaf_names), id(fabric.rails)
    cabling = fabric.cached("cabling", version, lambda: Cabling(fabric, index, leaf_names))
    order = cabling.order
    if between:
        order = order[cabling.around(*(index.number[each] for each in between))[order]]

    alerts = sorted(states.blame.alerts, key=lambda alert: _urgency(alert, alert_id), reverse=True)
    with_paths = ((alert, hops) for alert in alerts if (hops := _hops(states, alert)))
    paths = list(islice(with_paths, MAX_PATHS))
    wanted = np.fromiter(dict.fromkeys(_worth_naming(states, alerts, alert_id)), np.intp)

    tiers, node_of, count = [], np.full(len(index.devices), -1), 0
    for number in np.unique(cabling.tier[order])[::-1].tolist():
        members = order[cabling.tier[order] == number]
        nodes = []
        for own, group in _fold(cabling, members, wanted, columns):
            nodes.append(_node(states, own, group))
            node_of[own], count = count, count + 1
        tiers.append(Tier(name=_tier_name(cabling, number), devices=len(members), nodes=nodes))
    return Topology(
        tiers=tiers,
        bundles=_bundles(states, cabling.links, node_of, paths),
        paths=[
            Path(
                alert=alert.id,
                kind=alert.kind,
                severity=alert.current_severity,
                hops=[Place(device=hop.device.name, port=hop.name) for hop in hops],
            )
            for alert, hops in paths
            if any(node_of[index.number[hop.device]] >= 0 for hop in hops)
        ],
    )


def _urgency(alert: Alert, chosen: str | None) -> tuple[bool, int, int, float]:
    severity = SEVERITY_ORDER[alert.current_severity]
    return alert.id == chosen, severity, alert.affected_count, alert.opened_at


def _hops(states: DeviceStates, alert: Alert) -> list[Port]:
    places = (place for item in alert.evidence if item.type == "path" for place in item.path)
    return [hop for hop in map(states.fabric.ports.find, places) if isinstance(hop, Port)]


def _worth_naming(states: DeviceStates, alerts: list[Alert], chosen: str | None) -> Iterator[int]:
    """Yield the devices that should not be hidden in a group, the most important first."""

    def of_alert(alert: Alert) -> Iterator[int]:
        path = (hop.device.name for hop in reversed(_hops(states, alert)))
        # The far ends of bad cables would fill the picture, so only a chosen alert has them.
        causes = (m.device for m in alert.with_role("cause") if not m.port or alert.id == chosen)
        names = dict.fromkeys(chain([alert.culprit.device], path, causes))
        found = filter(None, map(states.fabric.ports.find_device, names))
        return (states.index.number[device] for device in found)

    pressing = [a for a in alerts if a.id == chosen or a.current_severity == "critical"]
    for alert in pressing:
        yield from of_alert(alert)
    yield from np.flatnonzero(states.is_down).tolist()  # it may have no alert yet
    for alert in alerts[len(pressing) :]:
        yield from of_alert(alert)


def _fold(
    cabling: Cabling, members: Array, wanted: Array, columns: int
) -> Iterator[tuple[Array, Array]]:
    """Yield the devices of each node of a tier, and those of the group that it comes from."""
    if len(members) <= columns:
        yield from ((each, each) for each in members[:, None])
        return
    # The groups do not depend on the faults, so the picture keeps its shape when one comes.
    groups = cabling.groups(members, (columns + 1) // 2)
    named = wanted[np.isin(wanted, members)][: columns - len(groups)]
    for group in groups:
        apart = np.isin(group, named)
        if not apart.all():
            yield group[~apart], group
        yield from ((each, group) for each in group[apart, None])


def _node(states: DeviceStates, own: Array, group: Array) -> Node:
    devices, roles = states.index.devices, states.role[own]
    if len(own) == 1:
        return Node(device=states.summarise(devices[own[0]]))
    return Node(
        group=Group(
            first=devices[group[0]].name,
            last=devices[group[-1]].name,
            example=devices[own[0]].name,
            devices=len(own),
            at_fault=(roles >= CAUSE).sum(),
            severity=_SEVERITIES[(roles.max() - CAUSE) // 2] if roles.max() >= CAUSE else None,
            down=states.is_down[own].sum(),
            stale=states.is_silent[own].sum(),
            victims=(roles == VICTIM).sum(),
            ports_down=states.ports_down[own].sum(),
        )
    )


def _tier_name(cabling: Cabling, number: int) -> str:
    if number == cabling.other:
        return "Other switches" if number > 1 else "Switches"
    return {0: "Hosts", 1: "Leaves", 2: "Spines", 3: "Cores"}.get(number, f"Tier {number}")


def _bundles(
    states: DeviceStates, links: Array, node_of: Array, paths: list[tuple[Alert, list[Port]]]
) -> list[Bundle]:
    blame, nodes = states.blame, node_of[states.index.owner[links]]
    drawn = (nodes >= 0).all(0) & (nodes[0] != nodes[1])
    links, nodes = links[:, drawn], np.sort(nodes[:, drawn], axis=0)
    size = int(node_of.max(initial=0)) + 1
    pairs, bundle = np.unique(nodes[1] * size + nodes[0], return_inverse=True)

    def count(mask: Array) -> list[int]:
        """Count each bundle's links in a mask. It may have a row for each end."""
        chosen = bundle[np.atleast_2d(mask).any(0)]
        return list(np.bincount(chosen, minlength=len(pairs)).tolist())

    severity, on_path = blame.severity_of_causes(), np.zeros(len(blame.rank), bool)
    for alert, ports in paths:
        rows = [port.row for port in ports]
        on_path[rows] = True
        severity[rows] = np.maximum(severity[rows], SEVERITY_ORDER[alert.current_severity])
    worst = np.full(len(pairs), -1)
    np.maximum.at(worst, bundle, severity[links].max(0))

    hops = count(on_path[links])
    link_state = link_states(states.fabric, links[0], states.now)
    figures = {
        "links": count(np.ones(len(bundle), bool)),
        "down": count(is_down(link_state)),
        "unknown": count(link_state == UNKNOWN),
        "victims": count(blame.has_role("victim")[links]),
        "at_fault": count(blame.has_role("cause")[links]),
    }
    return [
        Bundle(
            ends=divmod(pair, size),
            severity=_SEVERITIES[worst[n]] if worst[n] >= 0 else None,
            on_path=hops[n] > 0,
            **{name: values[n] for name, values in figures.items()},
        )
        for n, pair in enumerate(pairs.tolist())
    ]
