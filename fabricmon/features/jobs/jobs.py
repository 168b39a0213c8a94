"""The jobs that one scheduler says are running, and on which hosts."""

from collections.abc import Iterable

from msgspec import Struct

from fabricmon.detect.alert import Job
from fabricmon.util.name_keys import device_key, short_name

LONGEST_NAME = 255


class SchedulerError(Exception):
    """A scheduler gave no list of jobs. The message says why, for an operator."""


class RunningJob(Struct, kw_only=True):
    job: Job
    hosts: list[str]
    started_at: float | None = None


def make_job(id: str, name: str, tenant: str, gpus: float) -> Job:
    """Any user of the cluster chooses these words, and PostgreSQL refuses a NUL."""
    id, name, tenant = (text[:LONGEST_NAME].replace("\0", "") for text in (id, name, tenant))
    return Job(id=id, name=name, tenant=tenant, gpus=gpus)


class HostIndex(dict[str, list[tuple[str, int]]]):
    """Finds what belongs to a host. `gpu-1` is `gpu-1.a.org`, but `gpu-1.b.org` is not."""

    def add(self, host: str, number: int) -> None:
        key = device_key(host)
        self.setdefault(short_name(key), []).append((key, number))

    def find(self, host: str) -> list[int]:
        key = device_key(host)
        short = short_name(key)
        return [n for known, n in self.get(short, ()) if key == short or known in (key, short)]


class JobMap:
    """It does not change once it is built, which may take a thread of its own."""

    def __init__(self, jobs: list[RunningJob], read_at: float, valid_until: float) -> None:
        self.jobs, self.read_at, self.valid_until = jobs, read_at, valid_until
        self._index = HostIndex()
        for number, running in enumerate(jobs):
            for host in running.hosts:
                self._index.add(host, number)

    def on(self, hosts: Iterable[str]) -> list[RunningJob]:
        numbers = {number for host in hosts for number in self._index.find(host)}
        return [self.jobs[number] for number in sorted(numbers)]
