"""Thirty simulated days at 4,096 ports, through the daemon's core, history and `/metrics`.

Faults come at the rates of the InfiniteHBD trace. That is only a few on a fabric of this size, so
each fault of the simulator is added once, and harmless events every day. To keep the run short, the
fabric is read every `--interval` around each event, and every `--calm-interval` between them.
The readings have optics. Jobs come and go, and a host is replaced every day.
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import sqlalchemy as sa

from benchmarks.churn import Churn
from fabricmon.features.demo.simulator import FAULTS, Pod, Simulation
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.tables import alerts
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection
from tests.support.daemon import Rig
from tests.support.needs import need_shared
from tests.support.scoring import score

DAY = 86400
POD = Pod("soak", hosts=128, hosts_per_leaf=16, spines=8, spare_ports=0)
TRACE_SERVERS, TRACE_DAYS = 400, 348
# Any other fault in the trace, such as a GPU's, ends in a restart of its host.
FROM_TRACE = {
    "Link Down": "link_down",
    "NIC Lost": "link_down",
    "NIC Link Speed low": "link_slow",
    "NIC PCI link Width low": "pcie_narrow",
    "Rnic Gid Error": "idle_nic",
}
DAILY = ("host_reboot", "part_swap", "counters_cleared", "checkpoint_incast", "collector_quiet")
FAULT_SECONDS = 1800
MARGIN_SECONDS = 600


def schedule(days: int, chance: random.Random) -> list[tuple[float, str]]:
    trace = json.loads(need_shared("corpus/infinitehbd/fault_trace.json").read_text())
    starts = [each["fault_type"]["Desc"] for each in trace if each["event_type"] == "fault_start"]
    expected = len(starts) / TRACE_SERVERS / TRACE_DAYS * POD.hosts * days
    names = [FROM_TRACE.get(each, "host_reboot") for each in chance.sample(starts, round(expected))]
    names += [name for name, fault in FAULTS.items() if fault.link_layer != "infiniband"]
    names += DAILY * days
    return sorted((chance.uniform(3600, days * DAY - 3600), name) for name in names)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


async def report(rig: Rig, day: int, folder: Path) -> None:
    text = (await rig.http.get("/metrics")).text
    series = sum(not line.startswith("#") for line in text.splitlines())
    disk = sum(file.stat().st_size for file in folder.iterdir()) / 2**20
    print(f"day {day}: {resident_mib():.0f} MiB, {series:,} series, {disk:.0f} MiB on disk")


async def soak(args: argparse.Namespace, folder: Path) -> bool:
    simulation = Simulation([POD], seed=args.seed, interval=args.interval)
    chance = random.Random(args.seed)
    due, injected = schedule(args.days, chance), []
    async with Rig(folder) as rig:
        rig.now, churn = simulation.time, Churn(rig, simulation, chance)
        start, day, steps = simulation.time, 1, 0
        while day <= args.days:
            elapsed = simulation.time - start
            while due and due[0][0] <= elapsed:
                name = due.pop(0)[1]
                lasts = FAULTS[name].duration or FAULT_SECONDS
                injected.append(churn.rename(simulation.inject(name, duration=lasts)))
            soon = bool(due) and due[0][0] <= elapsed + MARGIN_SECONDS
            lately = any(simulation.time <= fault.end + MARGIN_SECONDS for fault in injected[-9:])
            readings = await churn.step(args.interval if soon or lately else args.calm_interval)
            rig.now, steps = simulation.time, steps + 1
            rig.core.ingest(readings)
            rig.core.evaluate(rig.now)
            if steps % 12 == 0 or rig.now - start >= day * DAY:
                assert await rig.core.commit(), rig.core.store.error
            if rig.now - start >= day * DAY:
                await report(rig, day, folder)
                day += 1
        stored = await rig.core.query(lambda c: c.scalars(sa.select(alerts.c.body)).all())
    result = score(injected, map(decode_alert, stored))
    harmless = Counter(fault.name for fault in injected if not fault.kinds)
    print(f"{simulation.ports:,} ports, {steps:,} sweeps; harmless events: {dict(harmless)}")
    print(f"{len(churn.replaced)} hosts replaced, {churn.jobs:,} jobs")
    print(f"{len(result.delays)} of {len(result.delays) + len(result.missed)} faults found")
    print(*(f"missed: {fault}" for fault in result.missed), sep="\n")
    print(f"{len(result.false)} false warnings and pages")
    print(*(f"false: {alert.opened_at} {alert.summary}" for alert in result.false), sep="\n")
    return bool(result.missed or result.false)


@rare_garbage_collection(DAEMON_OBJECTS)
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--interval", type=int, default=60)
    parser.add_argument("--calm-interval", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(soak(parser.parse_args(), Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
