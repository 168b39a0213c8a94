"""mlxlink and smparquery need hardware, so scripts stand in for them."""

import json

import pytest

from fabricmon_collectors.ib_fabric import collector
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.topology import IbNode
from fabricmon_collectors.ib_fabric.vendor_tools import panel_label
from tests.support.needs import need_shared

MODULE = {
    "Vendor Serial Number": "SN-1",
    "Cable Type": "Optical Module (separated)",
    "Rx Power Current [dBm]": "-1.5,-2.5 [-8..4]",
    "Link Down Counter": "4",
}
REPORT = json.dumps({"result": {"output": {"Module Info": MODULE}}, "status": {"code": 0}})


async def sweep_and_let_the_tools_run(rig):
    await rig.sweep()
    await rig.collector.monitors[0].tools._task
    return [each for each in rig.collection.readings if each.source == "ib_fabric-cables"]


async def test_cables_are_read_a_few_at_a_time_and_a_changed_port_first(watch, install):
    calls = install("mlxlink", f"echo '{REPORT}'")
    rig = watch(cables_per_sweep=2)
    assert await sweep_and_let_the_tools_run(rig) == []
    rig.sim.raise_counter("spine1", 2, "LinkDownedCounter")
    first, second = await sweep_and_let_the_tools_run(rig)
    assert [(each.device, each.ports[0].name) for each in (first, second)] == [
        ("leaf0", "1"),
        ("leaf0", "2"),
    ]
    (port,) = first.ports
    assert (port.guid, port.info["module_serial"]) == (rig.sim.net.guid("leaf0"), "SN-1")
    assert port.values["optic_rx_dbm"] == {"1": -1.5, "2": -2.5} and "link_downs" not in port.values
    assert first.interval == 80  # 16 cabled switch ports, two in each 10 s
    assert calls.read_text().startswith("-d lid-0x2,ibsim0,1 -p 1 --show_module")
    assert len(calls.read_text().splitlines()) == 4
    urgent = (await sweep_and_let_the_tools_run(rig))[0]
    assert (urgent.device, urgent.ports[0].name) == ("spine1", "2")


async def test_a_failing_mlxlink_costs_only_the_cables(watch, install):
    install("mlxlink", f"cat {need_shared('corpus/mlxlink/status-error.json')}; exit 1")
    rig = watch(cables_per_sweep=1)
    await sweep_and_let_the_tools_run(rig)
    assert await sweep_and_let_the_tools_run(rig) == []
    assert "cables of leaf0: mlxlink failed" in rig.collection.notes[0].message
    assert len(rig.ports) == 26


async def test_adaptive_routing_is_recorded_where_it_can_be_read(watch, install):
    install(
        "smparquery", 'if [ "$6" = 2 ]; then s=Disabled; else s=Enabled; fi; echo "AR Status....$s"'
    )
    rig = watch(skip_switches=["spine1"])
    await sweep_and_let_the_tools_run(rig)
    await rig.sweep()
    switches = [each for each in rig.collection.readings if each.kind == "switch"]
    assert {each.device: each.info["adaptive_routing"] for each in switches} == {
        "leaf0": "off",
        "leaf1": "on",
        "spine0": "on",
    }


def test_doctor_names_the_blind_spots(monkeypatch):
    monkeypatch.setattr(collector, "find_mlxlink", lambda: None)
    monkeypatch.setattr(collector, "find_tool", lambda name: None)
    cables, routing = collector.missing_tool_notes(IbFabricSettings())
    assert "light levels" in cables.message and "mlxlink is not installed" in cables.message
    assert "adaptive routing" in routing.message


@pytest.mark.parametrize(
    ("chip", "port_count", "labels"),
    [
        (0xCF08, 37, {1: "1", 36: "36"}),
        (0xD2F0, 41, {1: "1", 40: "40"}),
        (0xD2F0, 81, {1: "1", 2: "1/2", 79: "40", 80: "40/2"}),
        (0xD2F2, 65, {1: "1/1", 2: "1/2", 33: "17/1", 64: "32/2"}),
        (0xD2F2, 129, {1: "1/1", 2: "1/1/2", 3: "1/2", 128: "32/2/2"}),
        (0xD2F4, 145, {1: None}),
    ],
)
def test_mlxlink_gets_the_panel_label(chip, port_count, labels):
    node = IbNode("switch", 1, "", port_count, chip)
    assert {number: panel_label(node, number) for number in labels} == labels
