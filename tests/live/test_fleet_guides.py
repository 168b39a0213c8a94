"""The commands and configs of the guides to maintenance, retiring and tuning, on a real daemon."""

import re
import shlex

import pytest
import yaml

from fabricmon.cli import main
from fabricmon.daemon.config import Config
from tests.deploy.rig import ROOT
from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.sysfs import FakeSysfs

pytestmark = pytest.mark.slow


def blocks(guide, language):
    text = (ROOT / f"docs/guides/{guide}.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(guide):
    return iter("".join(blocks(guide, "sh")).splitlines())


def test_the_configs_of_the_tuning_guide_load():
    overrides, counters = (Config(**yaml.safe_load(t)) for t in blocks("tune-the-rules", "yaml"))
    assert len(overrides.overrides) == 2
    assert counters.collectors["ethtool"].counters["rx_xoff_prio{n}"].signal == "pfc_rx_frames"


def test_the_commands_do_what_the_guides_say(tmp_path, monkeypatch, capsys):
    def run(line, **words):
        with pytest.raises(SystemExit) as exited:
            main([words.get(word, word) for word in shlex.split(line)[1:]])
        said = "".join(capsys.readouterr())
        assert exited.value.code == 0, said
        return said

    monkeypatch.chdir(tmp_path)
    (tmp_path / "racks.csv").write_text("device,rack\ngpu-017,R12\n")
    (tmp_path / "hosts.txt").write_text("gpu-017\ngpu-[901-902]\n")
    (tmp_path / "new.csv").write_text("device_a,port_a,device_b,port_b\ngpu-017,mlx5_0,leaf,1\n")
    config = {"host": "gpu-017", "interval": 1, "topology": {"locations": "racks.csv"}}
    config |= {"sysfs_root": str(FakeSysfs(tmp_path / "sys", rails=2).root)}
    with DaemonProcess(tmp_path, collectors={"rdma": {}}, **config) as hub:
        monkeypatch.delenv("FABRICMON_TOKEN", raising=False)
        monkeypatch.setenv("FABRICMON_URL", hub.url)
        wait_for(lambda: hub.request("GET", "/api/v1/reports/errors").json()["rows"], "a commit")

        agents, doctor = commands("check-the-fleet")
        assert run(agents) == "No agents.\n"
        said = run(doctor, **{"/etc/fabricmon/hub.yaml": str(hub.config_file)})
        assert "optic_degraded is blind on 2 of 2 ports, of 1 host (gpu-017)" in said

        one, many, end, moving, undo = commands("plan-maintenance")
        assert "matches no port" in run(one)
        said = run(many)
        assert "no device is known as gpu-901,gpu-902." in said
        assert "All are back as they were" in run(end, SILENCE_ID=said.split()[0])
        said = run(moving)
        assert "It brings the plan new.csv, with 1 link of default." in said
        assert "it was dropped" in run(undo, SILENCE_ID=said.split()[0])

        host, dry_run, rack, listing, undo = commands("retire-devices")
        assert "Retired 1 device, and ended 0 alerts." in run(host)
        assert "This would retire 1 device." in run(dry_run)
        run(rack)
        assert re.search("gpu-017 .* Row 3 is cleared", run(listing), re.DOTALL)
        assert "Took 1 device back" in run(undo)
        assert run(listing) == "No devices.\n"
