"""Warn of a name that the daemon does not watch. An empty list would make it look healthy."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from fabricmon.cli.output import Row, print_stderr
from fabricmon.util.selector import DeviceSelector, Selector, is_pattern

if TYPE_CHECKING:
    from fabricmon.cli.client import Client


def warn_of_unwatched(
    client: "Client",
    fabric_filters: Iterable[str | None],
    device_filters: Iterable[str] = (),
    alerts: Sequence[Row] = (),
) -> None:
    """Warn of each name or pattern that neither the daemon nor one of the alerts has."""
    known = {alert["fabric"] for alert in alerts}
    if fabrics := list(filter(None, fabric_filters)):
        known.update(each["name"] for each in client.get("/api/v1/fabrics")["fabrics"])
    names = [name for name in fabrics if not Selector(name).matches(*known)]
    culprits = {alert["culprit"]["device"] for alert in alerts}
    for name in filter(None, device_filters):
        devices = chain(culprits, _devices(client, name, fabrics))
        if not any(map(DeviceSelector(name).matches, devices)):
            names.append(f"{name} in {' or '.join(fabrics)}" if fabrics else name)
    if names:
        _warn(client, names)


def _devices(client: "Client", name: str, fabrics: Sequence[str]) -> Iterable[str]:
    wanted = Selector(fabrics)
    search = None if is_pattern(name) else name.strip().partition(".")[0]
    for each in client.pages("/api/v1/devices", "devices", search=search, limit=256):
        if wanted.allows(each["fabric"]):
            yield each["name"]


def _warn(client: "Client", names: list[str]) -> None:
    named, status = " or ".join(names), client.get("/api/v1/status")
    if status["active"] and status["ready"]:
        print_stderr(f"Warning: this hub watches nothing called {named}; check the name.")
    else:
        print_stderr(
            f"This hub is starting, or is a standby, so it can't say if {named} is watched."
        )
