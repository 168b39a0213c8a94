"""`fabricmon replay`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.alert_table import print_alerts
from fabricmon.cli.options import ConfigFile
from fabricmon.cli.output import Output, print_json, print_stderr


def replay(
    file: Annotated[Path, typer.Argument(help="A recording; - is standard input.")],
    config: ConfigFile = None,
    data_dir: Annotated[Path | None, typer.Option(help="Keep its history here.")] = None,
    output: Output = "table",
) -> None:
    """Run a recording at full speed on its own clock, and print its alerts. Notifies nobody."""
    from fabricmon.daemon.config import Config
    from fabricmon.daemon.replay import replay_file
    from fabricmon.detect.alert import alert_json
    from fabricmon.util.config_file import load_config

    settings = load_config(config, Config, {"data_dir": data_dir})
    alerts = replay_file(file, settings, keep=data_dir is not None, warn=print_stderr)
    shown = [alert_json(alert) for alert in alerts]
    if output == "json":
        print_json({"alerts": shown})
    else:
        print_alerts(shown)
