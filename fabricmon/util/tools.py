"""Run other programs under a deadline, and leave no child process behind."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MAX_OUTPUT_BYTES = 256 * 2**20
_ADMIN_PATH = "/usr/local/sbin:/usr/sbin:/sbin"


class ToolError(Exception):
    """The program is missing, could not start, ran too long or printed too much."""


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str


class Lifeline:
    """Makes a child process, and all that it forks, die when this process does.

    It is a pipe that only this process can write to. Pass `descriptor` to the child, then `tie` it.
    When the last writer of a pipe goes, Linux signals the reader's owner, and any signal and any
    process group may be chosen. So this needs no help from a child that is hung, or from a parent
    that got `kill -9`. PR_SET_PDEATHSIG follows the forking thread, and misses grandchildren.
    """

    def __init__(self) -> None:
        self.descriptor, self._writer = os.pipe()

    def tie(self, process_group: int) -> None:
        fcntl.fcntl(self.descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):  # it has ended already
            fcntl.fcntl(self.descriptor, fcntl.F_SETOWN, -process_group)
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        """Kill what is left of the group."""
        os.close(self._writer)
        os.close(self.descriptor)


def find_tool(name: str) -> str | None:
    """Find a program, also in the sbin folders that an ordinary user's PATH often lacks."""
    return shutil.which(name) or shutil.which(name, path=_ADMIN_PATH)


async def run_tool(
    command: Sequence[str], deadline: float, env: Mapping[str, str] | None = None
) -> Output:
    """Run a program with no shell. Errors never quote the arguments, which may hold a key."""
    name = command[0]
    path = find_tool(name)
    if path is None:
        raise ToolError(f"{name} is not installed")
    with contextlib.closing(Lifeline()) as lifeline:
        try:
            process = await asyncio.create_subprocess_exec(
                path,
                *command[1:],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env={**(os.environ if env is None else env), "LC_ALL": "C"},
                start_new_session=True,
                pass_fds=[lifeline.descriptor],
            )
        except OSError as error:
            raise ToolError(f"cannot run {path}: {error.strerror}") from None
        lifeline.tie(process.pid)
        return await _finish(process, name, deadline)


async def _finish(process: asyncio.subprocess.Process, name: str, deadline: float) -> Output:
    assert process.stdout and process.stderr
    try:
        async with asyncio.timeout(deadline):
            stdout, stderr = await asyncio.gather(
                _read(process.stdout, name), _read(process.stderr, name)
            )
            return Output(await process.wait(), stdout, stderr)
    except TimeoutError:
        raise ToolError(f"{name} did not finish in {deadline:g} s, and was killed") from None
    finally:
        await _kill_group(process)


async def _read(stream: asyncio.StreamReader, name: str) -> str:
    data = bytearray()
    while chunk := await stream.read(2**16):
        data += chunk
        if len(data) > MAX_OUTPUT_BYTES:
            raise ToolError(f"{name} printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
    return data.decode(errors="replace")


async def _kill_group(process: asyncio.subprocess.Process) -> None:
    """Kill the program and its children, which would otherwise go on querying the fabric."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(TimeoutError):  # one stuck in the kernel cannot be waited for
        await asyncio.wait_for(process.wait(), 1)
