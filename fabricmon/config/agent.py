"""The settings that the agent and the daemon share."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from fabricmon.config.collectors import collector_class, installed_collectors
from fabricmon.config.load import suggest
from fabricmon.model.collector import CollectorSettings
from fabricmon.model.reading import DEFAULT_FABRIC
from fabricmon.model.settings import Seconds, Secret, Settings

Label = Annotated[str, Field(min_length=1, max_length=255)]


def default_data_dir() -> Path:
    if state := os.environ.get("STATE_DIRECTORY"):  # systemd puts colons between several
        return Path(state.split(":")[0])
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not base.is_absolute():
        base = Path(os.path.expanduser("~/.local/state"))  # noqa: PTH111 - never raises
    return base / "fabricmon"


def split_address(address: str) -> tuple[str, int]:
    """Split `HOST:PORT` or `[IPV6]:PORT`. An empty host means every address."""
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\s]*)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9743")
    return match[1] or match[2], int(match[3])


def _check_address(address: str) -> str:
    split_address(address)
    return address


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", token.get_secret_value()):
        raise ValueError("a token is printable ASCII, with no spaces")
    return token


Address = Annotated[str, AfterValidator(_check_address)]
Token = Annotated[Secret, AfterValidator(_check_token)]
_TOKEN: TypeAdapter[SecretStr] = TypeAdapter(Token)


def _url_of(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if "@" in url:
            raise ValueError("credentials have keys of their own; in a URL they would reach logs")
        try:
            parts = urlsplit(url)
            usable = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not re.fullmatch(r"[!-~]+", url) or parts.query or parts.fragment:
            raise ValueError("expected " + " or ".join(f"{s}://HOST[:PORT]" for s in schemes))
        return url.rstrip("/")

    return AfterValidator(check)


class ServerSettings(Settings):
    url: str
    ca_file: Path | None = None
    """The certificate authorities to trust, in PEM; by default the system's."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """Its unencrypted private key, unless `cert_file` holds that too."""

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme in ("mqtts", "https")

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("certificates need a url that starts with mqtts:// or https://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class MqttSettings(ServerSettings):
    url: Annotated[str, _url_of("mqtt", "mqtts")]
    """The broker, as `mqtt://HOST:1883`, or `mqtts://HOST:8883` for TLS."""
    username: str | None = None
    """The name to log in with."""
    password: Secret | None = None
    """Its password."""
    topic_prefix: Annotated[str, Field(pattern=r"^[\w.-]+(/[\w.-]+)*$")] = "fabricmon"
    """The first levels of every topic. Agents and their hub must agree."""

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if self.password and not self.username:
            raise ValueError("password needs username")
        return self


class HubSettings(ServerSettings):
    url: Annotated[str, _url_of("https", "http")]
    """The hub, as `https://HOST:9743`. Without `mqtt`, an agent sends its readings there."""
    token: Token | None = None
    """The token that the hub knows this host by."""
    token_file: Path | None = None
    """A file that holds the token, in place of `token`. It is read each time that it is needed."""

    def current_token(self) -> str:
        """Return the token, or "" if none is set. Raise `OSError` if its file is unusable."""
        if self.token_file is None:
            return self.token.get_secret_value() if self.token else ""
        try:
            return _TOKEN.validate_python({"file": str(self.token_file)}).get_secret_value()
        except ValidationError as error:
            why = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise OSError(f"hub.token_file: {why}") from None

    @model_validator(mode="after")
    def _check_one_token(self) -> Self:
        if self.token and self.token_file:
            raise ValueError("give either token or token_file")
        return self


class AgentSettings(Settings):
    listen: Address | None = None
    """Where the agent serves its own `/metrics`, as `127.0.0.1:9744`; by default nowhere."""
    spool_max_mib: Annotated[int, Field(ge=1, le=65536)] = 256
    """Disk for readings that the hub has not committed. Past it the oldest go."""


class AgentConfig(Settings):
    hub_sections: ClassVar[frozenset[str]] = frozenset(
        {"api", "audit", "history", "impact", "ingest", "limits", "listen", "metrics", "notify"}
        | {"rails", "rules", "topology"}
    )
    """Keys that only the daemon reads. An agent skips them, so that one file can serve both."""

    fabric: Label = DEFAULT_FABRIC
    """The fabric that readings belong to, unless a collector or target names another."""
    host: Label = Field(default_factory=socket.gethostname)
    """This host's name in readings and topics; by default the kernel's."""
    interval: Annotated[Seconds, Field(le=86400)] = 10.0
    """Time between collections."""
    sysfs_root: Path = Path("/sys")
    """Where sysfs is mounted."""
    data_dir: Path = Field(default_factory=default_data_dir)
    """For the history or the spool; by default `$STATE_DIRECTORY` or `~/.local/state/fabricmon`."""
    collectors: dict[str, CollectorSettings] | None = None
    """The collectors to run, with their settings. Without this key: rdma, ethtool and optics."""
    mqtt: MqttSettings | None = None
    """The broker between agents and their hub."""
    hub: HubSettings | None = None
    """How this host reaches its hub over HTTPS."""
    agent: AgentSettings = Field(default_factory=AgentSettings)
    """Settings of `fabricmon agent` alone."""

    @model_validator(mode="before")
    @classmethod
    def _skip_hub_sections(cls, value: Any) -> Any:
        if cls is AgentConfig and isinstance(value, dict):
            return {key: item for key, item in value.items() if key not in cls.hub_sections}
        return value

    @field_validator("collectors", mode="before")
    @classmethod
    def _validate_each_collector(cls, sections: Any) -> Any:
        if not isinstance(sections, dict):
            return {} if sections is None else sections
        settings: dict[str, CollectorSettings] = {}
        problems: list[InitErrorDetails] = []
        for name, section in sections.items():
            try:
                settings[name] = _settings_model(name).model_validate(section)
            except ValidationError as error:
                problems += [_under(name, detail) for detail in error.errors()]
            except ValueError as error:
                problems.append(_under(name, {"type": "value_error", "loc": (), "msg": str(error)}))
        if problems:
            raise ValidationError.from_exception_data("collectors", problems, hide_input=True)
        return settings


def _settings_model(name: str) -> type[CollectorSettings]:
    if name not in installed_collectors():
        raise ValueError("unknown collector" + suggest(name, installed_collectors()))
    try:
        return collector_class(name).settings_model
    except ImportError as error:
        raise ValueError(f"this collector cannot be loaded: {error}") from None


def _under(name: str, detail: Any) -> InitErrorDetails:
    kind = PydanticCustomError(detail["type"], "{message}", {"message": detail["msg"]})
    return InitErrorDetails(type=kind, loc=(name, *detail["loc"]), input=None)
