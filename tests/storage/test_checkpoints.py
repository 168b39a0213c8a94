"""What a hub has after a restart is compared with what it had before."""

import dataclasses

import numpy as np
import pytest

from fabricmon.fabric.ports import Device, Feed, Port
from fabricmon.fabric.record.status import status_of
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.model.reading import PortReading, Reading, Subnet, SubnetManager
from tests.support.daemon import START, Rig
from tests.support.watch import port, reading

FAULTS = (
    *("link_flap", "link_slow", "link_errors", "miscabled", "dirty_connector", "switch_down"),
    *("host_reboot", "counters_cleared", "port_shut", "part_swap", "collector_quiet"),
)
SMALL = {"hosts": 8, "rails": 4, "hosts_per_leaf": 4, "spines": 2}


def plain(value, top=False):
    """Every field, found by reflection, so that a new one that is not stored fails these tests."""
    if isinstance(value, Port | Device) and not top:
        return getattr(value, "id", value.name)
    if isinstance(value, Feed):
        status = status_of(value.reported) if value.recorded else value.identity
        return value.port.id, value.time, value.state, value.identified, value.recorded, status
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.name != "row")
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def state_of(fabric, everything):
    """Without `everything`, only error counters: the rest may be a little older after a crash."""
    rows = np.array([port.row for port in fabric.ports])
    tables = {"table": (fabric.table, rows)}

    def add(name, table):
        tables[name] = table, table.slot_map(fabric.table.capacity)[rows]

    for source, zeros in fabric.zeros.items():
        add(("zeros", source), zeros)
        add(("zeros", source, "baselines"), zeros.baselines(source))
    for column, gauge in fabric.gauges.items() if everything else ():
        add(column, gauge)
    idle = {}
    for column, series in fabric.counters.items():
        error = column.signal.topic == "error"
        idle |= {(column, "idle", source): at for source, at in series.idle(rows).items()}
        if everything or error:
            add(column, series.totals)
            for number, (source, baselines) in enumerate(series.totals.sources.items()):
                add((column, number, source), baselines)
                add((column, number, source, "falls"), baselines.falls)
        if error:
            add((column, "minutes"), series.minutes)
            add((column, "hours"), series.hours)
    arrays = {
        (name, field): array[..., where]
        for name, (table, where) in tables.items()
        for field, array in table.arrays().items()
        if field not in ("rates", "peer", "training_until")
        if everything or field != "still"  # it only shapes charts
    }
    arrays["peer"] = fabric.table.id[fabric.table.peer[rows]]
    return arrays | idle, {
        "ports": [plain(port, top=True) for port in fabric.ports],
        "devices": {d.name: (plain(d, top=True), k) for d, k in fabric.ports.devices.items()},
        "addresses": plain(fabric.ports.by_address),
        "troubled": {device.name for device in fabric.suspect_devices},
        "subnets": fabric.subnets,
        "last_id": fabric.ports.last_id,
    }


async def restarts_unchanged(rig, orderly):
    if orderly:
        rig.core.history.prepare_last_commit()
        assert await rig.core.commit()
    assert not rig.core.store.lost
    before = {each.name: state_of(each, orderly) for each in rig.core.engine.fabrics}
    await rig.crash()
    after = {each.name: state_of(each, orderly) for each in rig.core.engine.fabrics}
    assert before.keys() == after.keys()
    for name, (arrays, facts) in before.items():
        assert after[name][1] == facts
        assert after[name][0].keys() == arrays.keys()
        for key, array in arrays.items():
            np.testing.assert_array_equal(after[name][0][key], array, err_msg=str(key))


@pytest.mark.slow
@pytest.mark.parametrize("orderly", [False, True], ids=["crash", "stop"])
async def test_the_whole_state_comes_back(tmp_path, history_config, orderly):
    pods = [Pod("roce", foreign_peer_names=True, **SMALL), Pod("ib", "infiniband", **SMALL)]
    simulation = Simulation(pods, view=Visibility(clock_skew=1, loss=0.02))
    async with Rig(tmp_path, history=history_config) as rig:
        await rig.play(simulation, 30)
        for fault in FAULTS:
            simulation.inject(fault)
        for seconds in (10, 70, 100):
            await rig.play(simulation, seconds)
            await restarts_unchanged(rig, orderly)
            assert rig.core.engine.now == rig.now


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    ["link_flap", "link_down", "link_errors", "dirty_connector", "pause_storm", "switch_down"],
)
async def test_an_alert_keeps_firing_under_its_id(tmp_path, fault):
    simulation = Simulation([Pod("roce", **SMALL)], interval=20)
    async with Rig(tmp_path) as rig:
        await rig.play(simulation, 60)
        simulation.inject(fault, duration=7200)
        await rig.play(simulation, 400)
        before = await rig.alerts()
        assert [alert["state"] for alert in before] == ["firing"]
        await rig.crash()
        simulation.step(45)
        await rig.play(simulation, 400)
        after = await rig.alerts()
        assert [(alert["id"], alert["state"]) for alert in after] == [(before[0]["id"], "firing")]


@pytest.mark.slow
async def test_a_reset_that_is_still_in_doubt_outlasts_a_crash(tmp_path):
    async with Rig(tmp_path) as rig:
        for number, value in enumerate((5, 5, 0, 0, 0, 7)):
            await rig.feed([reading(10 * number, port(crc_errors=value))])
            await rig.crash()
        [row] = (await rig.http.get("/api/v1/reports/errors?to=2027-01-01T00:00:00Z")).json()[
            "rows"
        ]
        assert row["errors"]["crc_errors"] == 7


async def test_odd_text_a_subnet_and_a_retired_port(tmp_path, history_config):
    odd = "a\x00b\ud800"
    subnet = Subnet(name=odd, managers=(SubnetManager(guid="1", device=odd, state="master"),))

    def sweep(time, *names):
        ports = [
            PortReading(name=name, state="up", values={"crc_errors": 1}, info={"description": odd})
            for name in names
        ]
        same = {"v": 1, "source": odd, "device": odd, "fabric": odd, "kind": "switch"}
        return [Reading(time=START + time, interval=10, ports=ports, subnet=subnet, **same)]

    async with Rig(tmp_path, history=history_config, limits={"retire_after": 60}) as rig:
        await rig.feed(sweep(0, odd, "2"))
        await rig.feed(sweep(10, odd))
        await restarts_unchanged(rig, orderly=False)
        for time in (20, 90):
            await rig.feed(sweep(time, odd))
        await rig.crash()
        await rig.feed(sweep(100, odd, "3"))
        assert {port.name: port.id for port in rig.core.engine.fabrics[0].ports} == {odd: 1, "3": 3}


@pytest.mark.slow
async def test_a_hub_restores_only_its_own_fabrics(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.play(Simulation([Pod("a", **SMALL), Pod("b", **SMALL)]), 10)
    async with Rig(tmp_path, ingest={"fabrics": ["b"]}) as rig:
        assert [(each.name, len(each.ports) > 0) for each in rig.core.engine.fabrics] == [
            ("b", True)
        ]
