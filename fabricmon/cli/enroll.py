"""`fabricmon enroll`. Like `fabricmon token`, it works on the database itself."""

import time
from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.asking import device_pattern
from fabricmon.cli.options import ConfigFile, DataDir, DeviceFile
from fabricmon.cli.output import print_stderr
from fabricmon.cli.token import local_user, on_database
from fabricmon.model.errors import InputError
from fabricmon.model.reading import DEFAULT_FABRIC
from fabricmon.util.text import counted


def enroll(
    url: Annotated[
        str, typer.Option(envvar="FABRICMON_URL", help="The hub, as its agents will reach it.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder that gets a folder for each host.")
    ],
    hosts: Annotated[
        str | None, typer.Argument(help="Names or a host list, such as 'gpu-[001-064]'.")
    ] = None,
    device_file: DeviceFile = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(envvar="FABRICMON_CA_FILE", help="The authority of the hub's certificate."),
    ] = None,
    fabric: Annotated[str, typer.Option(help="The fabric of these hosts.")] = DEFAULT_FABRIC,
    replace: Annotated[
        bool, typer.Option("--replace", help="Revoke the tokens that these hosts have.")
    ] = False,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Make each host a token of its own, and write the files that its agent needs."""
    from fabricmon.fleet.hub.enrollment import Enrollment

    if not (pattern := device_pattern(hosts, device_file)):
        raise InputError("name the hosts, or give --device-file")
    enrollment = Enrollment(pattern, fabric, url, ca_file)
    by, now = local_user(), time.time()
    on_database(
        config,
        data_dir,
        lambda c, api: enrollment.write(output, enrollment.make_tokens(c, api, replace, by, now)),
    )
    count = counted(len(enrollment.hosts), "host")
    print_stderr(f"Wrote the files of {count} to {output}. Delete them once they are handed out.")
