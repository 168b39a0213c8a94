"""Receivers hear of an alert that has grown markedly, once for each time that it has."""

import pytest

from fabricmon.detect.alert import Change
from tests.support.oncall import small_fabric


def grow(hub, key):
    growth = Change(time=hub.now, event="grew", text="It affects 96 ports, up from 8")
    hub.change(key, affected_count=96, timeline=[growth])


@pytest.mark.slow
async def test_each_receiver_is_told_once_and_nobody_is_paged_again(hub, hook, slack, pagerduty):
    key = hub.open()
    await hub.wait()
    grow(hub, key)
    await hub.wait()
    await hub.crash()
    await hub.wait()
    assert hook.types == ["alert.opened", "alert.grew"]
    assert slack.titles[1].startswith("CRITICAL, has GROWN: ") and len(slack.titles) == 2
    assert "It affects 96 ports, up from 8." in pagerduty.open[key]["custom_details"]["details"]
    assert len(pagerduty.bodies) == 2 and len(pagerduty.pages) == 1


@pytest.mark.slow
async def test_a_gap_that_spreads_over_the_fleet_is_told_again(hub, hook):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    for hosts in (range(1, 4), range(4, 9)):
        for number in hosts:
            simulation.inject("collector_quiet", "a", f"gpu-{number:03}")
        await hub.run(simulation, 70)
    await hub.run(simulation, 120)
    assert hook.types == ["alert.opened", "alert.grew"]
    assert len(hook.bodies[1]["alert"]["hosts"]) == 8


async def test_an_alert_that_grows_in_a_digest_is_news_again(hub, hook):
    hub.notify(webhook=[hook.config | {"budget": 1}], digest_every="60s")
    hub.open("gpu-1")
    key = hub.open("gpu-2")
    await hub.wait(200, step=20)
    assert hook.types == ["alert.opened", "digest.opened"]
    grow(hub, key)
    await hub.wait(200, step=20)
    assert hook.types[2:] == ["digest.updated"]
