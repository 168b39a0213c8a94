"""Monitors every subnet that this host is attached to, and describes them for `doctor`."""

import asyncio

from fabricmon.model.collector import Collection, Collector, CollectorError, Context, Note
from fabricmon.util.tools import find_tool
from fabricmon_collectors.ib_fabric.channel import Channel
from fabricmon_collectors.ib_fabric.client import MadClient
from fabricmon_collectors.ib_fabric.local_ports import LocalPorts, ProbedPort
from fabricmon_collectors.ib_fabric.monitor import SubnetMonitor
from fabricmon_collectors.ib_fabric.naming import is_factory_name, name_nodes, read_name_map
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.subnet import Endport, KnownSubnet
from fabricmon_collectors.ib_fabric.topology import IbNode, Topology
from fabricmon_collectors.optics.mlxlink import find_mlxlink

SWEEP_SECONDS = 25.0  # for all subnets together, or the interval if that is longer
FIRST_DISCOVERY_SECONDS = 25.0  # the first collection waits this long for a discovery


class IbFabricCollector(Collector[IbFabricSettings]):
    settings_model = IbFabricSettings

    def __init__(self, settings: IbFabricSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.monitors: list[SubnetMonitor] = []
        self._pending: SubnetMonitor | None = None  # its first discovery is still running
        self._channel = Channel()
        self._local = LocalPorts(self._channel, settings)
        self._naming_notes: list[Note] = []
        self._turn = asyncio.Lock()

    async def collect(self) -> Collection:
        async with self._turn:
            collection = Collection(notes=await self._prepare())
            try:
                await self._channel.run(lambda: self._sweep(collection))
            except CollectorError:  # a new discovery may fix the error
                self._follow_up(collection)
                raise
            self._follow_up(collection)
            return collection

    async def examine(self) -> list[Note]:
        """Describe each subnet for `doctor`. This runs one discovery and no sweep."""
        async with self._turn:
            try:
                notes = await self._prepare()
            except CollectorError as error:
                return [error.note]
            for monitor in self.monitors:
                notes += describe_subnet(monitor.subnet, self.settings, self.context.interval)
            return notes + missing_tool_notes(self.settings)

    async def close(self) -> None:
        monitors = [*self.monitors, *filter(None, [self._pending])]
        await asyncio.gather(self._channel.close(), *(monitor.close() for monitor in monitors))

    async def _prepare(self) -> list[Note]:
        """Give each subnet a working local port and its latest topology."""
        probed, notes = await self._channel.run(lambda: self._local.probe(self.context.clock()))
        for monitor in list(self.monitors):
            await self._refresh(monitor, notes)
            self._choose_port(monitor, probed)
        await self._add_subnets([each for each in probed if each.linked], notes)
        if not self.monitors:
            raise _nothing_to_watch(probed, notes)
        return notes + self._naming_notes + self._partial_notes() + self._plane_notes()

    async def _refresh(self, monitor: SubnetMonitor, notes: list[Note]) -> None:
        try:
            if found := monitor.take_discovery():
                await self._channel.run(lambda: self._merge(monitor, found))
        except CollectorError as error:
            notes.append(error.note)
        earlier = self.monitors[: self.monitors.index(monitor)]
        if any(monitor.via_guid in other.subnet.by_guid for other in earlier):
            self.monitors.remove(monitor)  # a new cable has joined two subnets
            await monitor.close()

    @staticmethod
    def _choose_port(monitor: SubnetMonitor, probed: list[ProbedPort]) -> None:
        """Choose the local port to query through. Keep the current one while it has a link."""
        own = [each for each in probed if each.guid in monitor.subnet.by_guid]
        if own:
            best = max(own, key=lambda each: (each.linked, each.guid == monitor.via_guid))
            monitor.via, monitor.via_guid = best.port, best.guid

    async def _add_subnets(self, linked: list[ProbedPort], notes: list[Note]) -> None:
        """Start a discovery from each port that is on no known subnet, one at a time."""
        wait = 0 if self.monitors else FIRST_DISCOVERY_SECONDS  # never delay a sweep
        until = asyncio.get_running_loop().time() + wait
        tried = self._pending.via_guid if self._pending else None
        await self._await_pending(until, notes)
        for each in linked:
            known = any(each.guid in monitor.subnet.by_guid for monitor in self.monitors)
            if not known and not self._pending and each.guid != tried:
                self._pending = SubnetMonitor(each.port, each.guid, self.settings, self.context)
                await self._await_pending(until, notes)
        if self._pending and not self.monitors:
            raise CollectorError(f"the subnet of {self._pending.via} is still being discovered")

    async def _await_pending(self, until: float, notes: list[Note]) -> None:
        if (monitor := self._pending) is None:
            return
        seconds = max(0, until - asyncio.get_running_loop().time())
        await asyncio.wait([monitor.discovery()], timeout=seconds)
        try:
            found = monitor.take_discovery()
        except CollectorError as error:
            self._pending = None
            notes.append(error.note)
            return
        if found is None:
            return
        self._pending = None
        # A port that comes up late is usually on a subnet that is already monitored.
        known = [m for m in self.monitors if m.subnet.topology.nodes.keys() & found.nodes.keys()]
        if not known:
            self.monitors.append(monitor)
        await self._channel.run(lambda: self._merge(known[0] if known else monitor, found))

    def _merge(self, monitor: SubnetMonitor, found: Topology) -> None:
        """Merge a discovery, then name the nodes. Names must be unique across all subnets."""
        monitor.merge(found)
        path = self.settings.node_name_map
        names, self._naming_notes = read_name_map(path) if path else ({}, [])
        nodes = {g: n for m in self.monitors for g, n in m.subnet.topology.nodes.items()}
        name_nodes(nodes.values(), names)
        for each in self.monitors:
            each.subnet.index(self._is_skipped)

    def _is_skipped(self, node: IbNode) -> bool:
        named = self.settings.skipped_names.matches(node.device, node.description)
        return named or node.guid in self.settings.skipped_guids

    def _sweep(self, collection: Collection) -> None:
        seconds = max(SWEEP_SECONDS, self.context.interval) / len(self.monitors)
        failures = []
        for monitor in self.monitors:
            client = MadClient(self._channel, monitor.via, self.settings, seconds, monitor.silent)
            try:
                monitor.sweep(client, collection)
            except CollectorError as error:
                failures.append(error)
        if len(failures) == len(self.monitors):
            raise failures[0]
        collection.notes += [failure.note for failure in failures]
        collection.errors += len(failures)

    def _follow_up(self, collection: Collection) -> None:
        for monitor in self.monitors:
            monitor.take_cables(collection)
            monitor.follow_up()

    def _partial_notes(self) -> list[Note]:
        return [
            Note("warning", f"the discovery from {monitor.via} is partial: a node did not answer")
            for monitor in self.monitors
            if monitor.subnet.topology.partial
        ]

    def _plane_notes(self) -> list[Note]:
        fix = "Switches of the other planes may go unwatched. The ufm collector reads them all."
        return [
            Note("warning", f"{monitor.via} has several planes, and only the first is used", fix)
            for monitor in self.monitors
            if monitor.via.plane
        ]


def _nothing_to_watch(probed: list[ProbedPort], notes: list[Note]) -> CollectorError:
    if failure := next((note for note in notes if note.level == "error"), None):
        return CollectorError(failure.message, failure.fix)
    ports = ", ".join(str(each.port) for each in probed)
    return CollectorError(f"no InfiniBand port has a link: {ports}", "Check the cable.")


def queries_per_second(endport: Endport, settings: IbFabricSettings, interval: float) -> float:
    """Return the highest query rate to a healthy, idle endport.

    Until its capabilities are known, it is assumed to need two counter queries per port.
    """
    ports, linked = len(endport.records), sum(record.cabled for record in endport.records)
    wide = endport.capabilities is not None and endport.capabilities.wide_errors
    each_sweep = linked * (1 if wide else 2)
    if endport.is_switch:  # NodeInfo, and the state of idle links to other switches
        fars = [record.port.far for record in endport.records if record.port.far]
        each_sweep += 2 + sum(far.node.kind == "switch" for far in fars)
    status = ports + linked + 1  # PortInfo and FEC counters
    inventory = 3 * ports + 11  # the discovery, FEC modes, partition keys and firmware
    return (
        each_sweep / interval
        + status / max(settings.status_interval, interval)
        + inventory / max(settings.topology_interval, interval)
    )


def describe_subnet(subnet: KnownSubnet, settings: IbFabricSettings, interval: float) -> list[Note]:
    swept = [endport for endport in subnet.endports if not endport.skipped]
    switches = [endport for endport in swept if endport.is_switch]
    linked = sum(record.cabled for endport in swept for record in endport.records)
    total = sum(queries_per_second(endport, settings, interval) for endport in swept)
    busiest = max((queries_per_second(e, settings, interval) for e in switches), default=0)
    notes = [
        Note(
            "ok",
            f"subnet of {subnet.name}: {len(switches):,} switches, {len(swept) - len(switches):,} "
            f"adapter ports, {linked:,} linked ports. Sweeping it every {interval:g} s sends up to "
            f"{total:,.0f} queries a second, and up to {busiest:,.1f} to one switch, one at a time",
        )
    ]
    if unnamed := sum(is_factory_name(endport.node.device) for endport in switches):
        fix = "Name them in a file, and set node_name_map."
        notes.append(Note("info", f"switches with only a factory name: {unnamed}", fix))
    return notes


def missing_tool_notes(settings: IbFabricSettings) -> list[Note]:
    notes = []
    unseen = "cable serials and light levels on the switch side are not read"
    if not settings.cables_per_sweep:
        notes.append(Note("info", f"{unseen}: cables_per_sweep is 0"))
    elif find_mlxlink() is None:
        fix = "Install NVIDIA's MFT or mstflint, or use the ufm collector."
        notes.append(Note("warning", f"{unseen}: mlxlink is not installed", fix))
    if find_tool("smparquery") is None:
        message = "whether adaptive routing is on is not read: smparquery is not installed"
        notes.append(Note("info", message, "Install ibutils2 from NVIDIA's driver packages."))
    return notes
