"""The config of the commands that look at one host: an agent's, with the limits for links."""

from typing import Any

from pydantic import ConfigDict, Field, model_validator

from fabricmon.fabric.health.limits import LinkLimits, RuleSettings
from fabricmon.fabric.health.overrides import Override, apply_overrides
from fabricmon.fabric.reported_ports import ReportedPort
from fabricmon.features.doctor.check.remote import Daemon
from fabricmon.fleet.settings import AgentConfig
from fabricmon.util.addresses import Address, local_url

_CHECK_COLLECTORS = ("rdma", "ethtool")


class _OnOrOff(RuleSettings):
    model_config = ConfigDict(extra="ignore")


class _Rules(LinkLimits):
    model_config = ConfigDict(extra="ignore")  # the other rules are slow to import

    link_down: _OnOrOff = Field(default_factory=_OnOrOff)


class HostConfig(AgentConfig):
    rules: _Rules = Field(default_factory=_Rules)
    overrides: tuple[Override[_Rules], ...] = ()

    def limits_of(self, end: ReportedPort) -> _Rules:
        """Return the thresholds of a port that is known from one reading."""
        return apply_overrides(self.rules, (o for o in self.overrides if o.match.covers(end)))


class CheckConfig(HostConfig):
    """The part of the config file that `check` reads."""

    listen: Address | None = None
    has_broker: bool = False

    @model_validator(mode="before")
    @classmethod
    def _skip_slow_sections(cls, value: Any) -> Any:
        """Leave out what is slow to load, or may name secrets that a prolog cannot read."""
        own = {key: item for key, item in value.items() if key not in ("mqtt", "agent")}
        if isinstance(sections := own.get("collectors"), dict):
            own["collectors"] = {
                name: sections[name] for name in _CHECK_COLLECTORS if name in sections
            }
        return own | {"has_broker": bool(value.get("mqtt"))}

    def daemon(self) -> Daemon | None:
        """Return the daemon to ask: this host's hub, or else the one that it runs itself."""
        if hub := self.hub:
            return Daemon(hub.url, hub.current_token, hub.ca_file, hub.cert_file, hub.key_file)
        return Daemon(local_url(self.listen)) if self.listen else None
