"""The config's `overrides`, which give groups of links and devices their own thresholds."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Annotated, Generic, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.reported_ports import ReportedPort
from fabricmon.model.settings import Settings, type_name
from fabricmon.util.selector import DeviceSelector, PortSelector, Selector, check_patterns

MAX_OVERRIDES = 100
_REMEMBERED_NAMES = 4096

Rules = TypeVar("Rules", bound=LinkLimits)
Patterns = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    AfterValidator(check_patterns),
    type_name("pattern or list"),
]


class Match(Settings):
    fabric: Patterns | None = None
    """The fabrics."""
    device: Patterns | None = None
    """The hosts or switches, with their links."""
    port: Patterns | None = None
    """The ports, with their links. An adapter's name stands for its ports."""
    rail: Patterns | None = None
    """The rails, with the links of their NICs."""

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        given = [getattr(self, name) for name in self.model_fields_set]
        if not given or None in given:  # an empty key must not widen it to every port
            raise ValueError("give a pattern for fabric, device, port or rail")
        return self

    @cached_property
    def allows_fabric(self) -> Callable[[str], bool]:
        return Selector(self.fabric).allows

    @cached_property
    def devices(self) -> DeviceSelector:
        return DeviceSelector(self.device)

    @cached_property
    def allows_port(self) -> Callable[[str, bool], bool]:
        """Takes one of a port's names, and whether the port is on a host."""
        wanted = PortSelector(self.port)

        @lru_cache(_REMEMBERED_NAMES)
        def allows(name: str, on_host: bool) -> bool:
            return wanted.allows(name, name.partition("/")[0] if on_host else name)

        return allows

    @cached_property
    def allows_rail(self) -> Callable[[str | None], bool]:
        wanted = Selector(self.rail)
        return lambda rail: wanted.allows() if rail is None else wanted.allows(rail)

    def covers(self, end: ReportedPort) -> bool:
        """Return whether it matches either end of the link. Only a stated rail is known here."""
        port, peer = end.port, end.port.peer
        ends = [(end.device, (port.name, *port.aliases), end.kind)]
        ends += [(peer.device, (peer.port, *peer.aliases), peer.kind or "switch")] if peer else []
        rail = None if port.rail is None else str(port.rail)
        named = any(
            self.devices.allows(device) and self.allows_port(name, kind == "host")
            for device, names, kind in ends
            for name in names
        )
        return named and self.allows_fabric(end.fabric) and self.allows_rail(rail)

    def __str__(self) -> str:
        given = self.model_dump(exclude_none=True).items()
        return " ".join(f"{key}={','.join(patterns)}" for key, patterns in given)


class Override(Settings, Generic[Rules]):
    match: Match
    """What it applies to. Every key that is given must match, at one end of a link."""
    rules: Annotated[Rules, WithJsonSchema({"type": "object"})]
    """Any keys of `rules`, such as `{link_flap: {warning_drops: 5}}`."""


def apply_overrides(rules: Rules, overrides: Iterable[Override[Rules]]) -> Rules:
    """Return the thresholds with each key that the overrides set. The last to set a key wins."""
    for override in overrides:
        for name in override.rules.model_fields_set:
            section = getattr(override.rules, name)
            given = {key: getattr(section, key) for key in section.model_fields_set}
            rules = rules.model_copy(update={name: getattr(rules, name).model_copy(update=given)})
    return rules
