"""What each dashboard costs the real Prometheus at 100,000 ports, with the default detail.

Queries are for one moment, so a chart over a long range costs more than this shows.
"""

import sys
import tempfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from benchmarks.host_sweep import cpu_seconds
from benchmarks.render_metrics import count_series, watched_fabric
from fabricmon.features.metrics.exposition import Exposition
from fabricmon.features.metrics.self_metrics import BUILD
from fabricmon.features.metrics.settings import MetricsSettings
from tests.dashboards.shipped import DASHBOARDS, expressions, fill
from tests.support.needs import wait_for
from tests.support.prometheus import Prometheus

RUNS = 5
VALUES = {"job": ".+", "instance": ".+", "fabric": "pod", "hosts": "32", "__rate_interval": "1m"}
VALUES |= {"tenant": ".*", "job_id": ".*"}
VALUES |= {"device": "gpu-0001", "port": "mlx5_0/1", "peer_device": "leaf-01", "peer_port": "swp1"}


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def measure(prometheus: Prometheus) -> None:
    print("dashboard             queries  CPU ms a refresh  most series in one answer")
    for uid, dashboard in DASHBOARDS.items():
        queries = [fill(each, VALUES) for each in expressions(dashboard)]
        began = cpu_seconds(prometheus.process.pid)
        sizes = [len(prometheus.query(query)) for query in queries * RUNS]
        spent = (cpu_seconds(prometheus.process.pid) - began) / RUNS
        print(f"{uid:21} {len(queries):7} {spent * 1e3:17.0f} {max(sizes):26}")


def main() -> int:
    engine = watched_fabric(hosts=3104)
    text = BUILD.text([(("0", "http://hub"), 1)])
    text += b"".join(Exposition().render(engine, MetricsSettings(), engine.now))
    print(f"{count_series(text):,} series of {len(engine.fabrics[0].ports):,} simulated ports")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "metrics").write_bytes(text)
        server = HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        target = f"127.0.0.1:{server.server_port}"
        with Prometheus(folder, targets=[target], interval="60s") as prometheus:
            wait_for(lambda: prometheus.query("up == 1"), "a scrape", 300)
            measure(prometheus)
    return 0


if __name__ == "__main__":
    sys.exit(main())
