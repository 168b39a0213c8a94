"""`fabricmon history`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.options import ConfigFile, DataDir
from fabricmon.model.errors import InputError

history = typer.Typer(help="Back up, restore, salvage or move the history.", no_args_is_help=True)

Backup = Annotated[Path, typer.Argument(help="The backup, a SQLite file.")]


@history.command()
def backup(file: Backup, config: ConfigFile = None, data_dir: DataDir = None) -> None:
    """Write the history to a new file. The daemon may go on running."""
    from fabricmon.storage.backup import back_up

    back_up(*_locate(config, data_dir), file)
    print(f"Wrote {file} ({file.stat().st_size / 2**20:,.1f} MiB)")


@history.command()
def restore(file: Backup, config: ConfigFile = None, data_dir: DataDir = None) -> None:
    """Put a backup in the data folder, or in the empty database at history.url."""
    from fabricmon.storage.backup import restore

    former = restore(*_locate(config, data_dir), file)
    print(f"Restored {file}" + (f"; the history before it is now {former}" if former else ""))


@history.command()
def salvage(config: ConfigFile = None, data_dir: DataDir = None) -> None:
    """Rebuild a damaged SQLite history from what can still be read. Stop the daemon first."""
    from fabricmon.cli.token import local_user
    from fabricmon.daemon.stored_types import TYPED
    from fabricmon.storage.backup import salvage

    folder, url = _locate(config, data_dir)
    if url:
        raise InputError("only a SQLite history can be salvaged, and `history.url` is set")
    salvaged, former = salvage(folder, local_user(), TYPED)
    print(f"Kept {salvaged.rows:,} rows; the damaged file is now {former}")
    damaged = ", ".join(salvaged.damaged_tables)
    print(f"Rows may be lost from: {damaged}" if damaged else "None was lost.")
    if salvaged.only_records:
        print("The ports are no longer known: only seals, the log, tokens and burn-ins are kept.")
    elif salvaged.unwatched:
        print("Totals up to now are lower bounds, so reports show that time as not watched.")


@history.command()
def move(config: ConfigFile = None, data_dir: DataDir = None) -> None:
    """Copy the data folder's SQLite history to the empty database at history.url."""
    from fabricmon.storage.move import move

    folder, url = _locate(config, data_dir)
    if not url:
        raise InputError("set `history.url` in --config to the PostgreSQL database to move to")
    print(f"Copied {move(folder, url):,} rows; the SQLite file in {folder} is no longer needed")


def _locate(file: Path | None, data_dir: Path | None) -> tuple[Path, str | None]:
    from fabricmon.daemon.config import Config
    from fabricmon.util.config_file import load_config

    config = load_config(file, Config, {"data_dir": data_dir})
    return config.data_dir, config.history.url.get_secret_value() if config.history.url else None
