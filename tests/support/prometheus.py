"""The real Prometheus on loopback, and ways to read and check the text that it scrapes."""

import subprocess
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.needs import free_port, need_tool, wait_for
from tests.support.process import Restartable


class Prometheus(Restartable):
    """with Prometheus(tmp_path, targets=["127.0.0.1:9743"]) as prometheus: prometheus.query("up")

    Or give `config_file`, to run a config of your own.
    """

    def __init__(
        self, folder, *, targets=(), rule_files=(), interval="1s", config_file=None, flags=()
    ):
        self.folder = Path(folder) / "prometheus"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{free_port()}"
        self.log, self._flags = self.folder / "log", flags
        self._config = config_file or self.folder / "prometheus.yml"
        if not config_file:
            job = {"job_name": "fabricmon", "static_configs": [{"targets": list(targets)}]}
            config = {
                "global": {"scrape_interval": interval, "evaluation_interval": interval},
                "rule_files": [str(path) for path in rule_files],
                "scrape_configs": [job],
            }
            self._config.write_text(yaml.safe_dump(config))

    def start(self):
        command = [need_tool("prometheus"), f"--config.file={self._config}", *self._flags]
        command += [
            f"--storage.tsdb.path={self.folder}/tsdb",
            f"--web.listen-address={self.address}",
        ]
        self._http = httpx.Client(base_url=f"http://{self.address}", trust_env=False, timeout=60)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(self._is_ready, "Prometheus to be ready")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._http.close()
        super().kill()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self._http.get("/-/ready").status_code == 200
        except httpx.TransportError:
            return False

    def api(self, path, **params):
        answer = self._http.get(f"/api/v1/{path}", params=params).json()
        assert answer["status"] == "success", (answer, params)
        return answer["data"]

    def query(self, expression):
        """Labels and value of each series."""
        found = self.api("query", query=expression)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]


class Scrape:
    """`/metrics` text, read by prometheus-client's parser."""

    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def find(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        """Of the one series that matches, or None if none does."""
        found = self.find(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None


def promtool_complaints(text):
    """What `promtool check metrics` says: nothing, if the text is sound."""
    command = [need_tool("promtool"), "check", "metrics"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    return (done.stdout + done.stderr).decode() or (done.returncode and "it failed") or ""
