"""However an alert changes, each receiver ends with one right alert and one page."""

import json
import random

import pytest
import sqlalchemy as sa

from fabricmon.fabric.names import Place
from fabricmon.storage.tables import notified
from tests.support.oncall import small_fabric


@pytest.mark.slow
async def test_a_real_fault_from_start_to_end(hub, hook, slack, pagerduty):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    fault = simulation.inject("pause_storm")
    await hub.run(simulation, 120)
    assert [(page["source"], page["component"]) for page in pagerduty.pages] == [fault.culprits[0]]
    simulation.clear(fault)
    await hub.run(simulation, 600)
    assert hook.types == ["alert.opened", "alert.resolved"] and not pagerduty.open
    assert [title.split(":")[0] for title in slack.titles] == ["CRITICAL", "RESOLVED"]


@pytest.mark.slow
async def test_one_page_through_every_change(hub, hook, slack, pagerduty):
    key = hub.open(severity="warning", kind="link_errors")
    steps = [
        {"current_severity": "critical"},
        {"kind": "link_flap", "culprit": Place("leaf-1", "swp1")},
        {"stale": True},
        {"stale": False},
        {"current_severity": "warning"},
        {"current_severity": "critical"},
    ]
    for step in steps:
        hub.change(key, **step)
        await hub.wait(400, step=100)
        hub.change(key)
    await hub.wait()
    events = "opened escalated sharpened eased escalated"
    assert hook.types == [f"alert.{event}" for event in events.split()]
    assert len(pagerduty.pages) == 1 and len(slack.bodies) == 4
    assert (pagerduty.open[key]["source"], pagerduty.open[key]["class"]) == ("leaf-1", "link_flap")


@pytest.mark.slow
async def test_an_acknowledged_warning_pages_once_when_it_turns_critical(hub, pagerduty):
    hub.notify(pagerduty=[pagerduty.config | {"severities": ["critical", "warning"]}])
    key = hub.open(severity="warning")
    await hub.wait()
    await hub.post(f"alerts/{key}/acknowledge", 200)
    await hub.wait()
    assert pagerduty.open[f"{key}-warning"]["acknowledged"]
    pagerduty.outage = 503
    hub.change(key, current_severity="critical")
    await hub.wait()
    await hub.crash()
    pagerduty.outage = None
    await hub.wait(60)
    assert [page["severity"] for page in pagerduty.pages] == ["warning", "critical"]
    assert list(pagerduty.open) == [key] and "acknowledged" not in pagerduty.open[key]
    hub.resolve(key)
    await hub.wait()
    assert not pagerduty.open


async def test_a_severity_that_hovers_is_told_once(hub, hook):
    key = hub.open()
    for severity in ["warning", "critical"] * 20:
        hub.change(key, current_severity=severity)
        await hub.wait(30, step=30)
    assert hook.types == ["alert.opened"]


async def test_easing_reopens_no_incident_that_was_resolved_by_hand_but_a_relapse_does(
    hub, pagerduty
):
    key = hub.open()
    await hub.wait()
    pagerduty.open.clear()
    hub.change(key, current_severity="warning", stale=True)
    await hub.wait(400, step=100)
    hub.change(key)
    await hub.wait()
    assert not pagerduty.open
    hub.change(key, current_severity="critical")
    await hub.wait()
    assert list(pagerduty.open) == [key]


async def test_a_merged_alert_hands_its_page_to_the_one_that_goes_on(hub, hook, pagerduty):
    first, later = hub.open("leaf-1", "warning", "congestion"), hub.open(kind="pause_storm")
    await hub.wait()
    hub.resolve(later, superseded_by=first)
    hub.change(first, kind="pause_storm", current_severity="critical")
    await hub.wait()
    await hub.crash()
    await hub.wait()
    assert len(pagerduty.pages) == len(pagerduty.open) == 1
    assert pagerduty.open[later]["custom_details"]["id"] == first
    hub.resolve(first)
    await hub.wait()
    assert not pagerduty.open
    told = [(body["alert"]["id"], body["type"]) for body in hook.bodies[2:]]
    assert told == [
        (later, "alert.superseded"),
        (first, "alert.escalated"),
        (first, "alert.resolved"),
    ]


async def test_of_two_pages_that_merge_one_stays(hub, pagerduty):
    first, later = hub.open(), hub.open("gpu-2")
    await hub.wait()
    hub.resolve(later, superseded_by=first)
    await hub.wait()
    assert list(pagerduty.open) == [first]


