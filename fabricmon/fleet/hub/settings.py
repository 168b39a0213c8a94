"""The settings that only a hub reads."""

from typing import Annotated

from pydantic import Field

from fabricmon.collect.settings import Label
from fabricmon.detect.engine import EngineSettings
from fabricmon.fleet.settings import AgentConfig
from fabricmon.model.settings import Seconds, Settings
from fabricmon.storage.settings import HistorySettings
from fabricmon.util.addresses import Address
from fabricmon.web.settings import ApiSettings


class IngestSettings(Settings):
    fabrics: tuple[Label, ...] = ()
    """The fabrics that this hub takes; by default all. Of hubs that share one, one is active."""
    max_agents: Annotated[int, Field(ge=1, le=100_000)] = 50_000
    """Messages of further agents are counted and dropped. Those agents keep their readings."""
    shed_after: Seconds = 300
    """How long the hub may have more to take in than it can, before it thins out late readings."""


class HubConfig(EngineSettings, AgentConfig):
    """The keys of the config file that every hub reads. A feature adds its own in a subclass."""

    listen: Address = "127.0.0.1:9743"
    """Where the API, the page and `/metrics` are served."""
    api: ApiSettings = Field(default_factory=ApiSettings)
    """Who may use them, and TLS."""
    history: HistorySettings = Field(default_factory=HistorySettings)
    """Where history is kept, and for how long."""
    ingest: IngestSettings = Field(default_factory=IngestSettings)
    """How this hub takes readings from agents, and shares the work with others."""
