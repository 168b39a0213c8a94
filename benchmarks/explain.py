"""Explain a day-long job on 1,024 hosts, and measure the disk that history by the minute takes.

Every port of a simulated RoCE fabric has noisy traffic, pauses and marks in every minute, which is
the worst case for the disk. The job checkpoints each half hour, every NIC counts timeouts now and
then, and one uplink drops packets as the job hangs. The peer only reads and unzips the day's rows.
"""

import asyncio
import json
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.error_report import read
from fabricmon.fabric.count.columns import Column
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.storage.database import FILE_NAME
from fabricmon.storage.history.increases import IncreaseBuffer
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection
from fabricmon.util.times import rfc3339
from tests.support.daemon import FABRICMON, START, Rig

POD = Pod("bench", hosts=1024, hosts_per_leaf=32, spines=32, spare_ports=0)
TARGET_SECONDS, TARGET_BYTES, TARGET_PORTS = 5.0, 2e9, 100_000
HANG = DAY - 10 * MINUTE
USUAL = {  # in a minute
    Column("tx_bytes"): 6e11,
    Column("rx_bytes"): 6e11,
    Column("pfc_rx_seconds", 3): 6e4,
    Column("pfc_tx_seconds", 3): 6e4,
    Column("pfc_rx_frames", 3): 6e4,
    Column("ecn_marked_tx_packets", 3): 6e5,
}


async def write_a_day(rig: Rig) -> tuple[int, str]:
    """Return the number of ports, and the switch that drops packets."""
    simulation = Simulation([POD], interval=HOUR, start=START - 2 * HOUR)
    await read(rig, simulation.step())
    fabric, random = rig.core.engine.fabrics[0], np.random.default_rng(0)
    buffer, ports = rig.core.history.recorders[POD.fabric].activity, list(fabric.ports)
    rows = np.array([port.row for port in ports])
    nics = np.array([port.id for port in ports if port.device.kind == "host"])
    culprit = next(p for p in ports if p.device.kind == p.peer.device.kind == "switch")
    for hour in range(0, DAY, HOUR):
        errors = IncreaseBuffer()
        for second in range(hour, hour + HOUR, MINUTE):
            pace = 0 if second >= HANG else 0.4 if second % 1800 == 900 else 1
            start, gap = np.full(len(rows), START + second), np.zeros(len(rows), bool)
            for column, usual in USUAL.items():
                amount = pace * usual * random.lognormal(0, 0.1 if usual > 1e9 else 1, len(rows))
                spans = {"start": start, "end": start + MINUTE, "gap": gap}
                increases = SimpleNamespace(column=column, rows=rows, amount=amount, **spans)
                buffer.add(increases, fabric.ports.last_id)
            counted = [("ack_timeouts", random.choice(nics, 100, replace=False), 1)]
            counted += [("tx_discards", np.array([culprit.id]), 41_000)] * (second == HANG)
            for signal, ids, count in counted:
                times, amounts = start[: len(ids)], np.full(len(ids), count)
                errors.add(Column(signal), ids, 0, times, amounts, gap[: len(ids)])
        await rig.core.query(errors.drain(POD.fabric))
        await rig.core.query(buffer.drain(POD.fabric, START + hour + HOUR, last=True))
    await read(rig, simulation.step(DAY + 2 * HOUR))
    return len(ports), culprit.device.name


def read_plainly(folder: str) -> tuple[float, int]:
    """Return the CPU time to read and unzip the day's minutes, and their size on the disk."""
    with closing(sqlite3.connect(Path(folder, FILE_NAME))) as connection:
        began = time.process_time()
        for (data,) in connection.execute("SELECT data FROM activity"):
            zlib.decompress(data[1:])
        seconds = time.process_time() - began
        size = "SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) WHERE tbl_name = ?"
        return seconds, connection.execute(size, ["activity"]).fetchone()[0]


def explain(folder: str, culprit: str) -> float:
    window = "--from", rfc3339(START), "--to", rfc3339(START + DAY)
    command = FABRICMON, "explain", "--data-dir", folder, "--hosts", "*", *window, "--format=json"
    began = time.perf_counter()
    answer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert answer["suspects"][0]["device"] == culprit, answer["summary"]
    cpu = usage.ru_utime + usage.ru_stime
    print(f"The whole command: {seconds:.1f} s, {cpu:.1f} s of CPU. Target: {TARGET_SECONDS} s")
    return seconds


async def main(folder: str) -> int:
    with rare_garbage_collection(DAEMON_OBJECTS):
        async with Rig(folder) as rig:
            ports, culprit = await write_a_day(rig)
    plain, size = read_plainly(folder)
    scaled = size * TARGET_PORTS / ports
    print(f"A day of {ports:,} ports takes {size / 1e6:.0f} MB by the minute")
    print(f"For {TARGET_PORTS:,} ports that is {scaled / 1e6:.0f} MB. Target: {TARGET_BYTES:.0e}")
    print(f"Reading and unzipping it: {plain:.1f} s of CPU")
    return 0 if explain(folder, culprit) < TARGET_SECONDS and scaled < TARGET_BYTES else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(main(scratch)))
