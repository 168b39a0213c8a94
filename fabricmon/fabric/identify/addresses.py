"""Decide which port has a GUID or MAC address.

An address belongs to an adapter, and a port belongs to its device. So several ports may claim one
address: the port that a card has left and the one that it is in, or those of cloned machines.
"""

from fabricmon.fabric.names import address_family, is_anonymous
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric

MAX_CLAIMANTS = 8  # an address on more ports than this is a placeholder, and identifies none
# A card is changed with the power off. An address that keeps changing is a virtual function's.
MAX_SWAPS_PER_BOOT = 3


def claimants(fabric: Fabric, address: str) -> tuple[Port, ...]:
    """Return the ports that claim the address, or none if it is a placeholder."""
    ports = fabric.ports.by_address.get(address, ())
    return ports if len(ports) <= MAX_CLAIMANTS else ()


def still_has_adapter(fabric: Fabric, port: Port, time: float) -> bool:
    """Return whether the adapter is known to be in this port at this time.

    It is if the port's device still reports it, or if its link has been seen up ever since.
    """
    feeds = [feed for feed in port.feeds if not feed.source.remote] or port.feeds
    if any(time <= feed.time + stale_after(feed.source.interval) for feed in feeds):
        return True
    if not feeds or port.state != "up":
        return False
    table, row = fabric.table, port.row
    unbroken_since = max(table.watched_since[row], table.since[row])
    return bool(unbroken_since <= max(f.time for f in feeds) and time <= table.fresh_until[row])


def find_holder(fabric: Fabric, address: str, device_name: str | None, time: float) -> Port | None:
    """Find the port that a sweep or a neighbour means by an address on the named device.

    A confined agent's claim counts only where nobody has named another device.
    """
    if not (ports := claimants(fabric, address)):
        return None
    named: Device | None = fabric.ports.find_device(device_name) if device_name else None
    if device_name and not is_anonymous(device_name):
        ports = tuple(port for port in ports if port.device is named or not port.device.confined)
    if len(ports) < 2:
        return ports[0] if ports else None

    def likelihood(port: Port) -> tuple[float, ...]:
        if still_has_adapter(fabric, port, time):
            return 1, port.authority, port.device is named, -port.adapter_since
        return 0, port.device is named, port.authority, port.adapter_since

    return max(ports, key=likelihood)


def has_moved(
    fabric: Fabric, holder: Port, device_name: str, named: Port | None, time: float, expected: bool
) -> bool:
    """Return whether an adapter has left `holder` for the device that a third party names.

    Otherwise that is only another name for the holder's device. `named` is the port of that name,
    and `expected` says that the third party would have called the holder by its own name.
    """
    if holder.device is fabric.ports.find_device(device_name) or is_anonymous(device_name):
        return False
    if expected and named and named.observed and named.device is not holder.device:
        return True  # it has known both devices, each by its own name
    in_place = still_has_adapter(fabric, holder, time)
    if holder.self_reported:
        return not in_place and (expected or named is not None)
    if holder.observed and is_anonymous(holder.device.name):
        return False
    return named is not None or (expected and not in_place)


def has_other_address(port: Port, addresses: list[str]) -> bool:
    """Return whether the port has a GUID or MAC that differs from the one among `addresses`."""
    families = set(map(address_family, addresses))
    return any(address_family(a) in families and a not in addresses for a in port.addresses)


def set_addresses(fabric: Fabric, port: Port, addresses: list[str], time: float) -> None:
    """Give the port these addresses in place of its own, and note a change of adapter."""
    replaced: dict[str, tuple[str, str]] = {}
    for address in (each for each in addresses if each not in port.addresses):
        family = address_family(address)
        for old in [each for each in port.addresses if address_family(each) == family]:
            fabric.ports.drop_address(port, old)
            replaced[family] = old.split()[1], address.split()[1]
        for other in claimants(fabric, address):
            fabric.identify_again(other)
        fabric.ports.add_address(port, address)
        if len(port.addresses) == 1 or replaced:
            port.adapter_since = time
    if not replaced:
        return
    fabric.identify_again(port)
    # An administrator may set a MAC, so where there is a GUID, that alone tells the adapter.
    has_guid = any(address_family(address) == "guid" for address in port.addresses)
    was, now = replaced.get("guid" if has_guid else "mac", (None, None))
    if was != now and port.state:
        fabric.forget_baselines(port)  # the new adapter's counters have a past of their own
        if (has_guid or port.device.kind == "host") and port.swaps < MAX_SWAPS_PER_BOOT:
            port.swaps += 1
            fabric.record("part_swap", port, time, part="adapter", was=was, now=now)


def review_shared_addresses(fabric: Fabric, now: float) -> None:
    """Identify the ports of a shared address again, if its likeliest holder has changed."""
    holders = fabric.ports.shared_addresses
    for address, before in holders.items():
        holders[address] = find_holder(fabric, address, None, now)
        if holders[address] is not before:
            for port in claimants(fabric, address):
                fabric.identify_again(port)
