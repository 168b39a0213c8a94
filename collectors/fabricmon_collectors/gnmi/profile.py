"""A profile: which paths to subscribe to on one kind of switch, and what their leaves mean."""

import difflib
import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fabricmon.model.info import DEVICE_INFO
from fabricmon.model.settings import Settings
from fabricmon_collectors.gnmi.fields import FIELDS
from fabricmon_collectors.gnmi.paths import CAPTURE, OWNERS, Node, Rule, parse_path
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
    """Each notification holds all that is under the path, so what one lacks is gone."""


class Leaf(Settings):
    to: str
    """A signal, an info key or another field."""
    scale: float = Field(1, gt=0)
    """What turns the switch's number into base units."""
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


AnyLeaf = Annotated[Leaf, BeforeValidator(_long_form, json_schema_input_type=str | Leaf)]


class Profile(Settings):
    extends: ProfileName | None = None
    """The profile that this one adds to."""
    detect: re.Pattern[str] | None = None
    """Chooses this profile when found in the name or maker of a model that the switch lists."""
    encodings: tuple[Literal["proto", "json_ietf", "json"], ...] = ()
    """Encodings to ask for, best first."""
    subscriptions: dict[str, Subscription | None] = Field(default_factory=dict)
    """Subscriptions by name. `null` removes an inherited one."""
    leaves: dict[str, dict[str, AnyLeaf]] = Field(default_factory=dict)
    """For each path pattern, its leaves and their fields. Of two for a field, the later wins."""
    queues: dict[str, int] = Field(default_factory=dict)
    """Numbers for queues that the switch calls by name."""
    management: re.Pattern[str] | None = None
    """Matches the whole name of a management port."""
    lags: re.Pattern[str] | None = None
    """Matches the whole name of a bond or port channel."""
    ignore: re.Pattern[str] | None = None
    """Matches the whole name of an interface to leave out."""

    @model_validator(mode="after")
    def _patterns_make_sense(self) -> Self:
        self.tree()
        return self

    def tree(self) -> Node:
        root = Node()
        for rank, (path, leaf) in enumerate(self._paths().items()):
            owner = _owner(path, leaf.to)
            rule = Rule(leaf.to, FIELDS[leaf.to], leaf.scale, rank, owner, leaf.when_true)
            root.add(parse_path(path), rule)
        return root

    def _paths(self) -> dict[str, Leaf]:
        return {
            f"{parent.rstrip('/')}/{name.lstrip('/')}": leaf
            for parent, leaves in self.leaves.items()
            for name, leaf in leaves.items()
        }

    def on_top_of(self, base: "Profile") -> "Profile":
        leaves = base._paths()
        for path, leaf in self._paths().items():
            leaves.pop(path, None)  # so that it moves to the end, and outranks
            leaves[path] = leaf
        own = {key: getattr(self, key) for key in self.model_fields_set}
        merged = {
            "subscriptions": base.subscriptions | self.subscriptions,
            "leaves": {"/": leaves},
            "queues": base.queues | self.queues,
        }
        return base.model_copy(update=own | merged)


def _owner(path: str, to: str) -> str:
    """Whose leaf this is, once its placeholders prove to fit the field."""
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
def _built_in() -> dict[str, Profile]:
    # In reverse, SONiC is tried before the vendors on whose hardware it runs.
    return dict(reversed(read_built_in(Profile, __file__).items()))


def resolve_profiles(own: Mapping[str, Profile]) -> dict[str, Profile]:
    """Every profile with what it inherits, in the order of detection: the user's first."""
    if taken := own.keys() & {"auto", *_built_in()}:
        raise ValueError(f"the profile name {min(taken)!r} is taken: extend it under another name")
    known = {**own, **_built_in()}

    def resolve(name: str, heirs: tuple[str, ...]) -> Profile:
        if name in heirs:
            raise ValueError(f"profiles extend each other: {' -> '.join((*heirs, name))}")
        if name not in known:
            raise ValueError(f"{heirs[-1]} extends {name!r}, not one of {', '.join(sorted(known))}")
        profile = known[name]
        if profile.extends is None:
            return profile
        merged = profile.on_top_of(resolve(profile.extends, (*heirs, name)))
        return merged.model_copy(update={"detect": profile.detect})

    resolved = {name: resolve(name, ()) for name in known}
    for name, profile in resolved.items():
        if not (profile.leaves and any(profile.subscriptions.values())):
            raise ValueError(f"the profile {name} needs subscriptions and leaves, or `extends`")
    return resolved


def detect_profile(profiles: Mapping[str, Profile], models: list[str]) -> str:
    for name, profile in profiles.items():
        if profile.detect and any(map(profile.detect.search, models)):
            return name
    return FALLBACK
