"""Store a fabric's devices, with their ports and sources, and build them again after a restart.

The records are stored data. A key may be added, but never renamed, and older records lack it.
"""

import json
from collections.abc import Iterable
from typing import Any

import msgspec
import sqlalchemy as sa

from fabricmon.fabric.ports import NO_SPAN, WATCH_COLUMNS, Device, DeviceSource, Feed, Port, Span
from fabricmon.fabric.record.status import STATUS, speed_claim, status_of
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.model.reading import Peer, PortReading
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.sql import Step, storable, upsert
from fabricmon.storage.tables import devices
from fabricmon.util.sharing import shared

Record = dict[str, Any]

# Rows differ from one start to the next, and the cabling plan is read anew.
_NOT_COPIED = ("id", "peer", "planned", "planned_speed_bps", *WATCH_COLUMNS)
_PORT_FIELDS = ("link_layer", "state", "names_peer", "declared_rail", "adapter_since", "swaps")
_DEVICE_FIELDS = ("name", "kind", "health", "first_heard")
_SOURCE_FIELDS = ("boot_id", "stream", "confined", "since")


def _outline(fabric: Fabric, device: Device) -> tuple[Any, ...]:
    """Return a value that shows those changes to a device that touch none of its ports."""
    return (
        (device.name, device.kind, device.authority, device.health),
        (device.outage, device.silence, *device.info.values()),
        (len(fabric.ports.devices[device]), len(device.ports), len(device.names)),
        [(o.name, o.since, o.confined, len(o.feeds)) for o in device.sources.values()],
    )


def _device_record(fabric: Fabric, device: Device) -> Record:
    rows = [port.row for port in device.ports]
    return {name: getattr(device, name) for name in _DEVICE_FIELDS} | {
        "standing": device.authority,
        "keys": fabric.ports.devices[device],
        "info": device.info,
        "outage": device.outage,
        "ended_outages": device.ended_outages,
        "silence": device.silence,
        "names": {key: port.id for key, port in device.names.items()},
        "ports": [_port_record(port) for port in device.ports],
        "table": {
            name: array[rows].tolist()
            for name, array in fabric.table.arrays().items()
            if name not in _NOT_COPIED
        },
        "origins": {name: _source_record(source) for name, source in device.sources.items()},
    }


def _port_record(port: Port) -> Record:
    return {name: getattr(port, name) for name in _PORT_FIELDS} | {
        "id": port.id,
        "standing": port.authority,
        "name": port.name,
        "addresses": port.addresses,
        "peer": port.peer.id if port.peer else None,
        "info": port.all_info,
        "downs": port.downs,
        "shut": port.shut,
    }


def _stored_status(feed: Feed) -> tuple[Any, ...]:
    """Return as much of a feed's status as has been taken in."""
    if not feed.identified:
        return ()
    return status_of(feed.reported) if feed.recorded else feed.identity


def _restore_status(feed: Feed, status: list[Any], identity: list[Any]) -> None:
    fields = dict(zip(STATUS, map(_decode_status, status or identity), strict=False))
    feed.reported = PortReading(name=feed.name, **fields)
    feed.identified, feed.recorded = bool(status), len(status) == len(STATUS)


def _source_record(source: DeviceSource) -> Record:
    feeds = [
        (name, feed.port.id, feed.state, feed.port.state_feed is feed, _stored_status(feed))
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
        # The status begins with the identity, unless the feed is due to be identified again.
        "identities": {
            name: feed.identity for name, feed in source.feeds.items() if not feed.identified
        },
    }


def _stored(record: Record, names: Iterable[str]) -> Record:
    """Return those of the fields that the record has. One from an earlier release lacks some."""
    return {name: record[name] for name in names if name in record}


def plain(value: Any) -> Any:
    """Convert what JSON cannot hold: the peers in a feed's status, and the subnets."""
    if isinstance(value, Peer):
        return {"@peer": msgspec.structs.asdict(value)}
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else str(value)


def _decode_status(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"@peer"}:
        try:
            return Peer(**{key: _decode_status(each) for key, each in value["@peer"].items()})
        except (TypeError, AttributeError):
            return None  # the next reading is then taken for a change, which does no harm
    return shared(tuple(value) if isinstance(value, list) else value)


def _restore_devices(fabric: Fabric, records: Iterable[Record]) -> None:
    """Build the devices in an empty fabric.

    All records at once would take more memory than the fabric. So only those are kept that refer
    to the ports of a later one, which is rare.
    """
    ports, waiting = fabric.ports, []
    peer_ids: dict[Port, int] = {}
    for record in records:
        device = _restore_device(fabric, record)
        peer_ids.update(zip(device.ports, (each["peer"] for each in record["ports"]), strict=True))
        fed = (feed[1] for source in record["origins"].values() for feed in source["feeds"])
        if all(number in ports.by_id for number in (*record["names"].values(), *fed)):
            _restore_names_and_sources(fabric, device, record)
        else:
            waiting.append((device, record))
    for device, record in waiting:
        _restore_names_and_sources(fabric, device, record)
    ports.by_id = dict(sorted(ports.by_id.items()))
    for port, number in peer_ids.items():
        if peer := ports.by_id.get(number):
            port.peer, fabric.table.peer[port.row] = peer, peer.row
    fabric.layout += 1


