"""The example in the page on writing a collector works as an installed package."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/writing-a-collector.md").read_text()
IP_LINK = """\
lo               UNKNOWN        00:00:00:00:00:00 <LOOPBACK,UP,LOWER_UP>
eth0@if7         UP             02:00:00:00:00:01 <BROADCAST,MULTICAST,UP,LOWER_UP>
eth1             DOWN           02:00:00:00:00:02 <NO-CARRIER,BROADCAST,MULTICAST,UP>
"""


def test_the_example_imports_only_promised_names():
    imports = re.findall(r"^from (fabricmon\S*) import (.+)", PAGE, re.MULTILINE)
    names = [f"`{module}.{name}`" for module, names in imports for name in names.split(", ")]
    assert names
    assert not [name for name in names if name not in PAGE]


@pytest.mark.slow
def test_the_example_collects_and_reads_saved_output(tmp_path):
    for text, name in re.findall(r"^```\w+\n(# (\S+)\n.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(text)
    (tmp_path / "gpu-001.txt").write_text(IP_LINK)
    (tmp_path / "sys/class/net/eth0").mkdir(parents=True)
    (tmp_path / "sys/class/net/eth0/carrier_down_count").write_text("4\n")
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, sys.path)])

    def run(command):
        done = subprocess.run(
            [sys.executable, "-P", "-m", *command.split()],  # -P: not from the current folder
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    run("pip install --no-index --no-build-isolation --target site .")

    done = run("fabricmon snapshot --config site.yaml --format jsonl --sysfs-root sys")
    reading = json.loads(done.stdout)
    assert reading["ports"] == [{"name": "eth0", "values": {"link_downs": 4}}]
    assert reading["interval"] == 30
    assert "cannot read eth1" in done.stderr

    reading = json.loads(run("fabricmon inspect gpu-001.txt --format jsonl").stdout)
    assert reading["device"] == "gpu-001"
    assert {port["name"]: port["state"] for port in reading["ports"]} == {
        "eth0": "up",
        "eth1": "down",
    }
