"""The list of checks with their criteria, and where the site's own files are."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from fabricmon.features.audit.checks.base import AuditCheck, Patterns, as_list
from fabricmon.features.audit.checks.cabling_plan import CablingPlan
from fabricmon.features.audit.checks.collectives import Collectives
from fabricmon.features.audit.checks.firmware import Firmware
from fabricmon.features.audit.checks.link_health import LinkHealth
from fabricmon.features.audit.checks.link_speed import LinkSpeed
from fabricmon.features.audit.checks.lossless_config import LosslessConfig
from fabricmon.features.audit.checks.oversubscription import Oversubscription
from fabricmon.features.audit.checks.path_balance import PathBalance
from fabricmon.features.audit.checks.rail_alignment import RailAlignment
from fabricmon.features.audit.checks.subnet import SubnetCheck
from fabricmon.features.audit.usage import ERROR_SIGNALS, WATCH_SIGNALS
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.errors import InputError
from fabricmon.model.settings import Seconds, Settings
from fabricmon.util.config_file import load_config
from fabricmon.util.text import suggest


class AuditSettings(Settings):
    """The acceptance criteria. Each field that holds a check is run, in this order."""

    skip: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    """Checks to leave out. The report says that they were."""
    window: Seconds = 86400
    """How far back a daemon's audit looks, unless it is given a window."""
    watched: Literal["both", "hosts", "switches"] = "both"
    """Which devices must report their counters, settings and firmware for a pass."""
    leaves: Patterns = Field(default_factory=lambda: ["*leaf*"])
    """The names of leaves, for a fabric of which no host is known."""
    rail_alignment: RailAlignment = Field(default_factory=RailAlignment, exclude=True)
    """Each NIC against its leaf's rail. It has no criteria."""
    cabling_plan: CablingPlan = Field(default_factory=CablingPlan)
    """The cables against the plan."""
    oversubscription: Oversubscription = Field(default_factory=Oversubscription)
    """The ratios that the fabric was sold with."""
    path_balance: PathBalance = Field(default_factory=PathBalance)
    """How evenly parallel paths must be loaded."""
    link_speed: LinkSpeed = Field(default_factory=LinkSpeed)
    """What links and NICs must run at."""
    lossless_config: LosslessConfig = Field(default_factory=LosslessConfig)
    """The intended RoCE settings. The `config_drift` alert uses them too."""
    firmware: Firmware = Field(default_factory=Firmware)
    """Accepted versions."""
    subnet: SubnetCheck = Field(default_factory=SubnetCheck)
    """What an InfiniBand subnet must have."""
    link_health: LinkHealth = Field(default_factory=LinkHealth)
    """What each link must show over the window."""
    collectives: Collectives = Field(default_factory=Collectives)
    """What benchmarks must reach."""

    @field_validator("skip")
    @classmethod
    def _names_checks(cls, names: list[str]) -> list[str]:
        known = cls().checks
        for name in (name for name in names if name not in known):
            raise ValueError(f"no check is called {name[:64]!r}{suggest(name, known)}")
        return names

    @property
    def checks(self) -> dict[str, AuditCheck]:
        return {name: value for name, value in self if isinstance(value, AuditCheck)}

    @property
    def signals(self) -> set[str]:
        """The counters that an audit must collect for the checks."""
        own = (signal for check in self.checks.values() for signal in check.signals)
        return {*ERROR_SIGNALS, *WATCH_SIGNALS, *own}


class TopologySettings(Settings):
    plan: Path | dict[str, Path] | None = None
    """The cabling plan, or one for each fabric by name. It is read again on SIGHUP."""
    locations: Path | dict[str, Path] | None = None
    """A CSV of each port's rack, unit, front-panel name and cable label; or one for each fabric."""


class AuditConfig(HubConfig):
    """A config with the `topology` and `audit` sections."""

    topology: TopologySettings = Field(default_factory=TopologySettings)
    """The cabling plan, and where each port is found."""
    audit: AuditSettings = Field(default_factory=AuditSettings)
    """The acceptance criteria."""


def read_criteria(path: Path) -> AuditSettings:
    criteria = load_config(path, AuditSettings)
    if not criteria.model_fields_set:  # a fabric would be signed off against the defaults
        raise InputError(f"{path}: holds no criteria")
    return criteria
