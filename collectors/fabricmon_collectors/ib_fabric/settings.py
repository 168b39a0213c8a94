"""Defines the `ib_fabric` section of the config file."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, field_validator

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.settings import Seconds, Secret
from fabricmon.util.selector import DeviceSelector, Patterns, Selector


class IbFabricSettings(CollectorSettings):
    ports: Patterns = ()
    """Local ports to query through, as `mlx5_0`, `mlx5_0/1` or `mlx5_*`. By default every
    InfiniBand port; of those that share a subnet, one is used."""
    node_name_map: Path | None = None
    """A file of `0xGUID "name"` lines, whose names replace the nodes' own descriptions."""
    skip_switches: Patterns = ()
    """Switches not to sweep, by name, pattern or GUID. Discovery still passes through them."""
    m_key: Secret | None = None
    """The subnet's management key, if the subnet manager requires one for reads."""
    topology_interval: Seconds = 600.0
    """Time between discoveries. A discovery also runs after a port changes."""
    status_interval: Seconds = 120.0
    """Time between reads of every port's state, speed and FEC counters. A port that shows a sign
    of change is read at once."""
    window: Annotated[int, Field(ge=1, le=256)] = 32
    """Queries in flight on a subnet. No switch or adapter ever has more than one."""
    timeout: Annotated[Seconds, Field(le=5)] = 0.2
    """How long to wait for one reply."""
    retries: Annotated[int, Field(ge=0, le=5)] = 1
    """How many times to repeat a query that got no reply."""
    cables_per_sweep: Annotated[int, Field(ge=0, le=64)] = 2
    """Switch ports that `mlxlink` reads after each sweep, one at a time; 0 turns that off."""

    @field_validator("m_key")
    @classmethod
    def _is_a_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and _number(key.get_secret_value()) is None:
            raise ValueError("expected a 64-bit number, such as 0x00000000deadbeef")
        return key

    @property
    def key(self) -> int:
        return (_number(self.m_key.get_secret_value()) or 0) if self.m_key else 0

    @cached_property
    def skipped_names(self) -> Selector:
        return DeviceSelector(self.skip_switches)

    @property
    def skipped_guids(self) -> set[int]:
        """Return the GUIDs in `skip_switches`. YAML makes an unquoted one a decimal number."""
        return {guid for entry in self.skip_switches if (guid := _number(entry))}


def _number(text: str) -> int | None:
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19}", text):
        return None
    return number if (number := int(text, 0)) < 2**64 else None
