"""The plain data that is read from a job's log. Whatever the log does not say is None or empty."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Literal

# `fabric` means that the fabric may be at fault, not that it is. A bystander only saw the job fail.
Blame = Literal["fabric", "host", "bystander"]


@dataclass(frozen=True, slots=True)
class LogTime:
    """A time as the log gives it. Without a zone, `seconds` is the local clock read as UTC."""

    seconds: float
    zone_known: bool

    def unix(self, zone: tzinfo | None = None) -> float:
        """Return the Unix time. A time without a zone is taken to be in `zone`, or else ours."""
        if self.zone_known:
            return self.seconds
        return datetime.fromtimestamp(self.seconds, UTC).replace(tzinfo=zone).timestamp()


@dataclass
class Nic:
    """An RDMA port that the job could use."""

    name: str  # as `mlx5_0/1`, or `mlx5_0` where the log gives no port number
    link_layer: Literal["infiniband", "ethernet"] | None = None
    gid: str | None = None
    lid: int | None = None


@dataclass
class Host:
    """A host of the job. In a container it may have the name of its pod."""

    name: str
    addresses: list[str] = field(default_factory=list)  # of NCCL's sockets, not of its RDMA ports
    nics: list[Nic] = field(default_factory=list)


@dataclass
class Peer:
    """The far end of a failed request, with its host and NIC where the log itself tells them."""

    address: str | None = None
    gid: str | None = None
    lid: int | None = None
    host: str | None = None
    nic: str | None = None


@dataclass
class LogError:
    """One error of one process. Its repeats are counted."""

    kind: str  # a key of `messages.KINDS`
    blame: Blame
    meaning: str
    next_step: str
    text: str  # the message itself, cut short and safe to print
    file: str
    line: int
    host: str | None = None
    rank: int | None = None
    nic: str | None = None
    gid: str | None = None
    peer: Peer | None = None
    status: int | None = None  # of a work completion
    time: LogTime | None = None
    time_exact: bool = False  # if not, `time` is that of an earlier line
    delay: float = 0.0  # about how many seconds before the message the traffic stopped
    count: int = 1


@dataclass
class Cause:
    """A reason for a slow or failed job that is not the fabric."""

    kind: str
    summary: str
    next_step: str
    effect: Literal["failed", "slow"]
    certain: bool  # if not, the log only suggests it, and it does not clear the fabric
    file: str
    line: int
    hosts: list[str] = field(default_factory=list)


@dataclass
class JobLog:
    """What the logs of one job say."""

    job_id: str | None = None
    hosts: dict[str, Host] = field(default_factory=dict)  # by short name, sorted
    ranks: dict[int, str] = field(default_factory=dict)  # the host of each
    world_size: int | None = None  # more than `len(ranks)` means that hosts may be missing
    nvlink_only: bool = False  # NCCL found all ranks in one NVLink domain
    first_time: LogTime | None = None
    last_time: LogTime | None = None
    first_error: LogError | None = None  # None if there are only bystanders, or no errors
    errors: list[LogError] = field(default_factory=list)  # the first real one, then by time
    causes: list[Cause] = field(default_factory=list)  # the most telling first
    notes: list[str] = field(default_factory=list)  # what could not be read or was left out
