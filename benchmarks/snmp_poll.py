"""CPU for each SNMP value beside snmp_exporter, and one poll of 256 switches of 64 ports.

The agents are simulated Arista switches in another process, whose time is not counted.
"""

import asyncio
import multiprocessing
import os
import subprocess
import tempfile
import time
import urllib.request
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from fabricmon.model.collector import Context
from fabricmon.model.reading import Reading
from fabricmon.util.tools import find_tool
from fabricmon_collectors.snmp import SnmpCollector
from fabricmon_collectors.snmp.settings import SnmpSettings
from tests.support.needs import free_port, wait_for
from tests.support.snmp_agent import INTEGER, Agent, Agents
from tests.support.snmp_switch import ARISTA_PFC, IF, IFX, E, SwitchMib

SWITCHES, PORTS = 256, 64
COMPARED_SWITCHES, ROUNDS = 16, 5
TARGET_RATIO, TARGET_SECONDS = 0.5, 30

ECN_ENABLED = f"{E}.30065.3.13.1.9.1.3"
# Every column that a poll reads from these agents, with the number of parts in its index.
COLUMNS = {
    **{f"{IF}.{column}": 1 for column in (7, 8, 9, 13, 14, 19, 20)},
    **{f"{IFX}.{column}": 1 for column in (1, *range(6, 14), 15, 19)},
    **{f"1.3.6.1.2.1.10.7.{column}": 1 for column in ("11.1.2", "11.1.6", "10.1.5", "10.1.6")},
    f"{E}.30065.3.15.1.1.1.8": 1,
    f"{ARISTA_PFC}.3": 2,
    f"{ARISTA_PFC}.4": 2,
    ECN_ENABLED: 2,
    f"{E}.30065.3.13.1.9.1.4": 2,
    f"{E}.30065.3.6.1.2.1.6": 3,
}
VALUES_PER_SWITCH = PORTS * sum(1 if parts == 1 else 8 for parts in COLUMNS.values())


def build_switch() -> SwitchMib:
    mib = SwitchMib("arista", ports=[f"Ethernet{port}/1" for port in range(1, PORTS + 1)])
    for port in range(1, PORTS + 1):
        mib.neighbour(f"0.{port}.1", f"gpu-{port}", "ens1f0np0")
        for lane in range(1, 5):
            for number, what in enumerate(("RX Power", "TX Power", "TX Bias")):
                description = f"DOM {what} Sensor for Ethernet{port}/{lane}"
                mib.sensor(port * 100 + lane * 10 + number, description, 5 + (number < 2), 9000)
        for column, parts in COLUMNS.items():
            rows = {1: [""], 2: [f".{n}" for n in range(8)], 3: [f".{n}.0" for n in range(8)]}
            for row in rows[parts]:
                if column == ECN_ENABLED:
                    mib.set(f"{column}.{port}{row}", INTEGER, 1)
                elif not column.startswith((IF, IFX)):
                    mib.counter(f"{column}.{port}{row}", 10**12 + port)
    return mib


def serve(pipe: Connection) -> None:
    mib = build_switch()
    with Agents() as agents:
        switches = [agents.add(Agent(mib)) for _ in range(SWITCHES)]
        remembered = cache(switches[0].bindings)
        for switch in switches:
            switch.bindings = remembered
        pipe.send([switch.address for switch in switches])
        pipe.recv()


class Polling:
    def __init__(self, addresses: list[str], engine: str = "gufo") -> None:
        self.ports = 0
        self.switches = len(addresses)
        settings = {"targets": addresses, "community": "public", "engine": engine, "timeout": 30}
        context = Context("benchmark", interval=600, emit=self.take)
        self.collector = SnmpCollector(SnmpSettings.model_validate(settings), context)

    def take(self, readings: list[Reading]) -> None:
        self.ports += sum("pfc_rx_frames" in port.values for r in readings for port in r.ports)

    async def poll(self) -> tuple[float, float]:
        """CPU seconds and wall seconds."""
        self.ports = 0
        cpu, wall = time.process_time(), time.monotonic()
        collection = await self.collector.collect()
        spent = time.process_time() - cpu, time.monotonic() - wall
        if collection.errors or self.ports != self.switches * PORTS:
            raise SystemExit(f"read {self.ports} ports: {collection.notes[:1]}")
        return spent


def exporter_config() -> dict[str, Any]:
    metrics = [
        {
            "name": f"column_{number}",
            "oid": oid,
            "type": "DisplayString" if oid == f"{IFX}.1" else "counter",
            "indexes": [{"labelname": f"index{part}", "type": "gauge"} for part in range(parts)],
        }
        for number, (oid, parts) in enumerate(COLUMNS.items())
    ]
    module = {"version": 2, "auth": {"community": "public"}, "walk": list(COLUMNS)}
    page = SnmpSettings().max_repetitions
    return {"switch": module | {"max_repetitions": page, "timeout": "30s", "metrics": metrics}}


def cpu_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def scrape(pid: int, port: int, addresses: list[str]) -> float:
    """The exporter's CPU seconds."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    before = cpu_of(pid)
    for address in addresses:
        with opener.open(f"http://127.0.0.1:{port}/snmp?module=switch&target={address}") as reply:
            samples = reply.read().count(b"\ncolumn_")
        if samples != VALUES_PER_SWITCH:
            raise SystemExit(f"snmp_exporter gave {samples} of {VALUES_PER_SWITCH} values")
    return cpu_of(pid) - before


async def compare(addresses: list[str], folder: Path) -> None:
    program = find_tool("prometheus-snmp-exporter")
    if not program:
        raise SystemExit("install prometheus-snmp-exporter")
    port, config, log = free_port(), folder / "snmp.yml", folder / "log"
    config.write_text(yaml.safe_dump(exporter_config()))
    command = [program, f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}"]
    ours, rounds = Polling(addresses), []
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as exporter:
        try:
            wait_for(lambda: "TLS is disabled" in log.read_text(), "snmp_exporter")
            for _ in range(ROUNDS + 1):
                rounds.append(((await ours.poll())[0], scrape(exporter.pid, port, addresses)))
        finally:
            exporter.kill()
    portable = Polling(addresses[:1], "pysnmp")
    await portable.poll()
    pysnmp = (await portable.poll())[0] / VALUES_PER_SWITCH * 1e6
    await portable.collector.close()
    values = len(addresses) * VALUES_PER_SWITCH
    own, peer = (median(each) / values * 1e6 for each in zip(*rounds[1:], strict=True))
    print(f"CPU for each value, over the same {VALUES_PER_SWITCH} values a switch, SNMPv2c:")
    print(f"  fabricmon, to readings          {own:6.2f} µs")
    print(f"  fabricmon with engine: pysnmp   {pysnmp:6.2f} µs")
    print(f"  snmp_exporter, to metrics       {peer:6.2f} µs")
    print(f"  ratio {own / peer:.2f} (target: at most {TARGET_RATIO})")


async def poll_all(addresses: list[str]) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    polling = Polling(addresses)
    print(f"{SWITCHES} switches of {PORTS} ports on one core (target: {TARGET_SECONDS} s):")
    for what in ("first poll, with LLDP and optics", "each later poll"):
        cpu, wall = await polling.poll()
        print(f"  {what:33} {cpu:5.1f} s of CPU, {wall:5.1f} s with the agents' time")
    await polling.collector.close()


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    agents = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
    agents.start()
    addresses = ours.recv()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(compare(addresses[:COMPARED_SWITCHES], Path(folder)))
    asyncio.run(poll_all(addresses))
    ours.send("stop")
    agents.join()


if __name__ == "__main__":
    main()
