"""A switch that streams over gNMI and TLS, through the commands and a running daemon."""

import json
import threading
import time

import pytest

from tests.collectors.gnmi.rig import interface
from tests.support.commands import fabricmon, write_config
from tests.support.daemon import DaemonProcess
from tests.support.gnmi import FakeSwitch, notification
from tests.support.needs import wait_for
from tests.support.tls import Authority

pytestmark = pytest.mark.slow

LOGIN = ("monitor", "a-password-for-the-switch")
PORTS = ("swp1", "swp2")
INTERVAL = 1


class Leaf:
    """Two busy ports. It sends a sample each interval, and can be restarted on its port."""

    def __init__(self, folder):
        authority = Authority(folder)
        self.transitions = dict.fromkeys(PORTS, 1)
        self._options = {"identity": authority.server("127.0.0.1"), "login": LOGIN}
        self.switch = FakeSwitch(self._state(), **self._options)
        target = {"name": "leaf-01", "address": self.switch.address}
        login = {"username": LOGIN[0], "password": LOGIN[1]}
        tls = {"ca_file": str(authority.cert)}
        self.collectors = {"gnmi": {"targets": [target], "tls": tls, "max_backoff": 1, **login}}
        self.stopped = threading.Event()

    def _state(self):
        now, notifications = time.time(), []
        for number, name in enumerate(PORTS, 1):
            state = {
                "oper-status": "UP",
                "admin-status": "UP",
                "counters/in-octets": int(now * 1e9),
            }
            state["counters/carrier-transitions"] = self.transitions[name]
            lldp = f"/lldp/interfaces/interface[name={name}]/neighbors/neighbor[id=1]/state"
            notifications += [
                notification(interface(name), state, stamp=now),
                notification(lldp, {"system-name": f"gpu-{number}", "port-id": "ens1"}, stamp=now),
            ]
        return notifications

    def stream(self):
        while not self.stopped.wait(INTERVAL):
            self.switch.state = self._state()
            self.switch.send(*self.switch.state)

    def restart_server(self):
        self.switch.stop()
        self.switch = FakeSwitch(self._state(), port=self.switch.port, **self._options)


@pytest.fixture
def leaf(tmp_path):
    leaf = Leaf(tmp_path)
    threading.Thread(target=leaf.stream).start()
    yield leaf
    leaf.stopped.set()
    leaf.switch.stop()


def test_snapshot_and_doctor(tmp_path, leaf):
    config = write_config(tmp_path, collectors=leaf.collectors, data_dir="data")
    snapshot = fabricmon("snapshot", "--config", config, "--format", "jsonl")
    (reading,) = map(json.loads, snapshot.stdout.splitlines())
    assert [(port["name"], port["peer"]["device"]) for port in reading["ports"]] == [
        ("swp1", "gpu-1"),
        ("swp2", "gpu-2"),
    ]
    doctor = fabricmon("doctor", "--config", config)
    assert (doctor.returncode, snapshot.returncode, doctor.stderr) == (0, 0, "")
    assert "leaf-01: subscribed with the profile openconfig" in doctor.stdout
    assert "pause_storm is blind" in doctor.stdout


def test_flaps_on_both_sides_of_a_lost_connection_are_one_alert(tmp_path, leaf):
    with DaemonProcess(tmp_path, interval=INTERVAL, collectors=leaf.collectors) as daemon:
        assert daemon.alerts() == []
        leaf.transitions["swp2"] += 4
        wait_for(daemon.alerts, "the alert")
        leaf.restart_server()
        wait_for(lambda: leaf.switch.subscribers, "a new connection")
        leaf.transitions["swp2"] += 2
        wait_for(lambda: daemon.alerts(severity="critical"), "the third drop")
        (alert,) = daemon.alerts(kind="link_flap")
        assert alert["culprit"] == {"device": "leaf-01", "port": "swp2"}
        assert alert["far_end"] == {"device": "gpu-2", "port": "ens1"}
        assert "dropped 3 times" in alert["summary"]
        assert [
            each["host"] for each in daemon.request("GET", "/api/v1/drain").json()["hosts"]
        ] == ["gpu-2"]
        assert daemon.stop() == 0
    assert LOGIN[1] not in daemon.log.read_text()
    assert "Traceback" not in daemon.log.read_text()
