"""No worker or tool outlives the process that started it, however that ends."""

import os
import signal
import subprocess
import sys

import pytest

from fabricmon.util.tools import ToolError, run_tool
from tests.support.needs import is_running, wait_for

# Each prints the ids of the processes that it started, and then waits for its input to end.
TOOL = """
import asyncio, pathlib, sys
from fabricmon.util.tools import run_tool

script = "trap '' HUP TERM IO; sleep 600 & head -c 1000000 /dev/zero; echo $$ $! > pids; wait"
pids, loop = pathlib.Path("pids"), asyncio.new_event_loop()
tool = loop.create_task(run_tool(["sh", "-c", script], 600))
while not (pids.exists() and pids.read_text()):  # by then its output is being read
    loop.run_until_complete(asyncio.sleep(0.01))
print(pids.read_text(), end="", flush=True)
sys.stdin.read()
"""
WORKER = """
import sys, threading
from fabricmon_collectors.ib_fabric.channel import Channel

channel = Channel()
starter = threading.Thread(target=channel.local_ports)
starter.start()
starter.join()
channel.local_ports()  # it has outlived the thread that started it
print(channel._process.pid, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("script", [TOOL, WORKER], ids=["tool", "worker"])
@pytest.mark.parametrize("end", ["kill -9", "exit"])
def test_a_hung_child_and_its_children_die_with_their_parent(tmp_path, script, end):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as parent:
        children = [int(pid) for pid in parent.stdout.readline().split()]
        assert children
        for pid in children:
            os.kill(pid, signal.SIGSTOP)
        if end == "kill -9":
            parent.kill()
    try:
        wait_for(lambda: not any(map(is_running, children)), "the children to die", 10)
    finally:
        for pid in filter(is_running, children):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.slow
async def test_a_tool_that_hangs_is_killed_with_its_children_and_leaves_no_descriptor(tmp_path):
    await run_tool(["true"], 60)
    before = os.listdir("/proc/self/fd")  # noqa: PTH208
    with pytest.raises(ToolError, match="sh did not finish in 1 s, and was killed"):
        await run_tool(["sh", "-c", f"sleep 600 & echo $! > {tmp_path}/child; wait"], 1)
    wait_for(lambda: not is_running(int((tmp_path / "child").read_text())), "its child to die")
    assert (await run_tool(["echo", "sound"], 60)).stdout == "sound\n"
    assert len(os.listdir("/proc/self/fd")) <= len(before)  # noqa: PTH208
