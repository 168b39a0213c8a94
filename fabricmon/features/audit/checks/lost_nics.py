"""Find the NICs that are down or missing, by comparing each host with those built like it.

Hosts are built alike if they list the same slots: PCI addresses, or else the names of their ports.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fabricmon.fabric import words
from fabricmon.fabric.health.causes import advice
from fabricmon.fabric.names import is_no_host_name, natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rail_inference import ENOUGH_HOSTS
from fabricmon.features.audit.checks.base import Outcome
from fabricmon.features.audit.checks.dead_devices import add_dead_devices
from fabricmon.features.audit.subject import Subject
from fabricmon.model.info import is_hidden
from fabricmon.util.name_keys import short_name
from fabricmon.util.text import counted

NEARLY_ALL = 0.75  # a host with this share of another's NICs is not of a smaller build
MANY_NICS = 16  # more than this that wait for the subnet manager are one fault
MAX_BUILDS = 32  # hosts are compared with this many of the most common builds


@dataclass
class _Build:
    slots: frozenset[str]
    hosts: dict[Device, dict[str, Port]] = field(default_factory=dict)
    series: set[str] = field(default_factory=set)  # of its hosts' names


def slot_of(port: Port) -> str:
    if port.name.startswith("0x"):  # a dump names an adapter with no description by its GUID
        return f"adapter {port.device.ports.index(port)}"
    address = port.info.get("pci_address")
    return f"{address}/{port.name.partition('/')[2]}" if address else port.name


def add_lost_nics(subject: Subject, outcome: Outcome) -> None:
    builds = _builds(subject)
    dead: list[Port] = []
    doubtful: list[Port] = []
    flagged = {(finding.device, finding.port) for finding in outcome.findings}
    for build in builds:
        for port, is_sure in _inactive(subject, build):
            if (port.device.name, port.name) not in flagged:
                (dead if is_sure else doubtful).append(port)
    _add_inactive(subject, add_dead_devices(outcome, dead), outcome)
    outcome.cannot_judge(
        "NICs that are down or shut, and may be unused; list those under `rails.exclude`", doubtful
    )
    outcome.cannot_judge(
        "NICs that a pod has taken; audit again when it has ended",
        [port for port in subject.fabric.ports if is_hidden(port.info)],
    )
    _add_missing(subject, builds, outcome)


def _builds(subject: Subject) -> list[_Build]:
    """Group the hosts by their slots, with the most common build first."""
    builds: dict[frozenset[str], _Build] = {}
    for host in (device for device in subject.fabric.ports.devices if device.kind == "host"):
        nics = {
            slot_of(port): port
            for port in host.ports
            if (port.state or port.peer)
            and "role" not in port.info
            and not is_hidden(port.info)
            and not subject.rail_settings.excludes(port)
        }
        if slots := frozenset(nics):
            build = builds.setdefault(slots, _Build(slots))
            build.hosts[host] = nics
            build.series.add(_series(host))
    return sorted(builds.values(), key=lambda build: -len(build.hosts))


def _series(host: Device) -> str:
    """Return what `gpu-001` and `gpu-017` have in common. A factory name is in no series."""
    return host.name if is_no_host_name(host.name) else re.sub(r"\d+", "#", short_name(host.name))


def _state(port: Port) -> str:
    """Return the worst state that either end of the link reports."""
    states = {end.state for end in port.ends}
    return next((state for state in ("admin_down", "down", "init") if state in states), "up")


def _inactive(subject: Subject, build: _Build) -> Iterator[tuple[Port, bool]]:
    """Yield each NIC that is not up, unless it is clearly unused, and whether it should be up."""
    hosts = len(build.hosts)
    up = Counter(s for nics in build.hosts.values() for s, p in nics.items() if _state(p) == "up")
    for nics in build.hosts.values():
        working = [port for port in nics.values() if _state(port) == "up"]
        for slot, port in nics.items():
            if (state := _state(port)) == "up":
                continue
            was_linked = port.peer or subject.fabric.table.seen_up[port.row] or state == "init"
            usually_up = up[slot] and (2 * up[slot] >= hosts - 1 or not working)
            if was_linked or usually_up or not up:
                # Somebody has shut a link that worked, which may be on purpose.
                yield port, not (was_linked and state == "admin_down")
                continue
            # Too few hosts show that it is in use, so go by how many such NICs a host can have.
            alike = sum(_hardware(other) == _hardware(port) for other in working)
            fitted = sum(_hardware(other) == _hardware(port) for other in nics.values())
            if alike and not _is_power_of_two(alike):
                yield port, _is_power_of_two(fitted)
            elif up[slot] or (alike and hosts < ENOUGH_HOSTS):
                yield port, False


def _hardware(port: Port) -> tuple[str | None, str | None]:
    return port.link_layer, port.info.get("model")


def _is_power_of_two(nics: int) -> bool:
    """Return whether a host could be meant to have this many NICs."""
    return nics > 0 and nics & (nics - 1) == 0


def _add_inactive(subject: Subject, ports: Sequence[Port], outcome: Outcome) -> None:
    waiting = [port for port in ports if _state(port) == "init"]
    none_active = not any(_state(p) == "up" for p in subject.links if p.link_layer != "ethernet")
    if len(waiting) > (1 if none_active else MANY_NICS):
        outcome.add(
            "fail",
            None,
            f"{len(waiting):,} NICs have a link, but are not active: {words.some(waiting)}",
            expected="up",
            actual="init",
            fix="Start the subnet manager." if none_active else "Read the subnet manager's log.",
        )
        ports = [port for port in ports if _state(port) != "init"]
    down = Counter(slot_of(port) for port in ports if _state(port) == "down" and not port.peer)
    for port in ports:
        reseat = f"Check that the cable is seated at {words.both_ends(port)}."
        what, fix = {
            "admin_down": ("is disabled", f"Enable it. {reseat}"),
            "down": ("is down", _switch_first(down[slot_of(port)]) + advice(port, reseat)),
            "init": ("has a link, but is not active", "Read the subnet manager's log for it."),
        }[_state(port)]
        outcome.add("fail", port, f"{port} {what}", expected="up", actual=_state(port), fix=fix)


def _switch_first(hosts: int) -> str:
    many = hosts >= ENOUGH_HOSTS
    return f"{hosts:,} hosts have lost this same NIC, so check their switch first. " * many


def _add_missing(subject: Subject, builds: list[_Build], outcome: Outcome) -> None:
    """Find hosts with fewer NICs than their like. A dump does not list a NIC that has no link."""
    # In a dump, an adapter that nobody has named is a host of its own, and may be the missing one.
    unnamed = any(is_no_host_name(host.name) for build in builds for host in build.hosts)
    for build in builds:
        for host in build.hosts:
            whole = next(
                (each for each in builds[:MAX_BUILDS] if _is_short_of(host, build, each)), None
            )
            if whole is None or any(is_hidden(port.info) for port in host.ports):
                continue
            have, should = len(build.slots), len(whole.slots)
            listed = host.observed and not (unnamed and any(port.peer for port in host.ports))
            near = should - have == 1 or have >= NEARLY_ALL * should
            is_sure = listed and near and len(build.hosts) < len(whole.hosts)
            outcome.add(
                "fail" if is_sure else "warn",
                host,
                f"{host.name} has {counted(have, 'NIC')}, where comparable hosts have {should}"
                + _lacking(build, whole),
                expected=counted(should, "NIC"),
                actual=counted(have, "NIC"),
                fix=_switch_first(len(build.hosts) * any(port.peer for port in host.ports))
                + "Check with lspci and dmesg that the NIC is there, and then its link mode and "
                f"cable. If the host is built so, add `{host.name}:*` to `rails.exclude`.",
            )


def _is_short_of(host: Device, own: _Build, whole: _Build) -> bool:
    """Return whether the host is of that larger build, and not of a smaller one by design."""
    have, should = len(own.slots), len(whole.slots)
    if have >= should:
        return False
    is_part, same_series = own.slots < whole.slots, _series(host) in whole.series
    # Where the larger build is no clear majority, one NIC must be lacking from a whole set.
    if len(whole.hosts) < max(len(own.hosts), ENOUGH_HOSTS):
        return is_part and same_series and should - have == 1 and _is_power_of_two(should)
    if is_part and have >= NEARLY_ALL * should:
        return True
    # A NIC that fails to start renumbers those after it, so only the host's name is left to go by.
    return same_series and (len(own.hosts) < ENOUGH_HOSTS or (is_part and should - have == 1))


def _lacking(own: _Build, whole: _Build) -> str:
    nics = next(iter(whole.hosts.values()))
    names = sorted((nics[slot].name for slot in whole.slots - own.slots), key=natural_order)
    is_known = own.slots < whole.slots and not names[0].startswith("0x")
    return f"; it lacks {words.some(names, most=8)}" if is_known else ""
