"""Ask Slurm's accounting for the jobs that came and went while the hub was away."""

import logging

import sqlalchemy as sa

from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.schedulers import list_accounted
from fabricmon.features.jobs.settings import ImpactSettings
from fabricmon.fleet.hub.core import Core
from fabricmon.storage.history.periods import HOUR
from fabricmon.storage.job_lists import Window, find_gaps, first_listed, note_listed
from fabricmon.storage.jobs import record_ended

log = logging.getLogger(__name__)

SOURCE = "slurm"
MAX_SECONDS = 6 * HOUR  # in one call, so that a long outage does not burden the accounting
SETTLE_SECONDS = 300.0  # the controller may take a while to tell the accounting of a job
RETRY_SECONDS = HOUR


class Backfill:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._retry_at, self._error = 0.0, ""

    async def step(self, settings: ImpactSettings, trusted_seconds: float) -> None:
        """Fill the next piece of the oldest gap. A list stood for `trusted_seconds` before it."""
        core, now = self._core, self._core.clock()
        oldest = now - core.config.history.retention
        if now < self._retry_at or not (gap := await core.query(lambda c: _gap(c, oldest, now))):
            return
        start, end = gap[0], min(gap[1], gap[0] + MAX_SECONDS)
        try:
            runs = await list_accounted(settings, start - trusted_seconds, end)
        except SchedulerError as error:
            if str(error) != self._error:
                log.warning("Cannot learn the jobs that ended while the hub was away: %s", error)
            self._retry_at, self._error = now + RETRY_SECONDS, str(error)
            return

        def write(connection: sa.Connection) -> None:
            record_ended(connection, SOURCE, runs)
            note_listed(connection, SOURCE, start, end)

        await core.query(write)


def _gap(connection: sa.Connection, oldest: float, now: float) -> Window | None:
    if (first := first_listed(connection, SOURCE)) is None:
        return None
    gaps = find_gaps(connection, SOURCE, max(first, oldest), now)
    return next((gap for gap in gaps if gap[1] <= now - SETTLE_SECONDS), None)
