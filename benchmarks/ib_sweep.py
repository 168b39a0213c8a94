"""Sweep large fabrics in ibsim, beside `ibqueryerrors`.

The simulator has no wire or firmware delay, so this compares software and predicts no real
fabric. It measures wall time, so it needs an idle machine. Selene's topology is a public capture,
read from the folder in FABRICMON_SHARED.
"""

import asyncio
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from fabricmon.model.collector import Context
from fabricmon.util.files import read_text
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection
from fabricmon_collectors.ib_fabric import IbFabricCollector
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from tests.support.ibsim import Simulator, rail_fabric

INTERVAL = 30.0
SWEEPS = 12  # every fourth also reads the state of every port
SELENE = "corpus/ibnetdiscover/selene-compute-hdr.txt.xz"


async def measure(simulator: Simulator, with_peer: bool) -> dict[str, list[float]]:
    """Time whole collections, from the first query to the finished readings."""
    now = 0.0
    settings = IbFabricSettings(cables_per_sweep=0)
    collector = IbFabricCollector(settings, Context("bench", interval=INTERVAL, clock=lambda: now))
    seconds: dict[str, list[float]] = {"first": [], "counters": [], "status": [], "peer": []}
    try:
        for sweep in range(SWEEPS + 1):
            now = sweep * INTERVAL
            started = time.perf_counter()
            collection = await collector.collect()
            kind = "counters" if now % settings.status_interval else "status" if now else "first"
            seconds[kind].append(time.perf_counter() - started)
            ports = [port for reading in collection.readings for port in reading.ports]
            counted = sum("symbol_errors" in p.values and "tx_bytes" in p.values for p in ports)
            if with_peer and kind == "counters":
                started = time.perf_counter()
                report = simulator.run("ibqueryerrors")
                if "ports checked" in report:  # on a busy machine it sometimes gives no report
                    seconds["peer"].append(time.perf_counter() - started)
            assert counted == sum(port.state == "up" for port in ports), "a port was missed"
        print(f"  ports with counters: {counted:,}")
    finally:
        await collector.close()
    return seconds


def run(net: object, with_peer: bool) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Simulator(folder, net) as simulator,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, simulator.variables()),
    ):
        seconds = asyncio.run(measure(simulator, with_peer))
    medians = {kind: statistics.median(times) for kind, times in seconds.items() if times}
    print(f"  first collection, with discovery: {medians['first']:.2f} s")
    print(f"  sweep of counters: {medians['counters']:.3f} s (median)")
    print(f"  sweep of counters and every port's state: {medians['status']:.3f} s (median)")
    return medians


@rare_garbage_collection(DAEMON_OBJECTS)
def main() -> None:
    print("16,384 linked ports: 512 hosts on 8 rails")
    net = rail_fabric(hosts=32, rails=8, units=16, spines=32, spare_ports=0)
    medians = run(net, with_peer=True)
    print(f"  ibqueryerrors, which also discovers: {medians['peer']:.3f} s (median)")
    print(f"  fabricmon is {medians['peer'] / medians['counters']:.2f} times as fast; target: 2")

    print("Selene: 25,704 linked ports, of which 666 are SHARP nodes' and are not asked")
    path = Path(os.environ.get("FABRICMON_SHARED", ""), SELENE)
    if not path.exists():
        print(f"  not run: FABRICMON_SHARED does not hold {SELENE}")
        return
    medians = run(read_text(path), with_peer=False)
    print(
        f"  that is {medians['counters'] / INTERVAL:.1%} and {medians['status'] / INTERVAL:.1%} "
        f"of a {INTERVAL:g} s interval; target: under 10%"
    )


if __name__ == "__main__":
    main()
