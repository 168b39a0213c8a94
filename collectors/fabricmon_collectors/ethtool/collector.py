"""The `ethtool` collector: the Ethernet side of RDMA ports, or any other interface."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fabricmon.model.collector import Collection, CollectorError, Context, Note
from fabricmon.model.reading import Peer, PortReading, PortState
from fabricmon.model.settings import Seconds
from fabricmon.model.tools import ToolError, find_tool
from fabricmon_collectors.ethtool import notes, selection
from fabricmon_collectors.ethtool.changes import DownTimes
from fabricmon_collectors.ethtool.interface import Interface
from fabricmon_collectors.ethtool.links import ETHERNET, Link, LinkEvents, list_links
from fabricmon_collectors.ethtool.lldp import read_neighbours
from fabricmon_collectors.ethtool.selection import RdmaPort, Target
from fabricmon_collectors.host.adapters import Scan
from fabricmon_collectors.host.collector import (
    HostCollector,
    HostSettings,
    Patterns,
    is_due,
    matches,
    record_failures,
)
from fabricmon_collectors.host.sweeper import HungError

# Above `rdma`: the port's own counters also see traffic and errors that are not RDMA's.
RANK = 1


class EthtoolSettings(HostSettings):
    interfaces: Patterns | None = None
    """Shell patterns such as `ens*`; by default those behind RDMA ports, else the physical NICs."""
    info_interval: Seconds = 60.0
    """Time between reads of what changes rarely: PFC, DSCP, FEC and the LLDP neighbour."""
    lldp: bool = True
    """Ask `lldpctl`, where it is installed, for the far end of each link."""
    lldp_socket: Path | None = None
    """lldpd's control socket, where it is not in the usual place."""


@dataclass
class _Watched:
    interface: Interface
    down_times: DownTimes
    state: PortState
    peer: Peer | None = None


