"""Decide which port is at the other end of a cable."""

from fabricmon.fabric.identify.addresses import (
    find_holder,
    has_moved,
    has_other_address,
    set_addresses,
)
from fabricmon.fabric.names import address_keys, is_anonymous, looks_like_a_nic
from fabricmon.fabric.ports import DOWN_STATES, Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.model.reading import DeviceKind, Peer


def join_peer(fabric: Fabric, port: Port, peer: Peer, time: float) -> bool:
    """Link the port to the neighbour that it names. Return whether that is another device now."""
    known = port.peer
    if known and port.state in DOWN_STATES:
        return False  # a neighbour table outlives its link
    if port.info.get("role") == "virtual":
        return False  # it hears the neighbour of its physical function
    far = find_peer(fabric, port, peer, time)
    if far is port:
        return False
    port.names_peer = True
    if far and not far.observed and not port.device.confined:
        set_addresses(fabric, far, _addresses(peer), time)
    if known and far is known:
        return False
    if known and not (far and far.observed) and _has_another_name(fabric, known, peer, time):
        return False
    if far is None and len(fabric.ports) >= fabric.max_ports:
        fabric.refused["too_many_ports"] += 1
        return False
    far = far or _add_peer(fabric, port, peer, time)
    if far.peer and not far.peer.observed and far.peer.device is port.device:
        fabric.drop(far.peer, time, survivor=port)  # the far end's name for this very port
    if not far.device.observed and not port.device.confined and guess_kind(port, peer) == "host":
        _correct_kind(fabric, far.device, peer.device)
    moved = known is not None and known.device is not far.device
    if port.peer is not far:
        for vacated in filter(None, (port.peer, far.peer)):
            _mark_spare(fabric, vacated)
            _forget_received_light(fabric, vacated)
        fabric.connect(port, far)
        fabric.record("recabled", port, time, peer=far.id)
    return moved


def _correct_kind(fabric: Fabric, host: Device, name: str) -> None:
    """Take back what confined agents have said of a device that has proved to be a host."""
    if host.kind == "switch" and any(p.peer and p.peer.device.confined for p in host.ports):
        host.kind = "host"
        host.name = name if fabric.ports.find_device(name) is host else host.name
        for port in host.ports:
            fabric.table.on_host[port.row] = True
        unlink_confined_neighbours(fabric, host)


def unlink_confined_neighbours(fabric: Fabric, host: Device) -> None:
    """Undo the links to a host that only confined agents have reported."""
    for far in [port.peer for port in host.ports if port.peer and port.peer.device.confined]:
        fabric.identify_again(far)
        unlink_from_host(fabric, far)


def unlink_from_host(fabric: Fabric, port: Port) -> None:
    """Undo the port's link if it leads to another host that does not confirm it."""
    far = port.peer
    if far and far.device.kind == "host" and far.device is not port.device and not far.names_peer:
        fabric.connect(port, None)


def _mark_spare(fabric: Fabric, port: Port) -> None:
    """Make a dark switch port a spare again, as its cable is now up elsewhere.

    A NIC is left as it is, because it still lacks a link.
    """
    if port.device.kind == "switch" and port.state in DOWN_STATES:
        fabric.table.seen_up[port.row] = False


def _forget_received_light(fabric: Fabric, port: Port) -> None:
    """Forget the usual light at both ends of a former link, as it will come from other lasers."""
    if any(fabric.table.training_until[end.row] > NEVER for end in port.ends):
        for column, gauge in fabric.gauges.items():
            for end in port.ends if column.name == "optic_rx_dbm" else ():
                gauge.start_afresh(end.row)


def _has_another_name(fabric: Fabric, known: Port, peer: Peer, time: float) -> bool:
    """Return whether the far end gives its neighbours another name than it has here."""
    device = known.device
    if device.confined and not is_anonymous(peer.device):
        # A confined agent's word does not make it the device that its neighbour names.
        return fabric.ports.find_device(peer.device) is device and confirms(fabric, known, time)
    return confirms(fabric, known, time)


def confirms(fabric: Fabric, port: Port, time: float) -> bool:
    """Return whether the port is up, and has lately named its peer."""
    heard_lately = time <= fabric.table.fresh_until[port.row] or time <= port.device.heard + 1
    return port.observed and port.names_peer and port.state == "up" and heard_lately


def find_peer(fabric: Fabric, near: Port, peer: Peer, time: float) -> Port | None:
    """Find the known port that `near` means: by GUID, then by name, then by MAC."""
    guid = address_keys(peer.guid, None, peer.port)
    names = (fabric.ports.find_port(peer.device, name) for name in (peer.port, *peer.aliases))
    # Adapters that still have their factory name differ only by GUID.
    named = [
        port
        for port in filter(None, names)
        if not (is_anonymous(peer.device) and has_other_address(port, guid) and not port.observed)
    ]
    by_name = named[0] if named else None
    unchanged = by_name and by_name is near.peer and by_name.observed

    def is_meant(holder: Port) -> bool:
        if unchanged and not is_anonymous(peer.device) and by_name not in holder.device.ports:
            return False  # the name and the cable agree, so it is the card that has changed
        expected = not holder.observed or holder.peer not in (None, near)
        return not has_moved(fabric, holder, peer.device, by_name, time, expected)

    def holders(addresses: list[str]) -> list[Port]:
        found = (find_holder(fabric, address, peer.device, time) for address in addresses)
        return [port for port in found if port and is_meant(port)]

    # A switch may give one MAC for all of its ports.
    by_mac = [port for port in holders(_macs(peer)) if port.observed or not port.peer]
    found = [*holders(guid), *named, *by_mac]
    return next((port for port in found if port.observed), found[0] if found else None)


def _macs(peer: Peer) -> list[str]:
    """Return the keys of the peer's MAC, and of its port name if that is a MAC too."""
    keys = address_keys(None, peer.mac, "")
    return keys + address_keys(None, peer.port, "") if peer.port.count(":") == 5 else keys


def _addresses(peer: Peer) -> list[str]:
    return address_keys(peer.guid, None, peer.port) + _macs(peer)[:1]


def _add_peer(fabric: Fabric, near: Port, peer: Peer, time: float) -> Port:
    ports = fabric.ports
    name = peer.device
    if peer.guid and ports.find_port(name, peer.port):
        name = f"{name} {peer.guid}"
    device = ports.device(name)
    device.kind = device.kind or guess_kind(near, peer)
    far = ports.add_port(device, peer.port)
    far.link_layer = near.link_layer
    ports.add_aliases(device, far, peer.aliases)
    set_addresses(fabric, far, _addresses(peer), time)
    return far


def guess_kind(near: Port, peer: Peer) -> DeviceKind | None:
    """Return the kind of a neighbour that does not report itself."""
    if peer.kind:
        return peer.kind
    if any(looks_like_a_nic(name) for name in (peer.port, *peer.aliases)):
        return "host"
    return "switch" if near.device.kind == "host" else None
