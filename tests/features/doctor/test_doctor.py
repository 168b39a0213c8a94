import json
import re

import pytest

from fabricmon.daemon.config import Config
from fabricmon.detect.registry import RULES
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.features.doctor.blind_spots import rule_notes, saturation_notes
from fabricmon.model.reading import PortReading, Reading
from fabricmon.util.config_file import load_config
from tests.support.commands import fabricmon, write_config
from tests.support.ibsim import Simulator, rail_fabric
from tests.support.sysfs import FakeSysfs


def reading(*ports, rank=0):
    return Reading(v=1, time=1, source="s", device="h", kind="host", rank=rank, ports=list(ports))


def said(notes):
    return "\n".join(f"{note.message} -> {note.fix}" for note in notes)


@pytest.mark.parametrize("layer", ["ethernet", "infiniband"])
def test_no_rule_is_blind_where_every_source_reports(layer):
    (note,) = rule_notes(Simulation([Pod("a", layer)]).step(), Config())
    assert note.message.endswith(", ".join(rule.name for rule in RULES))


def test_every_blind_rule_has_a_cure():
    notes = list(rule_notes([reading(PortReading(name="p", link_layer="infiniband"))], Config()))
    assert [note.message.split()[0] for note in notes] == [rule.name for rule in RULES]
    assert all(note.level == "warning" and note.fix for note in notes)


def test_a_saturated_counter_blinds_its_rule_until_a_wider_one_is_read():
    full = PortReading(name="a", state="up", values={"link_downs": 255}, saturated=("link_downs",))
    readings = [reading(full, PortReading(name="b", state="up", values={"link_downs": 0}))]
    text = said(rule_notes(readings, Config()))
    assert "link_flap is partly blind on 1 of 2 ports (h a): link_downs is saturated" in text
    assert "link_downs is saturated on h a:" in said(saturation_notes(readings))
    readings.append(reading(PortReading(name="a", values={"link_downs": 300}), rank=1))
    assert "saturated" not in said([*rule_notes(readings, Config()), *saturation_notes(readings)])


def test_copper_needs_no_light_and_a_rule_that_is_off_says_so():
    copper = [reading(PortReading(name="p", state="up", info={"medium": "copper"}))]
    text = said(rule_notes(copper, Config(rules={"miscabled": {"enabled": False}})))
    assert "optic_degraded is" not in text
    assert "miscabled is off" in text


@pytest.mark.slow
def test_the_starter_config_loads_with_its_examples_and_is_never_overwritten(tmp_path, monkeypatch):
    host, path = FakeSysfs(tmp_path / "s: #ys", rails=2), tmp_path / "new.yaml"
    host.add_device("roce0", "Ethernet")
    host.set_state("mlx5_1", "down")
    command = ("doctor", "--sysfs-root", host.root, "--data-dir", tmp_path, "--write-config", path)
    assert fabricmon(*command).returncode == 0
    assert load_config(path, Config).sysfs_root == host.root
    assert 'list them: ["mlx5_1"]' in path.read_text()
    edited = re.sub(r"^( *)# (?![A-Z])", r"\1", path.read_text(), flags=re.MULTILINE)
    path.write_text(edited)
    monkeypatch.setenv("SNMP_COMMUNITY", "secret")
    assert {"ib_fabric", "snmp"} < load_config(path, Config).collectors.keys()
    assert (fabricmon(*command).returncode, path.read_text()) == (2, edited)


@pytest.mark.slow
def test_a_scheduler_that_cannot_be_asked_fails_it(tmp_path):
    impact = {"slurm": {"squeue": str(tmp_path / "squeue")}}
    config = write_config(tmp_path, collectors={}, impact=impact, data_dir="fabricmon.yaml/data")
    result = fabricmon("doctor", "--config", config, "--format", "json")
    notes = {note["level"]: note["message"] for note in json.loads(result.stdout)["notes"]}
    assert result.returncode == 1
    assert f"slurm: {tmp_path}/squeue is not installed" in notes["error"]
    assert "cannot write to the data folder" in notes["warning"]


@pytest.mark.slow
def test_it_states_the_load_of_ib_fabric_before_anyone_turns_it_on(tmp_path):
    host = FakeSysfs(tmp_path / "host", rails=1)
    with Simulator(tmp_path, rail_fabric(hosts=4, rails=2)) as sim:
        command = ("doctor", "--sysfs-root", host.root, "--data-dir", tmp_path)
        options = {"env": sim.variables(), "cwd": tmp_path}
        assert "queries a second" not in fabricmon(*command, **options).stdout
        result = fabricmon(*command, "--discover", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"4 switches, 8 adapter ports.* up to \d+ queries a second", result.stdout)
    assert "on the switch side are not read: mlxlink is not installed" in result.stdout
