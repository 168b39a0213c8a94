"""Interfaces and RDMA devices that Kubernetes moves into a pod."""

import shutil

import pytest

from tests.support.sysfs import FakeSysfs, link, write_files
from tests.support.watch import Watch, port, reading


@pytest.fixture
def host(tmp_path):
    made = FakeSysfs(tmp_path / "sys", rails=0)
    for n in range(2):
        function = made.add_device(f"mlx5_{n}", "Ethernet", netdev=f"rail{n}")
        write_files(made.port(f"mlx5_{n}"), {"gid_attrs/ndevs/0": f"rail{n}"})
        verbs = made.root / f"class/infiniband_verbs/uverbs{n}"
        write_files(verbs, {"ibdev": f"mlx5_{n}"})
        link(verbs / "device", function)
    made.add_netdev("eth1", made.add_pci("pci0000:80/0000:81:00.0", {"class": 2}))
    write_files(made.root, {"module/ib_core/parameters/netns_mode": "N"})
    return made


def move_netdev(host, n, name="net1"):
    host.remove_netdev(f"rail{n}")
    write_files(host.port(f"mlx5_{n}"), {"gid_attrs/ndevs/0": name})


def move_device(host, n):
    """Hide the device as the kernel does. Its function keeps an empty `infiniband`."""
    host.remove_netdev(f"rail{n}")
    host.device(f"mlx5_{n}").rename(host.root / f"pod{n}")
    (host.root / f"class/infiniband/mlx5_{n}").rename(host.root / f"link{n}")


async def run(rig, hub, seconds, *with_ethtool):
    for _ in range(seconds // 10):
        await rig.ports()
        seen = reading(0, *map(port, with_ethtool), device="gpu-003", source="ethtool")
        seen.time, seen.interval = rig.now, 10
        for each in rig.last.readings:
            each.fabric = seen.fabric
        hub.feed(*rig.last.readings, *([seen] if with_ethtool else []))


@pytest.mark.parametrize("name", ["net1", "eth1"], ids=["unknown here", "also a name here"])
async def test_a_pods_name_for_an_interface_is_not_used_and_the_loss_is_told(host, watch, name):
    rig = watch(host.root)
    await rig.ports()
    await rig.ports()
    move_netdev(host, 0, name)
    moved = (await rig.ports())["mlx5_0/1"]
    assert (moved.state, moved.aliases, moved.info.get("netdev")) == ("up", (), None)
    [note] = rig.last.notes
    assert note.level == "warning" and "mlx5_0/1: its network interface is in" in note.message


async def test_an_interface_that_comes_back_shut_is_not_a_lost_link(host, watch):
    move_netdev(host, 0)
    rig = watch(host.root)
    await rig.ports()
    await rig.ports()
    host.add_netdev("rail0", (host.device("mlx5_0") / "device").resolve(), flags="0x1002")
    host.set_state("mlx5_0", "disabled")
    assert (await rig.ports())["mlx5_0/1"].state == "admin_down"


@pytest.mark.parametrize("move", [move_netdev, move_device])
async def test_a_pod_that_takes_every_nic_raises_no_alert(host, watch, move):
    rig, hub = watch(host.root), Watch()
    await run(rig, hub, 60, "mlx5_0/1", "mlx5_1/1")
    move(host, 0)
    move(host, 1)
    await run(rig, hub, 200)
    assert (hub.alerts, all(rig.last.targets.values()), len(rig.last.notes)) == ([], True, 2)
    row = hub.port("gpu-003", "mlx5_0/1").row
    assert (hub.fabric.table.fresh_until[row] > rig.now) == (move is move_netdev)
    hub.feed(at=1000)  # but the agent's own silence is still a gap
    assert {alert.kind for alert in hub.alerts} == {"monitoring_gap"}


async def test_an_agent_that_starts_later_lists_the_device_as_unwatched(host, watch):
    move_device(host, 1)
    rig, hub = watch(host.root), Watch()
    await run(rig, hub, 20)
    nic = hub.port("gpu-003", "mlx5_1/1")
    assert nic.info == {"other_namespace": "device"}
    assert hub.fabric.table.fresh_until[nic.row] < rig.now
    (host.root / "link1").rename(host.root / "class/infiniband/mlx5_1")
    (host.root / "pod1").rename(host.device("mlx5_1"))
    host.add_netdev("rail1", (host.device("mlx5_1") / "device").resolve())
    await run(rig, hub, 10)
    assert (nic.state, "other_namespace" in nic.info, rig.last.notes) == ("up", False, [])


@pytest.mark.parametrize("in_a_pod_first", [False, True])
async def test_a_nic_that_dies_in_exclusive_mode_is_still_missed(host, watch, in_a_pod_first):
    rig, hub = watch(host.root), Watch()
    await run(rig, hub, 60)
    folder = host.device("mlx5_1").parent
    move_device(host, 1)
    await run(rig, hub, 200 * in_a_pod_first)
    folder.rmdir()
    shutil.rmtree(host.root / "class/infiniband_verbs/uverbs1")
    await run(rig, hub, 200)
    assert rig.last.targets == {"mlx5_0": True, "mlx5_1": False}
    assert [(a.kind, a.culprit.port) for a in hub.alerts] == [("monitoring_gap", "mlx5_1/1")]


async def test_a_bond_has_the_ecn_settings_of_its_members(host, watch):
    host.add_bond("bond0", "rail0", "rail1")
    write_files(host.port("mlx5_0"), {"gid_attrs/ndevs/0": "bond0"})
    for member, priorities, rate in (("rail0", (3, 4), 5), ("rail1", (3,), 50)):
        for side in ("roce_np", "roce_rp"):
            switches = {f"enable/{n}": int(n in priorities) for n in range(8)}
            write_files(host.root / "class/net" / member / "ecn" / side, switches)
        parameters = {"roce_np/cnp_dscp": 48, "roce_rp/rpg_ai_rate": rate}
        write_files(host.root / "class/net" / member / "ecn", parameters)
    info = (await watch(host.root).ports())["mlx5_0/1"].info
    assert (info["ecn_priorities"], info["dcqcn"]) == ("3", "cnp_dscp=48,rpg_ai_rate=5/50")
