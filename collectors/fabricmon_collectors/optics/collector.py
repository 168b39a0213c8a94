"""Runs mlxlink or `ethtool -m` on each of a host's transceivers. Both only read."""

import asyncio
import contextlib
from collections import deque
from functools import partial

from fabricmon.model.collector import Collection, CollectorError, Context, Note
from fabricmon.model.reading import PortReading
from fabricmon.model.settings import Seconds
from fabricmon.util.tools import Output, ToolError, find_tool, run_tool
from fabricmon_collectors.ethtool.links import list_links
from fabricmon_collectors.host.collector import (
    HostCollector,
    HostSettings,
    Patterns,
    record_failures,
)
from fabricmon_collectors.optics import eeprom, mlxlink
from fabricmon_collectors.optics.cages import Cage, find_cages, rdma_ports
from fabricmon_collectors.optics.mlxlink import find_mlxlink

# The other collectors outrank this one, as they read link downs and FEC errors far more often.
RANK = -1
_MAX_PARALLEL = 2  # mlxlink is CPU-bound, and competes with the host's jobs
_MLXLINK_RIGHTS = (
    "mlxlink needs root, CAP_SYS_ADMIN and a writable /sys: with systemd, add "
    "deploy/systemd/mlxlink.conf; with Helm, set agent.mlxlink."
)
_INSTALL_MLXLINK = f"Install NVIDIA's MFT, or mstflint for its mstlink. {_MLXLINK_RIGHTS}"

# Drivers give these errors for a port with no cage, and for a cage with no module.
_NO_CAGE = ("not supported", "No such device", "no device matches")
_EMPTY_CAGE = ("Input/output error", "Invalid argument", "not present", "not inserted")


class OpticsSettings(HostSettings):
    interval: Seconds | None = 300.0
    """Time between collections. mlxlink takes about a second of CPU for each port."""
    interfaces: Patterns | None = None
    """Shell patterns such as `ens*`. The default is the RDMA ports, or else the physical NICs."""
    timeout: Seconds = 10.0
    """How long one run of a tool may take before it is killed."""
    deadline: Seconds = 45.0
    """How long the tools may take for all ports. Those not reached go first the next time."""


class OpticsCollector(HostCollector[OpticsSettings]):
    settings_model = OpticsSettings

    def __init__(self, settings: OpticsSettings, context: Context) -> None:
        super().__init__(settings, context)
        # A call costs about a second of CPU, so a refused histogram is not asked for again
        # until the link's state or FEC has changed.
        self._without_histogram: dict[str, tuple[str, str]] = {}
        self._not_reached: list[str] = []
        self._notes: list[Note] = []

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
                for _ in range(_MAX_PARALLEL):
                    group.create_task(work())
        self._not_reached = [cage.name for cage in waiting]
        late = CollectorError("the collection's deadline has passed", "Raise `deadline`.")
        for cage in sorted(unfinished, key=lambda cage: cage.name):
            _record_failure(collection, cage, late)
        self._notes = _doctor_notes(cages, collection)
        return collection

    async def examine(self) -> list[Note]:
        return self._notes

    async def _find_cages(self, collection: Collection) -> list[Cage]:
        scan = await self.finder.scan()
        ports = await self.watchdog.run(
            {name: partial(rdma_ports, adapter) for name, adapter in scan.adapters.items()}
        )
        record_failures(collection, scan.failures | ports.failures)
        adapters = None if scan.empty else list(ports.by_device.values())
        root, settings = self.context.sysfs_root, self.settings

        def find() -> list[Cage]:
            return find_cages(list_links(), adapters, root, settings.interfaces, settings.exclude)

        reads = await self.watchdog.run({"netlink": find})
        if reads.failures:
            raise CollectorError(
                f"cannot list the network interfaces: {reads.failures['netlink']}",
                "Check that AF_NETLINK sockets are allowed.",
            )
        return reads.by_device["netlink"]

    async def _read(self, cage: Cage, collection: Collection) -> None:
        try:
            port = await self._ask_tools(cage, collection)
        except (CollectorError, ToolError) as error:
            _record_failure(collection, cage, error)
            return
        if port is not None:
            # Each port has its own time, since seconds pass between the first and the last.
            reading = self.reading("optics", RANK, self.context.clock(), [port])
            reading.interval = max(self.context.interval, self.settings.interval or 0)
            collection.readings.append(reading)
            collection.targets[cage.name] = True

    async def _ask_tools(self, cage: Cage, collection: Collection) -> PortReading | None:
        """Try mlxlink, then ethtool. If mlxlink hangs, do not try ethtool on that adapter."""
        has_ethtool = bool(cage.interface and find_tool("ethtool"))
        if tool := _mlxlink_for(cage):
            try:
                return await self._read_mlxlink(tool, cage)
            except CollectorError as error:
                if not has_ethtool:
                    raise
                message = f"{cage.name}: {error}; ethtool is used, which gives no error ratios"
                collection.notes.append(Note("info", message, error.note.fix))
        return await read_ethtool(cage, self.settings.timeout) if has_ethtool else None

    async def _read_mlxlink(self, tool: str, cage: Cage) -> PortReading:
        command = (tool, "-d", cage.nvidia_device, *mlxlink.ARGUMENTS)
        known = self._without_histogram.pop(cage.name, None)
        refused = False
        if known is None:
            output = await run_tool((*command, *mlxlink.HISTOGRAM_ARGUMENTS), self.settings.timeout)
            try:
                return mlxlink.port_from_fields(_fields(output), cage.name)
            except CollectorError:
                refused = "histogram" in (output.stdout + output.stderr).lower()
        fields = _fields(await run_tool(command, self.settings.timeout))
        link = (fields.get("State", ""), fields.get("FEC", ""))
        if refused or link == known:
            self._without_histogram[cage.name] = link
        return mlxlink.port_from_fields(fields, cage.name)


