"""A hub's CPU and memory under real-width RoCE hosts, and how soon a storm reaches its API.

The hub is a real `fabricmon run`, with its rules and history. Readings come every 10 s through the
real Mosquitto, or over HTTPS. Beside it: what `json.loads` alone takes for the same readings.
"""

import argparse
import asyncio
import logging
import os
import ssl
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.agent import peak_mib
from benchmarks.crowd import Crowd, raise_file_limit
from benchmarks.real_width import RealWidth, host_pod
from fabricmon.features.demo.simulator import Visibility
from fabricmon.fleet.hub.core import MAX_COMMIT_SECONDS
from fabricmon.util.garbage import rare_garbage_collection
from tests.support.daemon import DaemonProcess
from tests.support.mosquitto import Mosquitto
from tests.support.postgres import Postgres
from tests.support.tls import Authority

INTERVAL = 10
WARM_SWEEPS, MAX_WARM_SWEEPS, SWEEPS, STORM_SWEEPS = 4, 80, 12, 6
TAKEN = "fabricmon_ingest_readings_total"
TOKEN = "for-the-benchmark-only"
POD = host_pod(4000)
COPIES = {"12k": 2, "48k": 11, "100k": 24, "https": 0}  # of the pod, beside the pod itself
MAX_CORES, MAX_MIB, MAX_INTERVALS, MAX_GROWTH = 0.5, 1536, 3, 1.25


@dataclass
class Result:
    ports: int
    cores: float
    mib: float
    storm_seconds: float
    whole: bool  # every reading was taken in


