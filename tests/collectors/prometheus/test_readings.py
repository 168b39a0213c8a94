"""What real series have in them: odd labels, replicas, relabelling, reboots and huge counts."""

import pytest

from tests.collectors.prometheus.rig import ports_in, translate
from tests.support.backfill import Samples

SENT = "node_infiniband_port_data_transmitted_bytes_total"
NIC = {"device": "mlx5_0", "port": "1"}


def counting(samples, times, offset=0, **labels):
    for time in times:
        samples.add(SENT, time, 4000 * time + offset, **NIC, **labels)
    return samples


@pytest.mark.parametrize(
    ("target", "settings", "name"),
    [
        ({"instance": "gpu-1.a.org:9100"}, {}, "gpu-1.a.org"),
        ({"instance": "10.0.0.1:9100", "node": "gpu-1"}, {}, "gpu-1"),
        ({"instance": "10.0.0.1:9100"}, {}, "by-uname"),
        ({"instance": "[2001:db8::1]:9100", "node": "10.0.0.1"}, {}, "by-uname"),
        ({"instance": "127.0.0.1:9100"}, {}, "by-uname"),
        ({"instance": "pod-abc", "box": "gpu-1"}, {"host_label": "box"}, "gpu-1"),
    ],
)
def test_the_host_is_named_by_its_best_label(target, settings, name):
    text = f'{SENT}{{device="mlx5_0",port="1"}} 4\nnode_uname_info{{nodename="by-uname"}} 1'
    assert [key[2] for key in ports_in(text, target, **settings)] == [name]


@pytest.mark.parametrize("phase", [0, 0.2, 15, 28])
def test_replicas_give_one_reading_a_scrape_and_fill_each_other_s_gaps(phase):
    times = range(3000, 4200, 30)
    samples = counting(Samples(), [t for t in times if not 3300 < t < 3600], instance="a", r="0")
    readings = translate(counting(samples, [t + phase for t in times], instance="a", r="1"))
    assert len(times) <= len(readings) <= len(times) + 1
    assert {each.interval for each in readings} == {30}
    assert all(each.ports[0].values["tx_bytes"] == round(4000 * each.time) for each in readings)


def test_a_relabelled_series_goes_on():
    samples = counting(Samples(), range(3000, 3300, 30), instance="gpu-1:9100")
    counting(samples, range(3300, 3600, 30), instance="10.0.0.1:9100", node="gpu-1")
    found = [(each.device, each.time) for each in translate(samples)]
    assert found == [("gpu-1", time) for time in range(3000, 3600, 30)]


def test_two_clusters_with_one_host_name_are_not_taken_for_replicas():
    samples = counting(Samples(), range(3000, 3300, 30), instance="gpu-1", cluster="a")
    counting(samples, range(3028, 3600, 30), offset=10**9, instance="gpu-1", cluster="b")
    notes = []
    assert all(each.ports[0].values["tx_bytes"] < 10**9 for each in translate(samples, notes))
    assert 'the one with cluster="b" is left out' in notes[0].message


def test_a_boot_time_that_wobbles_is_no_reboot():
    samples = counting(Samples(), range(3000, 3120, 30), instance="a")
    for time, booted in zip(range(3000, 3120, 30), (89, 90, 91, 3070), strict=True):
        samples.add("node_boot_time_seconds", time, booted, instance="a")
    first, second, third, fourth = (each.boot_id for each in translate(samples))
    assert first == second == third != fourth


def test_values_that_are_no_counts_are_left_out():
    samples = Samples()
    for time, value in enumerate([2.0**60, float("nan"), 2.0**64, -4, float("inf")]):
        samples.add(SENT, time, value, **NIC, instance="a")
    values = [each.ports[0].values for each in translate(samples)]
    assert [each for each in values if each] == [{"tx_bytes": 2**60}]


def switch(**columns):
    samples = Samples()
    for metric, values in columns.items():
        for number, value in enumerate(values):
            port = {} if metric == "sysUpTime" else {"ifName": "swp1"}
            samples.add(metric, 3000 + 30 * number, value, instance="leaf", **port)
    return translate(samples)


def test_snmp_exporter_s_wrap_is_undone_but_a_reset_is_not():
    counts = [2**53 - 100, 50, 2**52, 70]
    found = [each.ports[0].values["tx_bytes"] for each in switch(ifHCOutOctets=counts)]
    assert found == [2**53 - 100, 2**53 + 50, 2**53 + 2**52, 70]


def test_a_drop_between_two_polls_shows_in_the_time_of_the_last_change():
    readings = switch(ifOperStatus=[1, 1, 2, 1, 1], ifLastChange=[5, 900, 1200, 1500, 0])
    assert [each.ports[0].state for each in readings] == ["up", "down", "up", "down", "up", "up"]


def test_a_short_uptime_is_a_reboot_and_a_slow_scrape_is_not():
    readings = switch(ifOperStatus=[1, 1, 1], sysUpTime=[200_000, 201_000, 500])
    assert readings[0].boot_id == readings[1].boot_id != readings[2].boot_id


def test_a_hub_that_is_scraped_faster_than_it_reads_gives_each_reading_once():
    samples, port = Samples(), {"fabric": "a", "device": "leaf", "port": "1"}
    for time in range(3005, 3240, 15):
        read_at = time // 60 * 60
        samples.add("fabricmon_port_tx_bytes_total", time, read_at, **port)
        samples.add("fabricmon_port_last_reading_timestamp_seconds", time, read_at, **port)
    found = [(each.fabric, each.time, each.interval) for each in translate(samples)]
    assert found == [("a", time, 60) for time in range(3000, 3240, 60)]
