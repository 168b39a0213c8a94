"""The flags of commands that read a Prometheus server, and the settings that they make."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fabricmon.model.errors import InputError

if TYPE_CHECKING:
    from fabricmon.collect.settings import CollectConfig
    from fabricmon.model.collector import CollectorSettings

TOKEN_VARIABLE, PASSWORD_VARIABLE = "PROMETHEUS_TOKEN", "PROMETHEUS_PASSWORD"
_LOGIN = ("token", "username", "password")
_FLAGS = {"url": "--prometheus", "token": "--token-file", "password": "--password-file"}

PrometheusUrl = Annotated[
    str | None,
    typer.Option("--prometheus", metavar="URL", help="The server; by default the config's."),
]
Selector = Annotated[
    str | None, typer.Option(metavar="MATCHERS", help='Only such series, as in cluster="a".')
]
TokenFile = Annotated[
    Path | None, typer.Option(help=f"A file with a bearer token; or set {TOKEN_VARIABLE}.")
]
Username = Annotated[str | None, typer.Option(help="For basic authentication.")]
PasswordFile = Annotated[
    Path | None, typer.Option(help=f"A file with its password; or set {PASSWORD_VARIABLE}.")
]
CaFile = Annotated[Path | None, typer.Option(help="The authority of the server's certificate.")]
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", metavar="NAME:VALUE", help="As X-Scope-OrgID:a; may be repeated."),
]
Plan = Annotated[
    Path | None, typer.Option(help="A cabling plan or an ibnetdiscover dump, for the far ends.")
]
Step = Annotated[
    Literal["auto", "raw", "5m", "15m", "30m", "1h"],
    typer.Option(case_sensitive=False, help="How often to read a device where nothing moves."),
]


def server_settings(
    config: "CollectConfig",
    url: str | None,
    selector: str | None = None,
    token_file: Path | None = None,
    username: str | None = None,
    password_file: Path | None = None,
    ca_file: Path | None = None,
    headers: list[str] | None = None,
) -> "CollectorSettings":
    """Return the config's `collectors.prometheus`, with the flags that were given in its place."""
    section = (config.collectors or {}).get("prometheus")
    settings = {key: getattr(section, key) for key in section.model_fields_set} if section else {}
    if not url and not settings:
        raise InputError("give the server with --prometheus URL")
    flags: dict[str, Any] = {"selector": selector, "ca_file": ca_file, "username": username}
    flags["token"] = _secret(token_file, None if username else TOKEN_VARIABLE)
    flags["password"] = _secret(password_file, PASSWORD_VARIABLE if username else None)
    flags = {key: value for key, value in flags.items() if value is not None}
    if url and (named := _validate({"url": url}).model_dump()["url"]) != settings.get("url"):
        # The config's secrets are for the config's server.
        settings = {key: settings[key] for key in settings.keys() - {*_LOGIN, "headers"}}
        settings["url"] = named
    if flags.keys() & {*_LOGIN} or "@" in (url or ""):
        settings = {key: settings[key] for key in settings.keys() - {*_LOGIN}}
    flags["headers"] = settings.get("headers", {}) | dict(map(_header, headers or ()))
    return _validate(settings | flags | ({"url": url} if url else {}))


def _secret(file: Path | None, variable: str | None) -> dict[str, str] | str | None:
    """Read a secret. It is never the value of a flag, which every user of the machine could see."""
    return {"file": str(file)} if file else os.environ.get(variable or "", "").strip() or None


def _header(text: str) -> tuple[str, str]:
    name, separator, value = text.partition(":" if ":" in text.partition("=")[0] else "=")
    if not separator:
        raise InputError("--header: expected NAME:VALUE")
    return name.strip(), value.strip()


def _validate(settings: dict[str, Any]) -> "CollectorSettings":
    from pydantic import ValidationError

    from fabricmon.util.plugins import collector_class

    try:
        return collector_class("prometheus").settings_model.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        flags = [_FLAGS.get(str(key), f"--{key}") for key in problem["loc"][:1]]
        raise InputError(
            ": ".join([*flags, problem["msg"].removeprefix("Value error, ")])
        ) from None
