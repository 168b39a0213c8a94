"""What looks like a fault and is none, and what hides one."""

import pytest

from fabricmon.features.demo.simulator import Visibility
from tests.support.watch import Simulated, Watch, port, reading

GBPS = 1e9 / 8


def quiet_after(name, seconds=400, **options):
    watch = Simulated(**options)
    watch.inject(name)
    return watch.run(seconds)


@pytest.mark.slow
def test_a_host_reboot_is_for_the_record_only():
    watch = Simulated()
    for _ in range(2):
        watch.inject("host_reboot", "gpu-003")
        watch.run(400)
    assert [(a.kind, a.severity, a.state) for a in watch.alerts] == [
        ("device_down", "info", "resolved")
    ] * 2


@pytest.mark.slow
def test_a_switch_reboot_is_one_incident():
    watch = Simulated()
    watch.inject("switch_down", "leaf-01", duration=200)
    watch.run(600).assert_right()
    assert watch.alert.affected_count > 4


@pytest.mark.slow
def test_a_counter_reset_or_driver_reload_is_no_burst():
    assert not quiet_after("counters_cleared").alerts


def test_a_saturated_counter_pages_nobody_and_state_still_counts_flaps():
    watch, full = Watch(), {"link_downs": 255, "saturated": ("link_downs",)}
    for time in range(0, 300, 10):
        watch.feed(reading(time, port(**full), port("other")))
    assert not watch.alerts
    for n, state in enumerate(["down", "up"] * 3 + ["up"] * 3):
        watch.feed(reading(300 + 10 * n, port(state=state, **full), port("other")))
    assert (watch.alert.kind, watch.alert.severity) == ("link_flap", "critical")


def test_lifetime_errors_in_the_first_sample_are_no_burst():
    watch = Watch()
    for time in range(0, 100, 10):
        watch.feed(reading(time, port(crc_errors=10**7, link_downs=90, fec_bit_errors=10**14)))
    assert not watch.alerts


def pages_for_traffic(gbps_of, hosts=4, rails=8):
    """Ten minutes in which `gbps_of(host, rail)` gives what a NIC sends and receives."""
    watch = Watch()
    for time in range(0, 600, 10):
        readings = []
        for host in range(hosts):
            rates = [gbps_of(host, rail) for rail in range(rails)]
            ports = [
                port(f"n{rail}", peer=(f"leaf{rail}", str(host)),
                     tx_bytes=int(time * sent * GBPS), rx_bytes=int(time * received * GBPS))
                for rail, (sent, received) in enumerate(rates)
            ]  # fmt: skip
            readings.append(reading(time, *ports, device=f"h{host}"))
        watch.feed(*readings)
    return [(alert.kind, str(alert.culprit)) for alert in watch.pages]


def test_an_idle_job_gives_only_ratios_of_noise():
    assert not pages_for_traffic(lambda host, rail: (0, 0) if host == rail == 1 else (0.5, 0.5))


@pytest.mark.parametrize("gpus", [1, 2, 4, 6, 7])
def test_a_job_on_some_gpus_leaves_rails_silent(gpus):
    assert not pages_for_traffic(lambda host, rail: (200, 200) if rail < gpus else (0, 0))


def test_pipeline_stages_send_unequally_by_host_and_direction():
    assert not pages_for_traffic(lambda host, rail: (100 * host, 300 - 100 * host))


def test_one_silent_nic_among_working_ones_is_a_fault():
    found = pages_for_traffic(lambda host, rail: (0, 0) if (host, rail) == (2, 5) else (200, 200))
    assert found == [("rail_asymmetry", "h2 n5")]


@pytest.mark.slow
def test_a_slow_rail_is_found_though_every_rail_carries_the_same_bytes():
    quiet_after("slow_receiver").assert_right()


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["ethernet", "infiniband"])
def test_a_checkpoint_incast_is_normal(layer):
    assert not quiet_after("checkpoint_incast", link_layer=layer).alerts


@pytest.mark.slow
@pytest.mark.parametrize("devices", ["both", "hosts"])
def test_a_part_swap_in_maintenance_is_no_fault(devices):
    assert not quiet_after("part_swap", view=Visibility(devices)).alerts


def test_a_port_shut_on_purpose_is_no_fault_though_its_peer_shows_plain_down_first():
    watch = Watch()
    for time in range(0, 900, 10):
        shut, drops = time % 300 >= 100, (time + 200) // 300
        near = port(state="down" if shut else "up", peer=("leaf", "1"), link_downs=drops)
        far = port("1", state="admin_down" if shut else "up", link_downs=drops)
        watch.feed(reading(time, near, port("other")))
        watch.feed(reading(time + 6, far, port("other"), device="leaf"))
    assert not watch.alerts


def test_uncabled_and_virtual_ports_may_stay_down():
    watch = Watch()
    for time in range(0, 400, 10):
        function = port("vf", "up" if time % 40 == 0 else "down", info={"role": "virtual"})
        watch.feed(reading(time, port(), port("spare", "down"), function))
    assert not watch.alerts


def test_errors_while_a_link_trains_are_no_fault():
    watch = Watch()
    for time in range(0, 300, 10):
        bounced = time >= 100
        watch.feed(reading(time, port(link_downs=int(bounced), crc_errors=9000 * bounced)))
    assert not watch.alerts


