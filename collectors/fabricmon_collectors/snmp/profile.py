"""Defines profiles, which say which columns give which signals on each kind of switch."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fabricmon.model.settings import Settings
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.profile_files import ProfileName, read_built_in
from fabricmon_collectors.snmp.mib import to_oid

STANDARD = "standard"
_ROW = r"^(port|index|\*|\d+(\|\d+)*)(\.(port|index|\*|\d+(\|\d+)*))*$"


def _known_oid(spelling: str) -> str:
    oid = to_oid(spelling)
    if not oid or "." not in oid:
        raise ValueError(f"{spelling!r} is neither a numeric OID nor a name that fabricmon knows")
    return oid


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Oid = Annotated[str, AfterValidator(_known_oid)]
Oids = Annotated[tuple[Oid, ...], BeforeValidator(_as_list)]


class OidSource(Settings):
    """Describes one way to read a signal."""

    oid: Oids = ()
    """A column, or several whose values are added."""
    oid_by_index: tuple[Oid, ...] = ()
    """In place of `oid`: a column for each priority or queue, from 0."""
    row: str = Field("port", pattern=_ROW)
    """The parts of a row's index: `port`, `index`, `*` (added up), or numbers to match."""
    index_offset: int = 0
    """Added to the row's `index`."""
    scale: float = Field(1, gt=0)
    """Turns the value into the signal's unit."""
    counter32: bool = False
    """The counter wraps at 2**32."""
    only_if: Oid | None = None
    """A column of truth values that says which rows count."""
    transitions: bool = False
    """For `link_downs`: the column counts ups as well as downs."""

    @model_validator(mode="before")
    @classmethod
    def _bare_oid(cls, value: Any) -> Any:
        return {"oid": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.oid) == bool(self.oid_by_index):
            raise ValueError("give either oid or oid_by_index")
        parts = self.row.split(".")
        if parts.count("port") != 1 or parts.count("index") > 1:
            raise ValueError("row needs `port` once, and `index` at most once")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return self.oid or self.oid_by_index


Sources = Annotated[tuple[OidSource, ...], BeforeValidator(_as_list)]


class SnmpProfile(Settings):
    extends: ProfileName | None = None
    """The profile to inherit from; by default the one with the same name, else `standard`."""
    object_ids: Oids = ()
    """The profile applies where sysObjectID starts with one of these."""
    description: re.Pattern[str] | None = None
    """It also applies where sysDescr matches this, which outranks `object_ids`."""
    model: re.Pattern[str] | None = None
    """A pattern whose first group is the model in sysDescr."""
    firmware: re.Pattern[str] | None = None
    """A pattern whose first group is the version in sysDescr."""
    management_ports: re.Pattern[str] | None = None
    """Matches part of the name of a management port."""
    lag_ports: re.Pattern[str] | None = None
    """Matches part of the name of a bond or port channel."""
    virtual_ports: re.Pattern[str] | None = None
    """Matches part of the name of an interface with no cable, though its ifType is Ethernet."""
    ignored_ports: re.Pattern[str] | None = None
    """Matches part of the name of an interface to leave out."""
    abbreviations: dict[str, str] = Field(default_factory=dict)
    """Prefixes of port names, each with the short form that the switch also uses."""
    sensors: Literal["entity", "arista", "cisco", "none"] = "entity"
    """Which sensor MIB holds the optics and their limits."""
    entity_ports: tuple[re.Pattern[str], ...] = ()
    """Patterns whose groups `port` and `lane` match in a module's or sensor's description."""
    zero_is_blank: bool = False
    """The switch gives 0 for an optical value that it does not have."""
    signals: dict[str, Sources] = Field(default_factory=dict)
    """The sources of each signal. The first one that the switch has is used."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, sources in self.signals.items():
            if name not in SIGNALS:
                raise ValueError(f"signals: {name} is not a signal")
            for source in sources:
                _check_index(name, source)
        if any(pattern and not pattern.groups for pattern in (self.model, self.firmware)):
            raise ValueError("model and firmware need a group in brackets")
        if any("port" not in pattern.groupindex for pattern in self.entity_ports):
            raise ValueError("entity_ports: each pattern needs a group (?P<port>...)")
        return self

    def fit(self, object_id: str, description: str) -> tuple[bool, int]:
        """Score how well the profile matches a switch. Higher is better."""
        prefixes = [len(oid) for oid in self.object_ids if f"{object_id}.".startswith(f"{oid}.")]
        described = bool(self.description and self.description.search(description))
        return described, max(prefixes, default=0)


def _check_index(name: str, source: OidSource) -> None:
    index = SIGNALS[name].index
    given = bool(source.oid_by_index) or "index" in source.row.split(".")
    if given and not index:
        raise ValueError(f"signals: {name} has no index")
    if index and not given and index != "lane":  # a module's only lane needs no number
        raise ValueError(f"signals: {name} needs its {index}, as in `row: port.index`")


Profiles = dict[str, SnmpProfile]


def choose_profile(profiles: Profiles, object_id: str, description: str) -> str:
    """Return the best match. The later one wins a tie, so a user's beats a built-in one."""
    best = max(reversed(profiles), key=lambda name: profiles[name].fit(object_id, description))
    return best if any(profiles[best].fit(object_id, description)) else STANDARD


def resolve_profiles(own: Mapping[str, SnmpProfile]) -> Profiles:
    """Return all profiles with inheritance applied: first the built-in ones, then the user's."""
    return _add(_built_in(), own)


@cache
def _built_in() -> Profiles:
    profiles = read_built_in(SnmpProfile, __file__)
    return _add({STANDARD: profiles.pop(STANDARD)}, profiles)


def _add(known: Profiles, more: Mapping[str, SnmpProfile]) -> Profiles:
    """Add profiles. Each inherits from `extends`, else one of the same name, else `standard`."""
    profiles = dict(known)
    for name, own in more.items():
        base_name = own.extends or (name if name in profiles else STANDARD)
        if base_name not in profiles:
            raise ValueError(f"{name} extends {base_name!r}, not one of {', '.join(profiles)}")
        base = profiles[base_name]
        changes = {key: getattr(own, key) for key in own.model_fields_set}
        if base_name != name:  # it must not match the switches of its base
            changes |= {"object_ids": own.object_ids, "description": own.description}
        profiles[name] = base.model_copy(update=changes | {"signals": base.signals | own.signals})
    return profiles
