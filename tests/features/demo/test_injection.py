from dataclasses import replace

import pytest

from fabricmon.features.demo.simulator import FAULTS, Pod, Simulation
from fabricmon.model.signals import SIGNALS
from tests.features.demo.watch import IB, LEAN, ROCE, Watch, number

SMALL = Pod("small", hosts=6, rails=2, hosts_per_leaf=4, spines=2, job_hosts=3, storage=True)
NIC = {"device": "gpu-001", "port": "mlx5_0/1"}


def test_every_alert_kind_has_a_fault():
    assert {kind for fault in FAULTS.values() for kind in fault.kinds} >= {
        "link_flap", "link_down", "link_degraded", "link_errors", "optic_degraded", "pause_storm",
        "pfc_deadlock", "credit_stall", "congestion", "rail_asymmetry", "miscabled", "device_down",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("name", "link_layer"),
    [
        (name, layer)
        for name, fault in FAULTS.items()
        for layer in ("ethernet", "infiniband")
        if fault.link_layer in (None, layer)
    ],
)
def test_a_fault_names_real_culprits_and_leaves_nothing_behind(name, link_layer):
    watch = Watch(replace(SMALL, link_layer=link_layer))
    healthy = watch.ports
    injected = watch.inject(name)
    assert injected.start == watch.simulation.time
    assert injected.culprits
    assert set(injected.culprits) <= healthy.keys() | {(device, None) for device, _ in healthy}
    for seconds in (1, 7, 200):
        watch.run(seconds)
    watch.simulation.clear(injected)
    watch.run(10)
    watch.run(10)
    assert not watch.held_ports(0.03)
    for place, port in watch.ports.items():
        was = healthy[place]
        assert (port.state, port.speed_bps, port.peer) == (was.state, was.speed_bps, was.peer)
        errors = [signal for signal in port.values if SIGNALS[signal].topic == "error"]
        assert not any(watch.rise(place, signal) for signal in errors)


@pytest.mark.parametrize("pod", [SMALL, Pod("flat", hosts=5, rail_optimised=False, spines=1)])
def test_counters_never_fall_under_many_faults_at_once(pod):
    watch = Watch(pod, seed=3)
    for name in ("pause_storm", "link_flap", "link_errors", "link_narrow", "congestion"):
        watch.inject(name, duration=45)
    for _ in range(8):
        watch.run(8)
        for place, port in watch.ports.items():
            counters = [signal for signal in port.values if SIGNALS[signal].kind == "counter"]
            assert all(watch.rise(place, signal) >= 0 for signal in counters)
            assert watch.load(place) + watch.held(place) < 1.01


def test_a_duration_may_end_inside_a_step():
    watch = Watch()
    injected = watch.inject("pause_storm", **NIC, duration=4)
    assert watch.simulation.active == [injected]
    watch.run(10)
    assert watch.held(("leaf-01", "swp1")) == pytest.approx(0.4, abs=0.02)
    assert watch.simulation.active == []


def test_flaps_count_the_same_however_time_is_cut():
    totals = set()
    for steps in (1, 7, 60):
        watch = Watch(SMALL, view=LEAN)
        watch.inject("link_flap", **NIC)
        for _ in range(steps):
            watch.run(600 / steps)
        totals.add(number(watch.ports["gpu-001", "mlx5_0/1"], "link_downs"))
    assert len(totals) == 1


def test_random_targets_never_share_a_link_and_then_run_out():
    simulation = Simulation([SMALL], view=LEAN)
    culprits = [simulation.inject("slow_receiver").culprits[0] for _ in range(12)]
    assert len(set(culprits)) == 12
    with pytest.raises(ValueError, match="each target in small already has a fault"):
        simulation.inject("slow_receiver")


def test_a_fault_finds_the_fabric_that_it_fits():
    simulation = Simulation([ROCE, IB], view=LEAN)
    assert {simulation.inject("credit_stall").fabric for _ in range(5)} == {"ib"}
    assert simulation.inject("link_down", device="leaf-01", port="swp1").fabric == "roce"


def test_the_subnet_manager_can_be_lost_beside_a_fault_on_its_switch():
    simulation = Simulation([IB], view=LEAN)
    simulation.inject("link_down", device="spine-04")
    assert simulation.inject("subnet_manager_lost").culprits[0] == ("spine-04", None)
    with pytest.raises(ValueError, match="already has a fault"):
        simulation.inject("subnet_manager_lost")


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("gremlins", {}, "no fault is called 'gremlins'; choose from link_flap"),
        ("link_flap", {"fabric": "x"}, "no fabric is called 'x'; choose from roce"),
        ("link_flap", {"device": "x"}, "no device is called 'x' in any fabric"),
        ("link_flap", {"port": "swp1"}, "needs its device"),
        ("link_flap", {"device": "leaf-01", "port": "x"}, "leaf-01 has no port 'x'"),
        ("link_flap", {"device": "leaf-01", "port": "swp17"}, "needs a cabled port"),
        ("link_flap", {"device": "leaf-01", "port": "swp1"}, "already has a fault"),
        ("link_flap", {"duration": -1}, "duration must be at least"),
        ("link_flap", {"duration": float("nan")}, "duration must be at least"),
        ("pause_storm", {"device": "leaf-02"}, "needs a host's NIC"),
        ("switch_down", {"device": "leaf-02", "port": "swp1"}, "needs a whole switch"),
        ("switch_down", {"device": "leaf-01"}, "shares a link"),
        ("credit_stall", {}, "only on infiniband"),
        ("bent_fibre", {}, "only in rich readings"),
    ],
)
def test_a_bad_target_is_refused_and_changes_nothing(name, target, message):
    simulation = Simulation([ROCE], view=LEAN)
    first = simulation.inject("link_down", **NIC)
    with pytest.raises(ValueError, match=message):
        simulation.inject(name, **target)
    assert simulation.active == [first]


@pytest.mark.parametrize("name", ["miscabled", "pfc_deadlock"])
def test_a_fault_that_the_topology_rules_out_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} needs"):
        Simulation([Pod("flat", rail_optimised=False, spines=1)]).inject(name)