@pytest.mark.slow
def test_a_collector_outage_resolves_nothing_and_is_told_itself():
    watch = Simulated()
    watch.inject("pause_storm")
    storm = watch.run(60).alert
    watch.edit = lambda readings: []
    assert [(a.kind, a.severity) for a in watch.run(120).alerts[1:]] == [("monitoring_gap", "info")]
    watch.run(600)
    assert [(a.state, a.stale) for a in watch.alerts if a.id == storm.id] == [("firing", True)]
    assert [(a.kind, a.severity) for a in watch.alerts[1:]] == [("monitoring_gap", "warning")]


def test_unsynchronised_polls_of_two_ends_are_one_flap_counted_once():
    watch = Watch()
    for time in range(0, 200, 10):
        drops = (time >= 50) + (time >= 100)
        watch.feed(reading(time, port(peer=("leaf", "1"), link_downs=drops)))
        watch.feed(reading(time + 6, port("1", link_downs=drops), device="leaf"))
    assert (watch.alert.severity, watch.alert.evidence[0].value) == ("warning", 2)


def test_pause_frames_at_full_throughput_are_normal():
    watch = Watch()
    for time in range(0, 600, 10):
        busy = {"rx_bytes": int(time * 390 * GBPS), "tx_bytes": int(time * 390 * GBPS)}
        watch.feed(reading(time, port(pfc_tx_frames={"3": 70 * time}, **busy)))
    assert not watch.alerts


def test_ecn_marks_alone_never_page():
    watch = Watch()
    for time in range(0, 900, 10):
        marks = dict.fromkeys(("ecn_marked_rx_packets", "cnp_sent", "cnp_handled"), 10**6 * time)
        watch.feed(reading(time, port(**marks)))
    assert not watch.alerts


def test_a_watchdog_that_drops_hides_the_pause_but_not_the_storm():
    quiet_after("pause_storm_bursts", 60).assert_right()


def test_corrected_errors_are_normal_on_pam4():
    watch = Watch()
    for time in range(0, 600, 10):
        watch.feed(reading(time, port(fec_bit_errors=int(400e9 * 1e-6 * time))))
    assert not watch.alerts


def test_bursts_show_in_the_histograms_tail_while_the_mean_is_low():
    watch = Watch()
    for time in range(0, 100, 10):
        bins = {"1": 1000 * time, "13": time // 10, "15": 0}
        watch.feed(reading(time, port(fec_bit_errors=1000 * time, fec_codewords=bins)))
    assert "up to 13 bad symbols, and FEC can correct 15" in watch.alert.summary


@pytest.mark.parametrize(
    ("layer", "failed", "alerts"),
    [
        ("ethernet", "fec_retried_blocks", 0),
        ("infiniband", "fec_retried_blocks", 0),
        ("infiniband", "fec_uncorrectable_blocks", 1),
    ],
)
def test_the_top_bins_count_only_where_a_failed_block_is_lost(layer, failed, alerts):
    watch = Watch()
    for time in range(0, 100, 10):
        values = {failed: 0, "fec_codewords": {"15": time}}
        watch.feed(reading(time, port(link_layer=layer, **values)))
    assert len(watch.alerts) == alerts


@pytest.mark.parametrize("interval", [10, 300])
def test_one_burst_of_resent_blocks_is_no_fault_but_a_steady_stream_is(interval):
    burst, stream = Watch(), Watch()
    for time in range(0, 1500, interval):
        for watch, count in ((burst, 10**5 * (time > 600)), (stream, 4 * time)):
            watch.feed(reading(time, port(fec_retried_blocks=count), interval=interval))
    assert not burst.alerts
    assert "ratio after FEC is" in stream.alert.summary


def test_copper_and_the_unlit_half_of_a_split_port_have_no_bad_light():
    watch = Watch()
    for time in range(0, 100, 10):
        split = port("split", optic_rx_dbm={"1": 1.0, "2": 0.8, "3": -40, "4": -40})
        watch.feed(reading(time, port(info={"medium": "copper"}), split))
    assert not watch.alerts


def test_bias_that_rises_with_heat_is_no_ageing_laser():
    def pages(warming):
        watch = Watch()
        for time in range(0, 200, 10):
            late = time > 50
            optic = {"optic_bias_amperes": {"1": 0.05 + 0.015 * late}}
            watch.feed(reading(time, port(optic_temperature_celsius=40 + warming * late, **optic)))
        return len(watch.pages)

    assert (pages(warming=0), pages(warming=15)) == (1, 0)


def test_uplinks_that_differ_twofold_are_ordinary_hashing():
    watch = Watch()
    for time in range(0, 900, 10):
        uplinks = [
            port(str(n), peer=(f"spine{n}", "1"), tx_bytes=int(time * gbps * GBPS))
            for n, gbps in enumerate((200, 92, 92, 108))
        ]
        watch.feed(reading(time, *uplinks, device="leaf"))
    assert not watch.alerts


def test_a_stale_neighbour_entry_on_a_dead_link_moves_no_cable():
    watch = Watch()
    watch.feed(reading(0, port(peer=("leaf", "1"))))
    watch.feed(reading(10, port(state="down", peer=("old-leaf", "9"))))
    assert str(watch.port().peer) == "leaf port 1"


def test_hosts_cabled_to_two_leaves_each_are_not_miscabled():
    watch = Watch()
    for time in range(0, 200, 10):
        for host in range(8):
            nics = [port(f"n{n}", peer=(f"tor{host // 4}{n % 2}", f"{host}{n}")) for n in range(4)]
            watch.feed(reading(time, *nics, device=f"h{host}"))
    assert not watch.alerts