class EthtoolCollector(HostCollector[EthtoolSettings]):
    settings_model = EthtoolSettings

    def __init__(self, settings: EthtoolSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._events: LinkEvents | None = None
        self._watched: dict[int, _Watched] = {}  # by the kernel's index
        self._rdma_ports: dict[str, dict[str, RdmaPort]] = {}  # by device, then by netdev
        self._chosen_from: object = None
        self._chosen_at: float | None = None
        self._choice_failures: dict[str, Exception] = {}
        self._lldp_at: float | None = None
        self._lldp_problem: Note | None = None
        self._latest: list[tuple[PortReading, str]] | None = None

    def excludes_device(self, name: str) -> bool:
        """An excluded device is still looked at, to learn which interfaces to leave out."""
        return False

    async def collect(self) -> Collection:
        self._latest = []
        if (
            self.settings.interfaces is None
            and not (self.context.sysfs_root / "class/net").is_dir()
        ):
            return Collection()  # a capture of RDMA devices alone
        links = await self._list_links()
        if await self._prepare(links):
            links = await self._list_links()  # that took time, and the counters have moved on
        present = {
            each.interface.target.name: (each, links[index])
            for index, each in self._watched.items()
            if index in links
        }
        sweep = await self.sweeper.run(
            {name: partial(each.interface.read, link) for name, (each, link) in present.items()}
        )
        collection = Collection(notes=self._standing_notes())
        record_failures(collection, self._choice_failures | sweep.failures)
        for name, sample in sweep.results.items():
            watched, link = present[name]
            self._complete(sample.port, watched, link)
            self._latest.append((sample.port, watched.interface.driver))
            collection.targets[name] = True
            collection.errors += len(sample.errors)
            collection.notes += [
                Note("warning", f"{link.name}: cannot read {error}") for error in sample.errors
            ]
        if ports := [port for port, _ in self._latest if port.state or port.values]:
            collection.readings.append(self.reading("ethtool", RANK, sweep.time, ports))
        return collection

    async def examine(self) -> list[Note]:
        if self._latest is None:
            await self.collect()
        ports = self._latest or []
        installed = find_tool("lldpctl") is not None
        wanted = self.settings.lldp and any(port.link_layer for port, _ in ports)
        found = list(notes.survey(ports, wanted and installed and not self._lldp_problem))
        return [*found, notes.NO_LLDP] if wanted and not installed else found

    async def close(self) -> None:
        await super().close()
        if self._events:
            self._events.close()
            self._events = None

    async def _list_links(self) -> dict[int, Link]:
        try:
            self._events = self._events or LinkEvents(self._on_change)
            sweep = await self.sweeper.run({"netlink": list_links})
            if sweep.failures:
                raise sweep.failures["netlink"]
        except (OSError, HungError) as error:
            raise CollectorError(
                f"cannot list the network interfaces: {error}",
                "Allow AF_NETLINK sockets, and look in `dmesg` for a driver that is stuck.",
            ) from None
        self._events.receive()
        return {link.index: link for link in sweep.results["netlink"]}

    async def _prepare(self, links: dict[int, Link]) -> bool:
        """Do whatever slow work is due, and say whether there was any."""
        now, period = self.context.clock(), self.settings.info_interval
        scan = await self.finder.scan()
        seen = ([(each.index, each.name, each.bond) for each in links.values()], scan.adapters)
        choose = seen != self._chosen_from or is_due(self._chosen_at, now, period)
        if choose or self._choice_failures:
            await self._choose(links, scan)
            self._chosen_from, self._chosen_at = seen, now
        due = {
            each.interface.target.name: partial(each.interface.refresh, links[index])
            for index, each in self._watched.items()
            if is_due(each.interface.refreshed_at, now, period) or each.state != links[index].state
        }
        await self.sweeper.run(due)
        ask_lldp = is_due(self._lldp_at, now, period)
        if ask_lldp:
            self._lldp_at = now
            await self._find_peers(links)
        return choose or bool(due) or ask_lldp

    async def _choose(self, links: dict[int, Link], scan: Scan) -> None:
        sweep = await self.sweeper.run(
            {name: partial(selection.ports_by_netdev, each) for name, each in scan.adapters.items()}
        )
        self._choice_failures = scan.failures | sweep.failures
        # A device that does not answer keeps its ports, which would otherwise change names.
        self._rdma_ports = {
            name: sweep.results.get(name, self._rdma_ports.get(name, {})) for name in scan.adapters
        }
        by_netdev = {
            netdev: port
            for ports in reversed(self._rdma_ports.values())
            for netdev, port in ports.items()
        }
        described = selection.describe(list(links.values()), by_netdev, self.context.sysfs_root)
        if self.settings.interfaces is not None:
            targets = selection.named(described, self.settings.interfaces)
        elif scan.empty:
            targets = selection.physical(described, self.context.sysfs_root)
        else:
            targets = selection.behind_rdma(described)
        self._watched = {
            target.index: self._watch(target, links[target.index])
            for target in selection.without(targets, self.settings.exclude)
        }

    def _watch(self, target: Target, link: Link) -> _Watched:
        watched = self._watched.get(target.index)
        if watched and watched.interface.target == target:
            return watched
        return _Watched(Interface(target, self.context), DownTimes(link), link.state)

    async def _find_peers(self, links: dict[int, Link]) -> None:
        self._lldp_problem = None
        cabled = [
            each for index, each in self._watched.items() if links[index].hardware == ETHERNET
        ]
        if not (self.settings.lldp and cabled and find_tool("lldpctl")):
            return
        try:
            peers = await read_neighbours(self.settings.lldp_socket, self.settings.timeout)
        except ToolError as error:
            peers, self._lldp_problem = {}, Note("info", str(error), notes.LLDP_FIX)
        for each in cabled:
            each.peer = peers.get(each.interface.target.interface)

    def _standing_notes(self) -> list[Note]:
        found = [self._lldp_problem] if self._lldp_problem else []
        watched = [each.interface.target.interface for each in self._watched.values()]
        return found + [
            Note("warning", f"No interface matches {pattern}", "`ip link` lists their names.")
            for pattern in self.settings.interfaces or ()
            if not any(matches(name, [pattern]) for name in watched)
        ]

    def _complete(self, port: PortReading, watched: _Watched, link: Link) -> None:
        times = watched.down_times.take(link)
        if times or link.state != "up":
            watched.peer = None  # the cable may have been moved
        if times:
            watched.interface.refreshed_at = None
        watched.state = link.state
        port.peer = watched.peer
        if "link_downs" in port.values:
            port.down_times = times

    def _on_change(self, link: Link) -> None:
        watched = self._watched.get(link.index)
        if watched is None or link.hardware != ETHERNET:
            return
        now = self.context.clock()
        watched.down_times.announce(link, now)
        # An operator's `ip link set down` may be undone before the next reading, which would then
        # show a link down with nothing to say that it was meant.
        if link.state == "admin_down" and watched.state != "admin_down":
            port = PortReading(name=watched.interface.target.name, state="admin_down")
            self.context.emit([self.reading("ethtool", RANK, now, [port])])
        if link.state != watched.state:
            watched.state, watched.interface.refreshed_at = link.state, None
