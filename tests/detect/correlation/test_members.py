"""Each port of a fault has one role, and everything that shows blame agrees on it."""

import pytest

from fabricmon.cli.alert_table import print_alert
from fabricmon.detect.correlation import members
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from tests.support.daemon import Rig
from tests.support.watch import Simulated, Watch, port, reading


def places(alert, role):
    return {(each.device, each.port) for each in alert.with_role(role)}


def hosts(alert, role):
    return {each.device for each in alert.with_role(role)}.intersection(alert.hosts)


async def strike(rig, *fault):
    simulation = Simulation([Pod("pod", hosts=8, rails=2, hosts_per_leaf=4)])
    await rig.play(simulation, 30)
    jobs = [{"id": name, "gpus": 8, "hosts": [name]} for name in ("gpu-002", "gpu-008")]
    await rig.http.post("/api/v1/jobs", json={"jobs": jobs})
    simulation.inject(fault[0], "pod", *fault[1:], 600)
    await rig.play(simulation, 90)
    (alert,) = await rig.alerts()
    return alert


@pytest.mark.slow
async def test_a_dead_twin_port_module_is_named_and_both_hosts_are_causes_everywhere(tmp_path):
    async with Rig(tmp_path, impact={"drain": {"max_share": 1}}) as rig:
        alert = await strike(rig, "twin_module_failure", "leaf-01", "swp1")
        cage = await rig.get("/api/v1/port", fabric="pod", device="leaf-01", port="swp2")
        serial = cage["near_end"]["info"]["module_serial"]
        assert all(name in alert["summary"] for name in (serial, "leaf-01", "gpu-001", "gpu-002"))
        assert serial in alert["action"] and alert["culprit"]["device"] == "leaf-01"
        assert (len(alert["members"]), alert["affected"]) == (4, [])
        metrics = (await rig.http.get("/metrics")).text.splitlines()
        assert not [line for line in metrics if line.startswith("fabricmon_alert_victim{")]
        causes = "".join(line for line in metrics if line.startswith("fabricmon_alert_cause{"))
        for host in ("gpu-001", "gpu-002"):
            assert {"device": host, "port": "mlx5_0/1", "role": "cause"} in alert["members"]
            verdict = await rig.get(f"/api/v1/hosts/{host}/verdict")
            assert (verdict["drain"], len(verdict["causes"]), verdict["suffers"]) == (True, 1, [])
            device = await rig.get("/api/v1/device", fabric="pod", device=host)
            assert [link["alert"]["role"] for link in device["links"] if link["alert"]] == [
                "culprit"
            ]
            assert f'device="{host}"' in causes
        for member in alert["members"]:  # as the page of a port asks
            [brief] = await rig.alerts(device=member["device"], brief=True)
            assert member in brief["members"]


async def test_hosts_under_a_dead_uplink_are_exposed_and_never_drained(tmp_path, capsys):
    async with Rig(tmp_path, impact={"drain": {"max_share": 1, "severity": "warning"}}) as rig:
        alert = await strike(rig, "link_down", "leaf-01", "swp5")
        assert alert["far_end"]["device"].startswith("spine")
        exposed = [each["device"] for each in alert["members"] if each["role"] == "exposed"]
        assert exposed == alert["hosts"] == ["gpu-001", "gpu-002", "gpu-003", "gpu-004"]
        assert [job["id"] for job in alert["impact"]["jobs"]] == ["gpu-002"]
        verdict = await rig.get("/api/v1/hosts/gpu-002/verdict")
        assert (verdict["status"], verdict["drain"], verdict["causes"]) == ("warning", False, [])
        assert [each["role"] for each in verdict["suffers"]] == ["exposed"]
        assert (await rig.get("/api/v1/hosts/gpu-008/verdict"))["status"] == "ok"
        assert (await rig.get("/api/v1/drain"))["hosts"] == []
        shown = await rig.get("/api/v1/map", fabric="pod")
    links = [(host["name"], link) for host in shown["hosts"] for link in host["links"]]
    roles = {name: link["alert"]["role"] for name, link in links if link["alert"]}
    assert roles == dict.fromkeys(exposed, "exposed")
    print_alert(alert)
    sections = [text.splitlines() for text in capsys.readouterr().out.split("\n\n")]
    listed = {title: [line.split()[0] for line in lines] for title, *lines in sections}
    assert listed["At fault"] == ["leaf-01", alert["far_end"]["device"]]
    assert (listed["Exposed"], "Affected" in listed) == (exposed, False)


