"""Pages, CSV, HTML and refusals."""

import csv
import io
from html.parser import HTMLParser

import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.features.reports import api_models, grouped, reader
from fabricmon.features.reports.definitions import REPORTS, definition_of
from fabricmon.util import spreadsheet
from fabricmon.web.params import make_cursor
from tests.features.reports.rig import NIC, Bench, at, rows
from tests.support.daemon import Rig

MODELS = {name: api_models.ReportPage[definition_of(name).row_model] for name in REPORTS}


async def text_of(rig, report, **params):
    response = await rig.http.get(f"/api/v1/reports/{report}", params=params)
    assert response.status_code == 200, response.text
    return response.text


@pytest.mark.slow
async def test_every_report_has_the_same_rows_in_every_form(tmp_path, history_config, monkeypatch):
    small = {"hosts": 4, "rails": 2, "hosts_per_leaf": 4, "spines": 1}
    pods = [Pod("roce", **small), Pod("ib", "infiniband", **small)]
    simulation = Simulation(pods, interval=30, start=1_767_225_600.0 + 3480)
    monkeypatch.setattr(reader, "STREAM_ROWS", 50)
    async with Rig(tmp_path, history=history_config) as rig:
        await rig.play(simulation, 60)
        for fault in ("link_flap", "link_errors", "part_swap", "switch_down", "counters_cleared"):
            simulation.inject(fault)
        await rig.play(simulation, 240)
        groups = ("link", "device", "rail", "serial", "fabric")
        for report, model in MODELS.items():
            shapes = [{"group": g, "by": "hour" if len(g) > 4 else "total"} for g in groups]
            for shape in [{}, *(shapes if report != "events" else ())]:
                page = await rig.get(f"/api/v1/reports/{report}", **shape)
                model.model_validate(page, strict=True)
                whole = page["rows"]
                assert await rows(rig, report, limit=len(whole) // 3 + 1, **shape) == whole != []
                text = await text_of(rig, report, format="csv", **shape)
                cells = list(csv.DictReader(io.StringIO(text)))
                assert [each["fabric"] for each in cells] == [each["fabric"] for each in whole]
                assert whole[0].keys() - cells[0].keys() <= {"errors", "totals", "by_index"}
            assert "<table>" in await text_of(rig, report, format="html", **shape)


@pytest.mark.slow
async def test_a_cursor_keeps_its_window_and_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(grouped, "MAX_BUCKETS_A_PAGE", 2)
    async with Rig(tmp_path) as rig:
        bench = Bench()
        await bench.run(rig, 300)
        assert len(await rows(rig, "errors", by="minute")) == 5 * 4
        first = await rig.get("/api/v1/reports/errors", limit=3)
        bench.ports["a-new-host", "p"] = {"state": "up", "values": {}}
        await bench.run(rig, 400)
        second = await rig.get("/api/v1/reports/errors", limit=3, cursor=first["next"])
        assert (second["to"], [row["port"] for row in second["rows"]]) == (first["to"], ["swp2"])
        again = await rig.get("/api/v1/reports/errors", limit=3, cursor=first["next"])
        assert again == second  # this time worked out afresh, as by another hub
        other = await rig.http.get("/api/v1/reports/flaps", params={"cursor": first["next"]})
        assert other.status_code == 400


@pytest.mark.slow
async def test_each_mistake_is_named(tmp_path):
    mistakes = [
        ("errors", {"from": at(60), "to": at(0)}, "from: the window is reversed"),
        ("errors", {"to": "yesterday"}, "to: expected a time"),
        ("errors", {"devise": "x"}, "devise: unknown query parameter"),
        ("errors", {"signal": "crc_error"}, "did you mean 'crc_errors'"),
        ("errors", {"group": "rack"}, "group:"),
        ("errors", {"limit": 10_001}, "limit:"),
        ("errors", {"cursor": "abc"}, "cursor:"),
        ("errors", {"cursor": make_cursor("x", 0.0, 1.0, "", 0.0, "")}, "cursor:"),
        ("errors", {"by": "hour", "from": "1990-01-01"}, "by: the window has more than 10,000"),
        ("flaps", {"signal": "crc_errors"}, "signal: unknown query parameter"),
        ("optics", {"by": "minute"}, "by: optics is kept by the hour"),
        ("flaps", {"status": "errors"}, "status: unknown value"),
        ("events", {"group": "rail"}, "group: unknown query parameter"),
        ("alerts", {"kind": "flap"}, "kind: unknown value"),
    ]
    async with Rig(tmp_path) as rig:
        assert await rows(rig, "errors") == []
        assert "<h1>" in await text_of(rig, "summary")
        await Bench().run(rig, 20)
        for report, params, words in mistakes:
            response = await rig.http.get(f"/api/v1/reports/{report}", params=params)
            assert response.status_code in (400, 422) and words in response.json()["detail"], params
        for report in MODELS:
            await rows(rig, report, from_="0001-01-01T00:00:00Z", to="9999-12-31T23:59:59Z")
            await rows(rig, report, from_="9999-01-01T00:00:00Z")


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=cmd|' /C calc'!A0", "'=cmd|' /C calc'!A0"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\t=1\r\n=2", "\\t=1\\r\\n=2"),
        ("x;=1", "x;'=1"),
        ("\uff1d1", "'\uff1d1"),
        ("gpu-1", "gpu-1"),
        (-3.5, "-3.5"),
    ],
)
def test_no_text_becomes_a_formula(text, cell):
    line = spreadsheet.lines(["a"], [{"a": text}]).decode()
    assert list(csv.reader(io.StringIO(line))) == [[cell]]


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.update([tag, *(name for name, _ in attributes)])

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
async def test_a_device_s_words_stay_text(tmp_path, history_config):
    odd = "=cmd|<script>alert(1)</script>\x00\ud800"
    bench = Bench(fabric="<script>")
    bench.ports[odd, odd] = bench.ports.pop(NIC) | {"rail": odd}
    async with Rig(tmp_path, history=history_config) as rig:
        for number in range(9):
            bench.ports[odd, odd]["info"] = {
                "description": odd,
                "module_serial": f"{odd}{number > 0}",
            }
            bench.add((odd, odd), link_downs=1)
            await rig.feed(bench.read())
        assert not rig.core.store.lost
        for report in ("errors", "alerts", "events"):
            assert any(row["device"].startswith("=cmd") for row in await rows(rig, report))
            cells = [
                c
                for r in csv.reader(io.StringIO(await text_of(rig, report, format="csv")))
                for c in r
            ]
            assert any(cell.startswith("'=cmd") for cell in cells)
            assert not any(cell.startswith("=") for cell in cells)
        page = Tags(await text_of(rig, "summary", fabric="<script>"))
        assert "svg" in page.tags and page.tags.isdisjoint({"script", "link", "src", "href"})
        assert "<script>alert(1)</script>" in page.text


@pytest.mark.slow
async def test_csv_tells_zero_from_a_counter_that_the_port_lacks(tmp_path):
    async with Rig(tmp_path) as rig:
        await Bench().run(rig, 30, crc_errors=1)
        first = next(csv.DictReader(io.StringIO(await text_of(rig, "errors", format="csv"))))
        assert [first[n] for n in ("crc_errors", "link_downs", "symbol_errors")] == ["2", "0", ""]
