"""Each fault shows in the readings as its description says."""

import pytest

from tests.features.demo.watch import IB, ROCE, Watch, far_end, number

NIC = ("gpu-001", "mlx5_0/1")
LEAF_PORT = ("leaf-01", "swp1")
SIBLING = ("gpu-001", "mlx5_5/1")
JOB = {"gpu-001", "gpu-002", "gpu-009", "gpu-010"}


def struck(name, target=NIC, pod=ROCE, seconds=20):
    """A watch whose latest stretch is the last 10 of a fault's first `seconds`."""
    watch = Watch(pod)
    watch.healthy = watch.ports
    watch.injected = watch.inject(name, None, *target)
    if seconds > 10:
        watch.run(seconds - 10)
    watch.run(10)
    return watch


def light_lost(watch, place, signal="optic_rx_dbm"):
    before, after = watch.healthy[place].values[signal], watch.ports[place].values[signal]
    return [lane for lane in before if before[lane] - after[lane] > 3]


def test_a_flap_counts_alike_at_both_ends():
    watch = struck("link_flap", seconds=610)
    downs = [
        number(watch.ports[end], "link_downs") - number(watch.healthy[end], "link_downs")
        for end in (NIC, LEAF_PORT)
    ]
    assert 8 <= downs[0] == downs[1] <= 18


def test_a_dead_link_forgets_its_peer_and_speed_and_goes_dark():
    watch = struck("link_down", seconds=10)
    assert watch.down_ports() == {NIC, LEAF_PORT} == set(watch.injected.culprits)
    port = watch.ports[LEAF_PORT]
    assert (port.peer, port.speed_bps, port.width) == (None, None, None)
    assert set(port.values["optic_rx_dbm"].values()) == {-40}
    assert watch.rise(NIC, "link_downs") == 1


def test_a_job_stalls_on_a_dead_link_then_runs_without_that_host():
    partner = ("gpu-002", "mlx5_5/1")
    assert struck("link_down").load(partner) == 0
    later = struck("link_down", seconds=100)
    assert later.load(partner) > 0.2
    assert later.load(SIBLING) == 0


@pytest.mark.parametrize(("name", "width"), [("link_narrow", 2), ("link_slow", 4)])
def test_a_degraded_link_halves_its_speed_and_drags_its_siblings(name, width):
    watch = struck(name)
    ends = [watch.ports[end] for end in (NIC, LEAF_PORT)]
    assert {(port.speed_bps, port.width) for port in ends} == {(200e9, width)}
    assert watch.load(SIBLING) == pytest.approx(watch.load(NIC), rel=0.03)


def test_a_narrow_pcie_link_shows_in_its_gauges():
    values = struck("pcie_narrow").ports[NIC].values
    assert (values["pcie_lanes"], values["pcie_max_lanes"]) == (8, 16)


@pytest.mark.parametrize(("pod", "signal"), [(ROCE, "crc_errors"), (IB, "symbol_errors")])
def test_corruption_counts_at_one_end_and_fills_the_histogram_tail(pod, signal):
    watch = struck("link_errors", pod=pod)
    assert [place for place in watch.ports if watch.rise(place, signal)] == [NIC]
    assert watch.ports[NIC].values["fec_codewords"]["12"] > 0
    assert watch.ports[SIBLING].values["fec_codewords"]["8"] == 0


@pytest.mark.parametrize(
    ("name", "near_rx", "far_rx", "near_tx"),
    [("dirty_connector", 1, 0, 0), ("bent_fibre", 4, 4, 0), ("ageing_laser", 0, 1, 1)],
)
def test_the_light_at_both_ends_tells_optic_faults_apart(name, near_rx, far_rx, near_tx):
    watch = struck(name, seconds=130)
    assert len(light_lost(watch, NIC)) == near_rx
    assert len(light_lost(watch, LEAF_PORT)) == far_rx
    assert len(light_lost(watch, NIC, "optic_tx_dbm")) == near_tx
    assert watch.rise(NIC, "crc_errors") == watch.rise(LEAF_PORT, "crc_errors") == 0


def test_bias_climbs_before_an_ageing_laser_fades():
    watch = struck("ageing_laser", seconds=60)
    before, after = (p[NIC].values["optic_bias_amperes"] for p in (watch.healthy, watch.ports))
    assert sum(after[lane] > 1.2 * before[lane] for lane in before) == 1
    assert not light_lost(watch, NIC, "optic_tx_dbm")


def test_a_hot_twin_module_is_hot_on_both_its_ports():
    ports = struck("hot_module", LEAF_PORT, seconds=130).ports
    hot = {
        place
        for place, port in ports.items()
        if port.state == "up"
        and port.values["optic_temperature_celsius"]
        > port.values["optic_temperature_high_warning_celsius"]
    }
    assert hot == {LEAF_PORT, ("leaf-01", "swp2")}


def test_a_twin_module_takes_down_the_two_links_that_share_its_serial():
    watch = struck("twin_module_failure", LEAF_PORT, seconds=10)
    assert watch.down_ports() == {LEAF_PORT, ("leaf-01", "swp2"), NIC, ("gpu-002", "mlx5_0/1")}
    serials = [watch.ports["leaf-01", f"swp{n}"].info["module_serial"] for n in (1, 2, 3)]
    assert serials[0] == serials[1] != serials[2]


@pytest.mark.parametrize(("name", "pod"), [("pause_storm", ROCE), ("credit_stall", IB)])
def test_back_pressure_leads_from_every_victim_to_the_one_source(name, pod):
    watch = struck(name, pod=pod)
    peers = {place: far_end(port) for place, port in watch.ports.items() if port.peer}
    peers |= {far: near for near, far in peers.items()}
    held = watch.held_ports(0.8)
    victims = {device for device, _ in held}
    assert {peers[place] for place in held if peers[place][0] not in victims} == {NIC}
    assert {device for device in victims if device.startswith("gpu")} == JOB - {"gpu-001"}
    assert any(device.startswith("spine") for device in victims)
    assert watch.load(NIC, "rx_bytes") < 0.05
    assert watch.load(("gpu-003", "mlx5_0/1")) > 0.2


