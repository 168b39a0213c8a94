"""Defines the `snmp` section of the config, and reads its targets file."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyAddress,
    ValidationError,
    model_validator,
)

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.errors import InputError
from fabricmon.model.settings import Seconds, Secret, Settings
from fabricmon.util.files import read_text
from fabricmon.util.yaml_file import YamlFile
from fabricmon_collectors.profile_files import ProfileName, first_problem, in_place_or_file
from fabricmon_collectors.snmp.profile import SnmpProfile, resolve_profiles

AGENT_PORT, TRAP_PORT = 161, 162
MIN_PASSWORD = 8  # RFC 3414
_ADDRESS = re.compile(
    r"(?:udp6?:(?://)?)?(?:\[(?P<v6>[\w:.%]+)\]|(?P<host>[\w.-]{1,253}))(?::(?P<port>\d{1,5}))?"
    r"|(?P<bare>[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)",
    re.ASCII | re.IGNORECASE,
)
MAX_FILE_BYTES = 4 * 2**20
MAX_TARGETS = 10_000
_LABELS = {"device": "name", "fabric": "fabric", "credentials": "credentials", "profile": "profile"}


def split_address(address: str, default_port: int = AGENT_PORT) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or not 0 < (port := int(match["port"] or default_port)) < 2**16:
        raise ValueError("expected HOST, HOST:PORT or [IPV6]:PORT")
    return match["v6"] or match["host"] or match["bare"], port


def _check_address(address: str) -> str:
    split_address(address)
    return address.strip()


def _protocol_name(value: Any) -> Any:
    """Accept net-snmp's spellings too, such as `SHA-256` and `AES`."""
    if not isinstance(value, str):
        return value
    plain = value.lower().replace("-", "")
    return {"sha": "sha1", "aes": "aes128"}.get(plain, plain)


_Protocol = BeforeValidator(_protocol_name)
Address = Annotated[str, AfterValidator(_check_address)]
Name = Annotated[str, Field(min_length=1, max_length=255)]
AnyProfile = Annotated[SnmpProfile, in_place_or_file(SnmpProfile)]


class V3User(Settings):
    user: str = Field(min_length=1, max_length=32)
    """The user's name on the switch."""
    auth: Annotated[Literal["md5", "sha1", "sha224", "sha256", "sha384", "sha512"], _Protocol] = (
        "sha256"
    )
    """The authentication protocol."""
    auth_password: Secret | None = None
    """Without it, messages are not signed."""
    privacy: Annotated[Literal["des", "aes128", "aes192", "aes256"], _Protocol] = "aes128"
    """The cipher."""
    privacy_password: Secret | None = None
    """Without it, messages are not encrypted."""
    key_expansion: Annotated[Literal["blumenthal", "cisco"], _Protocol] = "blumenthal"
    """How a short hash is extended to an AES-192 or AES-256 key."""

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


class SnmpCredentials(Settings):
    community: Secret | None = None
    """The SNMPv2c community."""
    v3: V3User | None = None
    """An SNMPv3 user, in place of a community."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.community is not None and self.v3:
            raise ValueError("give either community or v3")
        return self

    @property
    def login(self) -> "Login | None":
        return self.v3 or self.community or None


Login = V3User | Secret


class SnmpTarget(SnmpCredentials):
    address: Address
    """`HOST`, `HOST:PORT` or `[IPV6]:PORT`."""
    name: Name | None = None
    """The switch's name in metrics and alerts; by default its address."""
    fabric: Name | None = None
    """The switch's fabric; by default the collector's."""
    credentials: str | None = None
    """The name of an entry of the collector's `credentials`."""
    profile: ProfileName | None = None
    """The switch's profile; by default chosen by sysDescr and sysObjectID."""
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


class TrapSettings(SnmpCredentials):
    """Configures the trap listener, which also accepts each switch's polling credentials."""

    listen: Address
    """Where to receive traps and informs, as `0.0.0.0:162`."""
    engine_id: str | None = Field(None, pattern=r"^(0x)?([0-9a-fA-F]{2}){5,32}$")
    """fabricmon's SNMP engine ID in hex, for v3 informs; by default made from the host's name."""


