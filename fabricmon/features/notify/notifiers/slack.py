"""Slack's incoming webhooks."""

import html
import re
from typing import Any

from fabricmon.features.notify.notification import Notification
from fabricmon.features.notify.notifiers.base import (
    Budget,
    Notifier,
    ReceiverSettings,
    Request,
    SecretUrl,
    Severities,
)

MAX_TEXT = 3000


class SlackNotifier(Notifier):
    spacing = 1.0
    skips = frozenset({"alert.eased", "alert.updated", "alert.muted"})

    def request(self, notification: Notification, now: float) -> Request:
        message = notification.message
        # Whoever has acknowledged an alert has read the rest.
        body = message.details[:1] if notification.event == "acknowledged" else message.body
        blocks = [_plain(text) for text in (message.title, "\n".join(body)) if text]
        links = [f"<{_escape(url)}|{name.capitalize()}>" for name, url in message.links.items()]
        elements = [
            {"type": "mrkdwn", "text": link, "verbatim": True}
            for link in links
            if len(link) <= MAX_TEXT
        ]
        return self.post(
            {
                "text": _fitted(message.title),
                "mrkdwn": False,
                "unfurl_links": False,
                "blocks": [*blocks, {"type": "context", "elements": elements}],
            }
        )


def _plain(text: str) -> dict[str, Any]:
    """Make a block in which no text is read as markup, a mention or a link."""
    return {
        "type": "section",
        "text": {"type": "plain_text", "text": _fitted(text), "emoji": False},
    }


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _fitted(text: str) -> str:
    text = _escape(text)
    if len(text) <= MAX_TEXT:
        return text
    return re.sub(r"&\w*$", "", text[: MAX_TEXT - 1]) + "…"


class SlackSettings(ReceiverSettings):
    service = "slack"
    notifier = SlackNotifier

    url: SecretUrl
    """The URL of an incoming webhook."""
    severities: Severities = ("critical", "warning")
    """The severities that it is told of."""
    budget: Budget = 10
    """New alerts in a `budget_period`, as for other receivers."""
