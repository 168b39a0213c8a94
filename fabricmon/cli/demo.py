"""`fabricmon demo`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.options import ConfigFile, Interval, Listen


def demo(
    listen: Listen = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Where history is kept; by default it is thrown away.")
    ] = None,
    config: ConfigFile = None,
    interval: Interval = None,
) -> None:
    """Run the daemon on a simulated InfiniBand pod and RoCE pod, with faults."""
    import asyncio
    import tempfile

    from fabricmon.daemon import main
    from fabricmon.daemon.config import Config
    from fabricmon.util.config_file import load_config

    with tempfile.TemporaryDirectory(prefix="fabricmon-demo-") as scratch:
        flags = {"listen": listen, "data_dir": data_dir or Path(scratch), "interval": interval}
        asyncio.run(main.run(lambda: load_config(config, Config, flags), demo=True))