def _mlxlink_for(cage: Cage) -> str | None:
    """Return the name of mlxlink, if it is installed and can reach this cage's adapter."""
    return find_mlxlink() if cage.nvidia_device and cage.pci_writable else None


def _record_failure(collection: Collection, cage: Cage, error: Exception) -> None:
    slow = "If it is only slow, raise `timeout`."
    fix = error.note.fix if isinstance(error, CollectorError) else slow
    collection.targets[cage.name] = False
    collection.errors += 1
    collection.notes.append(Note("warning", f"{cage.name}: no module data: {error}", fix))


def _doctor_notes(cages: list[Cage], collection: Collection) -> list[Note]:
    if not cages:
        return [Note("info", "No port here can hold a transceiver")]
    ports = [port for reading in collection.readings for port in reading.ports]
    media = [port.info.get("medium") for port in ports]
    found = f"{media.count('optical')} optical, {media.count('copper')} copper"
    notes = [Note("ok" if any(media) else "info", f"Modules: {found}; ports: {len(cages)}")]
    others = [cage for cage in cages if not _mlxlink_for(cage)]
    why, fix = "mlxlink is not installed", _INSTALL_MLXLINK
    if find_mlxlink():
        why, fix = "mlxlink may not reach the adapter", _MLXLINK_RIGHTS
    if any(cage.nvidia_device for cage in others):
        notes.append(Note("info", f"Error ratios and the FEC histogram are not seen: {why}", fix))
    if unseen := [cage for cage in others if not cage.interface]:
        names = ", ".join(cage.name for cage in unseen)
        message = f"Modules are not seen on {names}: ethtool needs an Ethernet interface"
        if not any(cage.nvidia_device for cage in unseen):
            fix = "Read the light at the switch's end of these links."
        notes.append(Note("warning", message, fix))
    if any(cage.interface for cage in others) and not find_tool("ethtool"):
        notes.append(Note("warning", "Modules are not seen without ethtool", "Install ethtool."))
    return notes


def _fields(output: Output) -> mlxlink.Fields:
    try:
        return mlxlink.json_fields(output.stdout)
    except mlxlink.MlxlinkError as error:
        cause = str(error) if "{" in output.stdout else f"mlxlink failed: {_error_text(output)}"
        fix = f"{_MLXLINK_RIGHTS} Under Secure Boot it also needs the driver of MFT or mstflint."
        raise CollectorError(cause, fix) from None


async def read_ethtool(cage: Cage, timeout: float) -> PortReading | None:
    """Run `ethtool -m`. Return None if there is no module."""
    output = await run_tool(("ethtool", "-m", cage.interface), timeout)
    rows = eeprom.read_rows(output.stdout.splitlines())
    if output.status == 0 and "vendor name" in rows:
        return eeprom.port_from_rows(rows, cage.name)
    if output.status == 0:  # for an unknown layout it prints only an identifier, or hex
        fix = "Install a newer ethtool. Debian 12's cannot decode QSFP112, and Debian 13's can."
        raise CollectorError("ethtool cannot decode this module", fix)
    if "not permitted" in output.stderr:
        raise CollectorError("ethtool may not read modules", "Give fabricmon CAP_NET_ADMIN.")
    harmless = _NO_CAGE if cage.link_up else _NO_CAGE + _EMPTY_CAGE
    if any(mark in output.stderr for mark in harmless):
        return None
    raise CollectorError(
        f"ethtool failed: {_error_text(output)}", "Reseat the module if this lasts."
    )


def _error_text(output: Output) -> str:
    words = mlxlink.without_colours(output.stderr + output.stdout).split()
    return " ".join(words)[:200] or f"status {output.status}"
