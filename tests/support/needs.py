"""What a test needs from its machine. Without it the test skips, except in CI, where it fails."""

import os
import socket
import time
from pathlib import Path

import pytest

from fabricmon.util.tools import find_tool


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason)


def need_tool(name):
    return find_tool(name) or missing(f"{name} is not installed")


def need_root():
    if os.geteuid() != 0:
        missing("needs root")


def need_shared(relative):
    """A file or folder of the public captures, which are not part of the project."""
    root = os.environ.get("FABRICMON_SHARED")
    if not root or not (Path(root) / relative).exists():
        missing(f"FABRICMON_SHARED does not hold {relative}")
    return Path(root) / relative


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=60):
    """Poll a real process until `condition` returns something true."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def is_running(pid):
    """A zombie has ended, though nobody has asked yet."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
