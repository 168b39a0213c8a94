import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.features.metrics import exposition, summaries
from fabricmon.features.metrics.settings import LEVELS, MetricsSettings
from fabricmon.model.reading import Peer
from tests.features.metrics.rig import port, reading, scrape
from tests.support.daemon import Rig
from tests.support.prometheus import Scrape, promtool_complaints

SMALL = Pod("pod", hosts=4, rails=2, hosts_per_leaf=4, spines=2)


def two_links(seconds):
    """One NIC sends at half its line rate, is paused 10% of the time, and gets 3 errors a step."""
    busy = {"tx_bytes": int(25e9 * seconds), "crc_errors": seconds * 3 // 10}
    busy |= {"rx_errors": seconds * 3 // 10, "pfc_rx_frames": {"3": 7 * seconds}}
    light = {"optic_rx_dbm": {"1": -2, "2": -5}, "optic_rx_low_alarm_dbm": -9}
    idle = {"tx_bytes": 0, "pfc_rx_seconds": {"3": 0}}
    nics = (
        port("a", rail=0, values=busy | light, peer=Peer(device="leaf", port="1")),
        port("b", rail=1, values=idle, peer=Peer(device="leaf", port="2")),
        port("vf", values={"tx_bytes": 999 * seconds}, info={"role": "virtual"}),
    )
    pausing = {"pfc_tx_seconds": {"3": seconds / 10}}
    leaf = port("1", values=pausing), port("2"), port("spare", state="down")
    return [reading(seconds, *nics), reading(seconds, *leaf, device="leaf", kind="switch")]


async def test_summaries_add_up(tmp_path):
    async with Rig(tmp_path) as rig:
        for seconds in range(0, 50, 10):
            await rig.feed(two_links(seconds))
        value = (await scrape(rig)).value
    assert value("fabricmon_fabric_tx_bytes_per_second") == pytest.approx(25e9)
    assert value("fabricmon_fabric_load_ratio") == 0.25
    assert value("fabricmon_rail_load_ratio", rail="0") == 0.5
    assert value("fabricmon_rail_stalled_ratio", rail="0") == 0.1  # counted only at the far end
    assert value("fabricmon_rail_stalled_ratio", rail="1") == 0
    assert value("fabricmon_switch_max_stalling_ratio", device="leaf") == 0.1
    assert value("fabricmon_fabric_recent_errors") == 12  # a bad frame is in two counters
    assert value("fabricmon_fabric_min_optic_margin_db") == 4
    assert value("fabricmon_fabric_pfc_frames_per_second", direction="rx", priority="3") == 7
    assert value("fabricmon_fabric_max_pfc_ratio", direction="tx", priority="3") == 0.1
    assert value("fabricmon_fabric_max_xmit_wait_ratio") is None
    assert value("fabricmon_fabric_ports", state="up") == 4
    assert value("fabricmon_switch_ports", state="unused") == 1
    assert value("fabricmon_switch_ports", state="down") == 0
    assert value("fabricmon_worst_stalled_ratio", port="a", peer_port="1") == 0.1
    assert value("fabricmon_worst_stalling_ratio", device="leaf", peer_port="a") == 0.1
    assert value("fabricmon_worst_stalled_ratio", port="b") is None
    assert value("fabricmon_nic_recent_errors", port="a", rail="0") == 12


@pytest.mark.slow
async def test_xmit_wait_becomes_a_share_of_time(tmp_path):
    async with Rig(tmp_path) as rig:
        for seconds in (0, 10):
            ticks = int(0.2 * seconds * 400e9 / 64)
            await rig.feed([reading(seconds, port(values={"xmit_wait_ticks": ticks}))])
        assert (await scrape(rig)).value("fabricmon_fabric_max_stalled_ratio") == 0.2


async def test_a_ranking_holds_only_the_worst(tmp_path):
    async with Rig(tmp_path) as rig:
        for step in (0, 1):
            ports = [port(f"p{n}", values={"tx_discards": n * step}) for n in range(50)]
            await rig.feed([reading(10 * step, *ports)])
        worst = (await scrape(rig)).find("fabricmon_worst_recent_discards")
    assert [each.value for each in worst] == list(range(49, 49 - summaries.MAX_WORST, -1))


@pytest.mark.slow
async def test_culprits_stand_apart_from_victims(tmp_path):
    simulation = Simulation([Pod("pod", hosts=8, rails=4)])
    async with Rig(tmp_path) as rig:
        await rig.play(simulation, 60)
        simulation.inject("pause_storm", "pod", "gpu-003", "mlx5_2/1")
        await rig.play(simulation, 60)
        scraped, [alert] = await scrape(rig), rig.core.engine.firing
        silence = {"device": "gpu-003", "duration": "1h", "comment": "new NIC"}
        assert (await rig.http.post("/api/v1/silences", json=silence)).is_success
        await rig.play(simulation, 10)
        assert scraped.value("fabricmon_alert_muted") == 0
        assert (await scrape(rig)).value("fabricmon_alert_muted") == 1
    [firing] = scraped.find("fabricmon_alert_firing")
    expected = {"alert_id": alert.id, "kind": "pause_storm", "severity": "critical", "rail": "2"}
    assert firing.labels.items() >= (expected | {"device": "gpu-003", "port": "mlx5_2/1"}).items()
    victims = {
        (s.labels["device"], s.labels["port"]) for s in scraped.find("fabricmon_alert_victim")
    }
    assert victims == {(place.device, place.port) for place in alert.affected[:50]} != set()
    assert ("gpu-003", "mlx5_2/1") not in victims
    assert scraped.value("fabricmon_alert_victims") == alert.affected_count
    assert scraped.value("fabricmon_alert_info", action=alert.action) == 1
    assert scraped.value("fabricmon_alerts", kind="pause_storm", severity="critical") == 1
    assert scraped.value("fabricmon_alerts", kind="link_flap", severity="critical") == 0
    assert promtool_complaints(scraped.text) == ""


def render(rig, **settings):
    steps = exposition.Exposition().render(rig.core.engine, MetricsSettings(**settings), rig.now)
    return Scrape(b"".join(steps).decode())


def ports_with(scraped, metric):
    return {(s.labels["device"], s.labels["port"]) for s in scraped.find(metric)}


@pytest.mark.slow
async def test_levels_bound_the_series_and_keep_the_link_at_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(exposition, "MAX_IN_FOCUS", 2)
    simulation = Simulation([SMALL])
    async with Rig(tmp_path) as rig:
        await rig.play(simulation, 30)
        simulation.inject("link_flap", "pod", "gpu-002", "mlx5_1/1")
        await rig.play(simulation, 300)
        [alert] = rig.core.engine.firing
        link = {(end.device, end.port) for end in (alert.culprit, alert.far_end)}
        at = {level: render(rig, detail=level) for level in LEVELS}
        spines = render(rig, detail="summary", full_devices=["SPINE-*"])

    metrics = ("nic_recent_errors", "port_tx_bytes_total", "port_fec_codewords_total")
    counts = {
        level: [len(ports_with(at[level], f"fabricmon_{m}")) for m in metrics] for level in at
    }
    cabled = counts["full"][2]
    assert counts == {
        "summary": [2, 2, 2],
        "rails": [8, 2, 2],
        "standard": [8, simulation.ports, 2],
        "full": [8, simulation.ports, cabled],
    }
    assert cabled > 16
    assert ports_with(at["summary"], "fabricmon_port_fec_codewords_total") == link
    assert {"spine-01", "spine-02"} < {d for d, _ in ports_with(spines, "fabricmon_port_up")}
    for scope in ("fabric", "rail", "switch"):
        name = f"fabricmon_{scope}_load_ratio"
        assert at["summary"].find(name) == at["full"].find(name) != []


async def test_auto_takes_the_highest_level_that_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(exposition, "MAX_IN_FOCUS", 2)
    async with Rig(tmp_path) as rig:
        await rig.play(Simulation([SMALL]), 30)
        chosen = []
        for most in (0, 100, 1500, 500_000):
            scraped = render(rig, max_series=most)
            [level] = [
                s.labels["level"] for s in scraped.find("fabricmon_metrics_detail") if s.value
            ]
            chosen.append(level)
            single = [s for s in scraped.samples if s.name.startswith("fabricmon_port_")]
            assert len(single) <= most + 2 * 120  # the two ports in focus
    assert tuple(chosen) == LEVELS


async def test_a_port_stays_in_focus_for_an_hour(tmp_path):
    async with Rig(tmp_path, metrics={"detail": "summary"}) as rig:
        seen = []
        for seconds, errors in ((0, 0), (10, 1), (1800, 1), (3700, 1)):
            await rig.feed([reading(seconds, port(values={"crc_errors": errors}))])
            seen.append((await scrape(rig)).value("fabricmon_port_crc_errors_total"))
    assert seen == [None, 1, 1, None]
