"""Defines the `gnmi` section of the config."""

import ipaddress
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.settings import Seconds, Secret, Settings
from fabricmon_collectors.gnmi.profile import GnmiProfile, resolve_profiles
from fabricmon_collectors.profile_files import ProfileName, in_place_or_file

DEFAULT_PORT = 9339
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?")


def _with_port(address: str) -> str:
    address = address.strip()
    try:
        return f"[{ipaddress.IPv6Address(address)}]:{DEFAULT_PORT}"
    except ValueError:
        match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[2] or DEFAULT_PORT) < 2**16:
        raise ValueError("expected HOST, HOST:PORT or [IPV6]:PORT")
    return f"{match[1]}:{match[2] or DEFAULT_PORT}"


def _check_ascii(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("gRPC can send only printable ASCII here")
    return secret


Credential = Annotated[Secret, AfterValidator(_check_ascii)]
Name = Annotated[str, Field(min_length=1, max_length=255)]


class GnmiTls(Settings):
    ca_file: Path | None = None
    """PEM file of the CA that signed the switch's certificate; by default the public CAs."""
    cert_file: Path | None = None
    """PEM file of the client certificate, if the switch asks for one."""
    key_file: Path | None = None
    """PEM file of that certificate's key, without a passphrase."""
    server_name: str | None = None
    """The name in the switch's certificate, where it is not the host in `address`."""

    @model_validator(mode="after")
    def _cert_has_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self


class GnmiAccess(Settings):
    """Says how to reach a switch. Values on the collector are the defaults for its targets."""

    profile: ProfileName = "auto"
    """`openconfig`, `arista`, `junos`, `cumulus`, `nxos`, `sonic`, your own, or `auto`."""
    username: Credential | None = None
    """The user to log in as."""
    password: Credential | None = None
    """That user's password."""
    tls: GnmiTls = Field(default_factory=GnmiTls)
    """TLS settings. A target inherits the keys that it does not set."""
    plaintext: bool = False
    """Connect without TLS, for a lab."""


class GnmiTarget(GnmiAccess):
    name: Name
    """The switch's name in alerts and metrics. Use the one that it gives in LLDP."""
    address: Annotated[str, AfterValidator(_with_port)]
    """`HOST:PORT`; the port is 9339 if left out."""
    fabric: Name | None = None
    """Its fabric; by default the collector's."""


AnyProfile = Annotated[GnmiProfile, in_place_or_file(GnmiProfile)]


class GnmiSettings(CollectorSettings, GnmiAccess):
    targets: tuple[GnmiTarget, ...] = ()
    """The switches."""
    profiles: dict[ProfileName, AnyProfile] = Field(default_factory=dict)
    """Your own profiles by name: each inline, or as `{file: PATH}`."""
    slow_interval: Seconds = 60
    """Time between samples of optics, neighbours and versions."""
    timeout: Seconds = 10
    """How long to wait for a switch to answer, and then for its first full sample."""
    max_backoff: Seconds = 60
    """The longest wait before connecting again. The wait starts at 1 s and doubles."""

    def complete_targets(self) -> list[GnmiTarget]:
        """Return the targets, with the collector's values for the keys that they omit."""
        targets = []
        for target in self.targets:
            left_out = GnmiAccess.model_fields.keys() - target.model_fields_set
            shared = {key: getattr(self, key) for key in left_out}
            shared["tls"] = self.tls.model_copy(update=target.tls.model_dump(exclude_unset=True))
            targets.append(target.model_copy(update=shared))
        return targets

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = Counter((target.fabric or self.fabric, target.name) for target in self.targets)
        for (_, name), count in names.items():
            if count > 1:
                raise ValueError(f"{count} targets are named {name!r} in one fabric")
        known = ["auto", *sorted(resolve_profiles(self.profiles))]
        for target in self.complete_targets():
            if target.profile not in known:
                problem = f"profile {target.profile!r} is not one of {', '.join(known)}"
                raise ValueError(f"{target.name}: {problem}")
            if target.password and not target.username:
                raise ValueError(f"{target.name}: a password needs a username")
        return self