class SnmpSettings(CollectorSettings, SnmpCredentials):
    """A `community` or `v3` given here is the default for every target."""

    targets: tuple[SnmpTarget, ...] = ()
    """The switches to poll."""
    targets_file: Path | None = None
    """A Prometheus `file_sd` file with more targets. It is read again when it changes."""
    credentials: dict[str, SnmpCredentials] = Field(default_factory=dict)
    """Named communities and users, for targets to refer to."""
    profiles: dict[ProfileName, AnyProfile] = Field(default_factory=dict)
    """Your own profiles by name: each inline, or as `{file: PATH}`."""
    traps: TrapSettings | None = None
    """Receive link traps. Off by default."""
    slow_interval: Seconds | None = Field(None, le=86400)
    """Time between reads of optics, neighbours and inventory; by default 12 intervals."""
    timeout: Seconds = 3.0
    """How long to wait for each reply."""
    retries: int = Field(1, ge=0, le=10)
    """How many times to repeat a request that got no reply."""
    max_repetitions: int = Field(50, ge=1, le=1000)
    """The maximum number of values in one request."""
    engine: Literal["auto", "gufo", "pysnmp"] = "auto"
    """The library that polls. `auto` uses gufo_snmp if it is installed."""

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

    def check_target(self, target: SnmpTarget, profiles: list[str]) -> None:
        self.login_for(target)
        if target.profile is not None and target.profile not in profiles:
            known = ", ".join(profiles)
            raise ValueError(f"{target.device}: profile {target.profile} is not one of {known}")

    def login_for(self, target: SnmpTarget) -> Login:
        if target.credentials is not None and target.credentials not in self.credentials:
            raise ValueError(f"{target.device}: no credentials are named {target.credentials}")
        shared = self if target.credentials is None else self.credentials[target.credentials]
        login = target.login or shared.login
        if login is None:
            raise ValueError(f"{target.device} needs a community or a v3 user")
        return login


class TargetsFile:
    """Reads targets from a Prometheus `file_sd` file. If that fails, the last ones stay in use."""

    def __init__(self, path: Path, settings: SnmpSettings, profiles: list[str]) -> None:
        self.targets: list[SnmpTarget] = []
        self.problems: list[str] = []
        self._path = path
        self._settings = settings
        self._profiles = profiles
        self._content: str | None = None

    def refresh(self) -> None:
        previous, self._content = self._content, None
        try:
            content = read_text(self._path, MAX_FILE_BYTES)
            if content != previous:
                self._parse(content)
            self._content = content
        except InputError as error:
            self.problems = [str(error)]
        except ValueError as error:
            self.problems = [f"{self._path}: {error}"]

    def _parse(self, content: str) -> None:
        targets, problems = [], []
        for fields in _target_entries(_load_targets(content, self._path)):
            try:
                target = SnmpTarget.model_validate(fields)
                self._settings.check_target(target, self._profiles)
                targets.append(target)
            except ValidationError as error:
                problems.append(f"{self._path}: {fields['address']}: {first_problem(error)}")
            except ValueError as error:
                problems.append(f"{self._path}: {error}")
        self.targets, self.problems = targets, problems


def _load_targets(content: str, path: Path) -> Any:
    try:
        return json.loads(content)  # first, as YAML refuses JSON that is indented with tabs
    except (ValueError, RecursionError):
        return YamlFile(path).data


def _target_entries(groups: Any) -> list[dict[str, Any]]:
    if not isinstance(groups, list):
        raise ValueError("expected a list of groups, each with targets and labels; [] for none")
    entries: list[dict[str, Any]] = []
    for number, group in enumerate(groups, 1):
        if not isinstance(group, dict) or "targets" not in group:
            raise ValueError(f"group {number} has no targets")
        addresses, labels = group["targets"] or [], group.get("labels") or {}
        if not isinstance(addresses, list) or not isinstance(labels, dict):
            raise ValueError(f"group {number}: targets must be a list, and labels a mapping")
        if len(entries) + len(addresses) > MAX_TARGETS:
            raise ValueError(f"more than the limit of {MAX_TARGETS} targets")
        if any(isinstance(address, list | dict) for address in addresses):
            raise ValueError(f"group {number}: each target must be an address")
        fields = {key: labels[label] for label, key in _LABELS.items() if labels.get(label)}
        if len(addresses) == 1 and labels.get("name"):
            fields.setdefault("name", labels["name"])
        entries += [{"address": address, **fields} for address in addresses]
    return entries
