"""The real daemon and commands, with the real Alertmanager."""

import json
import signal
import subprocess

import pytest

from tests.support.alertmanager import Alertmanager
from tests.support.daemon import FABRICMON, DaemonProcess
from tests.support.needs import wait_for
from tests.support.receivers import PagerDuty, Slack, Webhook

pytestmark = pytest.mark.slow


def command(daemon, line, status=0):
    arguments = [FABRICMON, *line.split(), "--url", daemon.url]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def firing(daemon):
    return {alert["id"] for alert in daemon.alerts(state="firing") if not alert["muted_by"]}


def held_by(manager):
    return {alert["annotations"]["id"] for alert in manager.alerts()}


def settled(daemon):
    return not daemon.request("GET", "/api/v1/notifications?state=pending").json()["notifications"]


@pytest.mark.timeout(600)
def test_the_demo_notifies_and_the_commands_work(tmp_path):
    with Alertmanager(tmp_path) as manager, Webhook() as hook, Slack() as slack:
        notify = {"alertmanager": [{"url": manager.url}], "webhook": [hook.config]}
        with DaemonProcess(tmp_path, "demo", notify=notify) as daemon:
            wait_for(lambda: len(held_by(manager)) == 3 <= len(hook.bodies), "three alerts", 120)
            assert held_by(manager) == {body["alert"]["id"] for body in hook.bodies[:3]}
            assert held_by(manager) == firing(daemon) and hook.types[:3] == ["alert.opened"] * 3

            daemon.configure(notify=notify | {"slack": [slack.config]})
            daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: len(slack.bodies) == 3, "Slack to learn of them")
            assert command(daemon, "notify status").count(" ok\n") == 3
            assert "Next step: " in command(daemon, "notify log --full --limit 1")
            assert " sent" in command(daemon, "notify test --receiver webhook")

            assert "link_flap" in command(daemon, "repair list")
            assert "NET-7" in command(daemon, "repair known --all --ticket NET-7 --for 7d")
            wait_for(lambda: len(held_by(manager)) == 2, "the known link to be withdrawn")
            (mark,) = json.loads(command(daemon, "repair marks --format json"))["known_links"]
            assert "removed" in command(daemon, f"repair forget {mark['id']}")
            assert "pass" in command(
                daemon, "repair verify gpu-09 mlx5_0 --for 4 --least-load 1e-4"
            )
            assert "gpu-09 mlx5_0/1" in command(daemon, "repair verifications")

            add = "silence add --for 1h --comment work --maintenance --device"
            assert "matches no port" in command(daemon, f"{add} gpu-99")
            window = command(daemon, f"{add} gpu-03").split()[0]
            wait_for(lambda: held_by(manager) == firing(daemon), "the storm to be withdrawn")
            assert len(held_by(manager)) == 2 and window in command(daemon, "silence list")
            assert "All are back" in command(daemon, f"silence end {window}")
            wait_for(lambda: len(held_by(manager)) == 3, "the storm to be told again")
            assert "no silence has this id" in command(daemon, "silence show nothing", 2)
            assert daemon.stop() == 0 and "Traceback" not in daemon.log.read_text()


@pytest.mark.timeout(600)
def test_a_page_outlives_an_outage_and_kill_9(tmp_path):
    port = tmp_path / "sys/class/infiniband/mlx5_0/ports/1"
    port.mkdir(parents=True)

    def set_link(state, physical):
        facts = {"rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
        for name, text in (facts | {"phys_state": physical, "state": state}).items():
            (port / name).write_text(text + "\n")

    set_link("4: ACTIVE", "5: LinkUp")
    with Alertmanager(tmp_path) as manager, PagerDuty() as pager:
        config = {
            "notify": {"alertmanager": [{"url": manager.url}], "pagerduty": [pager.config]},
            "collectors": {"rdma": {}},
            "sysfs_root": str(tmp_path / "sys"),
            "interval": 0.5,
            "rules": {"link_down": {"down_for": 1, "clear_after": 1}},
        }
        with DaemonProcess(tmp_path, **config) as daemon:
            manager.kill()
            pager.outage = 503
            set_link("1: DOWN", "2: Polling")
            wait_for(lambda: pager.times, "a first try")
            daemon.kill()
            daemon.start()
            manager.start()
            pager.outage = None
            wait_for(lambda: held_by(manager) and pager.open and settled(daemon), "the page")
            assert held_by(manager) == set(pager.open) == firing(daemon)

            daemon.kill()
            manager.kill()
            manager.start()
            daemon.start()
            wait_for(lambda: held_by(manager) == set(pager.open), "Alertmanager to be refilled")
            set_link("4: ACTIVE", "5: LinkUp")
            wait_for(lambda: not held_by(manager) and not pager.open, "the resolution")
            assert [body["event_action"] for body in pager.bodies] == ["trigger", "resolve"]


def test_a_config_is_tested_with_no_daemon(tmp_path):
    with Webhook() as hook, Slack() as slack:
        slack.outage = 404
        daemon = DaemonProcess(tmp_path, notify={"webhook": [hook.config], "slack": [slack.config]})
        said = command(daemon, f"notify test --config {daemon.config_file}", 1)
    assert hook.types == ["test.opened"] and "HTTP 404" in said and "s3cret" not in said
