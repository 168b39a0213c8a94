"""Send a test, at once and past routing, budget, shadow mode and the outbox."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from fabricmon.detect.alert import Severity
from fabricmon.features.notify.notice import Identity, Message, Notice
from fabricmon.features.notify.pagerduty import PagerDutyNotifier
from fabricmon.features.notify.receiver import Receiver
from fabricmon.features.notify.site import Site
from fabricmon.features.notify.wording import line
from fabricmon.model.errors import InputError
from fabricmon.util.ids import new_id


@dataclass(frozen=True)
class Trial:
    sender: str
    receiver: str | None  # a name or a service; None is all
    severity: Severity
    keep_open: bool


async def send_tests(
    trial: Trial, receivers: Iterable[Receiver], site: Site, clock: Callable[[], float]
) -> dict[str, str | None]:
    """Return each receiver's error, or None."""
    real = [each for each in receivers if each.settings.url.get_secret_value()]
    chosen = [each for each in real if trial.receiver in (None, each.name, each.settings.service)]
    if not real:
        raise InputError("the config has no receiver under `notify`")
    if not chosen:
        raise InputError(f"receiver: expected one of {', '.join(each.name for each in real)}")

    async def send(receiver: Receiver) -> tuple[str, str | None]:
        notice, notifier = _notice(trial, receiver, site, clock()), receiver.notifier
        answer = await receiver.send(notifier.request(notice, clock()))
        if isinstance(notifier, PagerDutyNotifier) and not answer.error and not trial.keep_open:
            await asyncio.sleep(notifier.spacing)
            ended = msgspec.structs.replace(notice, event="resolved")
            answer = await receiver.send(notifier.request(ended, clock()))
        return receiver.name, answer.error

    return dict(await asyncio.gather(*map(send, chosen)))


def _notice(trial: Trial, receiver: Receiver, site: Site, now: float) -> Notice:
    severity, sender = trial.severity, trial.sender
    key = new_id(now)
    return Notice(
        id=key,
        time=now,
        fabric="test",
        receiver=receiver.name,
        key=key,
        topic="test",
        event="opened",
        identity=Identity(severity, "test"),
        began_at=now,
        message=Message(
            title=line(f"TEST: fabricmon can reach {receiver.name}; sent by {sender}"),
            impact="none. Nothing is broken.",
            action="Check that the link below opens fabricmon.",
            links={"alerts": f"{site.url}/"},
        ),
        data={"id": key, "severity": severity, "by": sender},
    )
