"""The settings that the agent and the daemon share."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fabricmon.collect.settings import CollectConfig
from fabricmon.model.settings import Secret, Settings
from fabricmon.util.addresses import Address, Token
from fabricmon.util.tls import client_context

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

    def tls_context(self) -> ssl.SSLContext | None:
        """Read the certificates into a new context. Return None if the URL does not use TLS."""
        if not self.uses_tls:
            return None
        return client_context(self.ca_file, self.cert_file, self.key_file)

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


class AgentConfig(CollectConfig):
    hub_sections: ClassVar[frozenset[str]] = frozenset(
        {"api", "audit", "history", "impact", "ingest", "limits", "listen", "metrics", "notify"}
        | {"overrides", "rails", "rules", "topology"}
    )
    """Keys that only the daemon reads. An agent skips them, so that one file can serve both."""

    mqtt: MqttSettings | None = None
    """The broker between agents and their hub."""
    hub: HubSettings | None = None
    """How this host reaches its hub over HTTPS."""
    agent: AgentSettings = Field(default_factory=AgentSettings)
    """Settings of `fabricmon agent` alone."""

    @model_validator(mode="before")
    @classmethod
    def _skip_hub_sections(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        unread = cls.hub_sections - cls.model_fields.keys()
        return {key: item for key, item in value.items() if key not in unread}
