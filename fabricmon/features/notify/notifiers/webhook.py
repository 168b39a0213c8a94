"""A generic webhook, with the headers and signature of Standard Webhooks."""

import base64
import hmac
from typing import Self

import msgspec
from pydantic import model_validator

from fabricmon.features.notify.notification import Notification
from fabricmon.features.notify.notifiers.base import Notifier, ReceiverSettings, Request
from fabricmon.model.settings import Secret
from fabricmon.util.times import rfc3339


class WebhookNotifier(Notifier):
    pages = False  # its consumer follows alerts by their ids

    def __init__(self, settings: "WebhookSettings") -> None:
        super().__init__(settings)
        self._key = settings.signing_key

    def request(self, notification: Notification, now: float) -> Request:
        body = msgspec.json.encode(
            {
                "version": 1,
                "id": notification.id,
                "type": notification.type,
                "timestamp": rfc3339(notification.time),
                "text": notification.message.text,
                "links": notification.message.links,
                notification.topic: notification.data,
            }
        )
        headers = {"webhook-id": notification.id, "webhook-timestamp": str(int(now))}
        if self._key:
            signature = hmac.digest(
                self._key, f"{notification.id}.{int(now)}.".encode() + body, "sha256"
            )
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return Request(self.url, body, headers)


_SIGNING_PREFIX = "whsec_"


class WebhookSettings(ReceiverSettings):
    service = "webhook"
    notifier = WebhookNotifier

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
