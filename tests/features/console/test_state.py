import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.model.reading import Peer, PortReading, Reading
from tests.support.daemon import START, Rig
from tests.web.rig import start_storm

SWITCH = "MF0;leaf:MQM8700/U1"


async def feed_link(rig, seconds=60):
    """A 100 Gb/s NIC that sends at half of that, to a switch that nobody watches."""
    for time in range(0, seconds + 1, 10):
        values = {
            "tx_bytes": 2**63 + 1 + time * 6_250_000_000,
            "rx_bytes": time * 1_250_000_000,
            "pfc_rx_seconds": {"3": time * 0.02, "4": 0},
            "crc_errors": time * 3,
            "link_downs": 255,
            "optic_rx_dbm": {"1": 0.0},
        }
        port = PortReading(
            name="mlx5_0/1",
            link_layer="ethernet",
            state="up",
            speed_bps=100e9,
            peer=Peer(device=SWITCH, port="Eth1/1"),
            values=values,
            saturated=("link_downs",),
        )
        reading = Reading(
            v=1,
            time=START + time,
            source="rdma",
            device="gpu-1.example.org",
            kind="host",
            ports=[port],
        )
        await rig.feed([reading])


@pytest.mark.slow
async def test_a_port_shows_what_was_read(tmp_path):
    async with Rig(tmp_path) as rig:
        await feed_link(rig)
        port = await rig.get("/api/v1/port", fabric="default", device="GPU-1", port="mlx5_0/1")
        far = await rig.get("/api/v1/port", fabric="default", device=SWITCH, port="Ethernet1/1")
    figures = ("state", "tx_ratio", "rx_ratio", "held_ratio", "holding_ratio", "errors_per_second")
    assert [port["link"][name] for name in figures] == ["up", 0.5, 0.1, 0.02, None, 3]
    assert [far["link"][name] for name in figures] == ["up", 0.1, 0.5, None, 0.02, 3]
    assert (port["far_end"]["device"], port["far_end"]["heard_at"]) == (SWITCH, None)

    values = {(each["signal"], each["index"]): each for each in port["near_end"]["values"]}
    assert values["tx_bytes", None]["value"] == 2**63 + 1 + 60 * 6_250_000_000
    assert values["pfc_rx_seconds", 3]["value"] == 1.2
    assert values["optic_rx_dbm", 1]["value"] == 0
    assert (values["link_downs", None]["saturated"], values["link_downs", None]["rate"]) == (
        True,
        None,
    )
    series = {line["label"]: line["points"] for line in port["near_end"]["series"]}
    assert series["tx_bytes"][-1] == ["2026-01-01T00:01:00Z", 6.25e9]
    assert "pfc_rx_seconds priority 3" in series
    assert "pfc_rx_seconds priority 4" not in series


async def test_old_data_is_unknown_and_never_healthy(tmp_path):
    async with Rig(tmp_path) as rig:
        await feed_link(rig)
        rig.now += 600
        port = await rig.get("/api/v1/port", fabric="default", device="gpu-1", port="mlx5_0/1")
        [fabric] = (await rig.get("/api/v1/fabrics"))["fabrics"]
        assert (await rig.get("/api/v1/device", fabric="default", device="gpu-1"))["stale"]
    assert (port["link"]["state"], port["link"]["tx_ratio"]) == ("unknown", None)
    assert port["near_end"]["stale"]
    assert all(each["stale"] and each["rate"] is None for each in port["near_end"]["values"])
    assert (fabric["ports"], fabric["ports_up"], fabric["ports_stale"]) == (1, 0, 1)
    assert fabric["heard_at"] == "2026-01-01T00:01:00Z"


@pytest.mark.slow
async def test_the_map_tells_the_culprit_from_its_victims(tmp_path):
    async with Rig(tmp_path) as rig:
        await start_storm(rig)
        [alert] = await rig.alerts()
        shown = await rig.get("/api/v1/map", fabric="pod", order="trouble")
        leaf = await rig.get("/api/v1/device", fabric="pod", device=alert["far_end"]["device"])
    roles = {
        (host["name"], link["port"]): link["alert"]["role"]
        for host in shown["hosts"]
        for link in host["links"]
        if link["alert"]
    }
    victims = {
        (v["device"], v["port"]): "victim" for v in alert["affected"] if "gpu" in v["device"]
    }
    assert victims
    assert roles == victims | {("gpu-003", "mlx5_2/1"): "culprit"}
    assert (shown["hosts"][0]["name"], shown["troubled"]) == ("gpu-003", len(roles))
    assert shown["hosts"][0]["links"][shown["rails"].index("2")]["holding_ratio"] > 0.9
    [facing] = [link for link in leaf["links"] if link["port"] == alert["far_end"]["port"]]
    assert alert["far_end"] | {"role": facing["alert"]["role"]} in alert["members"]
    assert {link["alert"]["role"] for link in leaf["links"] if link["alert"]} == {"victim"}


@pytest.mark.slow
async def test_spare_and_shut_ports_are_not_counted_as_down(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", "infiniband", hosts=8)])
        await rig.play(simulation, 30)
        [before] = (await rig.get("/api/v1/fabrics"))["fabrics"]
        simulation.inject("link_down")
        simulation.inject("port_shut")
        await rig.play(simulation, 30)
        [after] = (await rig.get("/api/v1/fabrics"))["fabrics"]
    assert (before["hosts"], before["rails"], before["ports_down"]) == (8, 8, 0)
    assert before["ports_up"] < before["ports"] == simulation.ports
    assert (after["ports_down"], after["ports_up"]) == (2, before["ports_up"] - 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "key", "params", "count"),
    [
        ("map", "hosts", {"fabric": "a"}, 8),
        ("map", "hosts", {"fabric": "a", "search": "GPU-002"}, 1),
        ("map", "hosts", {"fabric": "a", "search": "none"}, 0),
        ("devices", "devices", {"kind": "host"}, 16),
        ("devices", "devices", {"kind": "switch", "order": "trouble"}, 24),
        ("devices", "devices", {"fabric": "b", "search": "spine"}, 4),
        ("device", "links", {"fabric": "a", "device": "gpu-001"}, 8),
    ],
)
async def test_pages_add_up_to_the_whole(tmp_path, path, key, params, count):
    async with Rig(tmp_path) as rig:
        await rig.play(Simulation([Pod("a", hosts=8), Pod("b", hosts=8)]), 10)
        rows, cursor = [], ""
        while cursor is not None:
            page = await rig.get(f"/api/v1/{path}", limit=3, cursor=cursor, **params)
            rows, cursor = rows + page[key], page["next"]
        assert rows == (await rig.get(f"/api/v1/{path}", **params))[key]
    assert len(rows) == count


async def test_what_is_not_there_is_named(tmp_path):
    async with Rig(tmp_path) as rig:
        await feed_link(rig, 0)
        for name, says in [
            ("fabric", "fabric: this hub watches no fabric called x; expected one of default"),
            ("device", "device: default has no device x"),
            ("port", "port: gpu-1.example.org has no port x"),
        ]:
            params = {"fabric": "default", "device": "gpu-1", "port": "mlx5_0/1", name: "x"}
            response = await rig.http.get("/api/v1/port", params=params)
            assert (response.status_code, response.json()["detail"]) == (404, says)


async def test_only_the_demo_takes_faults(tmp_path):
    async with Rig(tmp_path) as rig:
        assert not (await rig.get("/api/v1/status"))["simulated"]
        assert (
            await rig.http.post("/api/v1/demo/faults", json={"name": "link_down"})
        ).status_code == 404
