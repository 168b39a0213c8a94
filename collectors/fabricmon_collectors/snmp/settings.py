"""The `snmp` section of the config file."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyAddress, model_validator

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.settings import Seconds, Secret, Settings
from fabricmon_collectors.profile_files import ProfileName, in_place_or_file
from fabricmon_collectors.snmp.profile import Profile, resolve_profiles

AGENT_PORT, TRAP_PORT = 161, 162
MIN_PASSWORD = 8  # RFC 3414
_ADDRESS = re.compile(
    r"(?:udp6?:(?://)?)?(?:\[(?P<v6>[\w:.%]+)\]|(?P<host>[\w.-]{1,253}))(?::(?P<port>\d{1,5}))?"
    r"|(?P<bare>[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)",
    re.ASCII | re.IGNORECASE,
)


def split_address(address: str, default_port: int = AGENT_PORT) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or not 0 < (port := int(match["port"] or default_port)) < 2**16:
        raise ValueError("expected HOST, HOST:PORT or [IPV6]:PORT")
    return match["v6"] or match["host"] or match["bare"], port


def _check_address(address: str) -> str:
    split_address(address)
    return address.strip()


def _plain_spelling(value: Any) -> Any:
    """Accept net-snmp's spellings too, such as `SHA-256` and `AES`."""
    if not isinstance(value, str):
        return value
    plain = value.lower().replace("-", "")
    return {"sha": "sha1", "aes": "aes128"}.get(plain, plain)


_Spelled = BeforeValidator(_plain_spelling)
Address = Annotated[str, AfterValidator(_check_address)]
Name = Annotated[str, Field(min_length=1, max_length=255)]
AnyProfile = Annotated[Profile, in_place_or_file(Profile)]


class V3(Settings):
    user: str = Field(min_length=1, max_length=32)
    """The user's name on the switch."""
    auth: Annotated[Literal["md5", "sha1", "sha224", "sha256", "sha384", "sha512"], _Spelled] = (
        "sha256"
    )
    """The authentication protocol."""
    auth_password: Secret | None = None
    """Without it, messages are not signed."""
    privacy: Annotated[Literal["des", "aes128", "aes192", "aes256"], _Spelled] = "aes128"
    """The cipher."""
    privacy_password: Secret | None = None
    """Without it, messages are not encrypted."""
    key_expansion: Annotated[Literal["blumenthal", "cisco"], _Spelled] = "blumenthal"
    """How a short hash is stretched to an AES-192 or AES-256 key."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.privacy_password and not self.auth_password:
            raise ValueError("privacy_password needs auth_password")
        for key, password in (("auth", self.auth_password), ("privacy", self.privacy_password)):
            if password is None and key in self.model_fields_set:
                raise ValueError(f"{key} needs {key}_password")
            if password is not None and len(password) < MIN_PASSWORD:
                raise ValueError(f"{key}_password needs at least {MIN_PASSWORD} characters")
        return self


class Credentials(Settings):
    community: Secret | None = None
    """The SNMPv2c community."""
    v3: V3 | None = None
    """An SNMPv3 user, in place of a community."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.community is not None and self.v3:
            raise ValueError("give either community or v3")
        return self

    @property
    def login(self) -> "Login | None":
        return self.v3 or self.community or None


Login = V3 | Secret


class Target(Credentials):
    address: Address
    """`HOST`, `HOST:PORT` or `[IPV6]:PORT`."""
    name: Name | None = None
    """The switch's name in metrics and alerts; by default its address."""
    fabric: Name | None = None
    """By default the collector's."""
    credentials: str | None = None
    """The name of an entry of the collector's `credentials`."""
    profile: ProfileName | None = None
    """By default chosen by sysDescr and sysObjectID."""
    trap_sources: tuple[IPvAnyAddress, ...] = ()
    """Other addresses that this switch sends traps from."""

    @model_validator(mode="before")
    @classmethod
    def _bare_address(cls, value: Any) -> Any:
        return {"address": value} if isinstance(value, str) else value

    @property
    def device(self) -> str:
        host, port = split_address(self.address)
        return self.name or (host if port == AGENT_PORT else self.address)


class Traps(Credentials):
    """Traps may use a switch's polling credentials, or those given here."""

    listen: Address
    """Where to receive traps and informs, as `0.0.0.0:162`."""
    engine_id: str | None = Field(None, pattern=r"^(0x)?([0-9a-fA-F]{2}){5,32}$")
    """fabricmon's SNMP engine ID in hex, for v3 informs; by default made from the host's name."""


class SnmpSettings(CollectorSettings, Credentials):
    """A `community` or `v3` given here serves every target that has none of its own."""

    targets: tuple[Target, ...] = ()
    """The switches to poll."""
    targets_file: Path | None = None
    """More of them, in a Prometheus `file_sd` file that is read again when it changes."""
    credentials: dict[str, Credentials] = Field(default_factory=dict)
    """Named communities and users, for targets to refer to."""
    profiles: dict[ProfileName, AnyProfile] = Field(default_factory=dict)
    """Your own profiles by name: each in place, or as `{file: PATH}`."""
    traps: Traps | None = None
    """Without this, no trap is received."""
    slow_interval: Seconds | None = Field(None, le=86400)
    """Time between reads of optics, neighbours and inventory; by default 12 intervals."""
    timeout: Seconds = 3.0
    """How long to wait for each reply."""
    retries: int = Field(1, ge=0, le=10)
    """How often to repeat a request that got no reply."""
    max_repetitions: int = Field(50, ge=1, le=1000)
    """The most values to ask for in one request."""
    engine: Literal["auto", "gufo", "pysnmp"] = "auto"
    """The library that polls. `auto` takes gufo_snmp where it is installed."""

    @model_validator(mode="after")
    def _targets_are_usable(self) -> Self:
        profiles = list(resolve_profiles(self.profiles))
        for target in self.targets:
            self.check_target(target, profiles)
        uses = Counter((target.fabric or self.fabric, target.device) for target in self.targets)
        for (_, device), count in uses.items():
            if count > 1:
                raise ValueError(f"{count} targets are named {device}")
        return self

    def check_target(self, target: Target, profiles: list[str]) -> None:
        self.login_for(target)
        if target.profile is not None and target.profile not in profiles:
            known = ", ".join(profiles)
            raise ValueError(f"{target.device}: profile {target.profile} is not one of {known}")

    def login_for(self, target: Target) -> Login:
        if target.credentials is not None and target.credentials not in self.credentials:
            raise ValueError(f"{target.device}: no credentials are named {target.credentials}")
        shared = self if target.credentials is None else self.credentials[target.credentials]
        login = target.login or shared.login
        if login is None:
            raise ValueError(f"{target.device} needs a community or a v3 user")
        return login
