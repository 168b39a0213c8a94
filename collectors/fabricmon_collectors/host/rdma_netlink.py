"""Asks the kernel which network interface each port of an RDMA device has, as `rdma link` does."""

import struct

from fabricmon_collectors.host import netlink

_DEVICE_GET, _PORT_GET = (5 << 10 | command for command in (1, 5))  # client 5 is RDMA_NL_NLDEV
_DEVICE_INDEX, _DEVICE_NAME, _PORT_INDEX, _NETDEV_NAME = 1, 2, 3, 51


def port_netdevs(device: str) -> dict[int, str] | None:
    """Return the interfaces in this namespace by port, or None if the kernel does not answer."""
    try:
        for found in _dump(_DEVICE_GET, b""):
            if netlink.text(found[_DEVICE_NAME]) == device:
                ports = _dump(_PORT_GET, netlink.attribute(_DEVICE_INDEX, found[_DEVICE_INDEX]))
                return {
                    struct.unpack("=I", port[_PORT_INDEX])[0]: netlink.text(port[_NETDEV_NAME])
                    for port in ports
                    if _NETDEV_NAME in port
                }
    except OSError:  # a sandbox forbids the socket, or the device has just left
        pass
    return None


def _dump(command: int, payload: bytes) -> list[dict[int, bytes]]:
    replies = netlink.request(netlink.RDMA, command, payload, netlink.DUMP)
    return [dict(netlink.attributes(reply)) for reply in replies]
