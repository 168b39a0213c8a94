"""Monitors the interfaces of RDMA ports, or any others, and reports what it cannot read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import Field

from fabricmon.model.collector import Collection, CollectorError, Context, Note
from fabricmon.model.reading import Peer, PortReading, PortState
from fabricmon.model.settings import Seconds
from fabricmon.util.selector import Selector
from fabricmon.util.tools import ToolError, find_tool
from fabricmon_collectors.ethtool import selection
from fabricmon_collectors.ethtool.interface import InterfaceReader
from fabricmon_collectors.ethtool.links import ETHERNET, DownTimes, LinkEvents, Netdev, list_links
from fabricmon_collectors.ethtool.lldp import read_neighbours
from fabricmon_collectors.ethtool.selection import NetdevPort, RdmaPort
from fabricmon_collectors.ethtool.stats import DRIVERS
from fabricmon_collectors.host.adapters import Scan
from fabricmon_collectors.host.collector import (
    HostCollector,
    HostSettings,
    Patterns,
    is_due,
    record_failures,
)
from fabricmon_collectors.host.watchdog import HungError
from fabricmon_collectors.site_counters import SiteCounters, site_notes

# This outranks `rdma`, because these counters also include traffic and errors that are not RDMA.
RANK = 1

_LLDP_FIX = (
    "Run lldpd, and add fabricmon's user to the group of its socket (_lldpd or lldpd). On Debian "
    "and Ubuntu, add it to adm too, as deploy/systemd/lldp.conf does. With Helm, set agent.lldp. "
    "Or set collectors.ethtool.lldp to false."
)
_NO_LLDP = Note(
    "info",
    "lldpctl is not installed, or this user may not run it, so each link's switch port is unknown",
    _LLDP_FIX,
)

# Each row has a test of a port and its driver, the problem, and the fix.
_LIMITATIONS: tuple[tuple[Callable[[PortReading, str], bool], str, str], ...] = (
    (
        lambda port, driver: driver not in DRIVERS,
        f"no PFC counters: they are read only from {', '.join(DRIVERS)}",
        "If it carries RoCE, watch the switch's end of the link with the snmp or gnmi collector.",
    ),
    (
        lambda port, driver: port.info.get("pfc_priorities") == "none",
        "PFC is off on every priority",
        "If this fabric is meant to be lossless, turn it on with `dcb pfc set`.",
    ),
    (
        lambda port, driver: "pfc_rx_frames" in port.values and "pfc_rx_seconds" not in port.values,
        "the driver counts pause frames but not time paused, so a pause storm cannot be proved",
        "Watch the switch's end of the link with the snmp or gnmi collector.",
    ),
    (
        lambda port, driver: driver in DRIVERS and "pfc_priorities" not in port.info,
        "the driver does not give its PFC settings, so they cannot be audited",
        "Use a kernel with CONFIG_DCB and the driver's DCB option. A virtual machine has none.",
    ),
)


class EthtoolSettings(HostSettings):
    interfaces: Patterns | None = None
    """Shell patterns such as `ens*`. The default is the RDMA ports, or else the physical NICs."""
    info_interval: Seconds = 60.0
    """Time between reads of what changes rarely: PFC, DSCP, FEC and the LLDP neighbour."""
    lldp: bool = True
    """Ask `lldpctl`, if it is installed, for the peer of each link."""
    lldp_socket: Path | None = None
    """lldpd's control socket, where it is not in the usual place."""
    counters: SiteCounters = Field(default_factory=dict)
    """Further counters of `ethtool -S`, each with the signal that it counts."""


@dataclass
class _Watched:
    interface: InterfaceReader
    down_times: DownTimes
    state: PortState
    peer: Peer | None = None


