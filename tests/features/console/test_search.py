import pytest

from fabricmon.model.reading import Peer, PortReading, Reading
from tests.support.daemon import START, Rig
from tests.web.rig import Outage, make_alert, store

pytestmark = pytest.mark.slow

ALERT = "01JGFJJZ00XYZABCDEFGHJKMNP"
SWITCH = "Quantum Mellanox Technologies"
HOST, NIC, FAR = ("gpu-1.a.org", None), ("gpu-1.a.org", "mlx5_2/1"), ("leaf-1", "Ethernet1/7")
PASTED = {
    " GPU-1\n": [HOST],
    "`gpu-1.a.org.`": [HOST],
    "gpu-1 mlx5_2/1": [NIC],
    "gpu-1\tmlx5_2": [NIC],
    "gpu-1:mlx5_2:1": [NIC],
    "gpu-1/mlx5_2/1,": [NIC],
    "gpu-1 ens2np0": [NIC],
    'fabricmon_port_up{device="gpu-1.a.org",port="mlx5_2/1"}': [NIC],
    "leaf-1:Eth1/7": [FAR],
    "leaf-1 Eth1/7": [FAR],
    f"{SWITCH} port 9": [(SWITCH, "9")],
    "Link gpu-1 mlx5_2/1 to leaf-1 Ethernet1/7 dropped 7 times": [NIC, FAR],
    "mt2204x01": [NIC, FAR],
    "SN:MT2204X01": [NIC, FAR],
    "Vendor SN : MT2204X01": [NIC, FAR],
    "0x0C42A10300AB0001": [NIC],
    "0c42:a103:00ab:0001": [NIC],
    "0C-42-A1-00-00-07": [FAR],
    "gpu-[1,10]": [HOST, ("gpu-10", None)],
    "NodeList=gpu-[1,10] NumNodes=2": [HOST, ("gpu-10", None)],
}
PARTS = {
    "gpu": [HOST, ("gpu-10", None)],
    "mlx5_2": [NIC],
    "2204X": [NIC, FAR],
    "gpu-[1": [],
    "*": [],
    "...": [],
}


async def feed(rig):
    cable = {"module_serial": "MT2204X01 "}
    nic = PortReading(
        name="mlx5_2/1",
        aliases=("ens2np0",),
        guid="0x0c42a10300ab0001",
        info=cable,
        peer=Peer(device="leaf-1", port="Ethernet1/7"),
    )
    devices = {
        "gpu-1.a.org": nic,
        "gpu-10": PortReading(name="mlx5_0/1"),
        "leaf-1": PortReading(name="Ethernet1/7", mac="0c:42:a1:00:00:07", info=cable),
        SWITCH: PortReading(name="9"),
    }
    for name, port in devices.items():
        kind = "host" if "gpu" in name else "switch"
        await rig.feed([Reading(v=1, time=START, source="x", device=name, kind=kind, ports=[port])])


async def test_names_and_serials_are_found_as_people_paste_them(tmp_path):
    async with Rig(tmp_path) as rig:
        await feed(rig)
        for text, places in (PASTED | PARTS).items():
            found = await rig.get("/api/v1/search", q=text)
            assert [(each["device"], each["port"]) for each in found["places"]] == places, text
            assert found["exact"] == (text in PASTED), text


async def test_alerts_and_jobs_are_found_by_their_ids(tmp_path):
    async with Rig(tmp_path) as rig:
        await feed(rig)
        await store(rig, make_alert(ALERT, resolved=60))
        jobs = [{"id": id, "hosts": ["gpu-1"]} for id in ("4711", "7", "ml/train-1")]
        await rig.http.post("/api/v1/jobs", json={"jobs": jobs})
        await rig.http.post("/api/v1/jobs", json={"jobs": []})  # so they have ended
        for text, ids in {
            ALERT.lower(): [ALERT],
            f"<https://hub.example.com/#/alerts/{ALERT}>": [ALERT],
            "4711": ["4711"],
            "JobId=4711 JobName=x": ["4711"],
            "slurm-4711.out": ["4711"],
            "ml/train-1": ["ml/train-1"],
            "dropped 7 times": [],
        }.items():
            found = await rig.get("/api/v1/search", q=text)
            assert [each["id"] for each in found["alerts"] + found["jobs"]] == ids, text
        with Outage(rig):
            found = await rig.get("/api/v1/search", q="job 4711 on gpu-1")
    assert (found["incomplete"], found["places_matching"]) == (True, 1)
