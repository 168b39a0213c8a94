"""The part of the config file that `check` reads."""

from typing import Any

from pydantic import model_validator

from fabricmon.features.doctor.check.ask import Daemon
from fabricmon.features.doctor.settings import HostConfig
from fabricmon.util.addresses import Address, split_address

COLLECTORS = ("rdma", "ethtool")


class CheckConfig(HostConfig):
    listen: Address | None = None
    has_broker: bool = False

    @model_validator(mode="before")
    @classmethod
    def _skip_slow_sections(cls, value: Any) -> Any:
        """Leave out what is slow to load, or may name secrets that a prolog cannot read."""
        own = {key: item for key, item in value.items() if key not in ("mqtt", "agent")}
        if isinstance(sections := own.get("collectors"), dict):
            own["collectors"] = {name: sections[name] for name in COLLECTORS if name in sections}
        return own | {"has_broker": bool(value.get("mqtt"))}

    def daemon(self) -> Daemon | None:
        if hub := self.hub:
            return Daemon(hub.url, hub.current_token, hub.ca_file, hub.cert_file, hub.key_file)
        if self.listen is None:
            return None
        host, port = split_address(self.listen)
        host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return Daemon(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
