"""The base classes of a service's settings and of its notifier."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

import msgspec
from pydantic import AfterValidator, Field, SecretStr, field_validator

from fabricmon.detect.alert import Severity
from fabricmon.detect.registry import check_kind
from fabricmon.features.notify.notification import Notification
from fabricmon.model.settings import Seconds, Secret, Settings
from fabricmon.util.selector import Patterns


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    body: bytes = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict)


class Notifier:
    """Turns a notification into the request that a service wants. It does no I/O."""

    spacing: ClassVar[float] = 0.0  # the least time between two requests
    skips: ClassVar[frozenset[str]] = frozenset()  # types of notification that it has no use for
    # Whether a new incident would page, so that a merged alert had better keep the old one.
    pages: ClassVar[bool] = True
    resolves_tests: ClassVar[bool] = False  # whether a test opens an incident that must be ended

    def __init__(self, settings: "ReceiverSettings") -> None:
        self.url = settings.url.get_secret_value()

    def request(self, notification: Notification, now: float) -> Request:
        raise NotImplementedError

    def withdrawal(self, notification: Notification) -> Request | None:
        """Return a request to send first, which ends what this notification replaces."""
        return None

    def blames_config(self, error: str) -> bool:
        """Return whether a refusal is about the settings, so the message waits for new ones."""
        return False

    def post(self, body: Any) -> Request:
        return Request(self.url, msgspec.json.encode(body))


PRINTABLE = re.compile(r"[!-~]+")


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not PRINTABLE.fullmatch(url):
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
    service: ClassVar[str]  # its key under `notify`
    notifier: ClassVar[type[Notifier]]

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
        """Its name. The default ignores the order of receivers, so an edit misdirects nothing."""
        digest = hashlib.sha256(self.destination.encode()).hexdigest()
        return self.name or f"{self.service}-{digest[:6]}"
