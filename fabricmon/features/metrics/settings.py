"""What `/metrics` holds."""

from typing import Annotated, Literal

from pydantic import Field

from fabricmon.features.notify.settings import NotifyConfig
from fabricmon.model.settings import Settings
from fabricmon.util.selector import Patterns

Level = Literal["summary", "rails", "standard", "full"]
LEVELS: tuple[Level, ...] = ("summary", "rails", "standard", "full")  # each adds to the one before


class MetricsSettings(Settings):
    detail: Literal["auto", Level] = "auto"
    """`summary` has fabrics, rails, switches, alerts and the ports in trouble. `rails` adds three
    gauges for each NIC, `standard` the main series of each port, and `full` all of them. `auto`
    takes the highest of these that fits `max_series`."""
    max_series: Annotated[int, Field(ge=0)] = 500_000
    """How many series for single ports and NICs `auto` may choose to export."""
    full_devices: Patterns = ()
    """Names or patterns of the devices whose ports have every series at any level."""


class MetricsConfig(NotifyConfig):
    """A config with the `metrics` section. The metrics also say whether alerts are pushed."""

    metrics: MetricsSettings = Field(default_factory=MetricsSettings)
    """What `/metrics` holds."""
