"""The printable page: its totals, its chart, and what it says of unknown rows."""

import re

import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.features.reports.definitions.congestion import Congestion
from fabricmon.features.reports.definitions.optics import Optics
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at, rows
from tests.support.daemon import Rig


async def page_of(rig, report="errors", **params):
    response = await rig.http.get(f"/api/v1/reports/{report}", params=params | {"format": "html"})
    assert response.status_code == 200, response.text
    return response.text


def sum_of_bars(page):
    bars = re.findall(r'<rect class="amount".*?<title>.*?: ([\d,]+)</title>', page, re.DOTALL)
    return sum(int(each.replace(",", "")) for each in bars)


def total(page):
    found = re.search(r'<td>All counters</td><td class="number">([\d,]+)</td>', page)
    return int(found[1].replace(",", "")) if found else 0


@pytest.mark.slow
async def test_the_totals_the_rows_and_the_chart_agree(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench(hosts=2)
        await bench.run(rig, 100, crc_errors=10**11 + 1)
        bench.set_link("up", drops=3)  # both ends count them
        bench.add(SWITCH_PORT, crc_errors=40)
        await bench.run(rig, 200)
        crc = 9 * (10**11 + 1)
        for params, expected in (
            ({}, crc + 40 + 6),
            ({"group": "link"}, crc + 40 + 3),
            ({"group": "device"}, crc + 40 + 6),
            ({"group": "link", "device": NIC[0]}, crc + 40 + 3),  # with its far end
            ({"device": "leaf", "by": "minute"}, 40 + 3),
            ({"signal": "link_downs", "from": "1971-01-01"}, 6),
            ({"from": at(95), "to": at(125)}, 40 + 6),
            ({"status": "clean"}, 0),
        ):
            page, listed = await page_of(rig, **params), await rows(rig, "errors", **params)
            assert sum(sum(row["errors"].values()) for row in listed) == expected, params
            assert (total(page), sum_of_bars(page)) == (expected, expected), params
        for group, flaps in (("port", 6), ("link", 3)):
            assert sum_of_bars(await page_of(rig, "flaps", group=group)) == flaps


async def test_unknown_rows_are_counted_by_their_reason(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench(hosts=20)
        await bench.run(rig, 60)
        bench.quiet = {"leaf"}
        await bench.run(rig, 200)
        page = await page_of(rig)
    assert page.count("<tr>") == 2
    assert '<td>Not watched for part of the time</td><td class="number">40</td>' in page
    assert "default leaf swp5; and 35 more" in page


@pytest.mark.slow
async def test_the_signals_that_a_page_skips_would_not_change_it(tmp_path, monkeypatch):
    simulation = Simulation([Pod("eth", hosts=4, rails=2), Pod("ib", "infiniband", 4, rails=2)])
    async with Rig(tmp_path) as rig:
        simulation.inject("pause_storm", "eth")
        await rig.play(simulation, 60)
        quick = await rig.http.get("/api/v1/reports/summary")
        for report in (Congestion, Optics):
            monkeypatch.setattr(report, "shown_signals", ())
        assert "Hottest module" in quick.text and "Time held back" in quick.text
        assert (await rig.http.get("/api/v1/reports/summary")).text == quick.text
