"""The public scenarios, and recordings of a real fabric, through the real command."""

import json
import subprocess
import sys

import pytest

from tests.support.daemon import FABRICMON
from tests.support.needs import need_shared

FLAP = ("link_flap", {"device": "leaf8", "port": "HundredGigE0/0/0/18"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [("ecmp-rebalance", [FLAP]), ("ifdown", []), ("ifup", []), ("leaf7-3h", [])],
)
def test_a_real_recording_gives_exactly_its_alerts(name, expected):
    file = need_shared(f"corpus/recordings/cisco-{name}.jsonl.gz")
    output = subprocess.check_output([FABRICMON, "replay", file, "--format", "json"])
    pages = [alert for alert in json.loads(output)["alerts"] if alert["severity"] != "info"]
    assert [(alert["kind"], alert["culprit"]) for alert in pages] == expected


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("scorer", ["score.py", "truths.py"])
def test_every_scenario_gets_its_known_answer(scorer):
    command = [sys.executable, need_shared(f"scenarios/{scorer}"), "--command", FABRICMON]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
