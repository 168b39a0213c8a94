import asyncio
import gzip
from pathlib import Path

import pytest

from fabricmon.features.metrics import alert_series, reference
from fabricmon.features.metrics import routes as route
from fabricmon.features.metrics.component import Exporting
from fabricmon.fleet.hub.core import Component
from fabricmon.util.metrics import metric_family
from tests.features.metrics.rig import port, reading, scrape
from tests.support.daemon import START, Rig
from tests.support.prometheus import Scrape, promtool_complaints
from tests.web.rig import make_alert


@pytest.mark.slow
@pytest.mark.parametrize(
    ("accepted", "zipped"),
    [
        ("gzip", True),
        ("zstd, GZIP; q=0.5", True),
        ("*", True),
        ("gzip;q=0.0, *", False),
        ("", False),
    ],
)
async def test_it_is_gzipped_only_when_asked(tmp_path, accepted, zipped):
    async with Rig(tmp_path) as rig:
        await rig.feed([reading(0, port())])
        async with rig.http.stream("GET", "/metrics", headers={"Accept-Encoding": accepted}) as got:
            body = b"".join([chunk async for chunk in got.aiter_raw()])
    assert got.headers.get("content-encoding") == ("gzip" if zipped else None)
    assert got.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert Scrape((gzip.decompress(body) if zipped else body).decode()).find("fabricmon_port_up")


async def test_the_loop_gets_a_turn_between_steps(monkeypatch):
    monkeypatch.setattr(route, "TURN_SECONDS", 0)
    order = []

    def steps():
        for _ in range(3):
            order.append("step")
            asyncio.get_running_loop().call_soon(order.append, "other work")
            yield b""

    assert [chunk async for chunk in route.stream(steps(), gzip=False)] == []
    assert order == ["step", "other work"] * 3


@pytest.mark.slow
async def test_the_fabric_may_change_at_every_step(tmp_path):
    """Ports come and retire, and rows are used again. No value may land under another's name."""
    async with Rig(tmp_path, limits={"retire_after": 100}) as rig:
        engine, text, born = rig.core.engine, b"", 0

        def churn(seconds):
            nonlocal born
            born += 3
            numbers = [0, *range(born - 3, born + born // 10)][::-1]
            ports = {n: port(f"p{n}", rail=n, values={"tx_bytes": n}) for n in numbers}
            engine.ingest([reading(seconds, *ports.values())])
            engine.evaluate(START + seconds)

        churn(0)
        for step, piece in enumerate(rig.core.component(Exporting).render(), 1):
            text += piece
            churn(30 * step)
    sent = Scrape(text.decode()).find("fabricmon_port_tx_bytes_total")
    assert sent
    assert all(each.labels["port"] == f"p{each.value:.0f}" for each in sent)


async def test_scrapes_that_nobody_reads_are_bounded_and_cut_off(monkeypatch):
    running, statuses, never = set(), [], asyncio.Event()

    async def send(message):
        statuses.append(message.get("status"))
        if message.get("status") == 200:
            await never.wait()

    def request():
        return route._Scrape(iter([b"x"]), False, running)({"type": "http"}, never.wait, send)

    monkeypatch.setattr(route, "MAX_SECONDS", 0.05)
    await asyncio.gather(*(request() for _ in range(route.MAX_AT_ONCE + 1)))
    assert statuses.count(503) == 1
    assert not running


class Talker(Component):
    label = "Talker"

    def __init__(self, core, name):
        super().__init__(core)
        self.name = name

    def metrics(self):
        return [
            metric_family("fabricmon_shared", "From two parts", [({"part": self.name.lower()}, 1)])
        ]


async def test_parts_add_their_text_and_a_broken_one_costs_only_its_own(tmp_path):
    async with Rig(tmp_path) as rig:
        rig.core.components += [Talker(rig.core, name) for name in ("a", None, "b")]
        scraped = await scrape(rig)
    assert [s.labels["part"] for s in scraped.find("fabricmon_shared")] == ["a", "b"]
    assert promtool_complaints(scraped.text) == ""


async def test_its_own_health(tmp_path):
    async with Rig(tmp_path, limits={"fabrics": 1}) as rig:
        await rig.feed([reading(5, port(values={"tx_bytes": "many"})), reading(5, fabric="more")])
        rig.core.engine.rule_failures["link_flap"] = 2
        rig.core.store.error, rig.core.store.failures = "disk full", 3
        value = (await scrape(rig)).value
    assert value("fabricmon_last_evaluation_timestamp_seconds") == START + 5
    assert value("fabricmon_refused_total", reason="bad_value", fabric="default") == 1
    assert value("fabricmon_refused_total", reason="too_many_fabrics") == 1
    assert value("fabricmon_rule_failures_total", rule="link_flap") == 2
    assert (value("fabricmon_store_up"), value("fabricmon_store_failures_total")) == (0, 3)
    assert value("fabricmon_pushes_to_alertmanager") == 0
    assert value("process_resident_memory_bytes") > 1e7


async def test_shadow_mode_turns_the_fault_rules_off_too(tmp_path):
    async with Rig(tmp_path, notify={"shadow": True}) as rig:
        assert (await scrape(rig)).value("fabricmon_pushes_to_alertmanager") == 1


def test_muted_alerts_crowd_out_no_other(monkeypatch):
    monkeypatch.setattr(alert_series, "MAX_ALERTS", 1)
    firing = [make_alert("known", severity="critical"), make_alert("new", opened=60)]
    text = b"".join(alert_series.render_alerts(["pod"], firing, lambda key: key == "known"))
    (listed,) = Scrape(text.decode()).find("fabricmon_alert_firing")
    assert listed.labels["alert_id"] == "new"


async def test_a_standby_says_nothing_of_the_fabrics(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.feed([reading(0, port())])
        rig.core.active = False
        scraped = await scrape(rig)
    assert scraped.value("fabricmon_active") == 0
    assert not [s for s in scraped.samples if "port" in s.labels or s.name == "fabricmon_alerts"]


def test_the_reference_page_is_up_to_date():
    page = Path(__file__).parents[3] / "docs/metrics.md"
    assert page.read_text() == reference.page(), "see the comment at the top of the page"
