"""The `notify` section: who is told of which alerts."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from fabricmon.detect.alert import Severity
from fabricmon.detect.registry import check_kind
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.settings import Seconds, Secret, Settings
from fabricmon.util.selector import Patterns

_PRINTABLE = re.compile(r"[!-~]+")
_SIGNING_PREFIX = "whsec_"


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not _PRINTABLE.fullmatch(url):
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


def _check_secret_url(url: SecretStr) -> SecretStr:
    _check_url(url.get_secret_value())
    return url


def _check_base_url(url: str) -> str:
    if re.search(r"[?#@<>|]", _check_url(url)):
        raise ValueError("expected a URL with no login, query or fragment")
    return url.rstrip("/")


SecretUrl = Annotated[Secret, AfterValidator(_check_secret_url)]
BaseUrl = Annotated[str, AfterValidator(_check_base_url)]
Budget = Annotated[int, Field(ge=0)] | None
Severities = Annotated[tuple[Severity, ...], Field(min_length=1)]


class ReceiverSettings(Settings):
    service: ClassVar[str]

    url: SecretUrl
    """Where to post."""
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")] | None = None
    """Its name in metrics and the outbox. The default derives from its address and key, so set
    one if those may change."""
    severities: Severities = ("critical", "warning", "info")
    """The severities that it is told of."""
    kinds: tuple[Annotated[str, AfterValidator(check_kind)], ...] = ()
    """The kinds that it is told of; by default all."""
    devices: Patterns = ()
    """Only alerts whose culprit or far end is on one of these devices, by name or pattern."""
    fabrics: Patterns = ()
    """Only alerts of these fabrics, by name or pattern."""
    budget: Budget = 20
    """New alerts in a `budget_period`, after which the rest go into one digest; null is no limit.
    Each fabric and severity has this many for faults of links, and as many for other faults."""
    shadow: bool | None = None
    """Overrides `notify.shadow` for this receiver."""
    timeout: Annotated[Seconds, Field(le=300)] = 10
    """How long one request may take."""
    headers: dict[str, Secret] = {}  # noqa: RUF012
    """More HTTP headers, such as `Authorization`."""
    proxy: SecretUrl | None = None
    """An HTTP proxy to go through. `HTTPS_PROXY` is not read."""
    ca_file: Path | None = None
    """The certificate authorities to trust, in PEM; by default the system's."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """Its unencrypted private key, unless `cert_file` holds that too."""

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError("a header's name is letters, digits and dashes")
            if not re.fullmatch(r"[!-~]+( +[!-~]+)*", value.get_secret_value()):
                raise ValueError(f"the value of {name} must be one line of printable ASCII")
        return headers

    @property
    def destination(self) -> str:
        return self.url.get_secret_value()

    @property
    def label(self) -> str:
        """It does not depend on the order of receivers, so that edits misdirect nothing."""
        digest = hashlib.sha256(self.destination.encode()).hexdigest()
        return self.name or f"{self.service}-{digest[:6]}"


class AlertmanagerSettings(ReceiverSettings):
    service = "alertmanager"

    url: SecretUrl
    """One instance, as `http://HOST:9093`. List every instance, and no load balancer."""
    resend: Annotated[Seconds, Field(le=300)] = 15
    """How often alerts are sent again, which refills an Alertmanager that has restarted."""


class WebhookSettings(ReceiverSettings):
    service = "webhook"

    secret: Secret | None = None
    """Signs each request, as Standard Webhooks does: `whsec_` and base64, or any other text."""

    @property
    def signing_key(self) -> bytes | None:
        text = self.secret.get_secret_value() if self.secret is not None else None
        if text and text.startswith(_SIGNING_PREFIX):
            encoded = text.removeprefix(_SIGNING_PREFIX).rstrip("=")
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        return None if text is None else text.encode()

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        try:
            key = self.signing_key
        except ValueError:
            raise ValueError(f"secret: expected base64 after {_SIGNING_PREFIX}") from None
        if key == b"":
            raise ValueError("secret: it is empty")
        return self


class SlackSettings(ReceiverSettings):
    service = "slack"

    url: SecretUrl
    """The URL of an incoming webhook."""
    severities: Severities = ("critical", "warning")
    """The severities that it is told of."""
    budget: Budget = 10
    """New alerts in a `budget_period`, as for other receivers."""


class PagerDutySettings(ReceiverSettings):
    service = "pagerduty"

    routing_key: Secret
    """The 32-character key of an Events API v2 integration."""
    url: SecretUrl = SecretStr("https://events.pagerduty.com/v2/enqueue")
    """By default `https://events.pagerduty.com/v2/enqueue`."""
    severities: Severities = ("critical",)
    """The severities that it is told of."""
    budget: Budget = 10
    """New alerts in a `budget_period`, as for other receivers."""

    @field_validator("routing_key")
    @classmethod
    def _check_key(cls, key: SecretStr) -> SecretStr:
        if not _PRINTABLE.fullmatch(key.get_secret_value()):
            raise ValueError("expected the integration's key, with no spaces")
        return key

    @property
    def destination(self) -> str:
        return self.routing_key.get_secret_value()


class NotifySettings(Settings):
    alertmanager: tuple[AlertmanagerSettings, ...] = ()
    """Alertmanagers, by their v2 API."""
    webhook: tuple[WebhookSettings, ...] = ()
    """Your own services, which get each change as JSON."""
    slack: tuple[SlackSettings, ...] = ()
    """Slack channels."""
    pagerduty: tuple[PagerDutySettings, ...] = ()
    """PagerDuty services."""
    external_url: BaseUrl | None = None
    """How people reach this daemon, for the links in messages; by default from `listen`."""
    grafana_url: BaseUrl | None = None
    """The Grafana that holds the dashboards. Without it, that link leads to the daemon's page."""
    shadow: bool = False
    """Send nothing, and keep what would have been sent for `fabricmon notify log`."""
    budget_period: Annotated[Seconds, Field(le=86400)] = 3600
    """The time over which each receiver's `budget` is counted."""
    digest_wait: Seconds = 30
    """How long a digest gathers alerts before it is sent."""
    digest_every: Seconds = 900
    """The least time between two updates of a digest, unless it has become more severe."""
    wait_for_database: Seconds | None = 120
    """How long a notification waits to be stored before it is sent regardless; null is for ever."""
    keep: Annotated[Seconds, Field(ge=86400)] = 30 * 86400
    """How long the record of a notification is kept, and how long one is tried."""

    @property
    def receivers(self) -> tuple[ReceiverSettings, ...]:
        return (*self.alertmanager, *self.webhook, *self.slack, *self.pagerduty)

    def in_shadow(self, receiver: ReceiverSettings) -> bool:
        return self.shadow if receiver.shadow is None else receiver.shadow

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        labels = [receiver.label for receiver in self.receivers]
        for label in labels:
            if labels.count(label) > 1:
                raise ValueError(f"two receivers are called {label}; give each its own `name`")
        return self


class NotifyConfig(HubConfig):
    """A config with the `notify` section."""

    notify: NotifySettings = Field(default_factory=NotifySettings)
    """Who is told of alerts."""
