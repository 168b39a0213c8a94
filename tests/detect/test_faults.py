"""Every simulated fault gets its one alert, and every harmless event none."""

import pytest

from fabricmon.detect.registry import KINDS
from fabricmon.features.demo.simulator import FAULTS, Visibility
from tests.support.watch import Simulated

LAYERS = ("ethernet", "infiniband")
# A fault of both link layers is in the fast tests on the first only.
CASES = [
    pytest.param(name, layer, marks=[pytest.mark.slow] if position else [])
    for name, fault in FAULTS.items()
    for position, layer in enumerate([fault.link_layer] if fault.link_layer else LAYERS)
]
STORMS = [("pause_storm", "ethernet"), ("credit_stall", "infiniband")]
SHAKY = Visibility(clock_skew=3, poll_phase=0.9, loss=0.05)


@pytest.mark.parametrize(("name", "layer"), CASES)
def test_one_fault_one_alert(name, layer):
    watch = Simulated(layer, interval=15)
    watch.inject(name)
    watch.run(450).assert_right()


def test_the_simulator_can_show_every_kind():
    shown = {kind for fault in FAULTS.values() for kind in fault.kinds}
    # These are faults of the monitoring, not of the fabric. `collector_quiet` raises the first.
    assert KINDS.keys() - shown == {"monitoring_gap", "duplicate_name"}


@pytest.mark.parametrize(("name", "layer"), STORMS)
@pytest.mark.parametrize(
    ("view", "interval"),
    [
        (Visibility("hosts"), 10),
        (Visibility("switches"), 10),
        (SHAKY, 10),
        (Visibility(), 1),
        (Visibility(), 60),
    ],
    ids=["hosts only", "switches only", "bad clocks and lost readings", "1 s", "60 s"],
)
def test_a_storm_is_traced_to_its_nic(name, layer, view, interval):
    watch = Simulated(layer, view, interval)
    fault = watch.inject(name)
    watch.run(5 * interval + 10).assert_right()
    assert (watch.alert.culprit.device, watch.alert.culprit.port) == fault.culprits[0]


def test_a_storm_is_traced_from_frame_counts_alone():
    without = frozenset({"pfc_rx_seconds", "pfc_tx_seconds", "pfc_watchdog_events"})
    watch = Simulated(view=Visibility(without=without))
    watch.inject("pause_storm")
    watch.run(60).assert_right()
    assert "enough pause frames" in watch.alert.evidence[0].text


def test_a_storms_alert_lists_its_victims_and_the_path_to_its_source():
    watch = Simulated()
    fault = watch.inject("pause_storm")
    alert = watch.run(60).alert
    [path] = [item.path for item in alert.evidence if item.type == "path"]
    assert path[0] in alert.affected
    assert path[-1] == alert.culprit not in alert.affected
    assert len(alert.hosts) > 1
    assert fault.start - 15 <= alert.began_at <= fault.start + 5 < alert.opened_at
    assert {item.type for item in alert.evidence} >= {"measure", "end", "series"}
    assert all(item.details["module_serial"] for item in alert.evidence if item.type == "end")


@pytest.mark.parametrize("name", ["slow_receiver", "slow_host", "pcie_narrow"])
def test_infiniband_hosts_alone_can_tell_which_of_them_drags(name):
    watch = Simulated("infiniband", Visibility("hosts"))
    watch.inject(name)
    watch.run(400).assert_right()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slow_receiver", "idle_nic"])
def test_switches_alone_name_the_nic_that_lags(name):
    watch = Simulated(view=Visibility("switches"))
    watch.inject(name)
    watch.run(400).assert_right()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pcie_narrow", "slow_host"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_faults_last_readings_raise_nothing_new_and_blame_nobody_else(name, seed):
    watch = Simulated(view=Visibility(clock_skew=3, poll_phase=0.9, loss=0.1), seed=seed)
    watch.inject(name, duration=400)
    watch.run(520).assert_right()


def test_hosts_that_know_no_neighbour_tell_of_a_dead_switch_once():
    watch = Simulated("infiniband", Visibility("hosts"))
    watch.inject("switch_down", "leaf-02")
    assert "4 host links dropped together" in watch.run(150).alert.summary


def test_a_source_behind_unwatched_switches_keeps_one_name():
    watch = Simulated(view=Visibility("hosts"))
    watch.inject("pfc_deadlock")
    assert [change.event for change in watch.run(400).alert.timeline] == ["opened"]


@pytest.mark.slow
@pytest.mark.parametrize("layer", LAYERS)
def test_unrelated_faults_at_the_same_time_stay_separate(layer):
    watch = Simulated(layer, hosts=16, hosts_per_leaf=8)
    storm = "pause_storm" if layer == "ethernet" else "credit_stall"
    watch.inject(storm, "gpu-001", "mlx5_0/1")
    watch.inject("link_flap", "gpu-002", "mlx5_0/1")
    watch.inject("link_down", "gpu-010", "mlx5_1/1")
    watch.inject("dirty_connector", "gpu-003", "mlx5_2/1")
    watch.inject("switch_down", "leaf-08")
    watch.run(300).assert_right()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("dirty_connector", "Clean and reseat the connector at {near}"),
        ("bent_fibre", "Replace the fibre"),
        ("ageing_laser", "Replace the module at {near}"),
        ("hot_module", "Check the airflow and fans around {near}"),
    ],
)
def test_light_at_both_ends_says_what_to_do_and_where(name, advice):
    watch = Simulated()
    watch.inject(name, "gpu-002", "mlx5_1/1")
    assert watch.run(240).alert.action.startswith(advice.format(near="gpu-002 mlx5_1/1"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pause_storm", "link_down", "link_narrow", "switch_down"])
def test_an_alert_resolves_once_its_fault_is_gone(name):
    watch = Simulated()
    watch.inject(name, duration=150)
    watch.run(450).assert_right()
    assert watch.alert.state == "resolved"


@pytest.mark.slow
def test_a_link_that_flaps_for_an_hour_is_one_alert_that_never_eases():
    watch = Simulated(hosts=4)
    watch.inject("link_flap")
    watch.run(3600).assert_right()
    assert [change.event for change in watch.alert.timeline] == ["opened", "escalated"]
