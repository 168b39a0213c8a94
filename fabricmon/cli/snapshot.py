"""`fabricmon snapshot`."""

from typing import Annotated

import typer

from fabricmon.cli.inspect import Format, print_readings
from fabricmon.cli.options import ConfigFile, SysfsRoot
from fabricmon.util.errors import RunError


def snapshot(
    config: ConfigFile = None,
    sysfs_root: SysfsRoot = None,
    output: Annotated[
        Format,
        typer.Option("--format", help="A table, or a line for each device.", case_sensitive=False),
    ] = "table",
) -> None:
    """Collect once, and show every port, with what looks wrong first."""
    from fabricmon.collect.once import collect_once
    from fabricmon.fabric.reported_ports import join_devices
    from fabricmon.features.doctor.settings import HostConfig
    from fabricmon.util.config_file import load_config

    settings = load_config(config, HostConfig, {"sysfs_root": sysfs_root})
    look = collect_once(settings)
    if not look.readings and (look.failed or look.silent):
        raise RunError("nothing was collected; `fabricmon doctor` says why")
    print_readings(join_devices(look.readings), output, settings.limits_of)
