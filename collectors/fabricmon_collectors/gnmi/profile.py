"""Defines profiles, which say which paths to subscribe to on a switch, and what the leaves mean."""

import difflib
import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fabricmon.model.info import DEVICE_INFO
from fabricmon.model.settings import Settings
from fabricmon_collectors.gnmi.fields import FIELDS
from fabricmon_collectors.gnmi.paths import CAPTURE, OWNERS, LeafRule, PathNode, parse_path
from fabricmon_collectors.profile_files import ProfileName, read_built_in

FALLBACK = "openconfig"


def _checked_path(path: str) -> str:
    parse_path(path)
    return path


class Subscription(Settings):
    path: Annotated[str, AfterValidator(_checked_path)]
    """The path to ask for."""
    mode: Literal["sample", "slow", "on_change"] = "sample"
    """Sampled at `interval`, sampled at `slow_interval`, or sent when it changes."""
    origin: str = ""
    """The path's origin, where the switch wants one."""
    target: str = ""
    """The target in the path's prefix; on SONiC, the database."""
    whole: bool = False
    """Each notification holds everything under the path, and replaces the last one."""


class LeafMapping(Settings):
    to: str
    """A signal, an info key or another field."""
    scale: float = Field(1, gt=0)
    """The factor that converts the switch's number to base units."""
    when_true: str | None = None
    """For a leaf that is true or false: the field's value while it is true."""

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.to not in FIELDS:
            close = difflib.get_close_matches(self.to, FIELDS, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise ValueError(f"{self.to!r} is not a signal, info key or field{hint}")
        return self


def _long_form(leaf: Any) -> Any:
    return {"to": leaf} if isinstance(leaf, str) else leaf


AnyLeaf = Annotated[
    LeafMapping, BeforeValidator(_long_form, json_schema_input_type=str | LeafMapping)
]


class GnmiProfile(Settings):
    extends: ProfileName | None = None
    """The profile to inherit from."""
    detect: re.Pattern[str] | None = None
    """Selects this profile if it matches the name or vendor of one of the switch's models."""
    encodings: tuple[Literal["proto", "json_ietf", "json"], ...] = ()
    """Encodings to ask for, best first."""
    basic_auth: bool = False
    """Send the login as an HTTP Basic header too."""
    share_calls: bool = False
    """Put subscriptions of one kind into one call, for a switch that allows few calls at once."""
    omits_zeros: bool = False
    """The switch sends a counter that is 0 only in its first sample."""
    subscriptions: dict[str, Subscription | None] = Field(default_factory=dict)
    """Subscriptions by name. `null` removes an inherited one."""
    leaves: dict[str, dict[str, AnyLeaf]] = Field(default_factory=dict)
    """For each path pattern, its leaves and their fields. If two feed a field, the later wins."""
    queues: dict[str, int] = Field(default_factory=dict)
    """Numbers for queues that the switch calls by name."""
    management: re.Pattern[str] | None = None
    """Matches the whole name of a management port."""
    lags: re.Pattern[str] | None = None
    """Matches the whole name of a bond or port channel."""
    ignore: re.Pattern[str] | None = None
    """Matches the whole name of an interface to leave out."""

    @model_validator(mode="after")
    def _check_patterns(self) -> Self:
        self.tree()
        return self

    def tree(self) -> PathNode:
        root = PathNode()
        for rank, (path, leaf) in enumerate(self.paths().items()):
            owner = _owner(path, leaf.to)
            rule = LeafRule(leaf.to, FIELDS[leaf.to], leaf.scale, rank, owner, leaf.when_true)
            root.add(parse_path(path), rule)
        return root

    def calls(self) -> list[dict[str, Subscription]]:
        """Return the subscriptions of each call, by name.

        A switch refuses a call as a whole, so each has its own unless calls must be shared.
        """
        calls: dict[object, dict[str, Subscription]] = {}
        for name, one in self.subscriptions.items():
            if one:
                shares = self.share_calls and not one.whole
                kind = (one.mode, one.origin, one.target) if shares else name
                calls.setdefault(kind, {})[name] = one
        return list(calls.values())

    def paths(self) -> dict[str, LeafMapping]:
        return {
            f"{parent.rstrip('/')}/{name.lstrip('/')}": leaf
            for parent, leaves in self.leaves.items()
            for name, leaf in leaves.items()
        }

    def on_top_of(self, base: "GnmiProfile") -> "GnmiProfile":
        leaves = base.paths()
        for path, leaf in self.paths().items():
            leaves.pop(path, None)  # so that it moves to the end, and ranks highest
            leaves[path] = leaf
        own = {key: getattr(self, key) for key in self.model_fields_set}
        merged = {
            "subscriptions": base.subscriptions | self.subscriptions,
            "leaves": {"/": leaves},
            "queues": base.queues | self.queues,
        }
        return base.model_copy(update=own | merged)


def _owner(path: str, to: str) -> str:
    """Check that the path's placeholders suit the field, and return the leaf's owner."""
    names = CAPTURE.findall(path)
    owners = [name for name in names if name in OWNERS]
    if unknown := set(names) - {*OWNERS, "index"}:
        known = "{port}, {interface}, {component}, {qos} or {index}"
        raise ValueError(f"{path}: {{{min(unknown)}}} is not {known}")
    if len(owners) > 1 or not (owners or to in DEVICE_INFO):
        known = "{port}, {interface}, {component} or {qos}"
        raise ValueError(f"{path}: {to} needs one of {known}")
    indexes, kind = names.count("index"), FIELDS[to].index
    if indexes > (kind is not None):
        raise ValueError(f"{path}: {to} takes {'one' if kind else 'no'} {{index}}")
    if isinstance(kind, range) and not indexes:
        raise ValueError(f"{path}: {to} needs an {{index}}")
    return owners[0] if owners else "device"


@functools.cache
def _built_in() -> dict[str, GnmiProfile]:
    # Reversed, so that SONiC is tried before the vendors whose hardware it runs on.
    return dict(reversed(read_built_in(GnmiProfile, __file__).items()))


def resolve_profiles(own: Mapping[str, GnmiProfile]) -> dict[str, GnmiProfile]:
    """Return all profiles with inheritance applied, in detection order: the user's first."""
    if taken := own.keys() & {"auto", *_built_in()}:
        raise ValueError(f"the profile name {min(taken)!r} is taken: extend it under another name")
    known = {**own, **_built_in()}

    def resolve(name: str, chain: tuple[str, ...]) -> GnmiProfile:
        if name in chain:
            raise ValueError(f"profiles extend each other: {' -> '.join((*chain, name))}")
        if name not in known:
            raise ValueError(f"{chain[-1]} extends {name!r}, not one of {', '.join(sorted(known))}")
        profile = known[name]
        if profile.extends is None:
            return profile
        merged = profile.on_top_of(resolve(profile.extends, (*chain, name)))
        return merged.model_copy(update={"detect": profile.detect})

    resolved = {name: resolve(name, ()) for name in known}
    for name, profile in resolved.items():
        if not (profile.leaves and any(profile.subscriptions.values())):
            raise ValueError(f"the profile {name} needs subscriptions and leaves, or `extends`")
    return resolved


def detect_profile(profiles: Mapping[str, GnmiProfile], models: list[str]) -> str:
    for name, profile in profiles.items():
        if profile.detect and any(map(profile.detect.search, models)):
            return name
    return FALLBACK
