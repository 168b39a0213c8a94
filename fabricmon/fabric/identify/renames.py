"""Recognise a device that reports under a new name, and keep it as one device.

A new name is a rename if it has the adapters of a device that has stopped reporting. With only one
card and a restart between, the card may as well have moved to another host. That rename can be
undone: if the former name comes back, it gets back the history from before.
"""

from dataclasses import dataclass

from fabricmon.fabric.identify.addresses import claimants
from fabricmon.fabric.identify.confinement import is_confined, refuse
from fabricmon.fabric.identify.peers import find_peer
from fabricmon.fabric.identify.ports import addresses_of
from fabricmon.fabric.names import is_anonymous
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import (
    REMOTE_SOURCES,
    WATCH_COLUMNS,
    Device,
    DeviceSource,
    FormerName,
    Port,
)
from fabricmon.fabric.state import Admission, Fabric
from fabricmon.model.reading import PortReading, Reading
from fabricmon.util.name_keys import device_key, port_key, short_name
from fabricmon.util.selector import Selector

MAX_FORMER_NAMES = 8
PORTS_ON_A_CARD = 2
FASTEST_CARD_MOVE = 60.0  # seconds, from one host's last reading to another's first
FIRST_ROUND_SECONDS = 120.0  # within which each source of a new name has reported
RANDOM_BOOT_ID_LENGTH = 32  # Linux's is a UUID; a switch's is a small number


@dataclass
class _Candidate:
    """A device that the reading's device may have been."""

    device: Device
    sources: list[DeviceSource]  # those that fall silent if it is renamed
    matched: list[tuple[PortReading, Port]]  # by address
    same_boot: bool
    same_agent: bool

    @property
    def heard(self) -> float:
        return max(source.heard for source in self.sources)


def judge_name(fabric: Fabric, found: Device | None, reading: Reading, now: float) -> Admission:
    """Decide which device the reading's name stands for. `found` is the one that has it now."""
    former = _former_name(found, reading.device) if found else None
    if found and former and not _is_reused(found, former, reading):
        former.heard = max(former.heard, reading.time)
        return "take"
    if former and reading.time <= former.renamed_at:
        return "drop"  # it is from before the rename, and its counts are in later readings
    namesake = found if found and (former or _is_another_host(found, reading)) else None
    device = None if namesake else found
    candidate = _find_candidate(fabric, device, namesake, reading)
    if candidate:
        latest = max(candidate.sources, key=lambda source: source.heard)
        if now < latest.heard + overdue_after(latest.interval):
            return "wait"
    if namesake:
        _give_up_name(fabric, namesake, former, reading.device)
    if candidate:
        _rename(fabric, candidate, device, reading)
    elif namesake:
        _add_device(fabric, former, reading)
    return "take"


def _former_name(device: Device, name: str) -> FormerName | None:
    short = short_name(device_key(name))
    if short == short_name(device_key(device.name)):
        return None
    return next((f for f in device.former_names if short_name(device_key(f.name)) == short), None)


def _is_reused(device: Device, former: FormerName, reading: Reading) -> bool:
    """Return whether a machine has taken the former name. A sweep may just be out of date."""
    if is_confined(reading) or reading.source in former.sources:
        return True
    addresses = {address for port in reading.ports for address in addresses_of(port)}
    own = (address for port in device.ports for address in port.addresses)
    return bool(addresses) and addresses.isdisjoint(own)


def _is_another_host(device: Device, reading: Reading) -> bool:
    """Return whether the reading is from another host with the same short name.

    An agent gives its host one name, so `gpu-1.west` is not the agent that says `gpu-1`.
    """
    if device_key(reading.device) == device_key(device.name):
        return False
    from_agent = is_confined(reading) or (device.confined and reading.boot_id is not None)
    return from_agent and any(o.boot_id or o.stream for o in device.sources.values())


