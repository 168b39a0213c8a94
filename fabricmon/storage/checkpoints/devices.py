"""Copy a fabric's devices and ports into plain data, and build them again from it.

The copies are stored, so a key may be added but never renamed, and a reader must do without it.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple
from typing import Any

import msgspec

from fabricmon.fabric.ports import (
    Device,
    DeviceSource,
    Duplicate,
    Feed,
    FormerName,
    Port,
    Span,
    SpeedClaim,
)
from fabricmon.fabric.state import Fabric, SubnetState, WaitingReading
from fabricmon.model.reading import Peer, Reading, Subnet, SubnetManager

Record = dict[str, Any]

WATCH_COLUMNS = ("watched_since", "heard", "fresh_until", "interval")
"""Of the port table. They move with every reading, so they are no part of a device's record."""
# Rows differ from one start to the next, and the cabling plan is read anew.
_NOT_COPIED = ("id", "peer", "planned", "planned_speed_bps", *WATCH_COLUMNS)
_PORT_FIELDS = (
    "link_layer",
    "state",
    "names_peer",
    "declared_rail",
    "adapter_since",
    "swaps",
)
_DEVICE_FIELDS = ("name", "kind", "health", "first_heard")
_SOURCE_FIELDS = ("boot_id", "stream", "confined", "since")


def outline(fabric: Fabric, device: Device) -> tuple[Any, ...]:
    """Differs after those changes to a device that touch none of its ports."""
    return (
        (device.name, device.kind, device.authority, device.health),
        (device.outage.start, device.outage.end, *device.info.values()),
        (len(fabric.ports.devices[device]), len(device.ports), len(device.names)),
        [(o.name, o.since, o.confined, len(o.feeds)) for o in device.sources.values()],
    )


def copy_device(fabric: Fabric, device: Device) -> Record:
    rows = [port.row for port in device.ports]
    return {name: getattr(device, name) for name in _DEVICE_FIELDS} | {
        "standing": device.authority,
        "keys": list(fabric.ports.devices[device]),
        "info": dict(device.info),
        "outage": (device.outage.start, device.outage.end),
        "ended_outage": (device.ended_outage.start, device.ended_outage.end),
        "names": {key: port.id for key, port in device.names.items()},
        "ports": [_copy_port(port) for port in device.ports],
        "table": {
            name: array[rows].tolist()
            for name, array in fabric.table.arrays().items()
            if name not in _NOT_COPIED
        },
        "origins": {name: _copy_source(source) for name, source in device.sources.items()},
    }


def _copy_port(port: Port) -> Record:
    return {name: getattr(port, name) for name in _PORT_FIELDS} | {
        "id": port.id,
        "standing": port.authority,
        "name": port.name,
        "addresses": list(port.addresses),
        "peer": port.peer.id if port.peer else None,
        "info": dict(port.info),
        "downs": list(port.downs),
        "shut": (port.shut.start, port.shut.end),
    }


def _copy_source(source: DeviceSource) -> Record:
    feeds = [
        (name, feed.port.id, feed.state, feed.port.state_feed is feed, feed.status)
        for name, feed in source.feeds.items()
    ]
    speeds = {
        name: (feed.port.speed_feed is feed, *feed.speed)
        for name, feed in source.feeds.items()
        if feed.speed
    }
    return {name: getattr(source, name) for name in _SOURCE_FIELDS} | {
        "feeds": feeds,
        "speeds": speeds,
        # The facts begin with the identity, unless the feed is due to be identified again.
        "identities": {
            name: feed.identity for name, feed in source.feeds.items() if not feed.status
        },
    }


def _stored(record: Record, names: Iterable[str]) -> Record:
    """Return those of the fields that the record has. One from an earlier release lacks some."""
    return {name: record[name] for name in names if name in record}


def plain(value: Any) -> Any:
    """For `json.dumps`, which meets the peers in a feed's facts, and the subnets."""
    if isinstance(value, Peer):
        return {"@peer": msgspec.structs.asdict(value)}
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else str(value)


def _fact(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"@peer"}:
        try:
            return Peer(**{key: _fact(each) for key, each in value["@peer"].items()})
        except (TypeError, AttributeError):
            return None  # the next reading is then taken for a change, which does no harm
    return tuple(value) if isinstance(value, list) else value


