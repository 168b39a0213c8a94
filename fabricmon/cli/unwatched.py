"""Warn of a name that the daemon does not watch. An empty list would make it look healthy."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fabricmon.cli.output import Row, print_stderr
from fabricmon.util.selector import DeviceSelector, Selector, is_pattern

if TYPE_CHECKING:
    from fabricmon.cli.client import Client


def check_fabric(client: "Client", fabric: str | None) -> None:
    """Check the filter of a command that takes only a fabric."""
    if fabric and not Selector(fabric).matches(*_fabrics(client)):
        _warn(client, [fabric])


def check_patterns(
    client: "Client", fabrics: Sequence[str], devices: Sequence[str], alerts: list[Row]
) -> None:
    """Check each name or pattern that none of the alerts has."""
    known = {*_fabrics(client), *(alert["fabric"] for alert in alerts)} if fabrics else set()
    names = [name for name in fabrics if not Selector(name).matches(*known)]
    culprits = {alert["culprit"]["device"] for alert in alerts}
    for name in devices:
        if not (_has_device(name, culprits) or _has_device(name, _devices(client, name, fabrics))):
            names.append(f"{name} in {' or '.join(fabrics)}" if fabrics else name)
    if names:
        _warn(client, names)


def _fabrics(client: "Client") -> list[str]:
    return [each["name"] for each in client.get("/api/v1/fabrics")["fabrics"]]


def _devices(client: "Client", name: str, fabrics: Sequence[str]) -> Iterable[str]:
    wanted = Selector(fabrics)
    search = None if is_pattern(name) else name.strip().partition(".")[0]
    for each in client.pages("/api/v1/devices", "devices", search=search, limit=256):
        if wanted.allows(each["fabric"]):
            yield each["name"]


def _has_device(pattern: str, names: Iterable[str]) -> bool:
    return any(map(DeviceSelector(pattern).matches, names))


def _warn(client: "Client", names: list[str]) -> None:
    named, status = " or ".join(names), client.get("/api/v1/status")
    if status["active"] and status["ready"]:
        print_stderr(f"Warning: this hub watches nothing called {named}; check the name.")
    else:
        print_stderr(
            f"This hub is starting, or is a standby, so it can't say if {named} is watched."
        )
