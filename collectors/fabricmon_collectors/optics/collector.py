"""The `optics` collector: each transceiver of a host, on a slow timer."""

import asyncio
import contextlib
from collections import deque
from functools import partial

from fabricmon.model.collector import Collection, CollectorError, Context, Note
from fabricmon.model.reading import PortReading
from fabricmon.model.settings import Seconds
from fabricmon.model.tools import ToolError, find_tool
from fabricmon_collectors.ethtool.links import list_links
from fabricmon_collectors.host.collector import (
    HostCollector,
    HostSettings,
    Patterns,
    record_failures,
)
from fabricmon_collectors.optics.cages import Cage, find_cages, rdma_ports
from fabricmon_collectors.optics.readers import MlxlinkReader, ReadError, find_mlxlink, read_ethtool

# Below the others: they read link downs and FEC errors far more often.
RANK = -1
_AT_ONCE = 2  # mlxlink is nearly all CPU, which the host's jobs want
_INSTALL_MLXLINK = "Install mlxlink, from NVIDIA's MFT or as mstlink from mstflint."


class OpticsSettings(HostSettings):
    interval: Seconds | None = 300.0
    """Time between collections. mlxlink takes about a second of CPU for each port."""
    interfaces: Patterns | None = None
    """Shell patterns such as `ens*`; by default the RDMA ports, else the physical NICs."""
    timeout: Seconds = 10.0
    """How long one run of a tool may take before it is killed."""
    deadline: Seconds = 45.0
    """How long the tools may take for all ports. Those not reached go first the next time."""


class OpticsCollector(HostCollector[OpticsSettings]):
    settings_model = OpticsSettings

    def __init__(self, settings: OpticsSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._mlxlink = MlxlinkReader(settings.timeout)
        self._not_reached: list[str] = []
        self._survey: list[Note] | None = None

    def excludes_device(self, name: str) -> bool:
        """Its interfaces must be known, to be left out too. No tool is run on it."""
        return False

    async def collect(self) -> Collection:
        collection = Collection()
        cages = await self._find_cages(collection)
        turn = {name: at for at, name in enumerate(self._not_reached)}
        waiting = deque(sorted(cages, key=lambda cage: turn.get(cage.name, len(turn))))
        unfinished = set(cages)

        async def work() -> None:
            while waiting:
                await self._read(cage := waiting.popleft(), collection)
                unfinished.remove(cage)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.settings.deadline), asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(work())
        self._not_reached = [cage.name for cage in waiting]
        late = ReadError("the collection's deadline has passed", "Raise `deadline`.")
        for cage in sorted(unfinished, key=lambda cage: cage.name):
            _record_failure(collection, cage, late)
        self._survey = _survey(cages, collection)
        return collection

    async def examine(self) -> list[Note]:
        if self._survey is None:
            await self.collect()
        return self._survey or []

    async def _find_cages(self, collection: Collection) -> list[Cage]:
        scan = await self.finder.scan()
        ports = await self.sweeper.run(
            {name: partial(rdma_ports, adapter) for name, adapter in scan.adapters.items()}
        )
        record_failures(collection, scan.failures | ports.failures)
        adapters = None if scan.empty else list(ports.results.values())
        root, settings = self.context.sysfs_root, self.settings

        def find() -> list[Cage]:
            return find_cages(list_links(), adapters, root, settings.interfaces, settings.exclude)

        sweep = await self.sweeper.run({"netlink": find})
        if sweep.failures:
            raise CollectorError(
                f"the interfaces of the optics cannot be found: {sweep.failures['netlink']}",
                "Check that AF_NETLINK sockets are allowed.",
            )
        return sweep.results["netlink"]

    async def _read(self, cage: Cage, collection: Collection) -> None:
        try:
            port = await self._ask_tools(cage, collection)
        except (ReadError, ToolError) as error:
            _record_failure(collection, cage, error)
            return
        if port is not None:
            # Each port has its own time, since seconds pass between the first and the last.
            reading = self.reading("optics", RANK, self.context.clock(), [port])
            reading.interval = max(self.context.interval, self.settings.interval or 0)
            collection.readings.append(reading)
            collection.targets[cage.name] = True

    async def _ask_tools(self, cage: Cage, collection: Collection) -> PortReading | None:
        """After a tool has hung, the other is not sent to the same adapter."""
        has_ethtool = bool(cage.interface and find_tool("ethtool"))
        if cage.nvidia_device and (tool := find_mlxlink()):
            try:
                return await self._mlxlink.read(tool, cage)
            except ReadError as error:
                if not has_ethtool:
                    raise
                message = f"{cage.name}: {error}; ethtool is used, which gives no error ratios"
                collection.notes.append(Note("info", message, error.fix))
        return await read_ethtool(cage, self.settings.timeout) if has_ethtool else None


def _record_failure(collection: Collection, cage: Cage, error: Exception) -> None:
    fix = error.fix if isinstance(error, ReadError) else "If it is only slow, raise `timeout`."
    collection.targets[cage.name] = False
    collection.errors += 1
    collection.notes.append(Note("warning", f"{cage.name}: no module data: {error}", fix))


def _survey(cages: list[Cage], collection: Collection) -> list[Note]:
    if not cages:
        return [Note("info", "No port here can hold a transceiver")]
    ports = [port for reading in collection.readings for port in reading.ports]
    media = [port.info.get("medium") for port in ports]
    found = f"{media.count('optical')} optical, {media.count('copper')} copper"
    notes = [Note("ok" if any(media) else "info", f"Modules: {found}; ports: {len(cages)}")]
    tool = find_mlxlink()
    nvidia = [cage for cage in cages if cage.nvidia_device]
    if nvidia and not tool:
        message = "Error ratios and the FEC histogram are not seen: mlxlink is not installed"
        notes.append(Note("info", message, _INSTALL_MLXLINK))
    others = [cage for cage in cages if not (tool and cage.nvidia_device)]
    if unseen := ", ".join(cage.name for cage in others if not cage.interface):
        message = f"Modules are not seen on {unseen}: ethtool needs a network interface"
        notes.append(Note("warning", message, _INSTALL_MLXLINK))
    if others and not find_tool("ethtool"):
        notes.append(Note("warning", "Modules are not seen without ethtool", "Install ethtool."))
    return notes