def restore_devices(fabric: Fabric, records: Iterable[Record]) -> None:
    """Into an empty fabric. Ports come first, as each may refer to one of another device."""
    ports, devices = fabric.ports, []
    for record in records:
        device = _restore_device(fabric, record)
        peers = [(each["id"], each["peer"]) for each in record["ports"]]
        devices.append((device, record["names"], record["origins"], peers))
    ports.by_id = dict(sorted(ports.by_id.items()))
    by_id = ports.by_id
    for device, names, sources, peers in devices:
        device.names = {key: by_id[number] for key, number in names.items() if number in by_id}
        for source_name, stored in sources.items():
            source = device.sources[source_name] = DeviceSource(
                device, source_name, **_stored(stored, _SOURCE_FIELDS)
            )
            for name, number, state, has_the_say, facts in stored["feeds"]:
                if port := by_id.get(number):
                    feed = Feed(port, source, name, state=state, status=tuple(map(_fact, facts)))
                    if identity := facts or stored.get("identities", {}).get(name):
                        feed.identity = identity[0], identity[1], tuple(identity[2])
                    ports.add_feed(feed)
                    port.state_feed = feed if has_the_say else port.state_feed
                    _restore_speed(feed, name, stored)
        for number, far in peers:
            if far in by_id:
                by_id[number].peer = by_id[far]
                fabric.table.peer[by_id[number].row] = by_id[far].row
    fabric.layout += 1


def _restore_speed(feed: Feed, name: str, source: Record) -> None:
    if "speeds" not in source:
        feed.status = ()  # release 0.1 kept no ranks, so each source must state its speed again
    elif name in source["speeds"]:
        chosen, *claim = source["speeds"][name]
        feed.speed = SpeedClaim(*claim)
        feed.port.speed_feed = feed if chosen else feed.port.speed_feed


def _restore_device(fabric: Fabric, record: Record) -> Device:
    device = Device(authority=record["standing"], **_stored(record, _DEVICE_FIELDS))
    device.info, device.outage = record["info"], Span(*record["outage"])
    device.ended_outage = Span(*record["ended_outage"])
    for key in record["keys"]:
        fabric.ports.add_device_name(device, key)
    if device.health != "alive":
        fabric.suspect_devices.add(device)
    for stored in record["ports"]:
        port = fabric.ports.add_port(device, stored["name"], stored["id"])
        for name, value in _stored(stored, (*_PORT_FIELDS, "info", "downs")).items():
            setattr(port, name, value)
        port.authority, port.shut = stored["standing"], Span(*stored["shut"])
        for address in stored["addresses"]:
            fabric.ports.add_address(port, address)
    rows = [port.row for port in device.ports]
    for name, array in fabric.table.arrays().items():
        if name in record["table"]:
            array[rows] = record["table"][name]
    return device


def copy_hearing(fabric: Fabric) -> Record:
    """When each source was heard, and what else moves with every reading."""
    sources = [
        (
            keys[0],
            source.name,
            heard := source.heard,
            (source.interval, source.regular, source.gives_state, source.gaps),
            [(name, feed.time) for name, feed in source.feeds.items() if feed.time != heard],
        )
        for device, keys in fabric.ports.devices.items()
        for source in device.sources.values()
    ]
    subnets = {name: dict(vars(state)) for name, state in fabric.subnets.items()}
    names = [
        (keys[0], list(map(astuple, device.duplicates)), list(map(astuple, device.former_names)))
        for device, keys in fabric.ports.devices.items()
        if device.duplicates or device.former_names
    ]
    # Their agents are told that these readings are stored, and will not send them again.
    waiting = [
        (key, msgspec.to_builtins(each.reading, enc_hook=str), each.last_heard)
        for key, queue in fabric.waiting.items()
        for each in queue
    ]
    return {
        "origins": sources,
        "subnets": subnets,
        "last_port_id": fabric.ports.last_id,
        "names": names,
        "waiting": waiting,
    }


def restore_hearing(fabric: Fabric, record: Record) -> None:
    fabric.ports.last_id = max(fabric.ports.last_id, record["last_port_id"])
    for key, source_name, heard, pace, lagging in record["origins"]:
        device = fabric.ports.find_device(key)
        if device and (source := device.sources.get(source_name)):
            source.heard, device.heard = heard, max(device.heard, heard)
            source.interval, source.regular, source.gives_state, source.gaps = pace
            times = dict(lagging)
            for name, feed in source.feeds.items():
                feed.time = times.get(name, heard)
    for key, duplicates, former_names in record.get("names", ()):
        if device := fabric.ports.find_device(key):
            device.duplicates = [Duplicate(*each) for each in duplicates]
            device.former_names = [FormerName(*each) for each in former_names]
    for key, reading, last_heard in record.get("waiting", ()):
        with suppress(msgspec.ValidationError):  # a collector's reading has never been validated
            waiting = WaitingReading(msgspec.convert(reading, Reading), last_heard)
            fabric.waiting.setdefault(key, []).append(waiting)
    for name, stored in record["subnets"].items():
        managers = tuple(SubnetManager(**each) for each in stored["latest"]["managers"])
        stored["latest"] = Subnet(**stored["latest"] | {"managers": managers})
        for role in ("master", "former_master"):
            stored[role] = stored[role] and SubnetManager(**stored[role])
        fabric.subnets[name] = SubnetState(**stored)
