"""Decide which port a source means.

A port stays with its device. An address leads to a port of another device only where that device
is the same machine under another name, such as the factory description that a sweep sees.
"""

from collections import Counter
from functools import cached_property

from fabricmon.fabric.identify.addresses import (
    claimants,
    find_holder,
    has_moved,
    has_other_address,
    set_addresses,
    still_has_adapter,
)
from fabricmon.fabric.identify.confinement import is_confined, refuse
from fabricmon.fabric.names import address_family, address_keys, is_anonymous
from fabricmon.fabric.ports import REMOTE_SOURCES, Device, DeviceSource, Feed, Port
from fabricmon.fabric.state import Fabric
from fabricmon.model.reading import PortReading, Reading
from fabricmon.util.name_keys import port_key

MAX_PORTS_PER_DEVICE = 4096


def authority_of(reading: Reading) -> int:
    """Return how far to trust the reading's names. A device knows its own names best."""
    if reading.source in REMOTE_SOURCES:
        return 0
    return 2 if reading.boot_id else 1


def is_virtual(reported: PortReading) -> bool:
    return reported.info.get("role") == "virtual"


def addresses_of(reported: PortReading) -> list[str]:
    """Return the port's address keys. A virtual function has none: its user sets its address."""
    return [] if is_virtual(reported) else address_keys(reported.guid, reported.mac, reported.name)


class PortFinder:
    """Matches the ports of one reading with the ports that the fabric knows."""

    def __init__(self, fabric: Fabric, source: DeviceSource, reading: Reading) -> None:
        self._fabric, self._source, self._reading = fabric, source, reading

    def identify(self, reported: PortReading) -> Feed | None:
        """Find or add the port, and return the source's feed of it. Return None past a limit."""
        fabric, source, time = self._fabric, self._source, self._reading.time
        if reported.name not in source.feeds and not self._has_room(reported):
            fabric.refuse(self._reading.device, "too_many_ports")
            return None
        device, authority = source.device, authority_of(self._reading)
        addresses = [each for each in addresses_of(reported) if each not in self._shared_addresses]
        found = self._matches(reported, addresses)
        port = min(found, key=_seniority) if found else fabric.ports.add_port(device, reported.name)

        best = max(found, key=lambda each: each.authority, default=port)
        if authority > best.authority or (
            authority == best.authority and _may_rename(port, source)
        ):
            if self._confirms_neighbour(port, reported):
                port.authority = authority
                fabric.layout += 1
            else:
                _rename(fabric, port, device, reported.name, authority)
        elif best.authority > port.authority:
            _rename(fabric, port, best.device, best.name, best.authority)
        for merged in found:
            if merged is not port:
                fabric.drop(merged, time, survivor=port)

        if authority < port.authority and still_has_adapter(fabric, port, time):
            addresses = [each for each in addresses if not has_other_address(port, [each])]
        set_addresses(fabric, port, addresses, time)
        if _reads_another_adapter(port.feed_of(source.name), reported):
            fabric.forget_baselines(port, source.name)
        return fabric.ports.attach(source, port, reported, time)

    def _confirms_neighbour(self, port: Port, reported: PortReading) -> bool:
        """Return whether a port's first report agrees with all that its neighbour has said of it.

        The neighbour then need not be identified again, which spares half of a fabric's ports.
        """
        near, far, claim = self._source.device, port.peer, reported.peer
        if port.observed or not far or not claim or near.confined or far.device.confined:
            return False
        named = self._fabric.ports.find_port
        same_name = port.name == reported.name and named(near.name, port.name) is port
        return port.device is near and same_name and named(claim.device, claim.port) is far

    def _has_room(self, reported: PortReading) -> bool:
        ports, source = self._fabric.ports, self._source
        return len(source.feeds) < MAX_PORTS_PER_DEVICE and bool(
            len(ports) < self._fabric.max_ports
            or ports.find_port(source.device.name, reported.name)
        )

    @cached_property
    def _shared_addresses(self) -> set[str]:
        """The addresses that several ports of this reading have, and that so identify none."""
        ports = self._reading.ports
        uses = Counter(key for p in ports for key in address_keys(p.guid, p.mac, p.name))
        return {address for address, count in uses.items() if count > 1}

    def _matches(self, reported: PortReading, addresses: list[str]) -> list[Port]:
        """Return the known ports that are the reported one. If there are several, they merge."""
        source, device = self._source, self._source.device
        named = device.names.get(port_key(reported.name))
        if named and named.device is not device and (addresses or is_confined(self._reading)):
            named = None
        by_address = [port for each in addresses if (port := self._holder(each, named, reported))]
        if named and named.observed and _is_another_port(named, by_address, addresses, source):
            named = None
        aliased = [
            port
            for port in (device.names.get(port_key(alias)) for alias in reported.aliases)
            if port and port.device is device and not port.feed_of(source.name)
            if not (port.observed and has_other_address(port, addresses))
        ]
        return list(dict.fromkeys(filter(None, [*by_address, named, *aliased])))

    def _holder(self, address: str, named: Port | None, reported: PortReading) -> Port | None:
        """Return the known port that the address identifies as the reported one."""
        fabric, source, reading = self._fabric, self._source, self._reading
        if source.remote:
            holder = find_holder(fabric, address, reading.device, reading.time)
            feed = holder.feed_of(source.name) if holder else None
            expected = feed is not None and feed.source.device is feed.port.device
            if holder and has_moved(fabric, holder, reading.device, named, reading.time, expected):
                return None
            return holder
        if named and address in named.addresses:
            return named
        ports = claimants(fabric, address)
        if own := next((port for port in ports if port.device is source.device), None):
            return own if _is_renumbered(own, named, address, source, reported) else None
        return next((port for port in ports if self._is_same_machine(port, named, address)), None)

    def _is_same_machine(self, holder: Port, named: Port | None, address: str) -> bool:
        """Return whether the holder's device is the one that reports, under another name."""
        other, reading = holder.device, self._reading
        if named and has_other_address(named, [address]):
            last_seen = (feed.time for feed in named.feeds if not feed.source.remote)
            if any(holder.adapter_since <= time for time in last_seen):
                return False  # the two have had different adapters at the same time
        if holder.self_reported:
            if is_confined(reading) or other.confined or reading.source in other.sources:
                return False
            boots = {source.boot_id for source in other.sources.values()} - {None}
            return reading.kind == "switch" or not (reading.boot_id and boots - {reading.boot_id})
        if not holder.observed and holder.peer and holder.peer.device.confined:
            return reading.kind == "switch"  # a confined agent may name a switch, but no host
        if is_anonymous(other.name):
            return True
        if is_confined(reading):
            refuse(
                self._fabric, reading.device, "an address that the fabric knows under another name"
            )
            return False
        return not holder.observed or still_has_adapter(self._fabric, holder, reading.time)


