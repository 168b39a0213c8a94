"""The hosts that somebody has taken out of service on purpose, as the schedulers list them."""

import logging
from collections.abc import Callable, Mapping

from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.schedulers import ListHosts
from fabricmon.util.name_keys import HostIndex

log = logging.getLogger(__name__)

# Repairs take hours, so a scheduler's restart need not raise a ticket for each of them.
TRUSTED_SECONDS = 3600.0


class DrainedHosts:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lists: dict[str, tuple[float, HostIndex]] = {}  # by scheduler, with when it was read
        self._errors: dict[str, str] = {}
        self.asked = False  # whether the first poll has ended

    def __contains__(self, host: str) -> bool:
        oldest = self._clock() - TRUSTED_SECONDS
        return any(time >= oldest and hosts.find(host) for time, hosts in self._lists.values())

    async def poll(self, schedulers: Mapping[str, ListHosts]) -> None:
        self._lists = {name: each for name, each in self._lists.items() if name in schedulers}
        try:
            for name, list_hosts in schedulers.items():
                await self._poll(name, list_hosts)
        finally:
            self.asked = True

    async def _poll(self, name: str, list_hosts: ListHosts) -> None:
        try:
            hosts = await list_hosts()
        except SchedulerError as error:
            if str(error) != self._errors.get(name):
                log.warning("Cannot learn the drained hosts from %s: %s", name, error)
            self._errors[name] = str(error)
            return
        self._errors.pop(name, None)
        index = HostIndex()
        for number, host in enumerate(hosts):
            index.add(host, number)
        self._lists[name] = self._clock(), index
