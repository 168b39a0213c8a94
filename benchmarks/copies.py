"""Agents that repeat a simulated host's readings under other names.

One core cannot simulate and encode 12,500 real-width hosts every 10 s. So a reading is encoded
once, and each copy sends those changes against its own key. The hub gets what real agents send.
"""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from fabricmon.fleet.transport.changes import ChangeEncoder
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.wire import pack
from fabricmon.model.reading import PortReading, Reading


def copy_name(device: str, number: int) -> str:
    return f"c{number}-{device}"


class Copies:
    """The copies of one host, numbered from 1."""

    def __init__(self, outboxes: list[SendQueue]) -> None:
        self._outboxes = outboxes
        self._encoder = ChangeEncoder()
        self._digests: dict[str, bytes] = defaultdict(bytes)
        for outbox in outboxes:  # their spools hold the original's records, which must not be sent
            outbox.senders[outbox.home]._hub_takes_changes = True
            outbox._lock.close()  # or the process runs out of descriptors

    def add(self, reading: Reading) -> None:
        [packed], difference = pack([reading]), self._encoder._difference(reading)
        is_key = self._digests[reading.source] != difference.key.digest
        self._digests[reading.source] = difference.key.digest
        for number, outbox in enumerate(self._outboxes, 1):
            sender = outbox.senders[outbox.home]
            sender.spool.append(packed)
            if is_key:
                copy = copy_reading(reading, lambda _, number=number: number)
                sender._changes.add(sender.spool.last, [copy])
            else:
                key = sender._changes._keys[reading.source]
                sender._changes._records[sender.spool.last] = [difference._replace(key=key)]
            outbox.add([])  # wakes its sender


def copy_reading(reading: Reading, number_of: Callable[[str], int | None]) -> Reading:
    """Give each device that has a number another name, and other addresses and serials."""
    ports = [_copy_peer(port, number_of) for port in reading.ports]
    if not (number := number_of(reading.device)):
        return replace(reading, ports=ports)
    ports = [_copy_port(port, number) for port in ports]
    return replace(reading, device=copy_name(reading.device, number), ports=ports)


def _copy_peer(port: PortReading, number_of: Callable[[str], int | None]) -> PortReading:
    if not ((peer := port.peer) and (number := number_of(peer.device))):
        return port
    device, mac = copy_name(peer.device, number), _copy_mac(peer.mac, number)
    return replace(port, peer=replace(peer, device=device, mac=mac))


def _copy_port(port: PortReading, number: int) -> PortReading:
    info = port.info
    if serial := info.get("module_serial"):
        info = info | {"module_serial": copy_name(serial, number)}
    guid = port.guid and f"0x{number:02x}{port.guid[4:]}"
    return replace(port, mac=_copy_mac(port.mac, number), guid=guid, info=info)


def _copy_mac(mac: str | None, number: int) -> str | None:
    return mac and f"{4 * number + 2:02x}{mac[2:]}"
