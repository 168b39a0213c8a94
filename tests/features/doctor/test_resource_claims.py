"""`doctor` tries the token on ResourceClaims, even while no pod has one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fabricmon.features.doctor.examination import examine
from fabricmon.features.jobs.settings import JobsConfig
from fabricmon.util.config_file import load_config
from tests.support.commands import write_config

GROUP, CLAIMS = "/apis/resource.k8s.io", "/apis/resource.k8s.io/v1beta2/resourceclaims"


class EmptyCluster(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        empty = {"metadata": {}, "items": []}
        self.send_response(self.server.statuses.get(path, 200 if "/api/v1/" in path else 404))
        self.end_headers()
        body = {"preferredVersion": {"version": "v1beta2"}} if path == GROUP else empty
        self.wfile.write(json.dumps(body).encode())


@pytest.mark.parametrize(
    ("statuses", "levels"),
    [({GROUP: 200, CLAIMS: 200}, ["ok"]), ({GROUP: 200, CLAIMS: 403}, ["warning"]), ({}, [])],
    ids=["allowed", "forbidden", "no DRA"],
)
def test_the_right_to_list_claims(tmp_path, statuses, levels):
    with HTTPServer(("127.0.0.1", 0), EmptyCluster) as server:
        server.statuses = statuses
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        api = {"url": f"http://127.0.0.1:{server.server_port}", "token_file": None, "ca_file": None}
        file = write_config(tmp_path, collectors={}, impact={"kubernetes": api}, data_dir="data")
        notes = examine(load_config(file, JobsConfig, {}), discover=False).sections["Daemon"]
        server.shutdown()
    assert [note.level for note in notes if "resourceclaims" in note.message] == levels
    assert "kubernetes: 0 running jobs" in [note.message for note in notes]
