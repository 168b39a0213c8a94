"""The configured receivers: which alerts each wants, and how a request or a test is sent."""

import asyncio
import ssl
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

import httpx
import msgspec
from pydantic import BaseModel, Field, SecretStr

from fabricmon.detect.alert import Severity
from fabricmon.features.notify.incidents import Incident
from fabricmon.features.notify.messages import Site
from fabricmon.features.notify.notification import Labels, Notification, NotificationText, line
from fabricmon.features.notify.notifiers.base import ReceiverSettings, Request
from fabricmon.features.notify.notifiers.slack import SlackSettings
from fabricmon.features.notify.settings import NotifySettings
from fabricmon.features.oncall.manager import AlertStatus
from fabricmon.features.oncall.routes.common import Body, Name
from fabricmon.model.errors import InputError
from fabricmon.util.ids import new_id
from fabricmon.util.selector import DeviceSelector, Selector
from fabricmon.util.tls import client_context

# These blame the message. Any other status may pass, or be mended in the config, so it is retried.
REFUSALS = frozenset({400, 413, 422})
MAX_READ = 2048  # bytes of an answer


@dataclass(frozen=True)
class Reply:
    status: int | None  # None if there was no answer
    error: str | None = None  # holds no secret
    retry_after: str | None = None
    refused: bool = False  # the message is at fault, so another try would end the same

    @property
    def failed(self) -> bool:
        """Whether it must be tried again."""
        return bool(self.error) and not self.refused


class Receiver:
    def __init__(self, settings: ReceiverSettings, shadow: bool) -> None:
        self.settings, self.shadow = settings, shadow
        self.name = settings.label
        self.fabrics, self.devices = Selector(settings.fabrics), DeviceSelector(settings.devices)
        self.notifier = settings.notifier(settings)

    def new_incident(self, subject: str, fabric: str, labels: Labels, began_at: float) -> Incident:
        return Incident(
            receiver=self.name,
            subject=subject,
            fabric=fabric,
            key=subject,
            labels=labels,
            severity=labels.severity,
            began_at=began_at,
            shadow=self.shadow,
        )

    def wants(self, status: AlertStatus) -> bool:
        route, alert = self.settings, status.alert
        devices = [place.device for place in (alert.culprit, alert.far_end) if place]
        devices += status.other_devices
        return (
            alert.current_severity in route.severities
            and (not route.kinds or alert.kind in route.kinds)
            and self.fabrics.allows(alert.fabric)
            and self.devices.allows(*devices)
        )

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Its TLS context. A certificate that can't be used raises `InputError`."""
        own = self.settings
        try:
            return client_context(own.ca_file, own.cert_file, own.key_file)
        except InputError as error:
            raise InputError(f"notify: {self.name}: {error}") from None

    async def send(self, request: Request) -> Reply:
        """Post a request. They are rare, so each has a new connection, which can't be stale."""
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
                    return Reply(reply.status_code)
                text = await anext(reply.aiter_raw(MAX_READ), b"")
        except TimeoutError:
            return Reply(None, f"no answer within {own.timeout:g} s")
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            return Reply(None, self._without_secrets(f"cannot be reached: {_reason(error)}"))
        problem = f"HTTP {reply.status_code} {text.decode(errors='replace').strip()}".strip()
        retry_after = reply.headers.get("Retry-After")
        refused = reply.status_code in REFUSALS and not self.notifier.blames_config(problem)
        return Reply(reply.status_code, self._without_secrets(problem), retry_after, refused)

    def _without_secrets(self, text: str) -> str:
        """Mask the request's path, key and headers, which an error page may repeat."""
        values = [*vars(self.settings).values(), *self.settings.headers.values()]
        secrets = [each.get_secret_value() for each in values if isinstance(each, SecretStr)]
        url = urlsplit(self.settings.url.get_secret_value())
        pieces = [url.path, url.query, url.password or "", url.path.rpartition("/")[2]]
        for secret in (*secrets, *pieces, *(each.rpartition(" ")[2] for each in secrets)):
            text = text.replace(secret, "***") if len(secret) > 5 else text
        return line(text, 200)


def _reason(error: BaseException) -> str:
    """Return the root cause of an error. httpx itself says only that all attempts failed."""
    while not isinstance(error, ssl.SSLError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error) or type(error).__name__


def receivers(settings: NotifySettings) -> dict[str, Receiver]:
    """Return the receivers by name. Shadow mode with none shows what Slack would be sent."""
    found = [Receiver(each, settings.in_shadow(each)) for each in settings.receivers]
    if settings.shadow and not found:
        stand_in = SlackSettings.model_construct(name="shadow", url=SecretStr(""))
        found = [Receiver(stand_in, shadow=True)]
    return {receiver.name: receiver for receiver in found}


class Test(Body):
    receiver: Name | None = Field(None, description="A name or a service; by default all")
    severity: Severity = "warning"
    keep_open: bool = Field(False, description="Leave PagerDuty's incident for you to resolve")


class TestResult(BaseModel):
    receiver: str
    error: str | None


async def send_tests(
    test: Test, sender: str, receivers: Iterable[Receiver], site: Site, clock: Callable[[], float]
) -> list[TestResult]:
    """Send a test at once, past the pipeline and the outbox."""
    real = [each for each in receivers if each.settings.url.get_secret_value()]
    chosen = [each for each in real if test.receiver in (None, each.name, each.settings.service)]
    if not real:
        raise InputError("the config has no receiver under `notify`")
    if not chosen:
        raise InputError(f"receiver: expected one of {', '.join(each.name for each in real)}")

    async def send(receiver: Receiver) -> TestResult:
        notification = _notification(receiver.name, test.severity, sender, site, clock())
        notifier = receiver.notifier
        answer = await receiver.send(notifier.request(notification, clock()))
        if notifier.resolves_tests and not answer.error and not test.keep_open:
            await asyncio.sleep(notifier.spacing)
            ended = msgspec.structs.replace(notification, event="resolved")
            answer = await receiver.send(notifier.request(ended, clock()))
        return TestResult(receiver=receiver.name, error=answer.error)

    return await asyncio.gather(*map(send, chosen))


def _notification(to: str, severity: Severity, sender: str, site: Site, now: float) -> Notification:
    key = new_id(now)
    return Notification(
        id=key,
        time=now,
        fabric="test",
        receiver=to,
        key=key,
        topic="test",
        event="opened",
        labels=Labels(severity, "test"),
        began_at=now,
        message=NotificationText(
            title=line(f"TEST: fabricmon can reach {to}; sent by {sender}"),
            impact="none. Nothing is broken.",
            action="Check that the link below opens fabricmon.",
            links={"alerts": f"{site.url}/"},
        ),
        data={"id": key, "severity": severity, "by": sender},
    )
