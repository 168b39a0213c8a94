"""Keep a confined agent's claims from touching other devices.

A confined agent may speak only for its own host. The receiver checks the name of each reading.
This module checks the claims inside one: its neighbours, its module serials and the subnet.
`addresses` and `ports` do the same for GUIDs and MACs, and `renames` for a change of name.
"""

import logging
from functools import lru_cache

from msgspec.structs import replace

from fabricmon.fabric.identify.addresses import still_has_adapter
from fabricmon.fabric.identify.peers import confirms, find_peer, guess_kind, unlink_from_host
from fabricmon.fabric.names import is_anonymous
from fabricmon.fabric.ports import DOWN_STATES, Feed, Port
from fabricmon.fabric.state import Fabric
from fabricmon.model.reading import Peer, PortReading, Reading

log = logging.getLogger(__name__)


def is_confined(reading: Reading) -> bool:
    return reading.sender is not None and reading.sender.confined


def refuse(fabric: Fabric, host: str, claim: str) -> None:
    """Count a claim that is ignored, and log the first of its kind from each host."""
    fabric.refused["confined_claim"] += 1
    _log_once(fabric.name, host, claim)


@lru_cache(maxsize=2**16)
def _log_once(fabric: str, host: str, claim: str) -> None:
    log.warning(
        "The agent %r of %r may speak only for its own host; ignoring %s", host, fabric, claim
    )


def without_refused_claims(
    fabric: Fabric, feed: Feed, reported: PortReading, time: float
) -> PortReading:
    """Return a confined agent's report of a port, without the claims that it may not make."""
    port, peer = feed.port, reported.peer
    feed.refused_peer = None
    # While a link is down its far end is remembered, and no claim changes it.
    remembered = port.peer and (reported.state or port.state) in DOWN_STATES
    if peer and not remembered and not _may_link(fabric, port, peer, time):
        refuse(fabric, port.device.name, "a neighbour that is another host, or another's link")
        feed.refused_peer, reported = peer, replace(reported, peer=None)
        if port.names_peer:  # it has left its former neighbour, which another host may now name
            port.names_peer = False
            fabric.observer.changed(port)
        unlink_from_host(fabric, port)
    serial = reported.info.get("module_serial")
    if serial is not None and not _may_have_serial(fabric, port, str(serial).strip(), time):
        refuse(fabric, port.device.name, "a module serial that is in another device")
        info = {key: value for key, value in reported.info.items() if key != "module_serial"}
        reported = replace(reported, info=info)
    return reported


def _may_link(fabric: Fabric, port: Port, peer: Peer, time: float) -> bool:
    far = find_peer(fabric, port, peer, time)
    device = far.device if far else fabric.ports.find_device(peer.device)
    if device is None:
        # A made-up switch must not make a host's short name ambiguous.
        namesakes = fabric.ports.namesakes(peer.device)
        return guess_kind(port, peer) != "host" and all(d.kind != "host" for d in namesakes)
    if device is port.device:
        return True
    if device.kind == "host":
        return far is not None and _names_as_peer(fabric, far, port, time)
    return far is None or far.peer is port or _is_free(fabric, far, port, time)


def _names_as_peer(fabric: Fabric, port: Port, other: Port, time: float) -> bool:
    """Return whether the port says that its neighbour is `other`."""
    if port.peer is other and port.names_peer:
        return True
    claims = filter(None, (feed.refused_peer for feed in port.feeds))
    return any(find_peer(fabric, port, peer, time) is other for peer in claims)


def _is_free(fabric: Fabric, far: Port, near: Port, time: float) -> bool:
    """Return whether no other source contradicts a link from `near` to this switch port."""
    if far.state in DOWN_STATES and time <= fabric.table.fresh_until[far.row]:
        return False
    other = far.peer
    if other is None or other.device is near.device:
        return True
    if not other.observed and is_anonymous(other.device.name):
        return True  # it may be the switch's name for `near`
    return not far.names_peer and not confirms(fabric, other, time)


def _may_have_serial(fabric: Fabric, port: Port, serial: str, time: float) -> bool:
    """Return whether the port may claim a module serial that another device may have too.

    Both ends of a cable report its serial, and so does each leg of a split cable.
    """
    other = fabric.ports.with_serial(serial)
    if other is None or other.device is port.device or not still_has_adapter(fabric, other, time):
        return True
    return port.peer is not None and any(end.device is port.peer.device for end in other.ends)
