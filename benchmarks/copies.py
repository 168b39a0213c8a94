"""Agents that repeat a simulated host's readings under other names.

One core cannot simulate and encode 12,500 real-width hosts every 10 s. So a reading is encoded
once, and each copy sends those changes against its own key. The hub gets what real agents send.
"""

from collections import defaultdict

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
                sender._changes.add(sender.spool.last, [_copy(reading, number)])
            else:
                key = sender._changes._keys[reading.source]
                sender._changes._records[sender.spool.last] = [difference._replace(key=key)]
            outbox.add([])  # wakes its sender


def _copy(reading: Reading, number: int) -> Reading:
    ports = [_copy_port(port, number) for port in reading.ports]
    return replace(reading, device=copy_name(reading.device, number), ports=ports)


def _copy_port(port: PortReading, number: int) -> PortReading:
    def mac(original: str | None) -> str | None:
        return original and f"{4 * number + 2:02x}{original[2:]}"

    peer, info = port.peer, port.info
    if serial := info.get("module_serial"):
        info = info | {"module_serial": copy_name(serial, number)}
    return replace(
        port,
        mac=mac(port.mac),
        guid=port.guid and f"0x{number:02x}{port.guid[4:]}",
        peer=peer and replace(peer, device=copy_name(peer.device, number), mac=mac(peer.mac)),
        info=info,
    )
