import random

import pytest

from fabricmon.fabric.series import series
from tests.support.watch import START, Watch, port, reading


@pytest.mark.parametrize("interval", [1, 10, 45, 60])
def test_a_chart_shows_zero_only_where_the_counter_stood_still(interval):
    watch = Watch()
    for time in range(0, 541, interval):
        paused = {"3": max(0, time - 180) / 2}
        watch.engine.ingest([reading(time, port(pfc_rx_seconds=paused), interval=interval)])
    [line] = series(watch.fabric, watch.port(), "pfc_rx_seconds", START)
    assert {value for time, value in line.points if time < START + 150} == {0}
    assert {value for time, value in line.points if time >= START + 210} == {0.5}


@pytest.mark.parametrize("jitter", [0, 0.3])
@pytest.mark.parametrize("interval", [5, 7, 10, 15, 20, 25, 45, 60])
@pytest.mark.parametrize("signal", ["crc_errors", "xmit_wait_ticks", "rx_bytes"])
def test_a_steady_rate_is_drawn_flat_at_any_interval(signal, interval, jitter):
    watch, chance = Watch(), random.Random(interval)
    for tick in range(interval, 600, interval):
        time = tick + chance.uniform(-jitter, jitter)
        seen = port(**{signal: round(time * 10**6)})
        watch.engine.ingest([reading(time, seen, interval=interval)])
    [line] = series(watch.fabric, watch.port(), signal, START)
    assert len(line.points) >= 8
    rel = 2e-3 if signal == "xmit_wait_ticks" else None  # congestion windows are of float16
    assert [value for _, value in line.points] == pytest.approx([10**6] * len(line.points), rel)


@pytest.mark.parametrize("bursts", [(310,), (320,), (100, 300), (100, 320)])
def test_a_burst_is_drawn_as_the_mean_of_its_half_minute(bursts):
    watch = Watch()
    for time in range(0, 600, 10):
        watch.engine.ingest([reading(time, port(crc_errors=sum(60 for b in bursts if b <= time)))])
    [line] = series(watch.fabric, watch.port(), "crc_errors", START)
    assert [value for _, value in line.points if value] == [2] * len(bursts)
    assert len(line.points) == 20
