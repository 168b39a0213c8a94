"""What differs between the services. A notifier does no I/O."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.settings import ReceiverSettings


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    body: bytes = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict)


class Notifier:
    spacing: ClassVar[float] = 0.0  # the least time between two requests
    skips: ClassVar[frozenset[str]] = frozenset()  # types of notice that it has no use for
    # Whether a new incident would page, so that a merged alert had better keep the old one.
    pages: ClassVar[bool] = True

    def __init__(self, settings: ReceiverSettings) -> None:
        self.url = settings.url.get_secret_value()

    def request(self, notice: Notice, now: float) -> Request:
        raise NotImplementedError

    def withdrawal(self, notice: Notice) -> Request | None:
        """What must be sent first, to end what this notice takes the place of."""
        return None

    def blames_config(self, error: str) -> bool:
        """Whether a refusal is of the settings, so that the message should wait for new ones."""
        return False

    def post(self, body: Any) -> Request:
        return Request(self.url, msgspec.json.encode(body))
