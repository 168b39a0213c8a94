"""Run mlxlink or ethtool on one cage. Both are only ever asked to show."""

from fabricmon.model.reading import PortReading
from fabricmon.model.tools import Output, find_tool, run_tool
from fabricmon_collectors.optics import eeprom, mlxlink
from fabricmon_collectors.optics.cages import Cage

# What drivers answer for a port with no cage, and for a cage with no module.
_NO_CAGE = ("not supported", "No such device", "no device matches")
_EMPTY_CAGE = ("Input/output error", "Invalid argument", "not present", "not inserted")


class ReadError(Exception):
    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.fix = fix


def find_mlxlink() -> str | None:
    """mstflint ships the same program as `mstlink`."""
    return next((name for name in ("mlxlink", "mstlink") if find_tool(name)), None)


class MlxlinkReader:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # A call costs about a second of CPU, so a refused histogram is not asked for again
        # until the link's state or FEC has changed.
        self._without_histogram: dict[str, tuple[str, str]] = {}

    async def read(self, tool: str, cage: Cage) -> PortReading:
        command = (tool, "-d", cage.nvidia_device, *mlxlink.ARGUMENTS)
        known = self._without_histogram.pop(cage.name, None)
        refused = False
        if known is None:
            output = await run_tool((*command, *mlxlink.HISTOGRAM_ARGUMENTS), self._timeout)
            try:
                return mlxlink.port_from_fields(_fields(output), cage.name)
            except ReadError:
                refused = "histogram" in (output.stdout + output.stderr).lower()
        fields = _fields(await run_tool(command, self._timeout))
        link = (fields.get("State", ""), fields.get("FEC", ""))
        if refused or link == known:
            self._without_histogram[cage.name] = link
        return mlxlink.port_from_fields(fields, cage.name)


def _fields(output: Output) -> mlxlink.Fields:
    try:
        return mlxlink.json_fields(output.stdout)
    except mlxlink.MlxlinkError as error:
        cause = str(error) if "{" in output.stdout else f"mlxlink failed: {_complaint(output)}"
        raise ReadError(cause, "mlxlink needs root, and the adapter's physical function.") from None


async def read_ethtool(cage: Cage, timeout: float) -> PortReading | None:
    """None where there is no module to read."""
    output = await run_tool(("ethtool", "-m", cage.interface), timeout)
    rows = eeprom.read_rows(output.stdout.splitlines())
    if output.status == 0 and "vendor name" in rows:
        return eeprom.port_from_rows(rows, cage.name)
    if output.status == 0:  # it prints only an identifier, or hex, for a layout it does not know
        raise ReadError("ethtool cannot decode this module", "Install a newer ethtool.")
    if "not permitted" in output.stderr:
        raise ReadError("ethtool may not read modules", "Give fabricmon CAP_NET_ADMIN.")
    harmless = _NO_CAGE if cage.link_up else _NO_CAGE + _EMPTY_CAGE
    if any(mark in output.stderr for mark in harmless):
        return None
    raise ReadError(f"ethtool failed: {_complaint(output)}", "Reseat the module if this lasts.")


def _complaint(output: Output) -> str:
    words = mlxlink.without_colours(output.stderr + output.stdout).split()
    return " ".join(words)[:200] or f"status {output.status}"
