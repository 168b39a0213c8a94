"""A made-up past in a real Prometheus or VictoriaMetrics, and a way to backtest it."""

import json
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
from msgspec.structs import replace

from fabricmon.daemon.backtest import run_backtest
from fabricmon.daemon.config import Config
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from tests.support.needs import free_port, need_tool, wait_for
from tests.support.prometheus import Prometheus

START = 1_767_225_600.0  # where a simulation starts
NODE_EXPORTER = {
    "rx_bytes": "port_data_received_bytes_total",
    "tx_bytes": "port_data_transmitted_bytes_total",
    "rx_packets": "port_packets_received_total",
    "tx_packets": "port_packets_transmitted_total",
    "link_downs": "link_downed_total",
    "link_recoveries": "link_error_recovery_total",
    "symbol_errors": "symbol_error_total",
    "rx_errors": "port_errors_received_total",
    "tx_discards": "port_discards_transmitted_total",
    "rx_remote_errors": "port_receive_remote_physical_errors_total",
    "rx_relay_errors": "port_receive_switch_relay_errors_total",
    "rx_constraint_errors": "port_constraint_errors_received_total",
    "tx_constraint_errors": "port_constraint_errors_transmitted_total",
    "link_integrity_errors": "local_link_integrity_errors_total",
    "buffer_overruns": "excessive_buffer_overrun_errors_total",
    "vl15_drops": "vl15_dropped_total",
    "xmit_wait_ticks": "port_transmit_wait_total",
}
STATE_IDS = {"down": 1, "admin_down": 1, "init": 2, "up": 4}


class Samples:
    """Series by name and labels, each with its times and values."""

    def __init__(self):
        self.series = defaultdict(list)
        self._boots = {}

    def add(self, metric, time, value, **labels):
        self.series[metric, tuple(labels.items())].append((time, value))

    def add_host(self, reading, **labels):
        """Add a host's reading as node_exporter shows it, and return what is left of it then."""
        labels = labels or {"instance": f"{reading.device}:9100"}
        booted = self._boots.setdefault((reading.device, reading.boot_id), int(reading.time) - 20)
        self.add("node_boot_time_seconds", reading.time, booted, **labels)
        ports = []
        for port in reading.ports:
            device, _, number = port.name.partition("/")
            values = {name: port.values[name] for name in NODE_EXPORTER if name in port.values}
            shown = {NODE_EXPORTER[name]: value for name, value in values.items()}
            shown["state_id"] = STATE_IDS[port.state]
            shown["rate_bytes_per_second"] = (port.speed_bps or 10e9) / 8
            for name, value in shown.items():
                own = {"device": device, "port": number}
                self.add(f"node_infiniband_{name}", reading.time, value, **own, **labels)
            state = port.state.removeprefix("admin_")
            facts = {"link_layer": "infiniband", "state": state, "speed_bps": port.speed_bps}
            ports.append(type(port)(name=port.name, values=values, **facts))
        return replace(reading, ports=ports, info={}, subnet=None)

    def openmetrics(self):
        for (metric, labels), points in sorted(self.series.items()):
            name = metric + "{" + ",".join(f"{k}={json.dumps(v)}" for k, v in labels) + "}"
            yield "".join(f"{name} {value} {time:.3f}\n" for time, value in sorted(points))
        yield "# EOF\n"


def write_blocks(chunks, folder):
    """Have promtool turn OpenMetrics text into blocks, where `Prometheus(folder)` finds them."""
    text, blocks = Path(folder) / "past.om", Path(folder) / "prometheus/tsdb"
    with text.open("w") as file:
        file.writelines(chunks)
    command = [need_tool("promtool"), "tsdb", "create-blocks-from", "openmetrics", "--quiet"]
    subprocess.run([*command, "--max-block-duration=1000h", text, blocks], check=True)
    text.unlink()


@contextmanager
def prometheus_with(samples, folder, *flags):
    """Yield the URL of a Prometheus that holds these samples."""
    write_blocks(samples.openmetrics(), folder)
    with Prometheus(folder, flags=["--storage.tsdb.retention.time=10y", *flags]) as prometheus:
        yield f"http://{prometheus.address}"


@contextmanager
def victoria_metrics_with(samples, folder):
    address = f"127.0.0.1:{free_port()}"
    command = [need_tool("victoria-metrics"), f"-storageDataPath={folder}/victoria"]
    command += [f"-httpListenAddr={address}", "-retentionPeriod=100y", "-loggerLevel=ERROR"]
    rows = (
        {
            "metric": {"__name__": metric, **dict(labels)},
            "timestamps": [round(time * 1000) for time, _ in points],
            "values": [value for _, value in points],
        }
        for (metric, labels), points in samples.series.items()
    )
    http = httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60)

    def has_stored_all():
        http.get("/internal/force_flush")
        asked = {"match[]": '{__name__!=""}', "start": 1}
        return len(http.get("/api/v1/series", params=asked).json()["data"]) == len(samples.series)

    def is_ready():
        try:
            return http.get("/health").is_success
        except httpx.TransportError:
            return False

    with http, subprocess.Popen(command) as process:
        try:
            wait_for(is_ready, "VictoriaMetrics to be ready")
            http.post("/api/v1/import", content="\n".join(map(json.dumps, rows))).raise_for_status()
            wait_for(has_stored_all, "VictoriaMetrics to store the samples")
            yield f"http://{address}"
        finally:
            process.kill()


def backtest(url, folder, seconds, config=None, server=None, **options):
    """Backtest so many seconds from `START`."""
    settings = PrometheusSettings(url=url, **server or {})
    window = START, START + seconds
    return run_backtest(settings, window, Config(**config or {}), Path(folder), **options)
