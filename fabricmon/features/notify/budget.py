"""Limit how many new alerts each receiver is told of in a period."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Collection

import sqlalchemy as sa

from fabricmon.detect.alert import Alert
from fabricmon.detect.registry import KINDS
from fabricmon.features.notify.receivers import Receiver
from fabricmon.storage.tables import outbox

MAX_PERIOD = 86400.0


def account(alert: Alert, shadow: bool) -> str:
    """Name the budget that an alert is charged to.

    Warnings never use up the budget of pages, nor bad cables that of a storm or a dead switch.
    """
    of_link = KINDS[alert.kind].family == "link"
    return f"{alert.current_severity} {'link' if of_link else 'other'}" + " shadow" * shadow


class Budget:
    def __init__(self) -> None:
        self.period = MAX_PERIOD
        self._spent: dict[tuple[str, str, str], deque[float]] = defaultdict(deque)

    def allows(self, receiver: Receiver, alert: Alert, now: float) -> bool:
        times = self._spent[receiver.name, alert.fabric, account(alert, receiver.shadow)]
        while times and times[0] <= now - self.period:
            times.popleft()
        return receiver.settings.budget is None or len(times) < receiver.settings.budget

    def charge(self, receiver: Receiver, alert: Alert, now: float) -> str:
        name = account(alert, receiver.shadow)
        self._spent[receiver.name, alert.fabric, name].append(now)
        return name

    def recall(self, receiver: str, fabric: str, account: str, time: float) -> None:
        """Count a charge that an earlier process made."""
        insort(self._spent[receiver, fabric, account], time)

    def restore(self, connection: sa.Connection, fabrics: Collection[str], now: float) -> None:
        query = sa.select(outbox.c.receiver, outbox.c.fabric, outbox.c.budget, outbox.c.time).where(
            outbox.c.sequence > int((now - MAX_PERIOD) * 1e6),
            outbox.c.budget.is_not(None),
            outbox.c.fabric.in_(fabrics),
        )
        for receiver, fabric, name, time in connection.execute(query.order_by(outbox.c.sequence)):
            self.recall(receiver, fabric, name, time)
