"""`fabricmon replay`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.alert_changes import Compare, change_lines, check_compare, find_changes
from fabricmon.cli.alert_table import print_alerts
from fabricmon.cli.options import ConfigFile
from fabricmon.cli.output import Output, Row, print_json, print_stderr, write_lines


def replay(
    file: Annotated[Path, typer.Argument(help="A recording; - is standard input.")],
    config: ConfigFile = None,
    compare: Compare = None,
    data_dir: Annotated[Path | None, typer.Option(help="Keep its history here.")] = None,
    output: Output = "table",
) -> None:
    """Run a recording at full speed on its own clock, and print its alerts. Notifies nobody."""
    from fabricmon.daemon.config import Config
    from fabricmon.daemon.replay import replay_file
    from fabricmon.detect.alert import alert_json
    from fabricmon.util.config_file import load_config

    def run(path: Path, settings: Config, warn: Callable[[str], None]) -> list[Row]:
        return list(map(alert_json, replay_file(path, settings, data_dir is not None, warn)))

    check_compare(compare, data_dir)
    settings = load_config(config, Config, {"data_dir": data_dir})
    if not compare:
        alerts = run(file, settings, print_stderr)
        print_json({"alerts": alerts}) if output == "json" else print_alerts(alerts)
        return
    from fabricmon.features.audit.files import rereadable

    earlier = load_config(compare, Config)
    with rereadable([file]) as (copy,):
        alerts, before = run(copy, settings, print_stderr), run(copy, earlier, lambda text: None)
    if output == "json":
        print_json({"alerts": alerts, "changes": find_changes(before, alerts)})
    else:
        write_lines(None, change_lines(before, alerts))
