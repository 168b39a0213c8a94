"""Sends queries to the fabric through the worker process."""

import asyncio
import contextlib
import marshal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from fabricmon.model.collector import CollectorError
from fabricmon.util.tools import Lifeline
from fabricmon_collectors.ib_fabric import worker
from fabricmon_collectors.ib_fabric.worker import (
    NodeRequest,
    NodeResult,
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
        "Use a physical function: a virtual one may not query the subnet. A multi-plane adapter "
        "needs an SMI device, as from `rdma dev add smi0 type SMI parent mlx5_0`.",
    ),
    "failed": ("the port failed while it was in use", "Look for driver errors in `dmesg`."),
}
_GRACE_SECONDS = 5.0
T = TypeVar("T")


class WorkerLostError(CollectorError):
    """The worker process hung or died. The next call starts a new one."""


class LocalPort(NamedTuple):
    device: str
    number: int
    plane: "LocalPort | None" = None  # on a multi-plane port, the first port of its SMI device

    def __str__(self) -> str:
        return f"{self.device}/{self.number}"

    @property
    def smi(self) -> "LocalPort":
        """Return the port that carries this one's subnet management queries."""
        return self.plane or self


@dataclass(frozen=True)
class QueryLimits:
    window: int
    timeout: float  # seconds for one try
    retries: int
    deadline: float  # seconds after which a batch sends no further query
    silent: int = 0  # how many requests, at the batch's end, got no reply the last time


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
        return [
            (LocalPort(device, number, plane and LocalPort(*plane)), layer)
            for (device, number), layer, plane in found
        ]

    def local_lid(self, port: LocalPort) -> int:
        (lid,) = self._call("local_lid", (port.device, port.number), _GRACE_SECONDS)
        return int(lid)

    def ask(
        self,
        port: LocalPort,
        mad_class: int,
        requests: list[NodeRequest],
        limits: QueryLimits,
        key: int = 0,
    ) -> Iterator[NodeResult]:
        """Yield each node's result as it arrives. Those that were not asked are missing."""
        if not requests:
            return
        options = {
            "class": mad_class,
            "key": key,
            "window": min(limits.window, len(requests)),
            "timeout_ms": max(1, round(limits.timeout * 1000)),
            "retries": limits.retries,
            "deadline_ms": round(limits.deadline * 1000),
            "first_silent": len(requests) - limits.silent,
        }
        seconds = limits.deadline + limits.timeout * (limits.retries + 1) + _GRACE_SECONDS
        for part in self._call("ask", (port.device, port.number, requests, options), seconds):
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
