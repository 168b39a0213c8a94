"""`fabricmon run`."""

from fabricmon.cli.options import ConfigFile, DataDir, Interval, Listen, SysfsRoot


def run(
    config: ConfigFile = None,
    listen: Listen = None,
    data_dir: DataDir = None,
    sysfs_root: SysfsRoot = None,
    interval: Interval = None,
) -> None:
    """Run the daemon: collect, detect, store, serve and notify. It is also the agents' hub."""
    import asyncio

    from fabricmon.daemon import main
    from fabricmon.daemon.config import Config
    from fabricmon.util.config_file import load_config

    flags = {"listen": listen, "data_dir": data_dir, "sysfs_root": sysfs_root, "interval": interval}
    asyncio.run(main.run(lambda: load_config(config, Config, flags)))