class Hub(DaemonProcess):
    verify: Any = True

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return super().request(method, path, headers=headers, verify=self.verify, **options)

    def cpu_seconds(self) -> float:
        """Threads that have ended count too."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def own_metrics(self) -> dict[str, float]:
        lines = self.request("GET", "/metrics").text.splitlines()
        text = "".join(f"{line}\n" for line in lines if line.startswith("fabricmon_ingest"))
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return {s.name + s.labels.get("outcome", ""): s.value for s in samples}


def start(stack: ExitStack, folder: Path, https: bool, postgres: bool) -> tuple[Hub, Any]:
    """The hub, and how its agents reach it."""
    api: dict[str, Any] = {"tokens": [{"name": "all", "role": "admin", "token": TOKEN}]}
    url = stack.enter_context(Postgres(durable=True)).new_database() if postgres else None
    # In a session of its own, as a service is: Linux may share the CPU out by session.
    hub = Hub(folder / "hub", prefix=["setsid"], api=api, history={"url": url})
    if https:
        authority = Authority(folder)
        server = authority.server()
        hub.configure(
            api=api | {"tls": {"cert_file": str(server.cert), "key_file": str(server.key)}}
        )
        hub.url, hub.verify = (
            hub.url.replace("http:", "https:"),
            ssl.create_default_context(cafile=authority.cert),
        )
        destination = {"hub": {"url": hub.url, "token": TOKEN, "ca_file": authority.cert}}
    else:
        destination = {"mqtt": {"url": stack.enter_context(Mosquitto(folder)).url}}
        hub.configure(**destination)
    return stack.enter_context(hub), destination


async def warm_up(hub: Hub, crowd: Crowd, taken_before: float = 0) -> float:
    """Sweep until a hub that has just started has worked off its backlog. Return the seconds."""
    began = time.monotonic()
    for _ in range(MAX_WARM_SWEEPS // WARM_SWEEPS):
        for _ in range(WARM_SWEEPS):
            await crowd.sweep()
        metrics = await asyncio.to_thread(hub.own_metrics)
        if crowd.sent - taken_before - metrics[TAKEN] < len(crowd.outboxes):
            return time.monotonic() - began
    raise RuntimeError("the hub does not catch up")


async def restart(hub: Hub, crowd: Crowd, taken: float) -> str:
    """Kill the hub and start it again, while the agents go on. Describe how it recovers."""
    hub.kill()
    began = time.monotonic()
    starting = asyncio.create_task(asyncio.to_thread(hub.start))
    sweeping = asyncio.create_task(sweep_until(starting, crowd))
    await starting
    ready = time.monotonic() - began
    await sweeping
    await warm_up(hub, crowd, taken)
    return f"ready after {ready:.1f} s, caught up within {time.monotonic() - began:.0f} s"


async def sweep_until(task: asyncio.Task[None], crowd: Crowd) -> None:
    while not task.done():
        await crowd.sweep()


async def time_a_storm(hub: Hub, crowd: Crowd) -> float:
    """From the first reading of either end of its link."""
    storm = crowd.simulation.inject("pause_storm")

    async def poll() -> float:
        while not await asyncio.to_thread(hub.alerts, kind="pause_storm"):
            await asyncio.sleep(0.5)
        return time.time()

    polling = asyncio.create_task(poll())
    await crowd.sweep()
    first = min(
        reading.time
        for reading in crowd.last_sweep
        for port in reading.ports
        if (reading.device, port.name) in storm.culprits
        or (port.peer and (port.peer.device, port.peer.port) in storm.culprits)
    )
    for _ in range(STORM_SWEEPS):
        if not polling.done():
            await crowd.sweep()
    return float("inf") if polling.cancel() else polling.result() - first


async def measure(name: str, folder: Path, options: argparse.Namespace) -> Result:
    with ExitStack() as stack:
        hub, destination = start(stack, folder, name == "https", options.postgres)
        view = Visibility("hosts", poll_phase=1.0)
        simulate = partial(RealWidth, [POD], view, start=time.time())
        # Thousands of spools on one disk would hold the agents up.
        spools = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        crowd = Crowd(Path(spools), simulate, COPIES[name], **destination)
        try:
            await crowd.connect()
            warm_seconds = await warm_up(hub, crowd)
            for _ in range(WARM_SWEEPS):  # only now are the rails worked out and stored
                await crowd.sweep()
            cpu, began = hub.cpu_seconds(), time.monotonic()
            for _ in range(SWEEPS):
                await crowd.sweep()
            cores = (hub.cpu_seconds() - cpu) / (SWEEPS * INTERVAL)
            pace = (time.monotonic() - began) / SWEEPS
            storm_seconds = await time_a_storm(hub, crowd)
            await asyncio.sleep(MAX_COMMIT_SECONDS + 2)
            mib, metrics = peak_mib(hub.process.pid), await asyncio.to_thread(hub.own_metrics)
            alerts = [f"{alert['kind']} ({alert['severity']})" for alert in hub.alerts()]
            sent, taken = crowd.sent, metrics[TAKEN]
            recovery = await restart(hub, crowd, taken)
            mib_again = peak_mib(hub.process.pid)
        finally:
            await crowd.close()
        assert "Traceback" not in hub.log.read_text(), hub.log.read_text()

    ports = len(crowd.outboxes) * POD.rails
    print(
        f"{name}: {ports:,} ports on {len(crowd.outboxes):,} agents, every {pace:.1f} s\n"
        f"  hub: {cores:.3f} cores ({cores * INTERVAL / ports * 1e6:.1f} µs a port reading), "
        f"peak {mib:.0f} MiB; json.loads alone: {crowd.json_seconds() / INTERVAL:.3f} cores\n"
        f"  caught up within {warm_seconds:.0f} s of meeting them all at once\n"
        f"  storm to API: {storm_seconds:.1f} s; alerts: {', '.join(alerts)}\n"
        f"  after kill -9: {recovery}, peak {mib_again:.0f} MiB\n"
        f"  readings taken in: {taken:,.0f} of {sent:,}; messages deferred: "
        f"{metrics['fabricmon_ingest_messages_totalrefused']:,.0f}"
    )
    return Result(ports, cores, max(mib, mib_again), storm_seconds, taken == sent)


@rare_garbage_collection()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(COPIES), help=", ".join(COPIES))
    parser.add_argument("--postgres", action="store_true", help="keep history there, not in SQLite")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # thousands of agents would each say the same
    raise_file_limit()
    results = {}
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            results[name] = asyncio.run(measure(name, Path(folder), options))
    met = all(
        each.whole
        and each.cores <= MAX_CORES
        and each.mib <= MAX_MIB
        and each.storm_seconds <= MAX_INTERVALS * INTERVAL
        for each in results.values()
    )
    if (small := results.get("12k")) and (large := results.get("100k")):
        growth = (large.cores / large.ports) / (small.cores / small.ports)
        print(f"A port costs {growth:.2f} times as much at 100k as at 12k")
        met = met and growth <= MAX_GROWTH
    print(f"Targets: {MAX_CORES} cores, {MAX_MIB} MiB, {MAX_INTERVALS} intervals, linear")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
