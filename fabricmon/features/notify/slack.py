"""Slack's incoming webhooks."""

import html
import re
from typing import Any

from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.notifier import Notifier, Request

LONGEST_TEXT = 3000


class SlackNotifier(Notifier):
    spacing = 1.0
    skips = frozenset({"alert.eased", "alert.updated", "alert.muted"})

    def request(self, notice: Notice, now: float) -> Request:
        message = notice.message
        # Whoever has acknowledged an alert has read the rest.
        body = message.details[:1] if notice.event == "acknowledged" else message.body
        blocks = [_plain(text) for text in (message.title, "\n".join(body)) if text]
        links = [f"<{_escape(url)}|{name.capitalize()}>" for name, url in message.links.items()]
        elements = [
            {"type": "mrkdwn", "text": link, "verbatim": True}
            for link in links
            if len(link) <= LONGEST_TEXT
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
    """Nothing that a device or a person wrote is read as markup, a mention or a link."""
    return {
        "type": "section",
        "text": {"type": "plain_text", "text": _fitted(text), "emoji": False},
    }


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _fitted(text: str) -> str:
    text = _escape(text)
    if len(text) <= LONGEST_TEXT:
        return text
    return re.sub(r"&\w*$", "", text[: LONGEST_TEXT - 1]) + "…"