def _is_renumbered(
    holder: Port, named: Port | None, address: str, source: DeviceSource, reported: PortReading
) -> bool:
    """Return whether another port of the same device has only changed its name."""
    slot = reported.info.get("pci_address")
    if slot and named and named.info.get("pci_address") == slot != holder.info.get("pci_address"):
        return False  # the card has moved to this port's slot, and the cable stays with the slot
    feed = holder.feed_of(source.name)
    # The members of a bond share a MAC. Only a restart numbers adapters anew.
    return feed is None or address_family(address) == "guid" or feed.time < source.since


def _is_another_port(
    named: Port, by_address: list[Port], addresses: list[str], source: DeviceSource
) -> bool:
    """Return whether the name has passed to another adapter, as after a restart."""
    holders = [
        port
        for port in by_address
        if port.observed and port is not named
        if port.self_reported or port.device is named.device
    ]
    if source.remote and any(port.device is not named.device for port in holders):
        return True
    # If the source gives a port's address for the first time, no adapter has moved.
    both_reported = named.feed_of(source.name) and any(p.feed_of(source.name) for p in holders)
    return bool(holders and (both_reported or has_other_address(named, addresses)))


def _seniority(port: Port) -> tuple[bool, int]:
    return not port.observed, port.id


def _may_rename(port: Port, source: DeviceSource) -> bool:
    """Return whether the source may change the name that it gave the port.

    It may not change it to the factory name that a host has while it boots.
    """
    loses_name = is_anonymous(source.device.name) and not is_anonymous(port.device.name)
    return port.feed_of(source.name) is not None and not loses_name


def _rename(fabric: Fabric, port: Port, device: Device, name: str, authority: int) -> None:
    was_observed, port.authority = port.observed, authority
    if was_observed and port.device is device and port.name == name:
        return
    former = port.device
    if former is not device:
        fabric.ports.move_port(port, device)
        fabric.drop_if_empty(former)
    port.name = name
    device.names[port_key(name)] = port
    fabric.identify_again(port)  # another source may know it only by its former name
    fabric.layout += 1


def _reads_another_adapter(feed: Feed | None, reported: PortReading) -> bool:
    """Return whether the source has changed the GUID, or else the MAC, that it gives the port."""
    if feed is None:
        return False
    guid, mac, _ = feed.identity
    was, now = address_keys(guid, mac, ""), address_keys(reported.guid, reported.mac, "")
    if not was or not now:
        return False
    return was[0] != now[0] and address_family(was[0]) == address_family(now[0])
