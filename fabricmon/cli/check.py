"""`fabricmon check`."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from fabricmon.cli.asking import DEFAULT_URL
from fabricmon.cli.options import ConfigFile, DataDir, SysfsRoot, Url
from fabricmon.cli.repeats import Group
from fabricmon.features.doctor.check.answer import Answer, Format, format_answer
from fabricmon.features.doctor.check.remote import Daemon, ask, choose_daemon, fall_back
from fabricmon.util.name_keys import is_same_device

if TYPE_CHECKING:
    from fabricmon.features.doctor.settings import CheckConfig

log = logging.getLogger(__name__)


class _Check(Group):
    """Ends a bad flag or a crash as `unknown`. Status 1 or 2 would drain the node, or page."""

    def make_context(self, info_name: str | None, args: list[str], *rest: Any, **more: Any) -> Any:
        words = " ".join(args).lower().replace("=", " ").split()
        named = [after for word, after in pairwise(words) if word == "--format"]
        self._caller = Format.__members__.get(named[-1] if named else "", Format.nagios)
        with self._unknown_on_error():
            return super().make_context(info_name, args, *rest, **more)

    def invoke(self, ctx: Any) -> Any:
        with self._unknown_on_error():
            return super().invoke(ctx)

    @contextmanager
    def _unknown_on_error(self) -> Iterator[None]:
        try:
            yield
        except typer.Exit:
            raise
        except Exception as error:
            log.debug("check failed", exc_info=True)
            cause = error.format_message() if hasattr(error, "format_message") else error
            _end(Answer("unknown", str(cause) or repr(error)), self._caller)


check = typer.Typer(cls=_Check, subcommand_metavar=" ")


@check.callback(invoke_without_command=True)
def _check(
    output: Annotated[
        Format, typer.Option("--format", help="Who is asking.", case_sensitive=False)
    ] = Format.nagios,
    config: ConfigFile = None,
    url: Url = None,
    host: Annotated[str | None, typer.Option(help="By default this one.")] = None,
    local: Annotated[bool, typer.Option("--local", help="Ask no daemon; read sysfs.")] = False,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0.01, max=600, help="For the daemon, or a device."),
    ] = 0.5,
    sysfs_root: SysfsRoot = None,
    data_dir: DataDir = None,
    ports: Annotated[
        int | None, typer.Option(min=1, help="With no daemon: how many ports must have a link.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(metavar="GBPS", min=0, help="With no daemon: the least speed.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="With no daemon: devices or ports to leave out."),
    ] = None,
) -> None:
    """Give this host's verdict, for a Slurm prolog, NHC, Nagios or node-problem-detector."""

    def look() -> Answer:
        from fabricmon.features.doctor.check.local import Expected, judge_host

        expected = Expected(ports, speed and speed * 1e9, exclude or ())
        return judge_host(settings or _load(None, flags), expected, timeout)

    flags = {"sysfs_root": sysfs_root, "data_dir": data_dir}
    settings = _load(config, flags) if config else None
    own = settings.host if settings else socket.gethostname()
    if output is Format.npd and not (settings and "host" in settings.model_fields_set):
        own = os.environ.get("NODE_NAME") or own  # in its pod, the kernel's name is the pod's
    # Another host's ports can't be seen here, unless its sysfs is mounted, as in a pod.
    is_own = is_same_device(host or own, own) or sysfs_root is not None
    if local:
        _end(look(), output)
    configured = settings.daemon() if settings else None
    answer = ask(choose_daemon(url, configured or Daemon(DEFAULT_URL)), host or own, timeout)
    if answer.status == "unknown" and is_own:
        has_hub = bool(url or configured or (settings and settings.has_broker))
        answer = fall_back(look(), answer.summary, has_hub)
    _end(answer, output)


def _end(answer: Answer, caller: Format) -> NoReturn:
    line, status = format_answer(answer, caller)
    print(line)
    raise typer.Exit(status)


def _load(path: Path | None, flags: dict[str, Any]) -> "CheckConfig":
    from fabricmon.features.doctor.settings import CheckConfig
    from fabricmon.util.config_file import load_config

    return load_config(path, CheckConfig, flags)
