"""An operator closes an alert, and a passed verification ends one."""

import pytest

from fabricmon.features.demo.simulator import Visibility
from fabricmon.features.oncall import alert_actions
from tests.features.oncall.test_verifications import NIC, start, verify
from tests.support.oncall import small_fabric


async def strike(hub, fault, duration=None, seconds=120, target=NIC, **options):
    simulation = small_fabric(**options)
    hub.core.ready = True
    await hub.run(simulation, 60)
    simulation.inject(fault, "a", *target, duration=duration)
    await hub.run(simulation, seconds)
    (alert,) = await hub.alerts(state="firing")
    return simulation, alert["id"]


async def close(hub, key, status=200, reason="Cable replaced"):
    return await hub.post(f"alerts/{key}/close", status, reason=reason)


async def drains(hub):
    return (await hub.get(f"/api/v1/hosts/{NIC[0]}/verdict"))["drain"]


@pytest.mark.slow
async def test_closing_is_shown_logged_and_told(hub, hook, slack, pagerduty):
    _, key = await strike(hub, "link_flap", duration=240, seconds=260)
    assert await close(hub, key) == {"id": key, "state": "resolved", "resolution": "manual"}
    await hub.wait()
    (entry,) = await hub.logged("alert.closed")
    assert (entry["subject"], entry["reason"]) == (key, "Cable replaced")
    text = f"Closed by {entry['actor']}: Cable replaced"
    alert = await hub.get(f"/api/v1/alerts/{key}")
    assert (alert["resolution"], alert["timeline"][-1]["text"]) == ("manual", text)
    assert [each["resolution"] for each in await hub.logged("alert.resolved")] == ["manual"]
    told = hook.bodies[-1]
    assert (told["type"], told["alert"]["resolution"]) == ("alert.resolved", "manual")
    assert text in told["text"] and slack.bodies[-1]["text"].startswith("CLOSED: ")
    assert pagerduty.bodies[-1]["event_action"] == "resolve"


async def test_closing_needs_a_reason_and_a_firing_alert(hub):
    key = hub.open()
    await hub.core.commit()
    await close(hub, key, 422, reason=" ")
    await close(hub, "no-such-alert", 404)
    await close(hub, key)
    await close(hub, key, 409)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "duration", "target"),
    [("link_flap", 240, NIC), ("link_errors", 60, NIC), ("collector_quiet", None, NIC[:1])],
)
async def test_what_is_past_or_gone_stays_closed_through_a_crash(hub, fault, duration, target):
    simulation, key = await strike(hub, fault, duration, 260, target)
    await close(hub, key)
    await hub.run(simulation, 30)
    await hub.crash()
    await hub.run(simulation, 120)
    assert [alert["resolution"] for alert in await hub.alerts()] == ["manual"]


@pytest.mark.slow
async def test_a_source_that_comes_back_and_goes_quiet_again_is_a_new_alert(hub):
    simulation, key = await strike(hub, "collector_quiet", 150, target=NIC[:1])
    await close(hub, key)
    await hub.run(simulation, 60)
    simulation.inject("collector_quiet", "a", NIC[0])
    await hub.run(simulation, 90)
    assert [alert["state"] for alert in await hub.alerts()] == ["firing", "resolved"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["link_down", "link_errors"])
async def test_a_fault_that_is_still_there_opens_a_new_alert(hub, fault):
    simulation, key = await strike(hub, fault)
    await close(hub, key)
    await hub.run(simulation, 30)
    new, old = await hub.alerts()
    assert (new["kind"], new["state"], old["resolution"]) == (fault, "firing", "manual")


@pytest.mark.slow
async def test_a_request_that_another_hub_stored_is_acted_on(hub):
    simulation, key = await strike(hub, "link_errors", 60)
    await hub.core.query(lambda c: alert_actions.request_closure(c, key, "Done", "ann", hub.now))
    await hub.crash()
    await hub.run(simulation, 30)
    (alert,) = await hub.alerts()
    assert alert["timeline"][-1]["text"] == "Closed by ann: Done"


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "duration"), [("link_errors", 120), ("link_flap", 240)])
async def test_a_pass_ends_the_alert_and_the_drain(hub, fault, duration):
    simulation, _ = await strike(hub, fault, duration, duration + 20)
    assert await drains(hub)
    result = await verify(hub, simulation)
    assert result["verdict"] == "pass" and not await drains(hub)
    await hub.crash()
    await hub.run(simulation, 60)
    (alert,) = await hub.alerts()
    assert alert["resolution"] == "mended" and result["id"] in alert["timeline"][-1]["text"]


@pytest.mark.slow
async def test_an_alert_of_two_links_ends_when_both_have_passed(hub):
    simulation = small_fabric(view=Visibility())
    await hub.run(simulation, 60)
    for port in ("swp1", "swp2"):  # of one module
        simulation.inject("link_errors", "a", "leaf-01", port, duration=60)
    await hub.run(simulation, 80)
    for port, resolution in (("swp1", None), ("swp2", "mended")):
        await start(hub, device="leaf-01", port=port)
        await hub.run(simulation, 160)
        assert [alert["resolution"] for alert in await hub.alerts()] == [resolution]


@pytest.mark.slow
async def test_only_mended_alerts_count_in_the_time_to_resolve(hub):
    await hub.run(small_fabric(), 20)
    keys = [hub.open("gpu-001") for _ in range(3)]
    hub.now += 100
    hub.resolve(keys[0])
    hub.now += 900
    hub.change(keys[1], state="resolved", resolved_at=hub.now, resolution="expired")
    await hub.core.commit()
    await close(hub, keys[2])
    window = {"from": "2020-01-01T00:00:00Z", "to": "2030-01-01T00:00:00Z"}
    rows = (await hub.get("/api/v1/reports/alerts", **window))["rows"]
    waits = {row["resolution"]: row["seconds_to_resolve"] for row in rows}
    assert waits == {"mended": 100, "expired": None, "manual": None}
    (row,) = (await hub.get("/api/v1/reports/alerts", group="device", **window))["rows"]
    assert (row["resolved"], row["mean_seconds_to_resolve"]) == (3, 100)
    assert row["resolutions"] == {"mended": 1, "expired": 1, "manual": 1}


@pytest.mark.slow
async def test_failed_requests_warn_of_their_host_until_closed_and_never_drain_it(hub):
    simulation, key = await strike(hub, "retries_exceeded", duration=10, view=Visibility())
    path = f"/api/v1/hosts/{NIC[0]}/verdict"
    verdict = await hub.get(path)
    assert (verdict["status"], verdict["drain"]) == ("warning", False)
    await close(hub, key, reason="The job was cancelled")
    await hub.crash()
    await hub.run(simulation, 120)
    assert (await hub.get(path))["status"] == "ok"
