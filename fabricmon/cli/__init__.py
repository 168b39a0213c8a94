"""The `fabricmon` command. Only the command that runs is imported, which keeps the agent small."""

import importlib
import io
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from fabricmon.cli.repeats import Command
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError

# Each is the function, or the Typer group, of that name in the module of that name.
COMMANDS = (
    *("run", "agent", "demo", "doctor", "snapshot", "record", "replay", "backtest", "inspect"),
    *("alerts", "explain", "silence", "repair", "notify", "check"),
    *("agents", "enroll", "retire"),
    *("report", "history", "audit", "burn_in", "plan", "token", "sign_in", "export"),
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fabricmon {version('fabricmon')}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log more.")] = False,
) -> None:
    """Watch the InfiniBand and RoCE network of a GPU cluster, and name the culprit."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for ours in ("fabricmon", "fabricmon_collectors"):  # libraries would log URLs and keys
        logging.getLogger(ours).setLevel(logging.DEBUG if verbose else logging.INFO)


def make_app(*names: str) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for name in names or COMMANDS:
        command = getattr(importlib.import_module(f"fabricmon.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            for each in command.registered_commands:
                each.cls = Command
            app.add_typer(command, name=name.replace("_", "-"))
        else:
            app.command(name.replace("_", "-"), cls=Command)(command)
    return app


def main(args: list[str] | None = None) -> None:
    # NumPy's threads only spin here: nothing that it does for us runs in parallel.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a device's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    args = sys.argv[1:] if args is None else args
    named = next((arg.replace("-", "_") for arg in args if not arg.startswith("-")), None)
    try:
        try:
            make_app(*([named] if named in COMMANDS else []))(args, prog_name="fabricmon")
        finally:
            sys.stdout.flush()
    except OSError as error:  # as when standard output is a file on a full disk
        if not isinstance(error, BrokenPipeError):
            print(f"fabricmon: {error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would retry
        sys.exit(1)
    except (InputError, RunError) as error:
        print(f"fabricmon: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
