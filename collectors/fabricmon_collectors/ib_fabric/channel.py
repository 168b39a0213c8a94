"""Sends queries to the fabric through the worker process."""

import asyncio
import contextlib
import marshal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from fabricmon.model.collector import CollectorError
from fabricmon.util.tools import Lifeline
from fabricmon_collectors.ib_fabric import worker
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.worker import (
    SUBNET_CLASS,
    VENDOR_CLASS,
    MadQuery,
    MadRoute,
    NodeRequest,
    NodeResult,
    Replies,
)

PROBLEMS = {
    "library": (
        "libibumad is not installed",
        "Install libibumad3 (Debian, Ubuntu) or libibumad (RHEL).",
    ),
    "permission": (
        "no permission to open /dev/infiniband/umad*",
        "Run as root, or give fabricmon's user read and write access to those devices.",
    ),
    "device": (
        "the port has no /dev/infiniband/umad* device",
        "Run `modprobe ib_umad`. In a container, pass /dev/infiniband in.",
    ),
    "refused": (
        "the port refuses management datagrams",
        "Use a physical function: a virtual one may not query the subnet.",
    ),
    "failed": ("the port failed while it was in use", "Look for driver errors in `dmesg`."),
}
_GRACE_SECONDS = 5.0
T = TypeVar("T")
K = TypeVar("K")

# Subnet queries use VL15, which has no flow control. A burst would make switches drop the subnet
# manager's packets too.
SUBNET_WINDOW = 8
_MIN_SECONDS = 3.0  # for each step of a sweep, even if earlier steps used up its time
_MANAGER_TIMEOUT = 1.0  # a subnet manager is software, and may be busy routing


class WorkerLostError(CollectorError):
    """The worker process hung or died. The next call starts a new one."""


class LocalPort(NamedTuple):
    device: str
    number: int

    def __str__(self) -> str:
        return f"{self.device}/{self.number}"


@dataclass(frozen=True)
class QueryLimits:
    window: int
    timeout: float  # seconds for one try
    retries: int
    deadline: float  # seconds after which a batch sends no further query


class Channel:
    """Starts the worker process and calls it. Calls block, so make them inside `run`."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket | None = None
        self._lifeline: Lifeline | None = None
        self._busy = threading.Lock()
        self._abandoned = False

    async def run(self, job: Callable[[], T]) -> T:
        """Run `job` on another thread, one job at a time."""
        try:
            return await asyncio.to_thread(self._run_alone, job)
        except asyncio.CancelledError:
            self._interrupt()
            raise

    def _run_alone(self, job: Callable[[], T]) -> T:
        with self._busy:
            if self._abandoned:
                self.stop()
                self._abandoned = False
            return job()

    async def close(self) -> None:
        self._interrupt()
        await asyncio.to_thread(self._run_alone, lambda: None)

    def local_ports(self) -> list[tuple[LocalPort, str]]:
        """Return each local RDMA port with its link layer."""
        (found,) = self._call("local_ports", (), _GRACE_SECONDS)
        return [(LocalPort(device, number), layer) for device, number, layer in found]

    def local_lid(self, port: LocalPort) -> int:
        (lid,) = self._call("local_lid", tuple(port), _GRACE_SECONDS)
        return int(lid)

    def ask(
        self,
        port: LocalPort,
        mad_class: int,
        requests: list[NodeRequest],
        limits: QueryLimits,
        key: int = 0,
    ) -> Iterator[NodeResult]:
        """Yield each node's result as it arrives. After the deadline, some may be missing."""
        if not requests:
            return
        options = {
            "class": mad_class,
            "key": key,
            "window": min(limits.window, len(requests)),
            "timeout_ms": max(1, round(limits.timeout * 1000)),
            "retries": limits.retries,
            "deadline_ms": round(limits.deadline * 1000),
        }
        seconds = limits.deadline + limits.timeout * (limits.retries + 1) + _GRACE_SECONDS
        for part in self._call("ask", (*port, requests, options), seconds):
            yield from part

    def stop(self) -> None:
        """Stop the worker until the next call. Use it only inside a job."""
        process, self._process = self._process, None
        if self._socket:
            self._socket.close()
            self._socket = None
        if process:
            _reap(process)
        if self._lifeline:
            self._lifeline.close()
            self._lifeline = None

    def _interrupt(self) -> None:
        """Make the running job fail at once."""
        self._abandoned = True
        if link := self._socket:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _call(self, name: str, arguments: tuple[object, ...], seconds: float) -> Iterator[Any]:
        """Call the worker, and yield its partial results and then the final one."""
        kind = "part"
        try:
            if self._abandoned:
                raise ConnectionAbortedError
            link = self._socket or self._start()
            link.settimeout(seconds)
            link.sendall(worker.frame((name, arguments)))
            with link.makefile("rb") as replies:
                while kind == "part":
                    kind, content = marshal.loads(replies.read(int.from_bytes(replies.read(8))))
                    if kind == "problem":
                        raise CollectorError(*PROBLEMS[content])
                    yield content
        except (OSError, EOFError) as error:
            what = "hung and was killed" if isinstance(error, TimeoutError) else "ended"
            raise WorkerLostError(
                f"the InfiniBand worker process {what}", PROBLEMS["failed"][1]
            ) from None
        finally:
            if kind == "part":  # the next call would read the remaining parts as its answer
                self.stop()

    def _start(self) -> socket.socket:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._lifeline = Lifeline()
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", worker.__file__, worker.LIBRARY],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                pass_fds=[self._lifeline.descriptor],
            )
            self._lifeline.tie(self._process.pid)
        return self._socket


