"""The repair list as a work order."""

import csv
import io

import pytest

from tests.features.reports.rig import NIC, SWITCH_PORT, Bench
from tests.support.daemon import Rig

PATH = "/api/v1/repairs/work-order"
LOCATIONS = """\
device,port,rack,unit,cable
gpu-1,,A10,3,
gpu-2,,A9,20,
gpu-3,,A9,4,
gpu-1,mlx5_0/1,,,=<C-17>
"""


@pytest.mark.slow
async def test_it_goes_rack_by_rack_with_both_ends_and_their_parts(tmp_path):
    (tmp_path / "at.csv").write_text(LOCATIONS)
    bench = Bench(hosts=12)
    bench.ports[NIC]["info"] = {"module_serial": "S1", "module_vendor": "Acme", "module_part": "P1"}
    bench.ports[SWITCH_PORT]["info"] = {"module_serial": "S2"}
    async with Rig(tmp_path, topology={"locations": str(tmp_path / "at.csv")}) as rig:
        await bench.run(rig, 60)
        assert (await rig.get(PATH))["tasks"] == []
        for host in (4, 1, 2, 3):
            for end in ((f"gpu-{host}", "mlx5_0/1"), ("leaf", f"swp{2 * host - 1}")):
                bench.ports[end]["state"] = "down"
                bench.add(end, link_downs=1)
            for _ in range(6):
                await bench.run(rig, bench.time + 100)

        async def text(form):
            return (await rig.http.get(PATH, params={"format": form})).text

        rows = list(csv.DictReader(io.StringIO(await text("csv"))))
        places = [(row["rack"], row["unit"], row["device"]) for row in rows]
        assert places == [
            *(("A9", "4", "gpu-3"), ("A9", "20", "gpu-2"), ("A10", "3", "gpu-1")),
            ("", "", "gpu-4"),
        ]
        names = "vendor", "part_number", "serial", "cable", "far_device", "far_port", "far_serial"
        assert [rows[2][n] for n in names] == ["Acme", "P1", "S1", "'=<C-17>", "leaf", "swp1", "S2"]
        page = await text("html")
        assert page.index("Rack A9") < page.index("Rack A10") < page.index("Rack unknown")
        assert "=&lt;C-17&gt;" in page and "serial S2" in page
        listed = (await rig.get("/api/v1/repairs"))["links"]
        assert ["S1", "S2"] in [each["serials"] for each in listed]

        # Another hub has only what the alerts noted.
        rig.core.active = False
        assert "S2" in [task["far_serial"] for task in (await rig.get(PATH))["tasks"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leaf", "expected"),
    [
        ("leaf,,B1,40", [("B1", "leaf", "gpu-1"), ("B1", "leaf", "gpu-2")]),
        ("", [("a1", "gpu-2", "leaf"), ("A1", "gpu-1", "leaf")]),
    ],
)
async def test_each_row_starts_where_the_technician_goes(tmp_path, leaf, expected):
    """A switch's module with two links has died. People spell racks and units in several ways."""
    (tmp_path / "at.csv").write_text(f"device,port,rack,unit\ngpu-1,,A1,20\ngpu-2,,a1,U4\n{leaf}")
    bench = Bench(hosts=12)
    for port in ("swp1", "swp3"):
        bench.ports["leaf", port]["info"] = {"module_serial": "TWIN"}
    async with Rig(tmp_path, topology={"locations": str(tmp_path / "at.csv")}) as rig:
        await bench.run(rig, 60)
        for end in (NIC, SWITCH_PORT, ("gpu-2", "mlx5_0/1"), ("leaf", "swp3")):
            bench.ports[end]["state"] = "down"
            bench.add(end, link_downs=1)
        for _ in range(6):
            await bench.run(rig, bench.time + 50)
        tasks = (await rig.get(PATH))["tasks"]
        assert [(task["rack"], task["device"], task["far_device"]) for task in tasks] == expected
        assert {task["rank"] for task in tasks} == {1}
        assert (await rig.http.get(PATH, params={"format": "html"})).text.count("<h2>") == 1
