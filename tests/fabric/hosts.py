"""Readings of hosts and their adapters, and a hub's history of them, for the tests of identity."""

from collections import Counter

import msgspec

from fabricmon.model.reading import Peer, Sender
from tests.support.watch import port, reading

CONFINED = Sender(stream="a" * 16, confined=True)


def guid(card):
    return f"0xa088c203{card:08x}"


def nic(card, name="mlx5_0/1", **fields):
    """Card 0 has no GUID."""
    return port(name, guid=guid(card) if card else None, **{"crc_errors": 0} | fields)


def host(time, name, *nics, boot="a", source="rdma", **fields):
    return reading(time, *nics, device=name, boot_id=boot, source=source, kind="host", **fields)


def swept(time, name, *nics):
    """A host as a sweep of the InfiniBand fabric sees it."""
    return reading(time, *nics, device=name, source="ib_fabric", kind="host", rank=1)


def leaf(time, *ends, source="ib_fabric"):
    """Each end is the name and card of the host on the next port, or None where it is down."""
    ports = [
        port(str(n), peer=Peer(device=end[0], port="mlx5_0/1", kind="host", guid=guid(end[1])))
        if end
        else port(str(n), "down")
        for n, end in enumerate(ends, 1)
    ]
    return reading(time, *ports, port("spare"), device="leaf", source=source)


def confined(each, sender=CONFINED):
    return msgspec.structs.replace(each, sender=sender)


def device_names(fabric):
    return sorted(device.name for device in fabric.ports.devices if device.ports)


async def error_rows(rig):
    return (await rig.get("/api/v1/reports/errors", to="2026-02-01T00:00:00Z"))["rows"]


async def counted(rig, signal="crc_errors"):
    """What the report of errors has for each device."""
    totals = Counter()
    for row in await error_rows(rig):
        totals[row["device"]] += row["errors"].get(signal, 0)
    return dict(+totals)


async def events(rig, kind):
    rows = (await rig.get("/api/v1/reports/events", to="2026-02-01T00:00:00Z"))["rows"]
    return [row for row in rows if row["kind"] == kind]
