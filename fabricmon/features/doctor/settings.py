"""The config of the commands that look at one host: an agent's, with the limits for links."""

from typing import Any

from pydantic import ConfigDict, Field, model_validator

from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fleet.settings import AgentConfig


class _Rules(LinkLimits):
    model_config = ConfigDict(extra="ignore")  # the other rules are slow to import


class HostConfig(AgentConfig):
    rules: _Rules = Field(default_factory=_Rules)

    @model_validator(mode="before")
    @classmethod
    def _skip_unread_sections(cls, value: Any) -> Any:
        unread = cls.hub_sections - cls.model_fields.keys()
        return {key: item for key, item in value.items() if key not in unread}
