"""Lists the kernel's network interfaces, and follows their link events."""

import asyncio
import contextlib
import socket
import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from fabricmon.model.reading import PortState, Values
from fabricmon_collectors.host import netlink

ETHERNET, INFINIBAND = 1, 32

_NEWLINK, _GETLINK = 16, 18
_LINK_GROUP = 1
_IFINFO = struct.Struct("=BxHiII")
_ADDRESS, _NAME, _MTU, _MASTER, _LINKINFO, _STATS64 = 1, 3, 4, 10, 18, 23
_CARRIER_DOWN_COUNT, _PERMANENT_ADDRESS = 48, 54
_KIND, _MEMBER_KIND = 1, 4
_UP, _LOWER_UP = 0x1, 0x10000

# These are positions in `struct rtnl_link_stats64`. Discards use `rx_missed_errors`, because
# `rx_dropped` also counts frames of unknown protocols and so rises on a healthy port.
_TRAFFIC = {"rx_packets": 0, "tx_packets": 1, "rx_bytes": 2, "tx_bytes": 3}
_ERRORS = {"rx_errors": 4, "tx_errors": 5, "tx_discards": 7, "crc_errors": 12, "rx_discards": 15}
_STATS = struct.Struct("=16Q")

_MAX_TIMES = 64  # per reading; this does not limit the count of link downs


@dataclass(frozen=True)
class Netdev:
    index: int
    name: str
    hardware: int  # ETHERNET, INFINIBAND or another ARPHRD number
    state: PortState
    kind: str  # `veth`, `bond`, `vlan`; "" for a NIC
    address: str
    permanent_address: str
    mtu: int | None
    bond: int | None  # the index of the bond that it is a member of
    carrier_downs: int | None
    traffic: Values
    errors: Values

    @property
    def own_mac(self) -> str | None:
        """Return the interface's own MAC. One shared by a bond or VLAN would merge ports."""
        if self.hardware != ETHERNET or self.kind not in ("", "veth"):
            return None
        mac = self.permanent_address if self.bond else self.address
        return mac if mac.strip("0:") else None


def parse_link(body: bytes) -> Netdev:
    _, hardware, index, flags, _ = _IFINFO.unpack_from(body)
    found = dict(netlink.attributes(body, _IFINFO.size))
    details = dict(netlink.attributes(found.get(_LINKINFO, b"")))
    stats = _STATS.unpack_from(found[_STATS64]) if _STATS64 in found else ()
    in_bond = netlink.text(details.get(_MEMBER_KIND, b"")) == "bond"
    return Netdev(
        index=index,
        name=netlink.text(found[_NAME]),
        hardware=hardware,
        state="admin_down" if not flags & _UP else "up" if flags & _LOWER_UP else "down",
        kind=netlink.text(details.get(_KIND, b"")),
        address=found.get(_ADDRESS, b"").hex(":"),
        permanent_address=found.get(_PERMANENT_ADDRESS, b"").hex(":"),
        mtu=netlink.u32(found.get(_MTU)),
        bond=netlink.u32(found.get(_MASTER)) if in_bond else None,
        carrier_downs=netlink.u32(found.get(_CARRIER_DOWN_COUNT)),
        traffic={signal: stats[at] for signal, at in _TRAFFIC.items() if stats},
        errors={signal: stats[at] for signal, at in _ERRORS.items() if stats},
    )


def list_links() -> list[Netdev]:
    def dump() -> list[Netdev]:
        bodies = netlink.request(netlink.ROUTE, _GETLINK, bytes(_IFINFO.size), netlink.DUMP)
        return [parse_link(body) for body in bodies]

    for _ in range(4):  # the list changes often where pods come and go
        with contextlib.suppress(InterruptedError):
            return dump()
    return dump()


class LinkEvents:
    """Calls `on_change` on the event loop whenever the kernel reports a link change."""

    def __init__(self, on_change: Callable[[Netdev], None]) -> None:
        self._on_change = on_change
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink.ROUTE)
        self._socket.setblocking(False)
        self._socket.bind((0, _LINK_GROUP))
        asyncio.get_running_loop().add_reader(self._socket, self.receive)

    def receive(self) -> None:
        # The queue is empty, or it overflowed. An overflow loses event times, but no counts.
        with contextlib.suppress(OSError):
            while data := self._socket.recv(netlink.RECEIVE_BYTES):
                for kind, _, body in netlink.messages(data):
                    if kind == _NEWLINK and body[0] == socket.AF_UNSPEC:  # not a bridge event
                        self._on_change(parse_link(body))

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()


class DownTimes:
    """Holds the time of each link-down event until a reading counts that event."""

    def __init__(self, link: Netdev) -> None:
        self._announced = self._counted = link.carrier_downs or 0
        self._times: deque[tuple[int, float]] = deque(maxlen=_MAX_TIMES)

    def announce(self, link: Netdev, now: float) -> None:
        """Record an event. The kernel sends only one for several downs in quick succession."""
        count = link.carrier_downs or 0
        if count > max(self._announced, self._counted):
            self._announced = count
            self._times.append((count, now))

    def take(self, link: Netdev) -> tuple[float, ...]:
        self._counted = link.carrier_downs or 0
        times = []
        while self._times and self._times[0][0] <= self._counted:
            times.append(self._times.popleft()[1])
        return tuple(times)