def three_tiers(time, trunk, **fault):
    """Two pods of one host, leaf and spine, under a core. One trunk has the `fault`."""
    cables = [("h1", "leaf1"), ("leaf1", "spine1"), ("spine1", "core")]
    cables += [("h2", "leaf2"), ("leaf2", "spine2"), ("spine2", "core")]
    ports = {}
    for cable in cables:
        for near, far in (cable, cable[::-1]):
            own = port(far, peer=(far, near), **(fault if cable == trunk else {}))
            ports.setdefault(near, [port("spare")]).append(own)
    return [reading(time, *own, device=name) for name, own in ports.items()]


@pytest.mark.parametrize("trunk", [("leaf1", "spine1"), ("spine1", "core")])
def test_a_dead_trunk_exposes_only_the_hosts_below_it(trunk):
    watch = Watch()
    for time in range(0, 200, 10):
        watch.feed(*three_tiers(time, trunk, state="up" if time < 50 else "down"))
    assert places(watch.alert, "exposed") == {("h1", "leaf1")}


def test_exposure_ends_when_a_flapping_uplink_is_no_longer_critical():
    watch = Watch(rules={"link_flap": {"critical_hold": 100}})
    for time in range(0, 500, 10):
        watch.feed(*three_tiers(time, ("leaf1", "spine1"), link_downs=min(time // 20, 4)))
        if time == 100:
            assert hosts(watch.alert, "exposed") == {"h1"}
    alert = watch.alert
    assert (alert.current_severity, hosts(alert, "exposed")) == ("warning", set())
    assert alert.hosts == ["h1"]


def test_a_dead_spine_exposes_the_hosts_of_its_leaves():
    watch = Simulated()
    watch.inject("switch_down", "spine-01")
    alert = watch.run(100).alert
    assert places(alert, "cause") == {("spine-01", None)}
    assert len(hosts(alert, "exposed")) == 8


def test_a_big_fault_lists_a_bounded_number_of_ports_and_every_host(monkeypatch):
    def storm():
        watch = Simulated()
        watch.inject("pause_storm", "gpu-003", "mlx5_2/1")
        return watch.run(40).alert

    whole = storm()
    monkeypatch.setattr(members, "MAX_PORTS", 2)
    cut = storm()
    assert len([each for each in cut.with_role("victim") if each.port]) == 2
    assert places(cut, "cause") == places(whole, "cause") == {("gpu-003", "mlx5_2/1")}
    assert hosts(cut, "victim") == hosts(whole, "victim") and len(hosts(whole, "victim")) > 2
    assert cut.affected_count == whole.affected_count


def test_hosts_behind_a_switch_that_nobody_sees_are_victims_and_nobody_is_the_cause():
    watch = Simulated("infiniband", Visibility("hosts"))
    watch.inject("switch_down", "leaf-02")
    alert = watch.run(100).alert
    assert (places(alert, "cause"), len(hosts(alert, "victim"))) == (set(), 4)


def split_cable(down_until, until):
    """A leaf whose ports 1 to 4 are one split cable. From 50 s it is dead, and gives no serial."""
    watch = Watch()
    for time in range(0, until, 10):
        legs = [
            port(host[1], "down", (host, "p"))
            if 50 <= time < end
            else port(host[1], "up", (host, "p"), info=SERIAL)
            for host, end in down_until.items()
        ]
        own = [reading(time, port(state=p.state), port("b"), device=p.peer.device) for p in legs]
        watch.feed(reading(time, *legs, *(port(f"up{n}") for n in range(9)), device="leaf"), *own)
    return watch.alert


SERIAL = {"module_serial": "MT42"}


def test_a_split_cable_counts_for_each_host_until_its_leg_is_mended():
    down_until = {"h1": 200, "h2": 900, "h3": 900, "h4": 900}
    alert = split_cable(down_until, 190)
    assert alert.summary.startswith("Module MT42 in leaf is the likely cause: its 4 links")
    assert hosts(alert, "cause") == {*down_until}
    alert = split_cable(down_until, 300)
    assert hosts(alert, "cause") == {"h2", "h3", "h4"}
    assert [each.device for each in alert.members if each.cleared] == ["h1", "leaf"]
