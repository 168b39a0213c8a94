"""Retention, and a database that goes away."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from fabricmon.features.reports import component as reporting
from fabricmon.storage.checkpoints import schedule
from fabricmon.storage.history import events, increases, intervals, summaries
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.storage.tables import metadata
from fabricmon.util.metrics import render
from tests.features.reports.rig import NIC, Bench, at, row, rows
from tests.support.daemon import START, Rig


@contextmanager
def disk_full(rig):
    """SQLite's own limit on the size of its file gives the error of a full disk."""
    database = rig.core.database

    def limit(connection, _):
        connection.execute("PRAGMA max_page_count = 1")

    with database.begin() as connection:  # use up the room that is left within the file
        connection.execute(sa.text("CREATE TABLE ballast (data BLOB)"))
    sa.event.listen(database, "connect", limit)
    database.dispose()
    yield
    sa.event.remove(database, "connect", limit)
    database.dispose()


@pytest.mark.slow
async def test_with_the_disk_full_memory_is_bounded_and_totals_catch_up(tmp_path, monkeypatch):
    monkeypatch.setattr(increases, "MAX_WAITING", 10)
    monkeypatch.setattr(events, "MAX_WAITING", 10)
    monkeypatch.setattr(intervals, "MAX_WAITING", 10)
    monkeypatch.setattr(summaries, "MAX_CLOSED_BYTES", 1000)
    async with Rig(tmp_path) as rig:
        bench = Bench(interval=600)
        await bench.run(rig, 600)
        with disk_full(rig):
            large = Bench(hosts=200, fabric="large")
            large.quiet = {NIC[0]}
            rig.core.ingest(large.read())
            for number in range(100):
                bench.set_link("down" if number % 2 == 0 else "up", drops=number % 2 == 0)
                bench.add(NIC, crc_errors=3, tx_bytes=1000)
                rig.core.ingest(bench.read())
                if number % 25 == 0:
                    assert not await rig.core.commit()
            recorder = rig.core.history.recorders["default"]
            assert len(recorder._increases._minutes) == len(recorder.events._events) == 10
            assert recorder.summaries._closed_bytes < 2000
            assert (await row(rig, "errors"))["status"] == "unknown"
        await bench.run(rig, bench.time + 6000)
        found = await row(rig, "errors")
        assert found["errors"] == {"crc_errors": 300, "link_downs": 50}
        assert found["across_gaps"]["crc_errors"] > 250
        assert (await row(rig, "congestion"))["totals"] == {"tx_bytes": 100_000}
        assert (await row(rig, "flaps", from_=at(bench.time - 3000)))["down_seconds"] == 0
        metrics = render(rig.core.component(reporting.Reporting).metrics()).decode()
        assert 'record="event"} 0' not in metrics and 'record="alert"} 0' in metrics


@pytest.mark.slow
async def test_columns_take_turns_and_a_crash_between_them_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "CELLS_PER_COMMIT", 1)
    steady = {"tx_bytes": 7000, "rx_bytes": 9000, "cnp_sent": 2, "tx_packets": 5}
    async with Rig(tmp_path) as rig:
        bench = Bench()
        await bench.run(rig, 10, **steady)
        await row(rig, "congestion")
        for number in range(1, 31):
            await bench.run(rig, bench.time + 10, **steady)
            if number % 7 == 0:
                await rig.crash()
        assert (await row(rig, "congestion"))["totals"] == {k: 30 * v for k, v in steady.items()}


async def test_old_history_goes_and_is_then_not_taken_for_clean(
    tmp_path, history_config, monkeypatch
):
    monkeypatch.setattr(reporting, "PRUNE_PAUSE_SECONDS", 0)
    async with Rig(tmp_path, history=history_config | {"retention": "2d"}) as rig:
        bench = Bench(interval=6 * HOUR)
        for day, state in ((0.25, "up"), (0.75, "down"), (1.25, "up"), (1.5, "up"), (4.25, "up")):
            bench.set_link(state, drops=state == "down")
            await bench.run(rig, day * DAY, crc_errors=1, tx_bytes=10)
        sealed = await rig.http.post("/api/v1/reports/seals", json={"report": "errors"})
        assert len(await rows(rig, "alerts")) == 1
        rig.now = START + 500 * DAY  # age goes by the newest reading
        await rig.core.component(reporting.Reporting).upkeep()
        days = await rows(rig, "errors", port=NIC[1], from_=at(0), to=at(4 * DAY), by="day")
        assert [(day["status"], day["coverage"], day["errors"]) for day in days] == [
            *[("unknown", 0, {})] * 2,
            *[("errors", 1, {"crc_errors": 4})] * 2,
        ]
        assert (await row(rig, "congestion", from_=at(0)))["totals"] == {"tx_bytes": 90}
        with rig.core.database.connect() as connection:
            for name, left in (("alerts", False), ("spells", False), ("log", True)):
                assert bool(connection.execute(metadata.tables[name].select()).all()) == left
        assert (await rig.get(f"/api/v1/reports/seals/{sealed.json()['id']}"))["amendments"] == []


@pytest.mark.slow
async def test_any_hub_reports_on_all_fabrics(tmp_path, postgres):
    history = {"url": postgres.new_database()}
    async with (
        Rig(tmp_path / "a", history=history, ingest={"fabrics": ["a"]}) as first,
        Rig(tmp_path / "b", history=history, ingest={"fabrics": ["b"]}) as second,
    ):
        await Bench(fabric="a").run(first, 60, crc_errors=1)
        await Bench(fabric="b").run(second, 60, crc_errors=2)
        for hub in (first, second):
            found = await rows(hub, "errors", group="fabric")
            told = [
                (each["fabric"], each["errors"]["crc_errors"], each["coverage"]) for each in found
            ]
            assert told == [("a", 5, 1), ("b", 10, 1)]
