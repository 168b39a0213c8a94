"""Choose the month, or the other window, that a tenant's report covers."""

from datetime import UTC, datetime, timedelta

from fabricmon.model.errors import InputError


def report_window(
    month: str | None, given: tuple[float | None, float | None], now: float
) -> tuple[float | None, float | None]:
    """Return a calendar month in UTC, or the given times. By default it is the last whole month."""
    if given != (None, None):
        if month:
            raise InputError("month: give either this, or `from` and `to`")
        return given
    month = month or f"{datetime.fromtimestamp(now, UTC).replace(day=1) - timedelta(1):%Y-%m}"
    try:
        first = datetime.strptime(month.strip(), "%Y-%m").replace(tzinfo=UTC)
        return first.timestamp(), (first + timedelta(31)).replace(day=1).timestamp()
    except (ValueError, OverflowError):
        raise InputError("month: expected a month like 2026-01") from None
