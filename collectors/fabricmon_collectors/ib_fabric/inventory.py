"""Reads what changes rarely or is costly: FEC, partition keys, XmitWait ticks and firmware."""

import struct
from collections.abc import Iterator

from fabricmon.model.collector import CollectorError
from fabricmon.model.reading import PortReading
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.ib_fabric import attributes, counters
from fabricmon_collectors.ib_fabric.channel import WorkerLostError
from fabricmon_collectors.ib_fabric.client import MadClient
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.subnet import Endport, PortRecord
from fabricmon_collectors.ib_fabric.topology import IbNode, guid_text
from fabricmon_collectors.ib_fabric.worker import (
    PERFORMANCE_CLASS,
    SUBNET_CLASS,
    VENDOR_CLASS,
    MadQuery,
)

_MAX_PKEY_BLOCKS = 8

# GeneralInfo is in NVIDIA's vendor class. Its firmware section starts at byte 64, which is where
# the worker's copy of a reply starts.
_FIRMWARE = struct.Struct(">x3s12x16s4x3I")  # short version, board id, long version
GENERAL_INFO: MadQuery = (0x17, 0, 0, _FIRMWARE.size)
_INFINISCALE_3 = 0xB924  # this chip has no long version field


def read_details(endports: list[Endport], client: MadClient) -> list[tuple[IbNode, PortReading]]:
    """Read what is due from the endports that answered by LID. Return the FEC counters."""
    lids = {endport: endport.route for endport in endports if isinstance(endport.route, int)}
    due = {endport: lid for endport, lid in lids.items() if endport.inventory_due}
    _read_pkeys({e: lid for e, lid in due.items() if not e.is_switch}, client)
    _read_ticks({e: lid for e, lid in due.items() if e.is_switch}, client)
    _read_fec_modes({e: lid for e, lid in due.items() if e.features.fec_mode}, client)
    for endport in due:
        endport.inventory_due = False
    return list(_read_fec_counters({e: n for e, n in lids.items() if e.features.fec_mode}, client))


def _active(endport: Endport) -> list[PortRecord]:
    return [record for record in endport.records if record.state == "up"]


def _read_pkeys(adapters: dict[Endport, int], client: MadClient) -> None:
    def blocks(endport: Endport) -> range:
        return range(min(-(-endport.pkey_capacity // attributes.PKEYS_IN_BLOCK), _MAX_PKEY_BLOCKS))

    requests = {e: (n, tuple(map(attributes.pkey_block, blocks(e)))) for e, n in adapters.items()}
    for endport, replies in client.ask(SUBNET_CLASS, requests):
        if replies and all(replies):  # an incomplete table would look like a lost partition
            table = b"".join(filter(None, replies))
            endport.records[0].set_info("pkeys", attributes.decode_pkeys(table))


def _read_ticks(switches: dict[Endport, int], client: MadClient) -> None:
    unanswered = client.unanswered
    replies = client.get(PERFORMANCE_CLASS, counters.SAMPLES_CONTROL, switches)
    client.unanswered = unanswered  # a healthy switch may ignore this query
    for endport, reply in replies.items():
        if bits := counters.wait_tick_bits_per_lane(reply):
            for record in _active(endport):
                if record.port.width:
                    record.set_info("wait_tick_bit_times", str(bits * record.port.width))


def _read_fec_modes(lids: dict[Endport, int], client: MadClient) -> None:
    ports = {endport: _active(endport) for endport in lids}
    requests = {
        e: (lid, tuple(attributes.fec_mode(record.port.number) for record in ports[e]))
        for e, lid in lids.items()
    }
    for endport, replies in client.ask(SUBNET_CLASS, requests):
        for record, reply in zip(ports[endport], replies, strict=True):
            if reply and (mode := attributes.decode_fec_mode(reply)):
                record.set_info("fec", mode)


def _read_fec_counters(
    lids: dict[Endport, int], client: MadClient
) -> Iterator[tuple[IbNode, PortReading]]:
    due = {e: [r for r in e.records if r.fec_due and _counts_fec(e, r)] for e in lids}
    requests = {
        e: (lids[e], tuple(counters.fec_query(record.port.number) for record in records))
        for e, records in due.items()
        if records
    }
    for endport, replies in client.ask(PERFORMANCE_CLASS, requests):
        for record, reply in zip(due[endport], replies, strict=True):
            record.fec_due = False
            port = record.port
            if reply and port.width:
                reed_solomon = record.info["fec"] != "firecode"
                values, full = counters.decode_fec(reply, reed_solomon, port.width, port.speed)
                guid = guid_text(port.guid)
                reading = PortReading(name=port.name, guid=guid, values=values, saturated=full)
                yield port.node, reading


def _counts_fec(endport: Endport, record: PortRecord) -> bool:
    mode = record.info.get("fec")
    if record.state != "up" or mode in (None, "none"):
        return False
    return mode == "firecode" or bool(endport.capabilities and endport.capabilities.reed_solomon)


def decode_firmware(reply: bytes, device_id: int) -> dict[str, str]:
    """Return the board id, and the firmware version in NVIDIA's form: `27.2010.0200`."""
    short, board, *long = _FIRMWARE.unpack(reply)
    major, minor, patch = long if any(long) and device_id != _INFINISCALE_3 else short
    if not (major or minor or patch):
        return {}
    info = {"chip_firmware": f"{major}.{minor}.{patch:04d}"}
    name = board.partition(b"\0")[0].decode("latin-1").strip()
    if name and name.isascii() and name.isprintable():
        info["board_id"] = name
    return info


def read_firmware(
    endports: list[Endport], client: MadClient, settings: IbFabricSettings, now: float
) -> None:
    """Read the firmware of at most `window` switches, so that all timeouts overlap."""
    due = [
        (endport, endport.route)
        for endport in endports
        if endport.is_switch
        and isinstance(endport.route, int)
        and is_due(endport.firmware_asked_at, now, settings.topology_interval)
    ]
    due = sorted(due, key=lambda each: each[0].firmware_asked_at)[: settings.window]
    if not due or client.overdue:
        return
    for endport, _ in due:
        endport.firmware_asked_at = now
    try:
        replies = client.get(VENDOR_CLASS, GENERAL_INFO, dict(due))
    except WorkerLostError:
        raise
    except CollectorError:  # the local port does not allow this class
        return
    for endport, reply in replies.items():
        endport.firmware = decode_firmware(reply, endport.node.device_id)
