from collections import defaultdict
from dataclasses import replace

import msgspec
import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.model.info import DEVICE_INFO, PORT_INFO
from fabricmon.model.reading import Reading
from fabricmon.model.signals import INDEX_RANGES, SIGNALS
from tests.features.demo.watch import IB, LEAN, ROCE, Watch, by_port, far_end, number

both_pods = pytest.mark.parametrize("pod", [ROCE, IB], ids=["roce", "ib"])


def played(seed):
    simulation = Simulation([ROCE, IB], seed=seed, view=LEAN)
    simulation.inject("link_flap")
    return [simulation.step() for _ in range(3)]


def test_a_seed_decides_everything():
    assert played(1) == played(1)
    assert played(1) != played(2)


def test_time_moves_only_by_steps():
    simulation = Simulation([ROCE], interval=5, start=1000)
    assert {(r.time, r.interval, r.source) for r in simulation.step()} == {(1005, 5, "simulation")}
    simulation.step(60)
    assert simulation.time == 1065


@both_pods
def test_readings_pass_as_a_recording_and_keep_to_the_catalogue(pod):
    readings = Simulation([pod]).step()
    assert msgspec.json.decode(msgspec.json.encode(readings), type=list[Reading]) == readings
    assert all(reading.info.keys() <= DEVICE_INFO.keys() for reading in readings)
    for port in by_port(readings).values():
        assert port.info.keys() <= PORT_INFO.keys()
        for name, value in port.values.items():
            index = SIGNALS[name].index
            assert isinstance(value, dict) == (index is not None)
            assert index is None or all(int(key) in INDEX_RANGES[index] for key in value)


def test_both_ends_of_a_link_agree_even_in_a_storm():
    watch = Watch()
    watch.inject("pause_storm")
    watch.run(30)
    cabled = [port for port in watch.ports.values() if port.peer]
    assert len(cabled) == 16 * 8 * 4
    for port in cabled:
        other = watch.ports[far_end(port)]
        assert watch.ports[far_end(other)] is port
        for signal in ("{}_bytes", "{}_packets", "pfc_{}_frames", "pfc_{}_seconds"):
            assert port.values[signal.format("tx")] == other.values[signal.format("rx")]


@both_pods
def test_over_hours_jobs_come_and_go_and_nothing_goes_wrong(pod):
    watch = Watch(replace(pod, hosts=8, rails=4, hosts_per_leaf=4), view=LEAN)
    busy_rails = set()
    for _ in range(300):
        watch.run(240)
        for place, port in watch.ports.items():
            assert watch.held(place) < 0.03
            assert 0 <= watch.load(place) < 1
            errors = [name for name in port.values if SIGNALS[name].topic == "error"]
            assert not any(watch.rise(place, name) for name in errors)
        for host in ("gpu-001", "gpu-003"):
            busy_rails.add(sum(watch.load((host, f"mlx5_{n}/1")) > 0.1 for n in range(4)))
    assert busy_rails == {0, 2, 4}


def test_the_background_is_not_spotless():
    watch = Watch()
    watch.run(60)
    uplinks = [watch.load(("leaf-01", f"swp{n}")) for n in range(9, 17)]
    assert 1.1 < max(uplinks) / min(uplinks) < 3
    for signal in ("pfc_rx_frames", "cnp_sent", "cnp_handled", "ecn_marked_rx_packets"):
        assert watch.rise(("gpu-001", "mlx5_0/1"), signal) > 0
    assert sum(watch.rise(place, "fec_bit_errors") > 0 for place in watch.ports) > 500
    assert sum(port.values["crc_errors"] > 0 for port in watch.ports.values()) > 10


def test_a_switch_sends_about_what_it_receives():
    watch = Watch()
    watch.run(60)
    for switch in (reading for reading in watch.readings if reading.kind == "switch"):
        places = [(switch.device, port.name) for port in switch.ports]
        received = sum(watch.load(place, "rx_bytes") for place in places)
        assert 0 < sum(map(watch.load, places)) == pytest.approx(received, rel=0.05)


def test_spare_ports_are_down_and_empty():
    spare = Watch().ports["leaf-01", "swp17"]
    assert (spare.state, spare.peer, spare.speed_bps) == ("down", None, None)
    assert {number(spare, signal) for signal in spare.values} == {0}


@both_pods
def test_healthy_light_is_well_inside_the_module_limits(pod):
    for port in (port for port in Watch(pod).ports.values() if port.state == "up"):
        light = port.values["optic_rx_dbm"].values()
        assert min(light) > port.values["optic_rx_low_warning_dbm"] + 3
        assert max(light) - min(light) < 1.5


def test_infiniband_has_guids_and_managers_and_only_switches_know_their_peers():
    watch = Watch(IB)
    nic, leaf_port = watch.ports["gpu-001", "mlx5_0/1"], watch.ports["leaf-01", "1"]
    assert nic.peer is None
    assert leaf_port.peer.guid == nic.guid != watch.ports["gpu-001", "mlx5_1/1"].guid
    assert leaf_port.guid == watch.ports["leaf-01", "2"].guid
    [subnet] = [reading.subnet for reading in watch.readings if reading.subnet]
    assert [manager.state for manager in subnet.managers] == ["master", "standby"]


@pytest.mark.parametrize(("optimised", "nics_per_leaf"), [(True, 1), (False, 8)])
def test_rails_and_storage_go_to_their_leaves(optimised, nics_per_leaf):
    under = defaultdict(set)
    for reading in Simulation([Pod("p", rail_optimised=optimised, storage=True)]).step():
        for port in reading.ports if reading.kind == "host" else ():
            under[port.peer.device].add(port.name)
    compute = [names for names in under.values() if names != {"mlx5_8/1"}]
    assert len(under) - len(compute) == 2
    assert {len(names) for names in compute} == {nics_per_leaf}


def test_naming_styles():
    pod = Pod(
        "p", storage=True, nic_names="mixed", host_names="n{}", switch_port_names="Ethernet1/{}",
        foreign_peer_names=True,
    )  # fmt: skip
    ports = Watch(pod).ports
    assert {("n1", "mlx5_4/1"), ("n2", "mlx5_9/1"), ("n3", "rocep24s0/1")} <= ports.keys()
    assert sum(device == "n2" for device, _ in ports) == 9
    nic, peer = ports["n1", "mlx5_0/1"], ports["leaf-01", "Ethernet1/1"].peer
    assert (peer.device, (peer.port,), peer.mac) == ("n1.cluster.example", nic.aliases, nic.mac)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Simulation([Pod("p", leaf_names="s{}", spine_names="s{}")]), "share a name"),
        (lambda: Simulation([ROCE, ROCE]), "its own fabric name"),
        (lambda: Simulation([ROCE]).step(0), "a step must be at least"),
    ],
)
def test_a_bad_spec_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()
