"""A generic webhook, with the headers and signature of Standard Webhooks."""

import base64
import hmac

import msgspec

from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.notifier import Notifier, Request
from fabricmon.features.notify.settings import WebhookSettings
from fabricmon.util.times import rfc3339


class WebhookNotifier(Notifier):
    pages = False  # its consumer follows alerts by their ids

    def __init__(self, settings: WebhookSettings) -> None:
        super().__init__(settings)
        self._key = settings.signing_key

    def request(self, notice: Notice, now: float) -> Request:
        body = msgspec.json.encode(
            {
                "version": 1,
                "id": notice.id,
                "type": notice.type,
                "timestamp": rfc3339(notice.time),
                "text": notice.message.text,
                "links": notice.message.links,
                notice.topic: notice.data,
            }
        )
        headers = {"webhook-id": notice.id, "webhook-timestamp": str(int(now))}
        if self._key:
            signature = hmac.digest(self._key, f"{notice.id}.{int(now)}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return Request(self.url, body, headers)
