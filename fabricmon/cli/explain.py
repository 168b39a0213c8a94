"""`fabricmon explain`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fabricmon.cli import prometheus_options as server
from fabricmon.cli.options import FORMAT_BY_SUFFIX, ConfigFile, DataDir, Names, OutputFile, Url
from fabricmon.cli.output import format_by_suffix, write, write_lines
from fabricmon.cli.time_flags import From, To, parse_window
from fabricmon.model.errors import InputError
from fabricmon.util.garbage import rare_garbage_collection

Format = Literal["table", "json", "html"]
Logs = Annotated[
    list[Path] | None,
    typer.Option(help="The job's output: a file, a folder, or - for standard input."),
]


@rare_garbage_collection()
def explain(
    job: Annotated[str | None, typer.Option(metavar="ID", help="The scheduler's id.")] = None,
    hosts: Names = None,
    log: Logs = None,
    start: From = None,
    end: To = None,
    fabric: Names = None,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Read the fabric's past from this server.")
    ] = None,
    form: Annotated[Format | None, FORMAT_BY_SUFFIX] = None,
    output: OutputFile = None,
    selector: server.Selector = None,
    token_file: server.TokenFile = None,
    username: server.Username = None,
    password_file: server.PasswordFile = None,
    ca_file: server.CaFile = None,
    headers: server.Headers = None,
) -> None:
    """Say whether the network hung or slowed a job, and which part of it did.

    It asks the daemon; with --data-dir or --config the database; or with --prometheus that server.
    """
    from fabricmon.cli.explain_sources import Source
    from fabricmon.daemon.config import Config
    from fabricmon.features.explain import render
    from fabricmon.features.explain.question import Question
    from fabricmon.util.config_file import load_config

    first, last = parse_window(start, end)
    job = (job or "").strip() or None
    if not (job or hosts or log):
        raise InputError("give --job, --hosts or --log")
    question = Question(job=job, hosts=hosts or (), start=first, end=last, fabric=fabric or ())
    if prometheus and data_dir:
        raise InputError("give --prometheus or --data-dir, but not both")
    source = Source(url)
    if config or data_dir or prometheus:
        source.config = load_config(config, Config, {"data_dir": data_dir})
        flags = selector, token_file, username, password_file, ca_file, headers
        source.server = (
            server.server_settings(source.config, prometheus, *flags) if prometheus else None
        )
    answer = source.ask_with_logs(question, log) if log else source.ask(question)
    chosen = form or format_by_suffix(output, Format)
    if chosen == "json":
        write(output, [f"{answer.model_dump_json(by_alias=True, indent=1)}\n".encode()])
    elif chosen == "html":
        write(output, [render.page(answer).encode()])
    else:
        write_lines(output, render.text_lines(answer))
