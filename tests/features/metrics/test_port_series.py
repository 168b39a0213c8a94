import math

import pytest

from fabricmon.model.reading import Peer
from fabricmon.model.signals import INDEX_RANGES, SIGNALS
from tests.features.metrics.rig import NIC, port, reading, scrape
from tests.support.daemon import START, Rig
from tests.support.prometheus import promtool_complaints


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path) as rig:
        yield rig


async def test_a_counter_is_its_first_value_plus_every_increase(rig):
    for seconds, errors in ((0, 40), (10, 45), (20, 1), (30, 2)):  # cleared after 10 s
        await rig.feed([reading(seconds, port(values={"symbol_errors": errors}))])
    assert (await scrape(rig)).value("fabricmon_port_symbol_errors_total", **NIC) == 47


async def test_large_counters_are_exact_and_time_is_in_seconds(rig):
    values = {"tx_bytes": 18446744073708309388, "pfc_rx_seconds": {"3": 0.25, "6": 1234.000001}}
    await rig.feed([reading(0, port(values=values))])
    scraped = await scrape(rig)
    labels = 'fabric="default",device="gpu-1",port="mlx5_0/1"'
    assert f"fabricmon_port_tx_bytes_total{{{labels}}} 18446744073708309388\n" in scraped.text
    assert scraped.value("fabricmon_port_pfc_rx_seconds_total", priority="3") == 0.25
    assert scraped.value("fabricmon_port_pfc_rx_seconds_total", priority="6") == 1234.000001


async def test_what_a_port_lacks_is_absent(rig):
    ports = port(values={"crc_errors": 0}), port("other", state=None, values={"raw_ber": 1e-12})
    await rig.feed([reading(0, *ports)])
    scraped = await scrape(rig)
    assert [s.labels for s in scraped.find("fabricmon_port_crc_errors_total")] == [NIC]
    assert [s.labels for s in scraped.find("fabricmon_port_up")] == [NIC]
    assert scraped.value("fabricmon_port_raw_ber", port="other") == 1e-12
    assert "symbol_errors" not in scraped.text


@pytest.mark.parametrize(
    ("state", "up", "speed"),
    [("up", 1, 50e9), ("init", 0, 50e9), ("down", 0, None), ("admin_down", 0, None)],
)
async def test_state_speed_and_width(rig, state, up, speed):
    await rig.feed([reading(0, port()), reading(10, port(state=state))])
    scraped = await scrape(rig)
    assert scraped.value("fabricmon_port_up", **NIC) == up
    assert scraped.value("fabricmon_port_speed_bytes_per_second", **NIC) == speed
    assert scraped.value("fabricmon_port_width_lanes", **NIC) == (speed and 4)
    assert scraped.value("fabricmon_fabric_ports", state=state) == 1


async def test_stale_data_is_not_shown_as_current(rig):
    await rig.feed([reading(0, port(values={"tx_bytes": 5, "optic_temperature_celsius": 40}))])
    rig.now = START + 41
    scraped = await scrape(rig)
    left = {s.name: s.value for s in scraped.samples if s.name.startswith("fabricmon_port_")}
    assert left == {
        "fabricmon_port_info": 1,
        "fabricmon_port_last_reading_timestamp_seconds": START,
    }
    assert scraped.value("fabricmon_fabric_ports", state="stale") == 1
    assert scraped.value("fabricmon_fabric_ports", state="up") == 0
    assert scraped.value("fabricmon_fabric_max_optic_temperature_celsius") is None


async def test_saturation_shows(rig):
    values = {"link_downs": 255, "symbol_errors": 3, "pfc_rx_frames": {"3": 9, "4": 9}}
    await rig.feed([reading(0, port(values=values, saturated=("link_downs", "pfc_rx_frames")))])
    scraped = await scrape(rig)
    stuck = {s.labels["signal"] for s in scraped.find("fabricmon_port_saturated", **NIC)}
    assert stuck == {"link_downs", "pfc_rx_frames"}
    assert scraped.value("fabricmon_port_link_downs_total") == 255
    assert scraped.value("fabricmon_fabric_saturated_ports") == 1


@pytest.mark.slow
async def test_info_follows_a_new_part_and_a_new_cable(rig):
    for seconds, serial, leaf in ((0, "A", "leaf-1"), (10, "B", "leaf-1"), (20, "B", "leaf-2")):
        peer = Peer(device=leaf, port="swp1")
        await rig.feed([reading(seconds, port(info={"module_serial": serial}, peer=peer))])
        [info] = (await scrape(rig)).find("fabricmon_port_info")
        assert (info.labels["module_serial"], info.labels["peer_device"]) == (serial, leaf)


