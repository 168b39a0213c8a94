"""CPU time of each route that the page polls, on a simulated fabric of 100,000 ports.

These routes read fabric state on the event loop, so this is also how long each holds it. The peer
is one run of the rules on the same state, which holds the loop as well.
"""

import argparse
import asyncio
import statistics
import tempfile
import time

import httpx

from fabricmon.daemon import main as daemon
from fabricmon.daemon.config import Config
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.fleet.hub.api import make_app

ROUTES = (
    "status",
    "fabrics",
    "map?fabric=pod&order=trouble&limit=24",
    "map?fabric=pod&order=trouble&limit=64&search=gpu-1",
    "map?fabric=pod&limit=256",
    "topology?fabric=pod",
    "topology?fabric=pod&first=leaf-01&last=leaf-96",
    "search?q=gpu-003 mlx5_2",
    "search?q=eaf-7",
    "devices?order=trouble",
    "devices?order=trouble&kind=switch&limit=24",
    "devices?search=gpu-12",
    "device?fabric=pod&device=leaf-01",
    "port?fabric=pod&device=gpu-003&port=mlx5_2/1",
)


async def measure(hosts: int, faults: int, folder: str) -> None:
    pod = Pod("pod", hosts=hosts, hosts_per_leaf=32, spines=32)
    simulation = Simulation([pod], view=Visibility(rich=False))
    config = Config.model_validate({"data_dir": folder, "collectors": {}})
    core = daemon.build(config, lambda: simulation.time)
    for step in range(9):
        for _ in range(faults if step == 2 else 0):
            simulation.inject("link_down")
        core.engine.ingest(simulation.step())
        started = time.process_time()
        core.engine.evaluate(simulation.time)
        rules = time.process_time() - started
    print(f"{simulation.ports:,} simulated ports, {len(core.engine.firing)} firing alerts")
    print(f"{rules * 1000:7.1f} ms  one run of the rules")

    transport = httpx.ASGITransport(make_app(core))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost/api/v1") as http:
        await core.query(core.component(daemon.Api).restore)
        for route in ROUTES:
            seconds = []
            for _ in range(15):
                started = time.process_time()
                response = (await http.get(route)).raise_for_status()
                seconds.append(time.process_time() - started)
            median, size = statistics.median(seconds) * 1000, len(response.content) / 1000
            print(
                f"{median:7.1f} ms  at first {seconds[0] * 1000:5.0f} ms  {size:5.0f} kB  {route}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=3136)
    parser.add_argument("--faults", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(arguments.hosts, arguments.faults, folder))


if __name__ == "__main__":
    main()
