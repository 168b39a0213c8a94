"""Against the real Alertmanager, on a clock that runs ahead of its own only by seconds."""

import time

import pytest

from fabricmon.detect.alert import Change
from fabricmon.fabric.names import Place
from tests.support.alertmanager import Alertmanager
from tests.support.needs import wait_for
from tests.support.oncall import Hub
from tests.support.receivers import Webhook


@pytest.fixture
def pager():
    with Webhook() as server:
        yield server


@pytest.fixture
def manager(tmp_path, pager):
    with Alertmanager(tmp_path, webhook=pager.url) as server:
        yield server


@pytest.fixture
async def hub(tmp_path, manager):
    rig = Hub(tmp_path, notify={"alertmanager": [{"url": manager.url, "name": "am"}]})
    rig.now = time.time() - 1200  # so that an end is in Alertmanager's past too
    async with rig:
        yield rig


def holds(manager, *names):
    return sorted(tuple(alert["labels"][name] for name in names) for alert in manager.alerts())


def pages(pager):
    alerts = [alert for body in pager.bodies for alert in body["alerts"]]
    return {each["fingerprint"] for each in alerts if each["labels"]["severity"] == "critical"}


@pytest.mark.slow
async def test_it_holds_exactly_one_alert_through_every_change(hub, manager, pager):
    key = hub.open(severity="warning", kind="link_errors", rail="3")
    await hub.deliver()
    assert manager.alerts()[0]["labels"] == {
        "alertname": "FabricLinkErrors",
        "alert_id": key,
        "fabric": "a",
        "severity": "warning",
        "kind": "link_errors",
        "device": "gpu-1",
        "port": "mlx5_0/1",
        "rail": "3",
    }
    hub.change(key, kind="optic_degraded")
    await hub.wait(2)
    assert holds(manager, "kind", "severity") == [("optic_degraded", "warning")]
    hub.change(key, kind="link_down", current_severity="critical")
    await hub.wait(2)
    assert holds(manager, "kind", "severity") == [("link_down", "critical")]
    wait_for(lambda: pages(pager), "the page")

    hub.change(key, kind="link_flap", culprit=Place("leaf-1", "swp1"))
    hub.change(key, current_severity="warning", summary="Link leaf-1 swp1 dropped 9 times")
    await hub.core.commit()
    await hub.crash()
    await hub.wait(30)
    (alert,) = manager.alerts()
    assert {alert["fingerprint"]} == pages(pager)
    notes = alert["annotations"]
    assert (notes["kind"], notes["culprit"]) == ("link_flap", "leaf-1 swp1")
    assert notes["summary"] == "WARNING: Link leaf-1 swp1 dropped 9 times [a]"
    assert notes["runbook_url"].endswith("/runbooks/link_flap")
    hub.resolve(key)
    await hub.wait(30)
    assert not manager.alerts()


@pytest.mark.slow
async def test_every_instance_is_told_through_an_outage_and_a_restart(hub, manager, tmp_path):
    with Alertmanager(tmp_path) as second:
        hub.notify(alertmanager=[{"url": manager.url}, {"url": f"{second.url}/api/v2/alerts"}])
        hub.open("before")
        ending = hub.open("ending")
        await hub.deliver()
        manager.kill()
        hub.open("during")
        hub.resolve(ending)
        await hub.wait(20)
        assert holds(second, "device") == [("before",), ("during",)]
        await hub.crash()
        manager.start()
        await hub.wait(2)
        assert holds(manager, "device") == [("before",), ("during",)]
        second.kill()  # too briefly for any request to fail
        second.start()
        await hub.wait(16)
        assert holds(second, "device") == [("before",), ("during",)]


@pytest.mark.slow
async def test_a_merge_a_silence_and_a_digest_leave_nothing_over(hub, manager):
    hub.notify(alertmanager=[{"url": manager.url, "budget": 1}])
    first, later = hub.open("leaf-1", "warning", "congestion"), hub.open(kind="pause_storm")
    await hub.wait(2)
    hub.resolve(later, superseded_by=first)
    hub.change(first, kind="pause_storm", current_severity="critical")
    await hub.wait(20)
    assert holds(manager, "alert_id", "severity") == [(later, "critical")]
    silence = await hub.silence(kind="pause_storm")
    await hub.wait(20)
    assert not manager.alerts()
    await hub.delete(f"silences/{silence['id']}")
    held = hub.open("gpu-2", kind="credit_stall")
    await hub.wait(40)
    assert holds(manager, "alertname") == [("FabricDigest",), ("FabricPauseStorm",)]
    hub.resolve(held)
    hub.resolve(first)
    await hub.wait(20)
    assert not manager.alerts()


@pytest.mark.slow
async def test_it_takes_any_name_and_a_test(hub, manager):
    hub.open('a"b\\\n\x00{{.}} é')
    await hub.deliver()
    hub.now = time.time()
    assert (await hub.post("notifications/test", 200))["results"][0]["error"] is None
    labels = {alert["labels"]["alertname"]: alert["labels"] for alert in manager.alerts()}
    assert labels["FabricLinkFlap"]["device"] == 'a"b\\\\n\\x00{{.}} é' and "FabricTest" in labels


@pytest.mark.slow
async def test_an_end_is_sent_again_for_five_minutes(hub, pager):
    pager.path = "/api/v2/alerts"
    hub.notify(alertmanager=[{"url": pager.origin}])
    hub.resolve(hub.open())
    await hub.wait(100, step=20)
    await hub.crash()
    await hub.wait(500, step=20)
    ends = {alert["endsAt"] for body in pager.bodies[1:] for alert in body}
    assert len(ends) == 1 and len(pager.bodies) == 2 + 16


@pytest.mark.slow
async def test_what_ended_while_it_was_out_of_the_config_is_not_left_over(hub, manager):
    key, section = hub.open(), hub.config["notify"]
    await hub.wait(2)
    hub.notify()
    hub.resolve(key)
    hub.notify(**section)
    await hub.wait(2)
    assert not manager.alerts()


async def test_a_warning_that_has_grown_reaches_alertmanagers_own_receivers(hub, manager, pager):
    key = hub.open(severity="warning", kind="monitoring_gap")
    await hub.wait(2)
    wait_for(lambda: pager.bodies, "the first message")
    growth = Change(time=hub.now, event="grew", text="It affects 96 ports, up from 8")
    hub.change(key, affected_count=96, timeline=[growth])
    await hub.wait(2)
    assert holds(manager, "alert_id", "affected") == [(key, "96")]
    wait_for(lambda: "up from 8" in str(pager.bodies), "the message of its growth")
