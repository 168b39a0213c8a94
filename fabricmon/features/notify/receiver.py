"""A configured receiver: which alerts it takes, and one request to it."""

import asyncio
import ssl
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx
from pydantic import SecretStr

from fabricmon.detect.alert import Alert
from fabricmon.features.notify.alertmanager import AlertmanagerNotifier
from fabricmon.features.notify.notifier import Notifier, Request
from fabricmon.features.notify.pagerduty import PagerDutyNotifier
from fabricmon.features.notify.retry import REFUSALS
from fabricmon.features.notify.settings import NotifySettings, ReceiverSettings, SlackSettings
from fabricmon.features.notify.slack import SlackNotifier
from fabricmon.features.notify.webhook import WebhookNotifier
from fabricmon.features.notify.wording import line
from fabricmon.model.errors import InputError
from fabricmon.util.selector import DeviceSelector, Selector
from fabricmon.util.tls import client_context

NOTIFIERS: dict[str, Callable[[Any], Notifier]] = {
    "alertmanager": AlertmanagerNotifier,
    "webhook": WebhookNotifier,
    "slack": SlackNotifier,
    "pagerduty": PagerDutyNotifier,
}
MAX_READ = 2048  # bytes of an answer


@dataclass(frozen=True)
class Answer:
    status: int | None  # None if there was no answer
    error: str | None = None  # holds no secret
    retry_after: str | None = None
    refused: bool = False  # the message is at fault, so another try would end the same

    @property
    def failed(self) -> bool:
        """It is to be tried again."""
        return bool(self.error) and not self.refused


class Receiver:
    def __init__(self, settings: ReceiverSettings, shadow: bool) -> None:
        self.settings, self.shadow = settings, shadow
        self.name = settings.label
        self.fabrics, self.devices = Selector(settings.fabrics), DeviceSelector(settings.devices)
        self.notifier = NOTIFIERS[settings.service](settings)

    def takes(self, alert: Alert, other_devices: Iterable[str]) -> bool:
        route = self.settings
        devices = [place.device for place in (alert.culprit, alert.far_end) if place]
        devices += other_devices
        return (
            alert.current_severity in route.severities
            and (not route.kinds or alert.kind in route.kinds)
            and self.fabrics.allows(alert.fabric)
            and self.devices.allows(*devices)
        )

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Raises `InputError` for a certificate that can't be used."""
        own = self.settings
        try:
            return client_context(own.ca_file, own.cert_file, own.key_file)
        except InputError as error:
            raise InputError(f"notify: {self.name}: {error}") from None

    async def send(self, request: Request) -> Answer:
        """Requests are rare, so each has a connection of its own, and none can have gone stale."""
        own = self.settings
        headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": "fabricmon"})
        headers.update({name: value.get_secret_value() for name, value in own.headers.items()})
        headers.update(request.headers | {"Accept-Encoding": "identity"})
        proxy = own.proxy.get_secret_value() if own.proxy else None
        try:
            async with (
                asyncio.timeout(own.timeout),
                httpx.AsyncClient(
                    verify=self.tls, proxy=proxy, timeout=None, trust_env=False
                ) as client,
                client.stream("POST", request.url, content=request.body, headers=headers) as reply,
            ):
                if reply.is_success:
                    return Answer(reply.status_code)
                said = await anext(reply.aiter_raw(MAX_READ), b"")
        except TimeoutError:
            return Answer(None, f"no answer within {own.timeout:g} s")
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            return Answer(None, self._without_secrets(f"cannot be reached: {_reason(error)}"))
        problem = f"HTTP {reply.status_code} {said.decode(errors='replace').strip()}".strip()
        retry_after = reply.headers.get("Retry-After")
        refused = reply.status_code in REFUSALS and not self.notifier.blames_config(problem)
        return Answer(reply.status_code, self._without_secrets(problem), retry_after, refused)

    def _without_secrets(self, text: str) -> str:
        """An error page may repeat the request's path, key or headers."""
        values = [*vars(self.settings).values(), *self.settings.headers.values()]
        secrets = [each.get_secret_value() for each in values if isinstance(each, SecretStr)]
        url = urlsplit(self.settings.url.get_secret_value())
        pieces = [url.path, url.query, url.password or "", url.path.rpartition("/")[2]]
        for secret in (*secrets, *pieces, *(each.rpartition(" ")[2] for each in secrets)):
            text = text.replace(secret, "***") if len(secret) > 5 else text
        return line(text, 200)


def _reason(error: BaseException) -> str:
    """httpx says only that all attempts failed. The cause says why."""
    while not isinstance(error, ssl.SSLError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error) or type(error).__name__


def receivers(settings: NotifySettings) -> dict[str, Receiver]:
    """Shadow mode with no receiver yet shows what a Slack channel would get."""
    found = [Receiver(each, settings.in_shadow(each)) for each in settings.receivers]
    if settings.shadow and not found:
        stand_in = SlackSettings.model_construct(name="shadow", url=SecretStr(""))
        found = [Receiver(stand_in, shadow=True)]
    return {receiver.name: receiver for receiver in found}
