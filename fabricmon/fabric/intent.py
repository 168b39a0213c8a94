"""What the site says a fabric should be: its cabling plan, and the settings of its ports."""

from dataclasses import dataclass, field
from functools import cached_property

from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Port


@dataclass(frozen=True, slots=True)
class PlannedLink:
    """A row of the plan, in the plan's own spelling."""

    a: Place
    b: Place | None  # None where the cable ends on a patch panel
    line: int = 0
    speed_bps: float | None = None
    label: str = ""
    fabric: str = ""


@dataclass(frozen=True, slots=True)
class Miswired:
    """A port that is linked, but not to the port that the plan names."""

    port: Port
    wanted: Place
    wanted_port: Port | None
    link: PlannedLink


@dataclass(frozen=True, slots=True)
class Located:
    """A planned link, and those of its ends that the fabric knows."""

    link: PlannedLink
    ports: tuple[Port, ...]


@dataclass
class Cabling:
    """The plan compared with the cables. Whether a link is up changes too often to be in it."""

    size: int = 0  # links in the plan
    matched: list[Located] = field(default_factory=list)
    miswired: list[Miswired] = field(default_factory=list)
    unlinked: list[Located] = field(default_factory=list)  # no cable is known at either end
    unplanned: list[Port] = field(default_factory=list)  # one end of each such link
    unclear: list[tuple[PlannedLink, str]] = field(default_factory=list)  # with the reason

    @cached_property
    def as_planned(self) -> set[Port]:
        """Both ends of each cable that is where the plan has it."""
        return {port for each in self.matched for port in each.ports}


@dataclass(eq=False)
class Intent:
    cabling: Cabling | None = None
    settings: dict[str, str] = field(default_factory=dict)  # keys and values as in `Port.info`
    unplaced: list[Place] = field(default_factory=list)  # given a location, but not found
