"""Real agents, Mosquitto, PostgreSQL and two hubs, each killed in turn while a link flaps."""

import json
import signal
import threading
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from fabricmon.fabric.count.resets import LOW_READINGS
from tests.support.agents import AgentProcess
from tests.support.daemon import DaemonProcess
from tests.support.history import error_totals, metric
from tests.support.mosquitto import Mosquitto
from tests.support.needs import wait_for
from tests.support.postgres import PASSWORD, Postgres
from tests.support.sysfs import FakeSysfs, write_files

pytestmark = pytest.mark.slow

FILES = {"rx_errors": "port_rcv_errors", "link_downs": "link_downed"}  # written in this order


class Host:
    """A made-up sysfs, the real agent that reads it, and the totals that an auditor expects."""

    def __init__(self, folder, name, fabric="default", **config):
        self.name, self.expected, self._shown = name, Counter(), Counter()
        self.sysfs = FakeSysfs(folder / f"{name}-sys", rails=2)
        for rail in range(2):  # or two hosts would be taken for one
            guid = f"a088:c203:{zlib.crc32(name.encode()) & 0xFFFF:04x}:{rail:04x}"
            files = {"node_guid": guid, "ports/1/gids/0": f"fe80:0000:0000:0000:{guid}"}
            write_files(self.sysfs.device(f"mlx5_{rail}"), files)
        own = {"collectors": {"rdma": {}}, "sysfs_root": str(self.sysfs.root), "interval": 0.5}
        self.agent = AgentProcess(folder, name, fabric=fabric, **own | config)

    def flap(self, times=1):
        for signal_, amount in (("link_downs", times), ("rx_errors", 3 * times)):
            self._shown[signal_] += amount
            self.expected[self.name, "mlx5_1/1", signal_] += amount
        self._write()

    def reset(self):
        self._shown.clear()
        self._write()

    def _write(self):
        self.sysfs.set_counters("mlx5_1", **{file: self._shown[s] for s, file in FILES.items()})

    def wait_until_read(self):
        def is_read():
            shown = {s: self.agent.metric(f"fabricmon_port_{s}_total") for s in FILES}
            return self.agent.metric("fabricmon_port_up") and +Counter(shown) == +self._shown

        wait_for(is_read, "the agent to read the counters")

    def flap_around_a_reset(self):
        """The last value alone would hide what came before it."""
        self.flap()
        self.wait_until_read()
        self.reset()
        self.wait_until_read()
        self.wait_for_collections(LOW_READINGS)  # or the zeros would be a glitch
        self.flap(2)
        self.wait_until_read()

    def wait_for_collections(self, count):
        times = set()

        def is_enough():
            times.add(self.agent.metric("fabricmon_collector_last_success_timestamp_seconds"))
            return len(times) > count

        wait_for(is_enough, "more collections")


@contextmanager
def webhook():
    notices = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", notices
        server.shutdown()


def is_active(hub):
    try:
        return hub.process.poll() is None and hub.request("GET", "/readyz").status_code == 200
    except httpx.TransportError:  # a hub that is deposed listens anew
        return False


def stand_by(stack, hub):
    hub.start(until="/healthz")
    stack.callback(hub.kill)
    wait_for(lambda: "standing by" in hub.log.read_text(), "the standby")
    return hub


def faults(hub):
    """On a slow machine an outage can last long enough to be reported as a gap in the watch."""
    return [alert for alert in hub.alerts() if alert["kind"] != "monitoring_gap"]


