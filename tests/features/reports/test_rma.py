"""The report on one module."""

import pytest

from fabricmon.storage.tables import modules
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at
from tests.support.daemon import Rig
from tests.support.postgres import history_config, postgres  # noqa: F401

PATH, OTHER_NIC = "/api/v1/reports/rma", ("gpu-2", "mlx5_0/1")
BAD = {
    "module_serial": "MT1",
    "module_vendor": "Acme",
    "module_part": "=X4",
    "module_firmware": "4",
}


@pytest.mark.slow
async def test_a_part_is_followed_from_port_to_port(tmp_path):
    bench = Bench(hosts=2)
    bench.ports[NIC]["info"] = BAD | {"model": "CX-7", "firmware": "28.39"}
    bench.ports[OTHER_NIC]["info"] = {"module_serial": "MT2"}
    bench.ports[NIC]["values"]["optic_tx_dbm"] = {"1": -6.5}
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 60)
        bench.add(NIC, crc_errors=5)
        bench.add(OTHER_NIC, crc_errors=1000)
        bench.add(SWITCH_PORT, crc_errors=70)
        bench.set_link("up", drops=4)
        await bench.run(rig, 300)
        bench.ports[NIC]["info"], bench.ports[OTHER_NIC]["info"] = {"module_serial": "MT2"}, BAD
        bench.ports[NIC]["values"]["optic_tx_dbm"] = {"1": 1.0}
        bench.add(NIC, crc_errors=1)  # the reading that shows the swap has the old part's errors
        await bench.run(rig, 420)
        await rig.crash()
        bench.add(NIC, crc_errors=2000)
        bench.add(SWITCH_PORT, crc_errors=3000)
        bench.add(OTHER_NIC, crc_errors=9)
        await bench.run(rig, 610)

        found = await rig.get(PATH, serial=" mt1")
        facts = [found[name] for name in ("serial", "vendor", "part_number", "firmware")]
        assert facts == list(BAD.values())
        first, second = found["stays"]
        names = "device", "from", "to", "flaps", "errors", "peer_errors"
        assert [first[name] for name in names] == [
            *("gpu-1", at(0), at(300), 4),
            *({"crc_errors": 6, "link_downs": 4}, {"crc_errors": 70, "link_downs": 4}),
        ]
        assert [second[name] for name in names] == [
            "gpu-2",
            at(300),
            at(600),
            0,
            {"crc_errors": 9},
            {},
        ]
        assert (first["device_firmware"], first["peer_port"]) == ("28.39", "swp1")
        assert (first["tx_dbm_min"], first["tx_dbm_max"], first["coverage"]) == (-6.5, -6.5, 1)
        assert [alert["kind"] for alert in found["alerts"]][:1] == ["link_flap"]
        # The part that took its place does not inherit its vendor.
        assert (await rig.get(PATH, serial="MT2"))["vendor"] is None

        page, sheet = [
            (await rig.http.get(PATH, params={"serial": "MT1", "format": form})).text
            for form in ("html", "csv")
        ]
        assert "<b>Acme</b>vendor" in page and "<div>crc_errors 70</div>" in page
        assert sheet.splitlines()[1].startswith("MT1,Acme,'=X4,")
        for serial in ("MT*", "MT3", " "):
            assert (await rig.http.get(PATH, params={"serial": serial})).status_code == 400


async def test_the_parts_of_an_older_database_get_their_facts(tmp_path):
    bench = Bench()
    bench.ports[NIC]["info"] = BAD
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 30)
        await rig.core.query(lambda connection: connection.execute(modules.delete()))
        await rig.crash()
        await bench.run(rig, 60)
        assert (await rig.get(PATH, serial="MT1"))["vendor"] == "Acme"


def plug(bench, nic, info):
    """Put a module into a NIC, or with None pull it. An empty port reports no serial."""
    far = bench.ports[nic]["peer"]
    bench.ports[nic]["info"] = info or {}
    for end in (nic, (far.device, far.port)):
        bench.ports[end]["state"] = "up" if info else "down"


async def stays(rig, **window):
    found = (await rig.get(PATH, serial="MT1", **window))["stays"]
    return [(each["device"], each["from"], each["to"], each["down_seconds"]) for each in found]


async def test_a_part_is_followed_into_an_empty_port_and_out_of_one_that_stays_empty(
    tmp_path,
    history_config,  # noqa: F811
):
    bench = Bench(hosts=2)
    plug(bench, NIC, BAD)
    plug(bench, OTHER_NIC, None)
    async with Rig(tmp_path, history=history_config) as rig:
        for until, nic, info in ((100, NIC, None), (200, OTHER_NIC, BAD), (400, OTHER_NIC, None)):
            await bench.run(rig, until)
            plug(bench, nic, info)
        await bench.run(rig, 500)
        there = [("gpu-1", at(0), at(195), 100), ("gpu-2", at(195), at(490), 95)]
        assert await stays(rig) == there
        assert await stays(rig, from_=at(300)) == [("gpu-2", at(300), at(490), 95)]

        plug(bench, NIC, BAD)
        await bench.run(rig, 610)
        back = [("gpu-2", at(195), at(495), 100), ("gpu-1", at(495), at(600), 0)]
        assert await stays(rig) == [there[0], *back]


async def test_the_port_that_a_part_has_left_may_get_its_link_before_its_new_serial(tmp_path):
    bench = Bench(hosts=2)
    plug(bench, NIC, BAD)
    plug(bench, OTHER_NIC, {"module_serial": "MT2"})
    async with Rig(tmp_path) as rig:
        for until, nic, info in (
            (100, NIC, None),
            (200, OTHER_NIC, BAD),
            (300, NIC, {"model": "CX-7"}),
            (400, NIC, {"module_serial": "MT3"}),
        ):
            await bench.run(rig, until)
            plug(bench, nic, info)
        await bench.run(rig, 510)
        assert await stays(rig) == [("gpu-1", at(0), at(200), 105), ("gpu-2", at(200), at(500), 0)]


async def test_a_cable_that_is_down_is_still_in_both_of_its_ports(tmp_path):
    bench = Bench()
    bench.ports[NIC]["info"], bench.ports[SWITCH_PORT]["info"] = BAD, {"module_serial": "MT2"}
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 100)
        bench.set_link("down")
        await bench.run(rig, 200)
        bench.ports[SWITCH_PORT]["info"] = BAD
        await bench.run(rig, 310)
        assert [stay[::2] for stay in await stays(rig)] == [("gpu-1", at(300)), ("leaf", at(300))]
