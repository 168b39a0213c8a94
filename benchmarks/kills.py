"""`kill -9` the daemon at random moments. It must lose no alert or total that it has shown.

An agent in this process sends readings with random errors, flaps and resets the whole time, so at
the end the totals must be exact, with one alert for each port that flapped.
"""

import argparse
import asyncio
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fabricmon.fabric.count.resets import LOW_READINGS
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.https_agent import HttpsUplink
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.model.reading import Peer, PortReading, Reading
from fabricmon.util.tasks import stop_tasks
from tests.support.daemon import FABRICMON, DaemonProcess
from tests.support.history import error_totals
from tests.support.needs import wait_for
from tests.support.postgres import Postgres

PORT = "mlx5_0/1"
SIGNALS = ("link_downs", "rx_discards")
DROPS_FOR_AN_ALERT = 3
STEP_SECONDS = 0.1
LONGEST_LIFE = 3.0
DURING_THE_START = 0.15  # the share of kills
TOKEN = "the-token-of-the-poller"


class Hardware:
    """Hosts of one port. They begin to flap one after another, so that alerts keep opening."""

    def __init__(self, hosts: int, chance: random.Random) -> None:
        self.expected: Counter[tuple[str, str, str]] = Counter()
        self.flapping = 1
        self.shown = {f"gpu-{n}": dict.fromkeys(SIGNALS, 0) for n in range(hosts)}
        self._chance = chance

    def read(self, host: str) -> Reading:
        # Each on a switch of its own, or their flaps would be folded into one alert.
        peer = Peer(device=f"leaf-of-{host}", port="swp1", kind="switch")
        ports = [PortReading(name=PORT, state="up", peer=peer, values=dict(self.shown[host]))]
        stamp: dict[str, Any] = {"v": 1, "time": time.time(), "interval": 3600}
        return Reading(source="rdma", device=host, kind="host", ports=ports, **stamp)

    def change(self) -> list[Reading]:
        host = f"gpu-{self._chance.randrange(self.flapping)}"
        values = self.shown[host]
        if self._chance.random() < 0.1:
            values.update(dict.fromkeys(SIGNALS, 0))
            return [self.read(host) for _ in range(LOW_READINGS)]  # fewer would be a glitch
        # One drop a reading: three at once after a reset would be the old count coming back.
        return [self._drop(host) for _ in range(DROPS_FOR_AN_ALERT)]

    def _drop(self, host: str) -> Reading:
        for signal, amount in zip(SIGNALS, (1, self._chance.randint(1, 8)), strict=True):
            self.shown[host][signal] += amount
            self.expected[host, PORT, signal] += amount
        return self.read(host)


def alert_ids(daemon: DaemonProcess) -> dict[str, str]:
    alerts = daemon.alerts(kind="link_flap", limit=1000)
    return {alert["id"]: alert["culprit"]["device"] for alert in alerts}


def kill_often(
    daemon: DaemonProcess, hardware: Hardware, kills: int, seed: int, ask: Callable[[], None]
) -> int:
    """Return how many of the kills came during a start."""
    chance, early = random.Random(seed), 0
    alerts: dict[str, str] = {}
    totals: Counter[Any] = Counter()
    start_seconds = 0.0
    for number in range(kills):
        if number and chance.random() < DURING_THE_START:
            command = [FABRICMON, "run", "--config", daemon.config_file]
            daemon.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            time.sleep(start_seconds * chance.uniform(0.7, 1.0))  # the imports come first
            early += 1
        else:
            began = time.monotonic()
            daemon.start()
            start_seconds = time.monotonic() - began
            before = alerts, totals
            alerts, totals = alert_ids(daemon), error_totals(daemon)
            assert before[0].items() <= alerts.items(), f"kill {number} lost an alert"
            assert before[1] <= totals <= hardware.expected, f"kill {number} changed a total"
            hardware.flapping += 1
            ask()
            time.sleep(chance.uniform(0, LONGEST_LIFE))
            alerts, totals = alert_ids(daemon), error_totals(daemon)
            time.sleep(chance.uniform(0, 0.6))
        daemon.kill()
        if number % 10 == 9:
            print(f"{number + 1} kills, {len(alerts)} alerts", file=sys.stderr)
    daemon.start()
    assert alerts.items() <= alert_ids(daemon).items() and totals <= error_totals(daemon)
    return early


async def run(folder: Path, kills: int, seed: int, url: str | None = None) -> str:
    api = {"anonymous": "viewer", "tokens": [{"name": "poller", "role": "ingest", "token": TOKEN}]}
    daemon = DaemonProcess(folder / "hub", interval=0.2, history={"url": url}, api=api)
    hardware = Hardware(kills + 1, random.Random(seed))
    hub = {"url": daemon.url, "token": TOKEN}
    own = {"host": "poller", "data_dir": folder, "interval": 0.2, "hub": hub}
    config = AgentConfig.model_validate(own)
    assert config.hub
    outbox, loop = SendQueue(config), asyncio.get_running_loop()
    uplinks = [asyncio.create_task(HttpsUplink(config.hub, outbox).run())]

    def reconnect() -> None:
        """Spare the agent its pause between tries, which is longer than the daemon's life."""
        assert config.hub
        uplinks[-1].cancel()
        uplinks.append(asyncio.create_task(HttpsUplink(config.hub, outbox).run()))

    def ask() -> None:
        loop.call_soon_threadsafe(reconnect)

    killing = asyncio.create_task(asyncio.to_thread(kill_often, daemon, hardware, kills, seed, ask))
    try:
        outbox.add(list(map(hardware.read, hardware.shown)))
        while not killing.done():
            await asyncio.sleep(STEP_SECONDS)
            outbox.add(hardware.change())
        early = killing.result()
        flapped = sorted({host for host, _, _ in hardware.expected})

        def is_whole() -> bool:
            alerted = sorted(alert_ids(daemon).values())
            return error_totals(daemon) == hardware.expected and alerted == flapped

        await asyncio.to_thread(wait_for, is_whole, "exact totals, and one alert a port", 180)
    finally:
        await stop_tasks(*uplinks)
        outbox.close()
        daemon.kill()
    assert "Traceback" not in daemon.log.read_text(), daemon.log.read_text()
    return (
        f"{kills} kills, {early} of them during a start: all {hardware.expected.total():,} errors "
        f"counted once, and one alert for each of {len(flapped)} flapping ports"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgres", action="store_true", help="keep history there, not in SQLite")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the agent would tell of every kill
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database() if options.postgres else None
        print(asyncio.run(run(folder, options.kills, options.seed, url)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
