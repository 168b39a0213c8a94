import pytest
from msgspec.structs import replace

from fabricmon.detect.correlation import members
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.model.reading import Peer, PortReading, Reading
from tests.support.daemon import START, Rig
from tests.web.rig import start_storm

pytestmark = pytest.mark.slow


def cabled(pairs):
    """Return readings of devices that are joined in pairs. Hosts' names start with `gpu`."""
    ports = {}
    for one, other in pairs:
        ends = [(each, f"p{len(ports.setdefault(each, []))}") for each in (one, other)]
        for (device, port), (far, far_port) in (ends, ends[::-1]):
            peer = Peer(device=far, port=far_port)
            ports[device].append(PortReading(name=port, state="up", peer=peer))
    return [
        Reading(
            v=1,
            time=START,
            source="test",
            fabric="pod",
            device=name,
            kind="host" if name.startswith("gpu") else "switch",
            ports=its,
        )
        for name, its in ports.items()
    ]


def three_tiers():
    """Three pods. A device's pod is its number modulo 3, so its name does not group it."""
    yield from ((f"gpu-{n}", f"a-{n % 12}") for n in range(24))
    yield from ((f"a-{n}", f"b-{m}") for n in range(12) for m in range(n % 3, 12, 3))
    yield from ((f"b-{n}", f"c-{n // 3}") for n in range(12))


async def topology(rig, **params):
    shown = await rig.get("/api/v1/topology", fabric="pod", **params)
    shown["nodes"] = [node for tier in shown["tiers"] for node in tier["nodes"]]
    shown["devices"] = {n["device"]["name"]: n["device"] for n in shown["nodes"] if n["device"]}
    shown["groups"] = [node["group"] for node in shown["nodes"] if node["group"]]
    return shown


def joined(shown, wanted):
    """Return the pairs of devices whose bundles have a figure."""
    ends = (bundle["ends"] for bundle in shown["bundles"] if bundle[wanted])
    return {frozenset(shown["nodes"][n]["device"]["name"] for n in each) for each in ends}


