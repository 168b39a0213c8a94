"""A rate divides an increase by the time in which it rose, in reports and audits alike."""

import pytest

from tests.features.audit.rig import checked
from tests.features.reports.rig import NIC, Bench, at, row
from tests.support.daemon import Rig

HOUR, LOAD, BER = 3600, 0.56, 1e-9
STEADY = pytest.approx((LOAD, BER), rel=0.02)


def steady(bench, until, silent=(0, 0), restarts=False):
    """The NIC is under a steady load. If it restarts, it was off while it was silent."""
    readings = []
    while bench.time < until:
        bench.quiet = {"gpu-1"} if silent[0] < bench.time < silent[1] else set()
        bench.boots["gpu-1"] = restarted = int(restarts and bench.time >= silent[1])
        bits = 4e11 * (bench.time - restarted * silent[1])
        rising = {"tx_bytes": int(bits * LOAD / 8), "fec_bit_errors": int(bits * BER)}
        bench.ports[NIC]["values"] |= rising
        readings += bench.read()
    return readings


def audited(check):
    (table,) = check["tables"]
    (cells,) = (each for each in table["rows"] if tuple(each[:2]) == NIC)
    return tuple(cells[table["columns"].index(name)] for name in ("Load", "Raw BER"))


def link_health(report):
    return next(check for check in report["checks"] if check["check"] == "link_health")


@pytest.mark.slow
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_gap_changes_no_rate_from_the_history(tmp_path, restarts):
    async with Rig(tmp_path) as rig:
        bench, silent = Bench(interval=60), (HOUR // 2, 3 * HOUR // 2)
        await rig.feed(steady(bench, 1))
        await rig.feed(steady(bench, 120))
        burn_in = (await rig.http.post("/api/v1/burn-ins", json={})).json()["id"]
        await rig.feed(steady(bench, 3 * HOUR - 60, silent, restarts))
        for window in ({}, {"from_": at(HOUR)}):  # the second begins within the gap
            assert audited(link_health(await rig.get("/api/v1/audit", **window))) == STEADY
            load = (await row(rig, "congestion", **window))["tx_utilisation"]
            assert (load, (await row(rig, "optics", **window))["raw_ber"]) == STEADY
        ended = await rig.http.post(f"/api/v1/burn-ins/{burn_in}/end", json={})
        assert audited(link_health(ended.json())) == STEADY


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gap_changes_no_rate_from_a_recording(restarts):
    readings = steady(Bench(interval=60), HOUR, (600, 1800), restarts)
    (table,) = checked("link_health", readings).tables
    assert audited({"tables": [{"rows": table.rows, "columns": table.columns}]}) == STEADY


def test_a_counter_that_was_read_for_less_time_changes_no_other_rate():
    readings = steady(Bench(interval=60), HOUR)
    for reading in readings[: len(readings) // 2]:
        for port in reading.ports:
            del port.values["crc_errors"]
    (table,) = checked("link_health", readings).tables
    assert audited({"tables": [{"rows": table.rows, "columns": table.columns}]}) == STEADY


async def test_a_rate_is_of_the_speed_that_the_link_had_then(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench(interval=60)
        await rig.feed(steady(bench, 2 * HOUR))
        bench.ports[NIC]["speed_bps"] = 2e11
        await rig.feed(bench.read())
        window = {"from_": at(HOUR), "to": at(2 * HOUR)}
        load = (await row(rig, "congestion", **window))["tx_utilisation"]
        assert (load, (await row(rig, "optics", **window))["raw_ber"]) == STEADY
