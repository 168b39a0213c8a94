"""Schemathesis sends the demo what its OpenAPI schema allows, and what it forbids.

FUZZ_EXAMPLES=200 makes a longer run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.postgres import history_config, postgres  # noqa: F401
from tests.web.rig import TOKENS, WITH_TOKENS

pytestmark = pytest.mark.slow

# Names that exist, so that requests get past the first lookup.
CONFIG = """
[[operations]]
include-path-regex = "^/api/v1/alerts/"
parameters = {{ "path.id" = "{alert}" }}

[[operations]]
include-path-regex = "^/api/v1/(map|device|port)$"
parameters = {{ fabric = "demo-roce", device = "gpu-03", port = "mlx5_2/1" }}

[[operations]]
include-path-regex = "^/api/v1/hosts/"
parameters = {{ "path.name" = "gpu-03" }}
"""


@pytest.mark.timeout(1800)
def test_no_request_gets_a_5xx(tmp_path, history_config):  # noqa: F811
    with DaemonProcess(
        tmp_path, "demo", api=WITH_TOKENS | {"anonymous": "viewer"}, history=history_config
    ) as daemon:
        alert = wait_for(daemon.alerts, "the demo's alerts")[0]
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(alert=alert["id"]))
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{daemon.url}/openapi.json", "-H", f"Authorization: Bearer {TOKENS['admin']}"]
        command += ["--checks", "not_a_server_error,response_schema_conformance"]
        command += ["--phases", "fuzzing", "--max-examples", os.environ.get("FUZZ_EXAMPLES", "5")]
        command += ["--seed", "1", "--generation-database", "none", "--no-color", "--no-shrink"]
        command += ["--suppress-health-check", "all", "--request-timeout", "120"]
        environment = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr + daemon.log.read_text()[-5000:]
    assert re.search(r"Selected: (\d\d+)/\1\s+Tested: \1\b", ran.stdout), ran.stdout
    assert "Traceback" not in daemon.log.read_text()
