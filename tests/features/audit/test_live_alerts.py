"""The alerts that a plan and intended settings raise, through the engine of a replay."""

import pytest

from fabricmon.daemon.config import Config
from fabricmon.daemon.replay import make_engine, play
from tests.features.audit.rig import cross, plan_of, record, set_info, unplug

NIC_0, NIC_1 = ("gpu-002", "mlx5_0/1"), ("gpu-002", "mlx5_1/1")
STEPS = 7


def alerts(readings, folder=None, plan=None, locations=None, **config):
    for key, text in (("plan", plan), ("locations", locations)):
        if text:
            (folder / key).write_text(text)
            config["topology"] = config.get("topology", {}) | {key: folder / key}
    engine = make_engine(Config.model_validate(config))
    found = {u.alert.id: u.alert for updates in play(engine, readings, print) for u in updates}
    assert not engine.rule_failures
    return list(found.values())


def later(readings, seconds=100):
    return [reading for reading in readings if reading.time > readings[0].time + seconds]


@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
@pytest.mark.parametrize("devices", ["both", "hosts", "switches"])
def test_a_fabric_as_planned_is_silent(tmp_path, link_layer, devices):
    shape = {"storage": True, "nic_names": "mixed"}
    plan = plan_of(record(link_layer, **shape))
    assert alerts(record(link_layer, STEPS, devices=devices, **shape), tmp_path, plan) == []


@pytest.mark.parametrize("other", [NIC_1, ("gpu-003", "mlx5_0/1")], ids=["rails", "one leaf"])
def test_a_crossed_pair_is_one_alert_with_the_rail_rule_and_without(tmp_path, other):
    readings = record(steps=STEPS)
    cross(readings, NIC_0, other)
    [alert] = alerts(readings, tmp_path, plan_of(record()))
    assert (alert.kind, alert.severity, alert.culprit.device) == ("miscabled", "warning", "gpu-002")
    assert "are crossed" in alert.summary
    assert any("but the plan says leaf-01 swp2" in item.text for item in alert.evidence)


def test_a_cable_moved_to_a_spare_port_is_no_lost_link_as_well(tmp_path):
    readings = record(steps=STEPS + 2)
    for reading in later(readings):
        by_name = {port.name: port for port in reading.ports}
        if reading.device == "leaf-01":
            old, new = by_name["swp2"], by_name["swp9"]
            new.state, new.peer, new.speed_bps, new.width = "up", old.peer, old.speed_bps, old.width
            old.state, old.peer = "down", None
        elif reading.device == "gpu-002":
            peer = by_name["mlx5_0/1"].peer
            peer.port, peer.mac = "swp9", None
    assert [alert.kind for alert in alerts(readings, tmp_path, plan_of(record()))] == ["miscabled"]


def test_a_planned_link_that_never_came_up_is_link_down_with_its_places(tmp_path):
    readings = record(steps=STEPS)
    unplug(readings, *NIC_0)
    assert alerts(readings) == []
    places = "device,port,rack,unit,panel,cable\ngpu-002,,R7,12\ngpu-002,mlx5_0,,,OSFP1,C-104\n"
    [alert] = alerts(readings, tmp_path, plan_of(record()), places + "leaf-01,2,R1,40,1/2,C-104\n")
    assert alert.kind == "link_down"
    assert "gpu-002 mlx5_0/1 (rack R7, unit 12, front panel OSFP1, cable C-104)" in alert.action
    assert "leaf-01 swp2 (rack R1, unit 40, front panel 1/2, cable C-104)" in alert.action


def test_a_link_below_its_planned_speed(tmp_path):
    plan = (
        plan_of(record())
        .replace("port_b", "port_b,speed")
        .replace("gpu-002,mlx5_0/1", "gpu-002,mlx5_0,800G")
    )
    [alert] = alerts(record(steps=STEPS), tmp_path, plan)
    assert (alert.kind, "slower than planned" in alert.summary) == ("link_degraded", True)


def test_a_plan_that_is_wrong_throughout_is_one_alert(tmp_path):
    plan = plan_of(record()).replace("gpu-", "node-")
    [alert] = alerts(record(steps=STEPS), tmp_path, plan)
    assert alert.summary.startswith("32 cables differ from the plan")


def test_unplanned_links_are_one_note(tmp_path):
    plan = "".join(row for row in plan_of(record()).splitlines(True) if "gpu-008" not in row)
    [alert] = alerts(record(steps=STEPS), tmp_path, plan)
    assert (alert.severity, alert.summary[:22]) == ("info", "The plan lacks 4 links")


@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
def test_one_drift_is_one_alert(link_layer):
    [alert] = alerts(record(link_layer, STEPS, ("config_drift", *NIC_0)))
    assert (alert.kind, alert.culprit.device, alert.culprit.port) == ("config_drift", *NIC_0)


def test_a_host_that_lost_all_its_settings_is_one_alert_until_they_are_back():
    readings = record(steps=STEPS + 3)
    early = [reading for reading in readings if reading.time < readings[0].time + 330]
    set_info(early, "gpu-002", trust="pcp", pfc_priorities="none", mtu="1500")
    [alert] = alerts(readings)
    assert (alert.culprit.device, alert.culprit.port, alert.state) == ("gpu-002", None, "resolved")


def test_a_whole_fabric_off_its_intent_is_one_alert():
    intent = {"lossless_config": {"pfc_priorities": [4], "trust": "pcp"}}
    [alert] = alerts(record(steps=STEPS), audit=intent)
    assert (alert.kind, alert.summary[:9]) == ("config_drift", "128 ports")


def test_settings_applied_late_in_a_boot_are_no_drift():
    readings = record(steps=14, fault=("host_reboot", "gpu-002"))
    set_info(later(readings), "gpu-002", trust="pcp")
    assert "config_drift" not in [alert.kind for alert in alerts(readings)]


def test_a_fabric_that_is_merely_mixed_is_silent():
    readings = record(steps=STEPS)
    for host in (1, 2, 3):
        set_info(readings, f"gpu-00{host}", dcqcn="rpg_ai_rate=50")  # no 80% majority
    set_info(readings, "gpu-004", model="NEWER-NIC", dcqcn="rpg_ai_rate=7", firmware="32.1")
    set_info(readings, "gpu-005", firmware="28.40.1000")  # a rolling upgrade
    assert alerts(readings) == []


def test_a_majority_of_the_few_that_have_told_is_none():
    readings = record(steps=STEPS)
    for host in range(3, 9):
        set_info(readings, f"gpu-00{host}", dcqcn=None)
    set_info(readings, *NIC_0, dcqcn="rpg_ai_rate=50")
    assert alerts(readings) == []


@pytest.mark.slow
def test_many_cables_that_move_later_do_not_join_the_alert_of_a_crossed_pair(tmp_path):
    readings = record(steps=20)
    cross(readings, ("gpu-001", "mlx5_0/1"), ("gpu-002", "mlx5_0/1"))
    for rail in ("mlx5_1/1", "mlx5_2/1", "mlx5_3/1"):
        cross(later(readings, 800), ("gpu-005", rail), ("gpu-006", rail))
    rules = {"off_plan": {"most_alerts": 1}}
    first, second = alerts(readings, tmp_path, plan_of(record()), rules=rules)
    assert (first.hosts, second.hosts) == (["gpu-001", "gpu-002"], ["gpu-005", "gpu-006"])