def test_a_storm_in_bursts_shows_in_events_and_hardly_in_pause_time():
    watch = struck("pause_storm_bursts")
    watch.run(60)
    assert watch.rise(NIC, "pfc_storm_events") == watch.rise(LEAF_PORT, "pfc_watchdog_events") >= 4
    assert not watch.held_ports(0.05)


def test_a_deadlock_is_a_ring_with_no_source_and_no_traffic():
    watch = struck("pfc_deadlock", ("leaf-01",))
    held = watch.held_ports(0.99)
    holders = {watch.ports[place].peer.device for place in held}
    assert holders == {device for device, port in watch.injected.culprits if port is None}
    assert len(holders) == 4
    assert holders <= {device for device, _ in held}
    assert {watch.load(place) for place in held} == {0}


def test_a_congested_uplink_stays_full():
    uplink = ("leaf-01", "swp9")
    watch = struck("congestion", uplink)
    assert watch.held(uplink) > 0.14
    assert watch.held(uplink) + watch.load(uplink) > 0.95
    assert watch.rise(uplink, "tx_discards") > 0


def test_a_slow_receiver_slows_every_rail_of_its_job_alike():
    healthy = Watch()
    healthy.run(10)
    watch = struck("slow_receiver")
    loads = [watch.load((host, f"mlx5_{rail}/1")) for host in JOB for rail in range(8)]
    assert min(loads) > 0.95 * max(loads)
    assert max(loads) < 0.85 * healthy.load(NIC)
    assert max(watch.ports, key=watch.held) == LEAF_PORT


def test_an_idle_nic_stays_up_beside_working_siblings():
    watch = struck("idle_nic")
    assert (watch.ports[NIC].state, watch.load(NIC)) == ("up", 0)
    assert watch.load(SIBLING) > 0.2


def test_a_slow_host_is_a_row_and_a_slow_leaf_is_a_column():
    host = struck("slow_host", ("gpu-001",))
    assert all(host.rise(("gpu-001", f"mlx5_{n}/1"), "pfc_tx_seconds") > 2 for n in range(8))
    column = struck("slow_leaf", ("leaf-01",)).held_ports(0.2)
    assert column == {(f"gpu-00{n}", "mlx5_0/1") for n in range(1, 9)}


def test_crossed_cables_trade_peers():
    watch = struck("miscabled")
    one, other = watch.injected.culprits[:2]
    assert watch.ports[one].peer == watch.healthy[other].peer
    assert watch.ports[other].peer == watch.healthy[one].peer
    assert far_end(watch.ports[LEAF_PORT]) == other


def test_a_dead_switch_is_silent_and_its_standby_manager_takes_over():
    watch = struck("switch_down", ("spine-04",), IB, seconds=10)
    assert "spine-04" not in {reading.device for reading in watch.readings}
    assert len(watch.down_ports()) == 32
    [manager] = watch.readings[0].subnet.managers
    assert (manager.device, manager.state) == ("spine-03", "master")


def test_a_subnet_can_lose_both_managers():
    assert struck("subnet_manager_lost", (), IB).readings[0].subnet.managers == ()


def test_drift_changes_one_port_until_it_is_cleared():
    watch = struck("config_drift")
    assert [p for p in watch.ports if watch.ports[p].info != watch.healthy[p].info] == [NIC]
    watch.simulation.clear(watch.injected)
    watch.run(10)
    assert watch.ports[NIC].info == watch.healthy[NIC].info


@pytest.mark.parametrize(("name", "boots"), [("host_reboot", 2), ("counters_cleared", 1)])
def test_counters_start_again_and_only_a_reboot_changes_the_boot_id(name, boots):
    watch = Watch()
    ids = {watch.readings[0].boot_id}
    watch.inject(name, device="gpu-001")
    watch.run(240)
    assert watch.rise(NIC, "tx_bytes") < 0 <= watch.rise(LEAF_PORT, "rx_bytes")
    assert watch.ports[NIC].values["link_downs"] == 0
    assert len(ids | {watch.readings[0].boot_id}) == boots
    assert watch.simulation.active == []


def test_a_rebooting_host_is_silent_with_all_its_links_down():
    watch = struck("host_reboot", ("gpu-001",), seconds=10)
    assert NIC not in watch.ports
    assert {watch.before[place].peer.device for place in watch.down_ports()} == {"gpu-001"}
    assert len(watch.down_ports()) == 8


def test_an_incast_pauses_senders_while_the_receiver_runs_flat_out():
    watch = struck("checkpoint_incast")
    assert watch.load(NIC, "rx_bytes") > 0.9
    assert ("gpu-002", "mlx5_0/1") in watch.held_ports(0.25)
    assert LEAF_PORT not in watch.held_ports(0.05)


def test_only_the_end_that_was_shut_says_so():
    ports = struck("port_shut", LEAF_PORT).ports
    assert (ports[LEAF_PORT].state, ports[NIC].state) == ("admin_down", "down")


def test_a_swapped_part_keeps_its_new_serial():
    watch = struck("part_swap", seconds=100)
    assert watch.ports[NIC].state == "up"
    assert watch.ports[NIC].info["module_serial"] != watch.healthy[NIC].info["module_serial"]


def test_a_quiet_collector_leaves_its_links_at_work():
    watch = struck("collector_quiet", ("gpu-001",))
    assert NIC not in watch.ports
    assert watch.load(LEAF_PORT) > 0.2
