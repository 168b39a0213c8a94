"""The subnet manager's alerts."""

import pytest

from fabricmon.model.reading import Subnet, SubnetManager
from tests.support.watch import Watch, port, reading


def watched(master_at, state_at=lambda time: "up"):
    watch = Watch()
    for time in range(0, 400, 10):
        name = master_at(time)
        managers = (SubnetManager(guid=name, device=name, state="master"),) if name else ()
        ports = [port(), port("a", state_at(time)), port("b", state_at(time))]
        watch.feed(reading(time, *ports, subnet=Subnet(name="fe80", managers=managers)))
    return watch


def test_a_failover_is_one_warning_that_names_the_old_master():
    alert = watched(lambda time: "sm1" if time < 100 else None if time < 120 else "sm2").alert
    assert (alert.kind, alert.severity, alert.culprit.device) == (
        "subnet_manager",
        "warning",
        "sm1",
    )


def test_a_slow_failover_pages_once_and_then_eases():
    alert = watched(lambda time: "sm1" if time < 100 else None if time < 200 else "sm2").alert
    assert (alert.severity, alert.current_severity) == ("critical", "warning")


def test_ports_in_init_go_under_the_missing_manager():
    watch = watched(lambda t: "sm1" if t < 50 else None, lambda t: "up" if t < 100 else "init")
    assert (watch.alert.kind, watch.alert.affected_count) == ("subnet_manager", 2)


def test_ports_stuck_in_init_under_a_live_manager_are_one_alert():
    watch = watched(lambda time: "sm1", lambda time: "up" if time < 100 else "init")
    assert watch.alert.kind == "port_init"


def test_a_switch_that_stops_answering_is_down_once_its_links_fall_back_to_init():
    watch = Watch()
    for time in range(0, 300, 10):
        state = "up" if time < 110 else "init"
        for n in "12":
            link = port("1", state, peer=("leaf", n))
            watch.feed(reading(time, link, port("2"), device=f"spine{n}"))
        if time < 100:
            watch.feed(reading(time, *map(port, "1234"), device="leaf"))
    assert (watch.alert.kind, watch.alert.culprit.device) == ("device_down", "leaf")


@pytest.mark.parametrize("takeover", [0, 50])
def test_a_manager_that_moves_with_its_switchs_outage_is_part_of_that_alert(takeover):
    watch = Watch()
    for time in range(0, 800, 10):
        off = 100 <= time < 300
        states = {"spine1": "master", "spine2": "standby"}
        if 100 <= time < 400:
            states = {"spine2": "master" if time >= 100 + takeover else "standby"}
        managers = tuple(SubnetManager(guid=n, device=n, state=s) for n, s in states.items())
        links = [port(n, "down" if off else "up", ("spine1", n)) for n in "123"]
        subnet = Subnet(name="fe80", managers=managers)
        watch.feed(
            reading(time, *links, port("4", peer=("spine2", "1")), device="leaf", subnet=subnet)
        )
    (alert,) = watch.alerts
    assert (alert.kind, alert.culprit.device) == ("device_down", "spine1")
    assert any("manager has moved to spine2" in item.text for item in alert.evidence)