def _restore_names_and_sources(fabric: Fabric, device: Device, record: Record) -> None:
    by_id = fabric.ports.by_id
    names = record["names"].items()
    device.names = {shared(key): by_id[number] for key, number in names if number in by_id}
    for source_name, stored in record["origins"].items():
        source = device.sources[source_name] = DeviceSource(
            device, source_name, **_stored(stored, _SOURCE_FIELDS)
        )
        for name, number, state, set_state, status in stored["feeds"]:
            if port := by_id.get(number):
                feed = Feed(port, source, shared(name), state=shared(state))
                _restore_status(feed, status, stored.get("identities", {}).get(name, []))
                fabric.ports.add_feed(feed)
                port.state_feed = feed if set_state else port.state_feed
                _restore_speed(feed, name, stored)


def _restore_speed(feed: Feed, name: str, source: Record) -> None:
    if "speeds" not in source:
        # Release 0.1 kept no ranks, so each source must state its speed again.
        feed.identified = feed.recorded = False
    elif name in source["speeds"]:
        chosen, *claim = source["speeds"][name]
        feed.speed = speed_claim(*claim)
        feed.port.speed_feed = feed if chosen else feed.port.speed_feed


def _restore_device(fabric: Fabric, record: Record) -> Device:
    device = Device(authority=record["standing"], **_stored(record, _DEVICE_FIELDS))
    device.info, device.outage = record["info"], Span(*record["outage"])
    device.silence = Span(*record.get("silence", ()))
    # Release 0.1 kept only the last.
    ended = record["ended_outages"] if "ended_outages" in record else [record["ended_outage"]]
    device.ended_outages = [Span(start, end) for start, end in ended if end > NEVER]
    for key in record["keys"]:
        fabric.ports.add_device_name(device, key)
    if device.health != "alive":
        fabric.suspect_devices.add(device)
    for stored in record["ports"]:
        port = fabric.ports.add_port(device, shared(stored["name"]), stored["id"])
        for name, value in _stored(stored, _PORT_FIELDS).items():
            setattr(port, name, shared(value))
        port.all_info, port.downs = stored["info"], tuple(stored["downs"])
        port.authority, shut = stored["standing"], Span(*stored["shut"])
        port.shut = NO_SPAN if shut == NO_SPAN else shut
        for address in stored["addresses"]:
            fabric.ports.add_address(port, address)
    rows = [port.row for port in device.ports]
    for name, array in fabric.table.arrays().items():
        if name in record["table"]:
            array[rows] = record["table"][name]
    return device


def _stored_key(key: str) -> str:
    """Escape a device's key. Unlike `storable`, this never gives two devices one key."""
    return json.dumps(key)[1:-1]


class DeviceCheckpoints:
    """Stores each device whenever it changes."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._outlines: dict[str, Any] = {}  # of those that are stored

    def restore(self, connection: sa.Connection) -> None:
        fabric = self._fabric
        own = sa.select(devices.c.data).filter_by(fabric=storable(fabric.name))
        records = (unpack(data, arrays=False) for data in connection.scalars(own).all())
        _restore_devices(fabric, records)
        self._outlines = self._outline_all()

    def _outline_all(self) -> dict[str, Any]:
        fabric = self._fabric
        known = fabric.ports.devices.items()
        return {keys[0]: _outline(fabric, device) for device, keys in known}

    def drain(self, changed: set[Port]) -> Step | None:
        fabric, before = self._fabric, self._outlines
        self._outlines, owners = self._outline_all(), {port.device for port in changed}
        # A source may report a port under another device's name.
        owners.update(feed.source.device for port in changed for feed in port.feeds)
        # Packed at once, as the records of a fleet that has just appeared would be very large.
        records = {
            key: pack(_device_record(fabric, device), plain)
            for device, (key, *_) in fabric.ports.devices.items()
            if device in owners or self._outlines[key] != before.get(key)
        }
        gone = [{"gone": _stored_key(key)} for key in before.keys() - self._outlines.keys()]
        name = storable(fabric.name)

        def write(connection: sa.Connection) -> None:
            if gone:
                one = devices.delete().filter_by(fabric=name, key=sa.bindparam("gone"))
                connection.execute(one, gone)
            rows = [{"fabric": name, "key": _stored_key(k), "data": v} for k, v in records.items()]
            upsert(connection, devices, rows)

        return write if records or gone else None