def _reap(process: subprocess.Popen[bytes]) -> None:
    """Wait for the worker to exit after its socket closed, and kill it if it hangs."""
    try:
        process.wait(0.3)
    except subprocess.TimeoutExpired:
        process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in the kernel
            process.wait(0.5)


class MadClient:
    """Sends and counts the management datagrams (MADs) of one sweep, within its limits.

    The caller gives each request a key, such as its endport, and gets the replies under that key.
    """

    def __init__(
        self, channel: Channel, port: LocalPort, settings: IbFabricSettings, seconds: float
    ) -> None:
        self.queries = 0
        self.unanswered = 0  # nodes that did not answer a query, counted once per step
        self._channel = channel
        self._port = port
        self._settings = settings
        self._ends_at = time.monotonic() + seconds

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self._ends_at

    def get(
        self, mad_class: int, query: MadQuery, routes: Mapping[K, MadRoute], slow: bool = False
    ) -> dict[K, bytes]:
        """Send one query to each node, and return the replies of those that gave one."""
        requests = {key: (route, (query,)) for key, route in routes.items()}
        return {key: reply for key, (reply,) in self.ask(mad_class, requests, slow) if reply}

    def ask(
        self, mad_class: int, requests: Mapping[K, NodeRequest], slow: bool = False
    ) -> list[tuple[K, Replies]]:
        """Return the replies to every request, in the order of the requests."""
        found = {key: replies for key, _, replies in self.stream(mad_class, requests, slow)}
        return [(key, found.get(key) or [None] * len(each[1])) for key, each in requests.items()]

    def stream(
        self, mad_class: int, requests: Mapping[K, NodeRequest], slow: bool = False
    ) -> Iterator[tuple[K, float, Replies]]:
        """Yield each node's replies as they arrive, with the delay before it was asked."""
        settings, keys, batch = self._settings, list(requests), list(requests.values())
        window, m_key = settings.window, 0
        if mad_class == SUBNET_CLASS:
            window, m_key = min(window, SUBNET_WINDOW), settings.key
        timeout = max(settings.timeout, _MANAGER_TIMEOUT) if slow else settings.timeout
        queries = sum(len(queries) for _, queries in batch)
        self.queries += queries
        # A small step gets a short deadline, so that a hung worker is noticed soon.
        enough = _MIN_SECONDS + queries * timeout * (settings.retries + 1)
        deadline = max(_MIN_SECONDS, min(enough, self._ends_at - time.monotonic()))
        limits = QueryLimits(window, timeout, settings.retries, deadline)
        for index, delay, replies in self._channel.ask(self._port, mad_class, batch, limits, m_key):
            # A switch need not support the vendor class, so silence there is no error.
            self.unanswered += None in replies and mad_class != VENDOR_CLASS
            yield keys[index], delay, replies
