"""Run `ibnetdiscover` on one subnet."""

import asyncio
import contextlib
import os
from collections.abc import Iterator

from fabricmon.model.collector import CollectorError
from fabricmon.model.tools import ToolError, find_tool, run_tool
from fabricmon_collectors.ib_fabric.channel import LocalPort
from fabricmon_collectors.ib_fabric.discovery import parse_topology, reports_failure
from fabricmon_collectors.ib_fabric.topology import Topology

DEADLINE_SECONDS = 300.0


async def discover(port: LocalPort, key: int) -> Topology:
    if find_tool("ibnetdiscover") is None:
        raise CollectorError("ibnetdiscover is not installed", "Install infiniband-diags.")
    try:
        with _key_arguments(key) as arguments:
            command = ["ibnetdiscover", *arguments, "-C", port.device, "-P", str(port.number)]
            output = await run_tool(command, DEADLINE_SECONDS)
    except ToolError as error:
        raise CollectorError(f"{port}: {error}") from None
    topology, skipped = await asyncio.to_thread(parse_topology, output.stdout)
    if not any(found.far for found in topology.ports()):
        complaint = (output.stderr.strip() or output.stdout.strip()).rpartition("\n")[2]
        raise CollectorError(
            f"{port}: ibnetdiscover found nothing beyond this port: {complaint[:200]}",
            "Check the link and its switch. If the subnet has a management key, set m_key.",
        )
    topology.partial |= bool(output.status or skipped) or reports_failure(output.stderr)
    return topology


@contextlib.contextmanager
def _key_arguments(key: int) -> Iterator[list[str]]:
    """Anyone can read a command line, so the key goes in a config file that only memory holds."""
    if not key:
        yield []
        return
    with os.fdopen(os.memfd_create("ibdiag.conf"), "w") as config:
        config.write(f"m_key={key:#x}\n")
        config.flush()
        yield ["--config", f"/proc/{os.getpid()}/fd/{config.fileno()}"]
