"""Behave as a service: signals, and systemd's readiness and watchdog (see sd_notify(3))."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Callable

log = logging.getLogger(__name__)


def notify_ready() -> None:
    """Tell systemd that the start or a reload has ended, even a reload that failed."""
    _notify("READY=1")


def notify_reloading() -> None:
    _notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")


def notify_stopping() -> None:
    _notify("STOPPING=1")


async def feed_watchdog() -> None:
    """Ping systemd's watchdog until cancelled. Return at once if this process has none."""
    period = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    while ours and period.isdecimal() and int(period):
        _notify("WATCHDOG=1")
        await asyncio.sleep(int(period) / 1e6 / 3)


def _notify(state: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
            systemd.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
    except OSError as error:
        log.warning("cannot notify systemd: %s", error)


def handle_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
    """Have the running loop call `stop` on SIGTERM and SIGINT, and `reload` on SIGHUP."""
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop)
    loop.add_signal_handler(signal.SIGINT, stop)
    loop.add_signal_handler(signal.SIGHUP, reload)
