"""`fabricmon agent`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.options import ConfigFile, Interval, SysfsRoot


def agent(
    config: ConfigFile = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where to keep the spool.")] = None,
    sysfs_root: SysfsRoot = None,
    interval: Interval = None,
    host: Annotated[
        str | None, typer.Option(help="This host's name; by default the kernel's.")
    ] = None,
) -> None:
    """Collect on this host, and send the readings to a hub."""
    import asyncio

    from fabricmon.fleet.agent.main import Agent
    from fabricmon.fleet.settings import AgentConfig
    from fabricmon.util.config_file import load_config

    flags = {"data_dir": data_dir, "sysfs_root": sysfs_root, "interval": interval, "host": host}
    asyncio.run(Agent(lambda: load_config(config, AgentConfig, flags)).run())
