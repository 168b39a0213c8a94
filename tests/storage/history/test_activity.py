"""Traffic and stalls by the minute."""

import pytest

from fabricmon.features.reports.component import Reporting
from fabricmon.storage.history.activity import read_minutes
from fabricmon.storage.history.periods import DAY
from tests.features.reports.rig import NIC, Bench
from tests.support.daemon import START, Rig


async def minutes(rig, measure):
    rig.core.history.want_summaries(["tx_bytes"])
    assert await rig.core.commit()
    ports = rig.core.engine.fabrics[0].ports
    nic = next(port.id for port in ports if (port.device.name, port.name) == NIC)

    def read(connection):
        found = read_minutes(connection, "default", START, rig.now, ports.last_id + 1)
        return {each.start - START: float(each.rates(measure)[nic]) for each in found}

    return await rig.core.query(read)


async def test_a_slow_source_is_spread_over_its_minutes(tmp_path):
    bench = Bench(interval=90)
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 181, tx_bytes=90 * 10**9, xmit_wait_ticks=int(9 * 4e11 / 64))
        await bench.run(rig, 361)
        sent = {0: 1e9, 60: 1e9, 120: 1e9, 180: 0, 240: 0, 300: 0}
        assert await minutes(rig, "sent") == pytest.approx(sent, rel=0.03)
        assert (await minutes(rig, "held"))[60] == pytest.approx(0.1, rel=0.03)


async def test_a_gap_has_no_minutes_and_they_go_after_a_week(tmp_path):
    bench = Bench(interval=30)
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 121, tx_bytes=10**9)
        bench.time = 8 * DAY
        await bench.run(rig, 8 * DAY + 61, tx_bytes=10**9)
        assert list(await minutes(rig, "sent")) == [0, 60, 8 * DAY]
        await rig.core.component(Reporting).upkeep()
        assert list(await minutes(rig, "sent")) == [8 * DAY]
