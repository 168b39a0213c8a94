"""`fabricmon token`. It works on the database itself, so the first token needs no daemon."""

import getpass
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from fabricmon.cli.asking import with_unit
from fabricmon.cli.options import ConfigFile, DataDir
from fabricmon.cli.output import Output, print_json, print_stderr, print_table, time_text, warn
from fabricmon.model.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fabricmon.web.settings import ApiSettings, Grant

T = TypeVar("T")

token = typer.Typer(
    help="Make, list and revoke tokens. Give the daemon's own --config and --data-dir.",
    no_args_is_help=True,
)


Role = Literal["viewer", "auditor", "operator", "admin", "ingest"]


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="Who holds it. The log of changes uses this name.")],
    role: Annotated[Role, typer.Option(case_sensitive=False)],
    expires: Annotated[str | None, typer.Option(help="Such as 90d; by default never.")] = None,
    fabric: Annotated[
        list[str] | None, typer.Option(help="Confine the token to these fabrics.")
    ] = None,
    tenant: Annotated[
        list[str] | None, typer.Option(help="Confine a viewer to these tenants' jobs.")
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(help="Confine an ingest token to these hosts, such as 'gpu-0*'."),
    ] = None,
    poller: Annotated[
        bool, typer.Option("--poller", help="Let those hosts report on other devices.")
    ] = False,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Make a token, and print it this once."""
    from pydantic import ValidationError

    from fabricmon.storage.jobs import has_tenant
    from fabricmon.web import tokens
    from fabricmon.web.errors import one_line

    asked: dict[str, object] = {"name": name, "role": role, "poller": poller}
    asked |= {"fabrics": fabric or ["*"], "hosts": host or ["*"], "tenants": tenant or None}
    asked["expires_in"] = with_unit("--expires", expires)
    try:
        new = tokens.NewToken.model_validate(asked)
    except ValidationError as error:
        raise InputError(one_line(error.errors()).replace("expires_in", "--expires")) from None
    by, now = local_user(), time.time()

    def work(connection: "Connection", api: "ApiSettings") -> tuple[str, list[str]]:
        unknown = [each for each in tenant or () if not has_tenant(connection, each)]
        return tokens.create(connection, api, new, by, now), unknown

    secret, unknown = on_database(config, data_dir, work)
    print(secret)
    warn(f"no job of the tenant {each!r} is known yet. The name must be exact." for each in unknown)
    print_stderr("It is not shown again. From now on other users need a token even to read.")


@token.command("list")
def list_tokens(
    output: Output = "table", config: ConfigFile = None, data_dir: DataDir = None
) -> None:
    """List the tokens that have not been revoked."""
    from fabricmon.web import tokens

    listed = on_database(config, data_dir, tokens.describe)
    if output == "json":
        print_json({"tokens": [each.model_dump() for each in listed]})
        return
    rows = []
    for each in listed:
        scope = _scope_text(each.role, each.grant) if each.grant else ""
        expires = time_text(each.expires_at) if each.expires_at else "never"
        rows.append((each.name, each.role, each.created_by or "the config", expires, scope))
    print_table(("NAME", "ROLE", "MADE BY", "EXPIRES", "CONFINED TO"), rows, "No tokens.")


def _scope_text(role: str, grant: "Grant") -> str:
    fabrics = ",".join(grant.fabrics)
    if role == "ingest":
        return f"{fabrics}/{','.join(grant.hosts)}" + " and what they poll" * grant.poller
    return f"fabrics {fabrics}" + (f", tenants {','.join(grant.tenants)}" if grant.tenants else "")


@token.command()
def revoke(name: str, config: ConfigFile = None, data_dir: DataDir = None) -> None:
    """Revoke a token. Running daemons refuse it within seconds."""
    from fabricmon.web import tokens

    on_database(
        config, data_dir, lambda c, api: tokens.revoke(c, api, name, local_user(), time.time())
    )
    print_stderr(f"Revoked {name}.")


def on_database(
    config: Path | None, data_dir: Path | None, work: "Callable[[Connection, ApiSettings], T]"
) -> T:
    """Run `work` in one transaction on the database that the config names."""
    from fabricmon.daemon.config import Config
    from fabricmon.storage.database import open_database, transact
    from fabricmon.storage.errors import failing_as
    from fabricmon.util.config_file import load_config

    settings = load_config(config, Config, {"data_dir": data_dir})
    # A token in another database than the daemon's is the likely mistake.
    where = "at history.url" if settings.history.url else f"in {settings.data_dir}"
    database = open_database(settings.data_dir, settings.history)
    try:
        with failing_as(f"cannot use the database {where}"):
            result = transact(database, lambda connection: work(connection, settings.api))
    except InputError as error:
        raise InputError(f"{error} (database {where})") from None
    finally:
        database.dispose()
    print_stderr(f"Used the database {where}.")
    return result


def local_user() -> str:
    """Name this user for the log. No token's name has a colon, so the two cannot be confused."""
    try:
        return f"local:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return f"local:{os.getuid()}"
