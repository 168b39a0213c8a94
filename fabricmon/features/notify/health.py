"""How each receiver is doing, and the same as Prometheus text."""

from collections.abc import Sequence
from dataclasses import dataclass

from prometheus_client import Metric

from fabricmon.features.notify import digest
from fabricmon.features.notify.courier import Courier
from fabricmon.features.notify.dispatch import Dispatcher
from fabricmon.features.notify.outbox import State
from fabricmon.util.metrics import metric_family

_OUTCOMES: tuple[State, ...] = ("sent", "shadow", "refused", "dropped")


@dataclass(frozen=True)
class Health:
    name: str
    service: str
    shadow: bool
    trouble: str | None
    failures: int
    last_success: float | None
    waiting: int
    unstored: int
    oldest: float | None
    in_digest: int
    finished: dict[State, int]

    @property
    def up(self) -> bool:
        return self.trouble is None


def health_of(courier: Courier, dispatcher: Dispatcher) -> Health:
    receiver, waiting = courier.receiver, courier.queue.waiting.values()
    return Health(
        name=receiver.name,
        service=receiver.settings.service,
        shadow=receiver.shadow,
        trouble=courier.trouble,
        failures=courier.failures,
        last_success=courier.last_success,
        waiting=len(waiting),
        unstored=sum(not entry.stored for entry in waiting),
        oldest=next((entry.notice.time for entry in waiting), None),
        in_digest=sum(map(len, digest.held(dispatcher, receiver.name).values())),
        finished={outcome: courier.queue.finished[outcome] for outcome in _OUTCOMES},
    )


_FAMILIES = (
    ("notifier_up", "up", "0 while the latest request to the receiver has failed"),
    ("notifier_shadow", "shadow", "1 while the receiver is in shadow mode"),
    ("notifier_failures_total", "failures", "Requests to the receiver that failed"),
    ("notifier_last_success_timestamp_seconds", "last_success", "When it last took a request"),
    ("notifications_waiting", "waiting", "Notifications that are not yet delivered"),
    ("notifications_unstored", "unstored", "Those of them that are not yet in the database"),
    ("notifications_oldest_timestamp_seconds", "oldest", "When the oldest waiting one was made"),
    ("notifications_in_digest", "in_digest", "Firing alerts that went over the page budget"),
)


def health_metrics(healths: Sequence[Health]) -> list[Metric]:
    families = [
        metric_family(
            f"fabricmon_{name}",
            text,
            [
                ({"receiver": each.name}, value)
                for each in healths
                if (value := getattr(each, field)) is not None
            ],
        )
        for name, field, text in _FAMILIES
    ]
    finished = [
        ({"receiver": each.name, "outcome": outcome}, count)
        for each in healths
        for outcome, count in each.finished.items()
    ]
    text = "Notifications, by what became of them"
    return [*families, metric_family("fabricmon_notifications_total", text, finished)]