class EthtoolCollector(HostCollector[EthtoolSettings]):
    settings_model = EthtoolSettings

    def __init__(self, settings: EthtoolSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._net_class = context.sysfs_root / "class/net"
        self._events: LinkEvents | None = None
        self._watched: dict[int, _Watched] = {}  # by the kernel's index
        self._rdma_ports: dict[str, dict[str, RdmaPort]] = {}  # by device, then by netdev
        self._chosen_from: object = None
        self._chosen_at: float | None = None
        self._choice_failures: dict[str, Exception] = {}
        self._lldp_at: float | None = None
        self._lldp_problem: Note | None = None
        self._latest: list[tuple[PortReading, str]] = []

    async def collect(self) -> Collection:
        self._latest = []
        if self.settings.interfaces is None and not self._net_class.is_dir():
            return Collection()  # a capture that holds only RDMA devices
        links = await self._list_links()
        if await self._prepare(links):
            links = await self._list_links()  # that took time, so read fresh counters
        present = {
            each.interface.nic.name: (each, links[index])
            for index, each in self._watched.items()
            if index in links
        }
        reads = await self.watchdog.run(
            {name: partial(each.interface.read, link) for name, (each, link) in present.items()}
        )
        collection = Collection(notes=self._setup_notes())
        record_failures(collection, self._choice_failures | reads.failures)
        for name, sample in reads.by_device.items():
            watched, link = present[name]
            self._complete(sample.port, watched, link)
            self._latest.append((sample.port, watched.interface.driver))
            collection.targets[name] = True
            collection.errors += len(sample.errors)
            collection.notes += [
                Note("warning", f"{link.name}: cannot read {error}") for error in sample.errors
            ]
        if ports := [port for port, _ in self._latest if port.state or port.values]:
            collection.readings.append(self.reading("ethtool", RANK, reads.time, ports))
            site = {each.port.name: each.site_values for each in reads.by_device.values()}
            collection.readings += self.site_readings(
                "ethtool", self.settings.counters, reads.time, site
            )
        return collection

    async def examine(self) -> list[Note]:
        ports = self._latest
        installed = find_tool("lldpctl") is not None
        wanted = self.settings.lldp and any(port.link_layer for port, _ in ports)
        found = list(_doctor_notes(ports, wanted and installed and not self._lldp_problem))
        layouts = (each.interface.site for each in self._watched.values())
        found += site_notes(self.settings.counters, layouts)
        return [*found, _NO_LLDP] if wanted and not installed else found

    async def close(self) -> None:
        await super().close()
        if self._events:
            self._events.close()
            self._events = None

    async def _list_links(self) -> dict[int, Netdev]:
        try:
            self._events = self._events or LinkEvents(self._on_change)
            reads = await self.watchdog.run({"netlink": list_links})
            if reads.failures:
                raise reads.failures["netlink"]
        except (OSError, HungError) as error:
            raise CollectorError(
                f"cannot list the network interfaces: {error}",
                "Allow AF_NETLINK sockets, and look in `dmesg` for a driver that is stuck.",
            ) from None
        self._events.receive()
        return {link.index: link for link in reads.by_device["netlink"]}

    async def _prepare(self, links: dict[int, Netdev]) -> bool:
        """Do the slow work that is due, and return whether there was any."""
        now, period = self.context.clock(), self.settings.info_interval
        scan = await self.finder.scan()
        seen = ([(each.index, each.name, each.bond) for each in links.values()], scan.adapters)
        choose = seen != self._chosen_from or is_due(self._chosen_at, now, period)
        if choose or self._choice_failures:
            await self._choose(links, scan)
            self._chosen_from, self._chosen_at = seen, now
        due = {
            each.interface.nic.name: partial(each.interface.refresh, links[index])
            for index, each in self._watched.items()
            if is_due(each.interface.refreshed_at, now, period) or each.state != links[index].state
        }
        await self.watchdog.run(due)
        ask_lldp = is_due(self._lldp_at, now, period)
        if ask_lldp:
            self._lldp_at = now
            await self._find_peers(links)
        return choose or bool(due) or ask_lldp

    async def _choose(self, links: dict[int, Netdev], scan: Scan) -> None:
        reads = await self.watchdog.run(
            {name: partial(selection.ports_by_netdev, each) for name, each in scan.adapters.items()}
        )
        self._choice_failures = scan.failures | reads.failures
        # Keep the ports of a device that does not answer, or they would be renamed.
        self._rdma_ports = {
            name: reads.by_device.get(name, self._rdma_ports.get(name, {}))
            for name in scan.adapters
        }
        by_netdev = {
            netdev: port
            for ports in reversed(self._rdma_ports.values())
            for netdev, port in ports.items()
        }
        root = self.context.sysfs_root
        described = selection.describe(list(links.values()), by_netdev, root)
        nics = selection.select(described, self.settings.interfaces, not scan.empty, root)
        self._watched = {
            nic.index: self._watch(nic, links[nic.index])
            for nic in selection.without(nics, self.settings.exclude)
        }

    def _watch(self, nic: NetdevPort, link: Netdev) -> _Watched:
        watched = self._watched.get(nic.index)
        if watched and watched.interface.nic == nic:
            return watched
        reader = InterfaceReader(nic, self.context, self.settings.counters)
        return _Watched(reader, DownTimes(link), link.state)

    async def _find_peers(self, links: dict[int, Netdev]) -> None:
        self._lldp_problem = None
        cabled = [
            each for index, each in self._watched.items() if links[index].hardware == ETHERNET
        ]
        if not (self.settings.lldp and cabled and find_tool("lldpctl")):
            return
        try:
            peers = await read_neighbours(self.settings.lldp_socket, self.settings.timeout)
        except ToolError as error:
            peers, self._lldp_problem = {}, Note("info", str(error), _LLDP_FIX)
        for each in cabled:
            each.peer = peers.get(each.interface.nic.interface)

    def _setup_notes(self) -> list[Note]:
        found = [self._lldp_problem] if self._lldp_problem else []
        watched = [each.interface.nic.interface for each in self._watched.values()]
        return found + [
            Note("warning", f"No interface matches {pattern}", "`ip link` lists their names.")
            for pattern in self.settings.interfaces or ()
            if not Selector(pattern, shell=True).matches(*watched)
        ]

    def _complete(self, port: PortReading, watched: _Watched, link: Netdev) -> None:
        times = watched.down_times.take(link)
        if times or link.state != "up":
            watched.peer = None  # the cable may have been moved
        if times:
            watched.interface.refreshed_at = None
        watched.state = link.state
        port.peer = watched.peer
        if "link_downs" in port.values:
            port.down_times = times

    def _on_change(self, link: Netdev) -> None:
        watched = self._watched.get(link.index)
        if watched is None or link.hardware != ETHERNET:
            return
        now = self.context.clock()
        watched.down_times.announce(link, now)
        # Report `ip link set down` at once. If it is undone before the next reading, that reading
        # would show an unexplained link down.
        if link.state == "admin_down" and watched.state != "admin_down":
            port = PortReading(name=watched.interface.nic.name, state="admin_down")
            self.context.emit([self.reading("ethtool", RANK, now, [port])])
        if link.state != watched.state:
            watched.state, watched.interface.refreshed_at = link.state, None


def _doctor_notes(ports: Sequence[tuple[PortReading, str]], lldp_works: bool) -> Iterator[Note]:
    """Tell `doctor` which interfaces were found, and what cannot be monitored on them."""
    if not ports:
        yield Note(
            "info",
            "No Ethernet interface is watched",
            "Name some in collectors.ethtool.interfaces. In a container, use the host's network.",
        )
        return
    names = ", ".join(f"{_name(port)} ({driver or 'no driver'})" for port, driver in ports)
    yield Note("ok", f"Interfaces: {names}")
    cabled = [
        (port, driver) for port, driver in ports if port.state == "up" and "role" not in port.info
    ]
    for applies, problem, fix in _LIMITATIONS:
        if found := [_name(port) for port, driver in cabled if applies(port, driver)]:
            yield Note("info", f"{', '.join(found)}: {problem}", fix)
    if lldp_works and (alone := [_name(port) for port, _ in cabled if not port.peer]):
        yield Note(
            "info",
            f"{', '.join(alone)}: no LLDP neighbour",
            "Turn LLDP on at the switch, and off in the NIC's firmware, which hides the frames.",
        )


def _name(port: PortReading) -> str:
    return f"{port.aliases[0]} as {port.name}" if port.aliases else port.name