@pytest.mark.slow
async def test_a_new_receiver_learns_of_what_fires_and_the_old_one_hears_nothing(hub, hook, slack):
    hub.notify(webhook=[hook.config])
    hub.open()
    await hub.wait()
    hub.notify(webhook=[hook.config], slack=[slack.config])
    await hub.wait()
    assert len(hook.bodies) == len(slack.bodies) == 1


@pytest.mark.slow
async def test_acknowledge_and_comment(hub, hook, slack, pagerduty):
    key = hub.open()
    await hub.wait()
    await hub.post(f"alerts/{key}/acknowledge", 200, comment="=cmd|<b>on it</b>")
    await hub.wait()
    assert (await hub.http.post(f"/api/v1/alerts/{key}/acknowledge")).status_code == 200
    await hub.post(f"alerts/{key}/comments", text="Cable ordered")
    await hub.crash()
    await hub.wait()
    alert = await hub.get(f"/api/v1/alerts/{key}")
    assert alert["acknowledged"] == {"by": "local:owner", "at": "2026-01-01T00:00:10Z"}
    assert [each["text"] for each in alert["comments"]] == ["=cmd|<b>on it</b>", "Cable ordered"]
    assert [entry["subject"] for entry in await hub.logged("alert.acknowledged")] == [key]
    assert len(await hub.logged("alert.commented")) == 2
    assert pagerduty.open[key]["acknowledged"] and slack.titles[1].startswith("ACKNOWLEDGED")
    assert hook.types == ["alert.opened", "alert.acknowledged"]
    await hub.post("alerts/nothing/acknowledge", 404)
    await hub.post(f"alerts/{key}/comments", 422, text=" ")
    await hub.post(f"alerts/{key}/comments", 422, text="x" * 2001)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
async def test_whatever_happens_the_receivers_end_with_what_fires(hub, hook, pagerduty, seed):
    dice, firing, paged = random.Random(seed), [], set()
    unlimited = {"budget": None}
    hub.notify(webhook=[hook.config | unlimited], pagerduty=[pagerduty.config | unlimited])
    for number in range(80):
        step, severity = dice.random(), dice.choice(["warning", "critical"])
        if step < 0.3 or len(firing) < 2:
            firing.append(key := hub.open(f"gpu-{number}", severity))
            paged |= {key} if severity == "critical" else set()
        elif step < 0.6:
            kind = dice.choice(["link_flap", "link_down"])
            hub.change(key := dice.choice(firing), current_severity=severity, kind=kind)
            paged |= {key} if severity == "critical" else set()
        elif step < 0.8:
            survivor = firing[0] if step < 0.7 else None
            hub.resolve(key := firing.pop(dice.randrange(1, len(firing))), superseded_by=survivor)
            paged |= {survivor} if survivor and key in paged else set()
        elif step < 0.95:
            hook.outage = pagerduty.outage = dice.choice([None, 500, 503])
        else:
            await hub.core.commit()
            await hub.crash()
        await hub.wait(3, step=3)
    hook.outage = pagerduty.outage = None
    await hub.wait(200)
    holds = {body["alert"]["id"]: body["alert"] for body in hook.bodies}
    kinds = {alert["id"]: alert["kind"] for alert in await hub.alerts(state="firing")}
    assert {key: each["kind"] for key, each in holds.items() if each["state"] == "firing"} == kinds
    incidents = [each["custom_details"]["id"] for each in pagerduty.open.values()]
    assert sorted(incidents) == sorted(paged.intersection(firing))
    pages = [page["custom_details"]["id"] for page in pagerduty.pages]
    assert len(pages) == len(set(pages))


@pytest.mark.slow
async def test_an_incident_is_stored_as_in_release_0_1_and_outlasts_a_restart(hub, hook):
    key = hub.open("leaf-1")
    hub.change(key, culprit=Place("leaf-1", "9"))
    await hub.wait()
    stored = json.loads(await hub.core.query(lambda c: c.scalar(sa.select(notified.c.body))))
    assert stored["diagnosis"] == "link_flap leaf-1 9"
    assert stored["told_at"] and stored["identity"]["severity"] == "critical"
    sent = len(hook.bodies)
    await hub.crash()
    await hub.wait()
    assert len(hook.bodies) == sent