def _find_candidate(
    fabric: Fabric, device: Device | None, namesake: Device | None, reading: Reading
) -> _Candidate | None:
    """Find the one device that has the reading's hardware, and has not reported since."""
    remote, first = reading.source in REMOTE_SOURCES, reading.time
    if remote and (is_anonymous(reading.device) or (device and device.observed)):
        return None
    if device and device.self_reported:
        first = device.first_heard
        if reading.source in device.sources or reading.time - first > FIRST_ROUND_SECONDS:
            return None
    candidates = _candidates(fabric, device, namesake, reading, first)
    if len(candidates) != 1 or (remote and is_anonymous(candidates[0].device.name)):
        return None
    if not _may_speak_for(candidates[0], reading):
        refuse(fabric, reading.device, "the adapters of a host that it does not prove to have been")
        return None
    return candidates[0]


def note_replacement(fabric: Fabric, device: Device, reading: Reading) -> None:
    """Stop expecting readings under a spare's name, now that it has taken this device's name."""
    for spare in _candidates(fabric, device, None, reading, reading.time):
        if _is_certain(spare, reading) and _may_speak_for(spare, reading):
            for source in spare.sources:
                source.regular = False  # until it reports again


def _candidates(
    fabric: Fabric, device: Device | None, namesake: Device | None, reading: Reading, since: float
) -> list[_Candidate]:
    """List the other devices that have the reading's hardware, and were last heard by `since`."""
    remote = reading.source in REMOTE_SOURCES
    matched: dict[Device, list[tuple[PortReading, Port]]] = {}
    for reported in reading.ports:
        for port in {p for address in addresses_of(reported) for p in claimants(fabric, address)}:
            matched.setdefault(port.device, []).append((reported, port))
    agents = map(fabric.ports.find_device, reading.sender.former_hosts if reading.sender else ())
    same_agent = set(filter(None, agents))
    others = {*matched, *same_agent, fabric.ports.by_boot_id.get(reading.boot_id or ""), namesake}
    candidates = []
    for other in filter(None, others - {device}):
        if reading.source not in other.sources or (remote and other.self_reported):
            continue
        boot_id = other.sources[reading.source].boot_id
        sources = [
            source
            for source in other.sources.values()
            if source.name == reading.source or (boot_id and source.boot_id == boot_id)
        ]
        same_boot = boot_id is not None and boot_id == reading.boot_id
        each = _Candidate(other, sources, matched.get(other, []), same_boot, other in same_agent)
        if each.heard <= since and _has_same_hardware(fabric, each, reading, other is namesake):
            candidates.append(each)
    return candidates


def _has_same_hardware(
    fabric: Fabric, candidate: _Candidate, reading: Reading, same_name: bool
) -> bool:
    feeds = candidate.device.sources[reading.source].feeds
    known = sum(bool(feed.port.addresses) for feed in feeds.values())
    reported = sum(bool(addresses_of(port)) for port in reading.ports)
    same_kernel = candidate.same_boot and len(reading.boot_id or "") >= RANDOM_BOOT_ID_LENGTH
    if not known and not reported:
        same_ports = bool(reading.ports) and all(port.name in feeds for port in reading.ports)
        return same_ports and (same_kernel or candidate.same_agent or same_name)
    if same_kernel or candidate.same_agent:
        return 2 * len(candidate.matched) > reported
    if 2 * len(candidate.matched) <= max(known, reported):
        return False
    pairs = candidate.matched
    return _is_certain(candidate, reading) or all(
        _is_same_place(fabric, *pair, reading.time) for pair in pairs
    )


def _is_certain(candidate: _Candidate, reading: Reading) -> bool:
    """Return whether this is surely the same machine, and not only a card that has moved."""
    return (
        candidate.same_boot
        or candidate.same_agent
        or not 0 < len(candidate.matched) <= PORTS_ON_A_CARD
        or reading.time - candidate.heard < FASTEST_CARD_MOVE
    )


def _is_same_place(fabric: Fabric, reported: PortReading, port: Port, time: float) -> bool:
    """Return whether the card is in the same slot and on the same cable, as far as is known."""
    slots = {reported.info.get("pci_address"), port.info.get("pci_address")} - {None}
    if reported.peer and port.peer:
        far = find_peer(fabric, port, reported.peer, time)
        if far is not port.peer and (far or not port.peer.observed):
            return False
    # A switch may already have seen the card on another cable.
    holders = (each for address in port.addresses for each in claimants(fabric, address))
    cables = {each.peer for each in holders if each.peer}
    return len(slots) < 2 and len(cables) < 2