@pytest.mark.timeout(900)
def test_one_alert_and_exact_totals_whatever_is_killed(tmp_path):
    with ExitStack() as stack:
        database, broker = stack.enter_context(Postgres()), stack.enter_context(Mosquitto(tmp_path))
        hook, notices = stack.enter_context(webhook())
        mqtt = {"url": broker.url}
        config = {"mqtt": mqtt, "history": {"url": database.new_database()}, "interval": 1}
        config["notify"] = {"webhook": [{"url": hook, "severities": ["critical"]}]}
        hubs = [DaemonProcess(tmp_path / name, **config) for name in ("one", "other")]
        stack.enter_context(hubs[0])
        stand_by(stack, hubs[1])
        host, healthy = (Host(tmp_path, name, mqtt=mqtt) for name in ("gpu-001", "gpu-002"))
        for each in (host, healthy):
            stack.enter_context(each.agent)

        def active():
            return wait_for(lambda: next(filter(is_active, hubs), None), "an active hub")

        def check(after):
            def is_exact():
                return error_totals(active()) == host.expected

            wait_for(is_exact, f"exact totals after {after}", 120)
            assert [(a["id"], a["state"]) for a in faults(active())] == [(alert["id"], "firing")]

        wait_for(lambda: metric(hubs[0], "fabricmon_port_up{") == 4, "both hosts' ports")
        host.flap(3)
        [alert] = wait_for(lambda: faults(hubs[0]), "the alert")
        assert (alert["kind"], alert["severity"]) == ("link_flap", "critical")
        wait_for(lambda: notices, "the page")
        check("the fault began")

        host.agent.kill()
        wait_for(
            lambda: metric(hubs[0], 'fabricmon_agents{fabric="default",status="lost"}'), "will"
        )
        host.reset()
        host.flap()
        host.agent.start()
        check("the agent was killed")

        broker.kill()
        host.flap_around_a_reset()
        broker.start()
        check("the broker was killed")

        database.kill()
        host.flap_around_a_reset()
        wait_for(lambda: metric(hubs[0], "fabricmon_store_up") == 0, "the trouble to show")
        downs = host.expected["gpu-001", "mlx5_1/1", "link_downs"]
        wait_for(lambda: metric(hubs[0], "fabricmon_port_link_downs_total{") == downs, "/metrics")
        database.start()
        check("the database was killed")

        killed = active()
        host.flap()
        host.wait_until_read()
        killed.kill()
        host.flap_around_a_reset()
        check("the active hub was killed")

        frozen = active()
        killed.log.write_text("")
        stand_by(stack, killed)
        frozen.process.send_signal(signal.SIGSTOP)
        host.flap_around_a_reset()
        wait_for(lambda: is_active(killed), "a takeover from the frozen hub")
        frozen.process.send_signal(signal.SIGCONT)
        wait_for(lambda: frozen.log.read_text().endswith("standing by\n"), "it to step down")
        host.flap()
        check("the active hub froze")

        assert [a["id"] for a in faults(frozen)] == [alert["id"]]  # a standby answers too
        assert [n["alert"]["id"] for n in notices if n["type"] == "alert.opened"] == [alert["id"]]
        assert [hub.stop() for hub in hubs] == [0, 0]
    for hub in hubs:
        assert "Traceback" not in hub.log.read_text() and PASSWORD not in hub.log.read_text()


def test_hubs_shard_by_fabric_and_each_reports_for_all(tmp_path):
    with ExitStack() as stack:
        history = {"url": stack.enter_context(Postgres()).new_database()}
        mqtt = {"url": stack.enter_context(Mosquitto(tmp_path)).url}
        hubs, hosts = [], []
        for fabric in "ab":
            config = {"mqtt": mqtt, "history": history, "ingest": {"fabrics": [fabric]}}
            hosts.append(Host(tmp_path, f"gpu-{fabric}", fabric, mqtt=mqtt))
            stack.enter_context(hosts[-1].agent)
            hubs.append(stack.enter_context(DaemonProcess(tmp_path / fabric, interval=1, **config)))
        for host in hosts:
            host.wait_until_read()
            host.flap(3)
        expected = hosts[0].expected + hosts[1].expected
        for hub, fabric in zip(hubs, "ab", strict=True):
            wait_for(lambda hub=hub: error_totals(hub) == expected, "both fabrics' totals")
            wait_for(lambda hub=hub: len(faults(hub)) == 2, "both fabrics' alerts")
            agents = hub.request("GET", "/api/v1/agents").json()["agents"]
            assert [agent["fabric"] for agent in agents] == [fabric]