async def test_a_name_that_passes_to_another_adapter_has_one_series(rig):
    def adapter(name, number):
        return port(name, guid=f"0x{number:016x}", values={"tx_bytes": number})

    await rig.feed([reading(0, adapter("mlx5_0/1", 1), adapter("mlx5_1/1", 2))])
    await scrape(rig)
    await rig.feed([reading(10, adapter("mlx5_0/1", 2))])
    [sent] = (await scrape(rig)).find("fabricmon_port_tx_bytes_total")
    assert (sent.labels, sent.value) == (NIC, 2)


async def test_a_retired_ports_row_takes_the_new_ports_name(tmp_path):
    async with Rig(tmp_path, limits={"retire_after": 100}) as rig:
        await rig.feed([reading(0, port("old"))])
        await scrape(rig)
        await rig.feed([], START + 500)
        await rig.feed([reading(510, port("new"))])
        assert [s.labels["port"] for s in (await scrape(rig)).find("fabricmon_port_up")] == ["new"]


@pytest.mark.slow
@pytest.mark.parametrize("text", ['a"} 1\nevil{x="', "back\\slash\\", "%s {0} é 光", "nul\0\r"])
async def test_device_text_stays_text(rig, text):
    odd = port(text, info={"description": text}, peer=Peer(device=f"far {text}", port=text))
    rig.core.ingest([reading(0, odd, device=text, fabric=text, kind="switch")])
    scraped = await scrape(rig)
    assert scraped.value("fabricmon_port_up", fabric=text, device=text, port=text) == 1
    assert scraped.value("fabricmon_port_info", description=text, peer_port=text) == 1
    assert scraped.value("fabricmon_switch_ports", device=text, state="up") == 1
    assert not scraped.find("evil")
    assert promtool_complaints(scraped.text) == ""


async def test_a_lone_surrogate_does_not_fail_the_scrape(rig):
    rig.core.ingest([reading(0, port("bad\udc80"))])
    assert (await scrape(rig)).value("fabricmon_port_up", port="bad\\udc80") == 1


@pytest.mark.slow
async def test_every_signal_has_its_documented_name_and_passes_promtool(rig):
    values = {
        name: {str(INDEX_RANGES[signal.index][-1]): 1} if signal.index else 1
        for name, signal in SIGNALS.items()
    }
    for seconds in (0, 10):
        await rig.feed([reading(seconds, port(values=values), fabric=name) for name in "ab"])
    scraped = await scrape(rig)
    for name, signal in SIGNALS.items():
        index = {signal.index: str(INDEX_RANGES[signal.index][-1])} if signal.index else {}
        metric = f"fabricmon_port_{name}" + "_total" * (signal.kind == "counter")
        assert [s.labels for s in scraped.find(metric)] == [
            NIC | index | {"fabric": f} for f in "ab"
        ]
    assert promtool_complaints(scraped.text) == ""


async def test_only_a_slow_sources_counters_that_have_moved_get_a_rate(rig):
    async def read(seconds):
        slow = port(values={"fec_bit_errors": 7 + 40 * seconds, "symbol_errors": 0})
        fast = port(values={"tx_bytes": 7 + 40 * seconds})
        await rig.feed(
            [reading(seconds, slow, source="slow", interval=300), reading(seconds, fast)]
        )
        scraped = await scrape(rig)
        assert promtool_complaints(scraped.text) == ""
        ours = (s for s in scraped.samples if s.name.startswith("fabricmon_port_"))
        return {
            s.name: s.value
            for s in ours
            if s.name.endswith("_per_second") and "speed" not in s.name
        }

    name = "fabricmon_port_fec_bit_errors_per_second"
    assert math.isnan((await read(0))[name])
    assert await read(300) == {name: 40}


async def test_a_slow_sources_latest_ber_stands_until_its_next_reading_unless_it_trained(rig):
    async def between_readings(seconds, downs):
        values = {"fec_bit_errors": 4000 * seconds, "link_downs": downs}
        await rig.feed([reading(seconds, port(values=values), interval=300)])
        rig.now += 290
        return (await scrape(rig)).value("fabricmon_fabric_max_raw_ber")

    seen = [await between_readings(300 * n, downs) for n, downs in enumerate((0, 0, 0, 1))]
    assert seen[2:] == [1e-8, None]
