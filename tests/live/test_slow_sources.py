"""The dashboards' queries in the real Prometheus, over the past of links that are read slowly.

Each fabric has the same steady link, and differs only in how often it is read.
"""

import asyncio
import re
from collections import defaultdict

import pytest

from fabricmon.model.reading import Peer
from tests.dashboards.shipped import DASHBOARDS, fill, panels
from tests.deploy.rig import run
from tests.features.metrics.rig import port, reading
from tests.support.daemon import START, Rig
from tests.support.prometheus import Prometheus

pytestmark = pytest.mark.slow

FAST, SLOW = 10, (50, 120, 300, 900)
SCRAPE, FIRST_SCRAPE, FIRST_SHOWN, END = 30, 1830, 1980, 3780
RATES = {
    **{"tx_bytes": 25e9, "rx_bytes": 25e9, "xmit_wait_ticks": 625e6, "fec_bit_errors": 4e3},
    **{"symbol_errors": 2, "crc_errors": 2, "rx_errors": 0, "tx_discards": 3, "link_downs": 0},
    **{"ecn_marked_tx_packets": 50, "ecn_marked_rx_packets": 50, "cnp_sent": 9, "cnp_handled": 9},
    **{"retransmits": 1},
}
BY_PRIORITY = {"pfc_rx_seconds": 0.2, "pfc_tx_seconds": 0.2, "pfc_rx_frames": 7, "pfc_tx_frames": 7}
GAUGES = {
    **{"optic_rx_dbm": {"1": -2}, "optic_tx_dbm": {"1": 1}, "optic_bias_amperes": {"1": 0.05}},
    **{"optic_rx_low_alarm_dbm": -9, "optic_temperature_celsius": 50},
}
ENDS = (("gpu-1", "mlx5_0/1", "host"), ("leaf-1", "swp1", "switch"))
OF_FABRICS = re.compile(r"fabricmon_(port|fabric|rail|switch|worst|nic)_")


def readings(seconds, interval):
    values = {name: round(rate * seconds) for name, rate in RATES.items()} | GAUGES
    values |= {name: {"3": rate * seconds} for name, rate in BY_PRIORITY.items()}
    for (device, name, kind), far in zip(ENDS, reversed(ENDS), strict=True):
        end = port(name, values=values, peer=Peer(device=far[0], port=far[1]), rail="0")
        yield reading(
            seconds, end, device=device, kind=kind, fabric=f"every-{interval}", interval=interval
        )


async def scrapes(folder):
    """What Prometheus would have stored, as OpenMetrics."""
    families = defaultdict(list)
    async with Rig(folder) as rig:
        for seconds in range(0, END + 1, FAST):
            rig.now = START + seconds
            due = (each for each in (FAST, *SLOW) if seconds % each == 0)
            rig.core.ingest([one for each in due for one in readings(seconds, each)])
            if seconds >= FIRST_SCRAPE and seconds % SCRAPE == 0:
                rig.core.evaluate(rig.now)
                text = (await rig.http.get("/metrics")).text
                for line in filter(OF_FABRICS.match, text.splitlines()):
                    line = line.replace("{", '{job="j",instance="i",', 1)
                    families[line.partition("{")[0]].append(f"{line} {rig.now}\n")
    return "".join(line for lines in families.values() for line in lines) + "# EOF\n"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    (folder / "past").write_text(asyncio.run(scrapes(folder / "hub")))
    # Imported blocks have no marks of staleness, so a longer look back would fill gaps in.
    server = Prometheus(folder, flags=[f"--query.lookback-delta={SCRAPE // 2}s"])
    blocks = server.folder / "tsdb"
    run("promtool", "tsdb", "create-blocks-from", "openmetrics", folder / "past", blocks)
    with server:
        yield server


def lines(prometheus, expression, interval):
    """Each line's points, by its labels other than the fabric."""
    values = {"job": "j", "instance": "i", "fabric": f"every-{interval}", "hosts": "32"}
    values |= {"tenant": ".*", "job_id": ".*"}
    values |= dict(zip(("device", "port"), ENDS[0], strict=False))
    values |= dict(zip(("peer_device", "peer_port"), ENDS[1], strict=False))
    query = fill(expression, values | {"__rate_interval": f"{4 * SCRAPE}s"})
    window = {"start": START + FIRST_SHOWN, "end": START + END, "step": SCRAPE}
    return {
        str(each["metric"] | {"fabric": ""}): [float(value) for _, value in each["values"]]
        for each in prometheus.api("query_range", query=query, **window)["result"]
    }


def test_a_steady_link_looks_the_same_on_every_panel_however_slowly_it_is_read(prometheus):
    wrong, compared = defaultdict(set), 0
    for uid, dashboard in DASHBOARDS.items():
        for panel in panels(dashboard):
            for expression in (target["expr"] for target in panel["targets"]):
                if "last_reading_timestamp" in expression and "time()" in expression:
                    # The age of data does differ, so a fixed limit must not colour it.
                    limits = panel["fieldConfig"]["defaults"].get("thresholds", {"steps": []})
                    if len(limits["steps"]) > 1:
                        wrong[uid, panel["title"]].add("colour")
                    continue
                fast = lines(prometheus, expression, FAST)
                compared += len(fast)
                for interval in SLOW:
                    # A count "in the last 10 minutes" covers at least one whole reading.
                    longer = max(1, interval / 600) if re.search("recent_[ed]", expression) else 1
                    expected = {
                        labels: pytest.approx([longer * each for each in points], rel=0.03, abs=0)
                        for labels, points in fast.items()
                    }
                    if lines(prometheus, expression, interval) != expected:
                        wrong[uid, panel["title"]].add(interval)
    assert not wrong, "\n".join(map(str, wrong.items()))
    assert compared > 80


@pytest.mark.parametrize("interval", [FAST, *SLOW])
def test_200_gbps_is_drawn_as_200_gbps(prometheus, interval):
    traffic = next(
        p for p in panels(DASHBOARDS["fabricmon-link"]) if p["title"].startswith("Traffic")
    )
    [points] = lines(prometheus, traffic["targets"][0]["expr"], interval).values()
    assert points == pytest.approx([200e9] * (1 + (END - FIRST_SHOWN) // SCRAPE))