async def test_wide_tiers_fold_by_pod_and_a_group_opens(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.feed(cabled(three_tiers()))
        whole = await topology(rig, columns=6)
        leaves = whole["tiers"][2]["nodes"][1]["group"]
        pod = await topology(rig, columns=8, first=leaves["first"], last=leaves["last"])
        host = await topology(rig, first="GPU-5")
    tiers = [(tier["name"], tier["devices"], len(tier["nodes"])) for tier in whole["tiers"]]
    assert tiers == [("Cores", 4, 4), ("Spines", 12, 3), ("Leaves", 12, 3), ("Hosts", 24, 3)]
    assert sum(bundle["links"] for bundle in whole["bundles"]) == len(list(three_tiers()))
    assert len(whole["bundles"]) == 4 * 3 + 3 + 3  # no line crosses from one pod to another
    assert {int(name.split("-")[1]) % 3 for name in pod["devices"] if name[0] != "c"} == {1}
    assert [tier["devices"] for tier in pod["tiers"]] == [4, 4, 4, 8]
    assert [tier["devices"] for tier in host["tiers"]] == [4, 4, 1, 1]


@pytest.mark.parametrize(
    ("pairs", "tiers"),
    [
        ([(f"sw-{n}", f"sw-{(n + 1) % 30}") for n in range(30)], {"Switches": 30}),
        ([(f"gpu-{n}", f"gpu-{n + 20}") for n in range(20)], {"Hosts": 40}),
        ([(f"leaf-{n}", "top") for n in range(9)], {"Spines": 1, "Leaves": 9}),
        ([("gpu-1", "sw"), ("x", "y")], {"Other switches": 2, "Leaves": 1, "Hosts": 1}),
    ],
)
async def test_any_cabling_shows_every_device_once(tmp_path, pairs, tiers):
    async with Rig(tmp_path) as rig:
        await rig.feed(cabled(pairs))
        shown = await topology(rig, columns=4)
    assert {tier["name"]: tier["devices"] for tier in shown["tiers"]} == tiers
    assert len(shown["devices"]) + sum(g["devices"] for g in shown["groups"]) == sum(tiers.values())
    assert all(len(tier["nodes"]) <= 4 for tier in shown["tiers"])


async def test_a_fabric_with_no_devices_or_no_cables_is_drawn(tmp_path):
    async with Rig(tmp_path) as rig:
        rig.core.engine.watch("pod")
        assert not (await topology(rig))["tiers"]
        await rig.feed([replace(each, ports=[]) for each in cabled([("gpu-1", "sw")])])
        shown = await topology(rig, first="sw")
        assert (await rig.get("/api/v1/devices"))["matching"] == 2
    assert (list(shown["devices"]), shown["bundles"]) == (["sw"], [])


@pytest.mark.parametrize("dead", ["spine-02", "leaf-11"])
async def test_a_dead_switch_shows_before_its_alert_and_is_then_the_culprit(tmp_path, dead):
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", hosts=16, spines=8)])
        await rig.play(simulation, 30)
        simulation.inject("switch_down", "pod", dead)
        await rig.play(simulation, 50)
        assert not await rig.alerts()
        early = await topology(rig, columns=4)
        [fabric] = (await rig.get("/api/v1/fabrics"))["fabrics"]
        await rig.play(simulation, 60)
        late, whole = await topology(rig, columns=4), await topology(rig)
        listed = await rig.get("/api/v1/devices", order="trouble")
        host = await rig.get("/api/v1/device", fabric="pod", device="gpu-012")
    assert (early["devices"][dead]["health"], fabric["first_switches_down"]) == ("down", [dead])
    assert late["devices"][dead]["alert"]["role"] == "culprit"
    assert listed["devices"][0]["name"] == dead
    assert len(joined(whole, "at_fault")) == 16
    assert all(dead in pair for pair in joined(whole, "at_fault") | joined(whole, "down"))
    assert [each["culprit"] for each in host["alerts"]] == [{"device": dead, "port": None}]


async def test_a_storms_path_is_taken_out_of_the_groups(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", hosts=16)])
        await rig.play(simulation, 60)
        simulation.inject("pause_storm", "pod", "gpu-003", "mlx5_2/1")
        await rig.play(simulation, 90)
        [alert], shown = await rig.alerts(), await topology(rig, columns=4)
    [path] = [item["path"] for item in alert["evidence"] if item["type"] == "path"]
    assert [each["hops"] for each in shown["paths"]] == [path]
    names = [hop["device"] for hop in path]
    assert joined(shown, "on_path") == set(
        map(frozenset, zip(names[::2], names[1::2], strict=True))
    )
    assert len(names) == 8
    assert shown["devices"]["gpu-003"]["alert"]["port"] == "mlx5_2/1"


async def test_a_group_counts_the_faults_for_which_there_is_no_room(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", hosts=16)])
        await rig.play(simulation, 30)
        for rail in range(5):
            simulation.inject("link_down", "pod", f"gpu-{3 * rail + 1:03d}", f"mlx5_{rail}/1")
            await rig.play(simulation, 40)
        await rig.play(simulation, 60)
        alerts = await rig.alerts()
        hosts = (await topology(rig, columns=4))["tiers"][-1]["nodes"]
        assert len(alerts) == 5
        for alert in alerts:
            chosen = await topology(rig, columns=4, alert=alert["id"])
            assert alert["culprit"]["device"] in chosen["devices"]
    assert [bool(node["device"]) for node in hosts].count(True) == 2
    assert sum(node["group"]["at_fault"] for node in hosts if node["group"]) == 3


async def test_a_switch_with_a_bad_uplink_leads_the_list(tmp_path):
    (tmp_path / "where.csv").write_text("device,rack,unit\nleaf-03,B7,41\n")
    async with Rig(tmp_path, topology={"locations": str(tmp_path / "where.csv")}) as rig:
        simulation = Simulation([Pod("pod", hosts=8)])
        await rig.play(simulation, 30)
        simulation.inject("link_flap", "pod", "leaf-03", "swp9")
        await rig.play(simulation, 400)
        listed = await rig.get("/api/v1/devices", kind="switch", order="trouble", limit=2)
        first = await rig.get(
            "/api/v1/device", fabric="pod", device="leaf-03", order="trouble", limit=2
        )
    assert [link["port"] for link in first["links"]] == ["swp9", "swp1"]
    leaf, spine = listed["devices"]
    assert (leaf["name"], leaf["alert"]["port"], spine["name"]) == ("leaf-03", "swp9", "spine-01")
    assert (leaf["rails"], leaf["location"]) == (["2"], {"rack": "B7", "unit": "41"})
    assert (listed["matching"], listed["troubled"]) == (12, 2)


async def test_roles_follow_the_alerts_members(tmp_path):
    async with Rig(tmp_path) as rig:
        await start_storm(rig)
        [alert] = rig.core.engine.firing
        victim = alert.with_role("victim")[-1]

        async def role():
            place = {"fabric": "pod", "device": victim.device, "port": victim.port}
            return (await rig.get("/api/v1/port", **place))["link"]["alert"]

        assert (await role())["culprit"] == {"device": "gpu-003", "port": "mlx5_2/1"}
        alert.members = [replace(each, cleared=each == victim) for each in alert.members]
        assert await role() is None


async def test_a_host_whose_ports_an_alert_only_counts_is_still_a_victim(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "MAX_PORTS", 2)
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", hosts=8)])
        await rig.play(simulation, 30)
        simulation.inject("switch_down", "pod", "leaf-02")
        await rig.play(simulation, 120)
        hosts = (await rig.get("/api/v1/map", fabric="pod"))["hosts"]
    assert [host["alert"]["culprit"]["device"] for host in hosts] == ["leaf-02"] * 8
    marked = [link["rail"] for host in hosts for link in host["links"] if link["alert"]]
    assert marked == ["1", "1"]  # and none of the sound NICs beside them