def _may_speak_for(candidate: _Candidate, reading: Reading) -> bool:
    """Return whether the reading's agent may take over the candidate's identity.

    A GUID or boot id proves nothing, as any user can read it. A confined agent needs the
    candidate's spool, or a token that covers the candidate's name.
    """
    sender = reading.sender
    if sender is None or not sender.confined or candidate.same_agent:
        return True
    return Selector(sender.hosts, shell=True).matches(candidate.device.name)


def _rename(fabric: Fabric, candidate: _Candidate, new: Device | None, reading: Reading) -> None:
    device, time = candidate.device, reading.time
    former = FormerName(device.name, time, time, [source.name for source in candidate.sources])
    if not _is_certain(candidate, reading):
        former.ports = [
            (p.name, p.id, _replace_port(fabric, p, time).id) for p in list(device.ports)
        ]
    if new:
        _absorb(fabric, device, new, time)
    device.name = reading.device
    fabric.ports.add_device_name(device, reading.device)
    device.former_names.append(former)
    for oldest in device.former_names[:-MAX_FORMER_NAMES]:
        forget_name(fabric, device, oldest)
    for port in device.ports:
        fabric.identify_again(port)
    fabric.renamed.append((device, former))
    fabric.layout += 1


def _replace_port(fabric: Fabric, old: Port, time: float) -> Port:
    """Merge a port into a new one. Its history keeps the old id, and so can be given back."""
    new = fabric.ports.add_port(old.device, old.name)
    new.authority, new.all_info, new.link_layer = old.authority, old.all_info, old.link_layer
    new.state, new.downs, new.shut, new.adapter_since = old.state, old.downs, old.shut, time
    for name, column in fabric.table.arrays().items():
        if name not in ("id", "peer", *WATCH_COLUMNS):
            column[new.row] = column[old.row]
    fabric.drop(old, time, survivor=new)
    return new


def _absorb(fabric: Fabric, device: Device, new: Device, time: float) -> None:
    """Take over what neighbours, sweeps and other sources have already said of the new name."""
    for name, source in new.sources.items():
        for feed in list(source.feeds.values()):
            fabric.ports.detach(feed)
        if name not in device.sources:
            device.sources[name], source.device = source, device
    for port in list(new.ports):
        same = (p for a in port.addresses for p in claimants(fabric, a) if p.device is device)
        survivor = next(same, None) or device.names.get(port_key(port.name))
        fabric.ports.move_port(port, device)
        device.names.setdefault(port_key(port.name), port)
        if survivor:
            fabric.drop(port, time, survivor=survivor)
    new.sources.clear()
    fabric.drop_if_empty(new)


def former_names(fabric: Fabric) -> list[str]:
    """Return the names that renamed devices had, and that no other machine has taken."""
    return [
        former.name
        for device in fabric.ports.devices
        for former in device.former_names
        if former.name != device.name and fabric.ports.find_device(former.name) is device
    ]


def forget_name(fabric: Fabric, device: Device, former: FormerName) -> None:
    """Stop finding the device by a former name."""
    device.former_names.remove(former)
    short = short_name(device_key(former.name))
    if short != short_name(device_key(device.name)):
        for key in [key for key in fabric.ports.devices[device] if short_name(key) == short]:
            fabric.ports.drop_device_name(device, key)


def _give_up_name(fabric: Fabric, device: Device, former: FormerName | None, name: str) -> None:
    if former:
        forget_name(fabric, device, former)
    elif device_key(name) in fabric.ports.devices[device]:
        fabric.ports.drop_device_name(device, device_key(name))
    for port in device.ports:
        fabric.identify_again(port)


def _add_device(fabric: Fabric, former: FormerName | None, reading: Reading) -> None:
    """Add a machine that has taken a former name. If the rename was uncertain, undo it."""
    device = Device(reading.device)
    fabric.ports.add_device_name(device, reading.device)
    reported = {port_key(port.name) for port in reading.ports}
    for name, old_id, _ in former.ports if former else ():
        port = fabric.ports.add_port(device, name) if port_key(name) in reported else None
        fabric.observer.reassigned(old_id, port)
