"""A 30-day error report over 32,000 ports, and how much the database grows in a day.

An hour of a simulated fabric goes through the history writer, and its summaries are copied to
fill the day. Errors are written for every minute of that day, and copied to 30 more. The peer is
one plain SQL query that adds up the minutes. `--postgres` uses PostgreSQL.
"""

import asyncio
import csv
import io
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.model.reading import Reading
from fabricmon.storage.history.increases import IncreaseBuffer
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection
from fabricmon.util.times import rfc3339
from tests.support.daemon import START, Rig
from tests.support.postgres import Postgres

DAYS, TARGET_SECONDS = 30, 2.0
POD = Pod("bench", hosts=1000, hosts_per_leaf=32, spines=32, spare_ports=0)
CHRONIC_SHARE = 0.005  # of the ports, with errors in every minute
STRAYS_A_MINUTE = 5  # other ports, picked anew each time
SIGNALS = ("crc_errors", "symbol_errors", "tx_discards", "out_of_sequence")
HISTORY = ("increases", "summaries", "events", "spells", "watches")


def sizes(database: sa.Engine) -> Counter[str]:
    """Bytes of each table of history."""
    query = "SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) WHERE tbl_name = :t"
    if database.dialect.name == "postgresql":
        with database.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(sa.text("VACUUM ANALYZE"))
        query = "SELECT pg_total_relation_size(CAST(:t AS text))"
    with database.connect() as connection:
        return Counter({t: connection.scalar(sa.text(query), {"t": t}) for t in HISTORY})


async def read(rig: Rig, readings: list[Reading]) -> None:
    for reading in readings:
        reading.interval = DAY * DAYS  # so that three readings make an unbroken watch
    rig.core.history.prepare_last_commit()
    await rig.feed(readings)


def copy_the_hour(connection: sa.Connection) -> None:
    copy = sa.text(
        "INSERT INTO summaries SELECT fabric, span, signal, start + :shift, signal_index, block,"
        " data FROM summaries WHERE span = 3600 AND start = :start"
    )
    for number in range(1, 24):
        connection.execute(copy, {"start": int(START), "shift": number * HOUR})


async def play_a_day(rig: Rig) -> Counter[str]:
    simulation = Simulation([POD], interval=HOUR - MINUTE, start=START - HOUR)
    await read(rig, simulation.step())
    before = sizes(rig.core.database)
    await read(rig, simulation.step())
    await rig.core.query(copy_the_hour)
    random, ports = np.random.default_rng(0), len(rig.core.engine.fabrics[0].ports)
    chronic = random.choice(ports, int(ports * CHRONIC_SHARE), replace=False) + 1
    for hour in range(24):
        increases = IncreaseBuffer()
        for minute in range(60):
            ids = np.append(chronic, random.integers(1, ports + 1, STRAYS_A_MINUTE))
            for number, signal in enumerate(SIGNALS):
                own = ids[ids % len(SIGNALS) == number]
                times = np.full(len(own), START + hour * HOUR + minute * MINUTE)
                amounts = random.integers(1, 5000, len(own))
                increases.add(Column(signal), own, 0, times, amounts, amounts < 0)
        await rig.core.query(increases.drain(POD.fabric))
    growth = sizes(rig.core.database) - before
    await read(rig, simulation.step(DAY * (DAYS + 1)))
    return growth


def copy_the_day(connection: sa.Connection) -> None:
    copy = sa.text(
        "INSERT INTO increases SELECT fabric, span, start + :shift, port_id, part, signal,"
        " signal_index, amount, across_gap, first_at + :shift, last_at + :shift FROM increases"
        " WHERE fabric = :fabric AND span IN (60, 3600, 86400)"
        " AND start >= :start AND start < :end ON CONFLICT DO NOTHING"
    )
    day = {"fabric": POD.fabric, "start": int(START), "end": int(START) + DAY}
    for number in range(1, DAYS + 1):
        connection.execute(copy, day | {"shift": number * DAY})


async def as_json(rig: Rig, window: dict[str, str]) -> tuple[int, int]:
    rows, cursor = [], {}
    while True:
        page = await rig.get("/api/v1/reports/errors", **window, **cursor)
        rows += page["rows"]
        if not (cursor := {"cursor": page["next"]})["cursor"]:
            return len(rows), sum(row["errors"].get(SIGNALS[0], 0) for row in rows)


async def as_csv(rig: Rig, window: dict[str, str]) -> tuple[int, int]:
    response = await rig.http.get("/api/v1/reports/errors", params=window | {"format": "csv"})
    head, *rows = csv.reader(io.StringIO(response.text))
    column = head.index(SIGNALS[0])
    return len(rows), sum(int(row[column] or 0) for row in rows)


async def measure(rig: Rig) -> bool:
    growth = await play_a_day(rig)
    parts = ", ".join(f"{name} {size / 1e6:.1f}" for name, size in growth.most_common())
    print(f"A day adds {growth.total() / 1e6:.1f} MB: {parts}")
    await rig.core.query(copy_the_day)
    sizes(rig.core.database)  # PostgreSQL takes its statistics
    start = int(START) + 7 * HOUR + 13 * MINUTE  # so that both edges need minutes and hours
    window = {"from": rfc3339(start), "to": rfc3339(start + DAYS * DAY)}
    plain = sa.text(
        "SELECT port_id, signal, sum(amount) FROM increases WHERE fabric = :fabric AND span = 60"
        " AND start >= :start AND start < :end GROUP BY port_id, signal"
    ).bindparams(fabric=POD.fabric, start=start, end=start + DAYS * DAY)
    began = time.perf_counter(), time.process_time()
    sums = await rig.core.query(lambda connection: connection.execute(plain).all())
    show("plain SQL on the minutes", began)
    wanted = sum(amount for _, signal, amount in sums if signal == SIGNALS[0])
    met = True
    for name, fetch in (("JSON, all pages", as_json), ("CSV", as_csv)):
        began = time.perf_counter(), time.process_time()
        rows, total = await fetch(rig, window)
        met &= show(f"{name}, {rows:,} rows", began) < TARGET_SECONDS
        assert total == wanted, (total, wanted)
    print(f"Target: under {TARGET_SECONDS} s, with the client's parsing")
    return met


def show(name: str, began: tuple[float, float]) -> float:
    elapsed, cpu = time.perf_counter() - began[0], time.process_time() - began[1]
    print(f"{name:30} {elapsed:5.2f} s, {cpu:5.2f} s of this process's CPU")
    return elapsed


async def main() -> int:
    with rare_garbage_collection(DAEMON_OBJECTS), ExitStack() as stack:
        folder, history = stack.enter_context(tempfile.TemporaryDirectory()), {}
        if "--postgres" in sys.argv:
            history = {"url": stack.enter_context(Postgres()).new_database()}
        async with Rig(folder, history=history) as rig:
            return 0 if await measure(rig) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
