"""Real hubs that page while their database is away, and are then stopped or killed."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from fabricmon.storage.database import FILE_NAME
from tests.live.test_chaos import Host, faults
from tests.live.test_daemon_life import watching
from tests.support.daemon import FABRICMON
from tests.support.history import metric
from tests.support.needs import wait_for
from tests.support.postgres import Postgres
from tests.support.receivers import PagerDuty
from tests.support.sysfs import write_files

pytestmark = pytest.mark.slow


def hub_of(host, folder, pager, **config):
    notify = {"pagerduty": [pager.config], "wait_for_database": 1}
    rules = {"link_down": {"down_for": 1, "clear_after": 1}}
    return watching(host, folder, interval=0.2, notify=notify, rules=rules, **config)


def set_link(host, up):
    state, phys = ("4: ACTIVE", "5: LinkUp") if up else ("1: DOWN", "2: Polling")
    write_files(host.sysfs.device("mlx5_1"), {"ports/1/state": state, "ports/1/phys_state": phys})


def wait_for_ports(hub):
    wait_for(lambda: metric(hub, "fabricmon_port_up{") == 2, "the ports")


def page(host, hub, pager):
    set_link(host, up=False)
    (key,) = wait_for(lambda: list(pager.open), "the page", 90)
    wait_for(lambda: metric(hub, "fabricmon_notifications_waiting") == 0, "its delivery")
    return key


def states(hub):
    return {alert["id"]: alert["state"] for alert in hub.alerts(kind="link_down")}


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_postgresql_is_away_and_the_hub_ends(tmp_path, end):
    host = Host(tmp_path, "gpu-001")
    with Postgres() as server, PagerDuty() as pager:
        with hub_of(host, tmp_path, pager, history={"url": server.new_database()}) as hub:
            wait_for_ports(hub)
            server.kill()
            key = page(host, hub, pager)
            getattr(hub, end)()
            early = subprocess.run([FABRICMON, "run", "--config", hub.config_file], check=False)
            assert early.returncode == 1
            server.start()
            hub.start()
            wait_for(lambda: states(hub) == {key: "firing"}, "the alert to be stored")
            set_link(host, up=True)
            wait_for(lambda: not pager.open, "the page to resolve", 120)
            assert states(hub) == {key: "resolved"} and len(pager.pages) == 1
        assert "Traceback" not in hub.log.read_text()


def test_a_standby_learns_of_a_page_when_the_former_hub_is_back(tmp_path):
    host = Host(tmp_path, "gpu-001")
    with Postgres() as server, PagerDuty() as pager:
        history = {"url": server.new_database()}
        first, second = (hub_of(host, tmp_path / n, pager, history=history) for n in "ab")
        with first:
            wait_for_ports(first)
            second.start(until="/healthz")
            try:
                server.kill()
                key = page(host, first, pager)
                first.kill()
                server.start()
                (own,) = wait_for(lambda: pager.open.keys() - {key}, "the standby's page", 90)
                first.start(until="/healthz")
                wait_for(lambda: list(pager.open) == [own], "the first page to end")
                assert states(second) == {key: "resolved", own: "firing"}
            finally:
                second.kill()
        assert "Traceback" not in first.log.read_text() + second.log.read_text()


def test_sqlite_is_locked_through_a_kill_and_a_restart(tmp_path):
    host = Host(tmp_path, "gpu-001")
    with PagerDuty() as pager, hub_of(host, tmp_path, pager) as hub:
        wait_for_ports(hub)
        with closing(sqlite3.connect(hub.folder / "data" / FILE_NAME, timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            key = page(host, hub, pager)
            hub.kill()
            hub.start()
            wait_for(lambda: [each["id"] for each in faults(hub)] == [key], "the same alert")
            hub.kill()
        hub.start()
        wait_for(lambda: states(hub) == {key: "firing"}, "the alert to be stored")
        assert len(pager.pages) == 1
