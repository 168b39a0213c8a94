"""The real Alertmanager on loopback."""

import subprocess
from pathlib import Path

import httpx
import yaml

from fabricmon.util.tools import find_tool
from tests.support.needs import free_port, need_tool, wait_for
from tests.support.process import Restartable


class Alertmanager(Restartable):
    """with Alertmanager(tmp_path) as manager: ... manager.url ... manager.alerts()

    With `webhook`, a URL, it passes each alert on to there within a second or two.
    """

    def __init__(self, folder, webhook=None):
        self.port = free_port()
        self.folder = Path(folder) / f"alertmanager-{self.port}"
        self.folder.mkdir(parents=True)
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.log = self.folder / "log"
        receiver = {"name": "all"} | ({"webhook_configs": [{"url": webhook}]} if webhook else {})
        route = {"receiver": "all", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        config = {"route": route, "receivers": [receiver]}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))

    def start(self):
        command = [
            find_tool("alertmanager") or need_tool("prometheus-alertmanager"),
            f"--config.file={self.folder / 'config.yaml'}",
            f"--storage.path={self.folder / 'data'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._is_ready, "Alertmanager to listen")

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self._get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def _get(self, path):
        return httpx.get(self.url + path, trust_env=False, timeout=30)

    def alerts(self):
        """Those that are firing, each with `labels`, `annotations`, `startsAt` and so on."""
        return self._get("/api/v2/alerts").raise_for_status().json()
