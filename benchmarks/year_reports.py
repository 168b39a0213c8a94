"""The summary page of a year for 4,096 ports, and a year of optics by day.

Two readings of a simulated fabric with optics go through the history writer. Their summaries are
copied to each day, with noise. Errors, flaps, alerts and monthly restarts of the hub are added.
The peer only reads and unpacks all the stored days.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Awaitable

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.storage.history.increases import IncreaseBuffer
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.storage.history.summaries import decode
from fabricmon.storage.packing import pack
from fabricmon.storage.tables import events, port_intervals, summaries, watches
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection
from fabricmon.util.times import rfc3339
from tests.support.daemon import START, Rig
from tests.web.rig import make_alert, store

DAYS, TARGET_SECONDS = 365, 3.0
POD = Pod("bench", hosts=128, hosts_per_leaf=32, spines=32, spare_ports=0)
CHRONIC_PORTS, STRAYS_A_DAY, FLAPS_A_DAY = 20, 100, 10
SIGNALS = ("crc_errors", "symbol_errors", "tx_discards")
YEAR = {"from": rfc3339(START), "to": rfc3339(START + DAYS * DAY)}
random = np.random.default_rng(0)


async def read_twice(rig: Rig) -> None:
    simulation = Simulation([POD], interval=HOUR / 2, start=START - HOUR / 2)
    for _ in range(2):
        rig.core.history.prepare_last_commit()
        await rig.feed(simulation.step())
    rig.now = START + DAYS * DAY


def copy_the_day(connection: sa.Connection) -> None:
    first = summaries.select().filter_by(span=DAY, start=int(START))
    for row in connection.execute(first).all():
        keys, values = decode(row.data)
        steps = np.diff(keys, prepend=0)
        noisy = [
            pack((steps, (values * random.uniform(0.9, 1.1, len(keys))).astype(np.int64)))
            if len(values) == 1
            else pack((steps, values + random.integers(0, 30, len(keys)) * [[1], [1], [1], [0]]))
            for _ in range(7)
        ]
        days = ({"start": row.start + n * DAY, "data": noisy[n % 7]} for n in range(1, DAYS))
        connection.execute(summaries.insert(), [row._asdict() | each for each in days])


def add_faults(connection: sa.Connection, ports: int) -> None:
    increases, chronic = IncreaseBuffer(), random.integers(1, ports + 1, CHRONIC_PORTS)
    for day in range(DAYS):
        ids = np.unique(np.append(chronic, random.integers(1, ports + 1, STRAYS_A_DAY)))
        for number, signal in enumerate(SIGNALS):
            own = ids[ids % len(SIGNALS) == number]
            times, amounts = (
                np.full(len(own), START + day * DAY),
                random.integers(1, 5000, len(own)),
            )
            increases.add(Column(signal), own, 0, times, amounts, amounts < 0)
    increases.drain(POD.fabric)(connection)
    count, drop = DAYS * FLAPS_A_DAY, json.dumps({"count": 1, "gap": False})
    ids, times = random.integers(1, ports + 1, count), START + random.uniform(0, DAYS * DAY, count)
    flaps = [
        ({"fabric": POD.fabric, "port_id": port, "kind": "down"}, at)
        for port, at in zip(ids.tolist(), times.tolist(), strict=True)
    ]
    drops = [row | {"time": at, "excused": False, "detail": drop} for row, at in flaps]
    connection.execute(events.insert(), drops)
    downs = [row | {"starts_at": at, "ends_at": at + 30} for row, at in flaps]
    connection.execute(port_intervals.insert(), downs)


def add_watches(connection: sa.Connection, ports: int) -> None:
    for month in np.arange(START, START + DAYS * DAY, 30.5 * DAY).tolist():
        first, last = month + 120, month + 30.5 * DAY
        times = {"watched_since": np.full(ports, first), "heard": np.full(ports, last)}
        data = pack({"id": np.arange(1, ports + 1)} | times)
        row = {"fabric": POD.fabric, "starts_at": first, "ends_at": last, "data": data}
        connection.execute(watches.insert(), row)


def unpack_the_days(connection: sa.Connection) -> str:
    days = connection.scalars(sa.select(summaries.c.data).filter_by(span=DAY))
    return f"{sum(len(decode(data).keys) for data in days):,} entries"


async def optics(rig: Rig, **asked: str) -> str:
    rows, cursor = [], {}
    while True:
        page = await rig.get("/api/v1/reports/optics", by="day", **YEAR, **asked, **cursor)
        rows += page["rows"]
        if not (cursor := {"cursor": page["next"]})["cursor"]:
            assert len({row["from"] for row in rows if row["samples"]}) == DAYS
            return f"{len(rows):,} rows"


async def summary(rig: Rig) -> str:
    response = await rig.http.get("/api/v1/reports/summary", params=YEAR)
    assert response.status_code == 200, response.text
    return f"{response.text.count('<svg')} charts"


async def timed(name: str, work: Awaitable[str]) -> float:
    began = time.process_time()
    what = await work
    print(f"{name:40} {time.process_time() - began:5.2f} s of CPU ({what})", flush=True)
    return time.process_time() - began


async def measure(rig: Rig) -> bool:
    await rig.get("/healthz")  # builds the routes
    await timed("Peer: read and unpack the days", rig.core.query(unpack_the_days))
    seconds = [
        await timed("The summary page", summary(rig)),
        await timed("Optics by day, for the fabric", optics(rig, group="fabric")),
        await timed("Optics by day, for each rail", optics(rig, group="rail")),
        await timed("Optics by day, for one host's ports", optics(rig, device="gpu-001")),
    ]
    print(f"Target: under {TARGET_SECONDS} s each")
    return max(seconds) < TARGET_SECONDS


async def fill(rig: Rig) -> None:
    await read_twice(rig)
    ports = len(rig.core.engine.fabrics[0].ports)
    await rig.core.query(copy_the_day)
    await rig.core.query(lambda connection: add_faults(connection, ports))
    await rig.core.query(lambda connection: add_watches(connection, ports))
    alerts = [
        make_alert(
            f"a{n}", n * DAY / 2, n * DAY / 2 + HOUR, f"gpu-{n % 128 + 1:03}", fabric=POD.fabric
        )
        for n in range(2 * DAYS)
    ]
    await store(rig, *alerts)
    print(f"{ports:,} ports, {DAYS} days")


async def main() -> int:
    with rare_garbage_collection(DAEMON_OBJECTS), tempfile.TemporaryDirectory() as folder:
        async with Rig(folder) as rig:
            await fill(rig)
            return 0 if await measure(rig) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
