"""The page budget, digests and shadow mode."""

import pytest

from fabricmon.util.metrics import render
from tests.features.oncall.test_known_issues import Marginal


@pytest.mark.slow
async def test_200_marginal_links_bring_ten_pages_and_one_digest(hub, slack, pagerduty):
    fabric = Marginal(hub.now, [400 + number for number in range(200)])
    await hub.run(fabric, 450)
    await hub.crash()
    hub.notify(**hub.config["notify"], budget_period=60)  # a new period frees none from the digest
    await hub.run(fabric, 150)
    assert len(await hub.alerts(state="firing", limit=1000, brief=True)) == 200
    *pages, digest = pagerduty.pages
    assert [page["source"] for page in pages] == [f"gpu-{n}" for n in range(199, 189, -1)]
    assert "digest of 190 alerts over the page budget: 190 link_errors" in digest["summary"]
    assert len(slack.bodies) == 11
    assert 'in_digest{receiver="slack"} 190' in render(hub.notifying.metrics()).decode()

    listed = (await hub.get("/api/v1/repairs"))["links"]
    assert [link["end"]["device"] for link in listed[:3]] == ["gpu-199", "gpu-198", "gpu-197"]
    await hub.post("known-links", links=[link["end"] for link in listed], ticket="T", duration="7d")
    await hub.wait(15)
    assert not pagerduty.open and len(pagerduty.pages) == 11
    assert not (await hub.get("/api/v1/repairs", known=False))["links"]


async def test_a_flood_leaves_the_budget_of_other_faults_alone(hub, hook):
    hub.notify(webhook=[hook.config | {"budget": 2}])
    warnings = [hub.open(f"gpu-{number}", "warning") for number in range(6)]
    await hub.wait(40, step=10)
    hub.change(warnings[5], current_severity="critical")
    pages = [hub.open(f"host-{number}") for number in range(2)]
    storm = hub.open(kind="pause_storm")
    await hub.wait(40, step=10)
    told = [body["alert"]["id"] for body in hook.bodies if "alert" in body]
    assert told == [*warnings[:2], warnings[5], pages[0], storm]
    digests = [(b["type"], b["digest"]["count"]) for b in hook.bodies if "digest" in b]
    assert digests == [("digest.opened", 4), ("digest.escalated", 4)]


@pytest.mark.slow
async def test_a_digest_is_updated_seldom_and_resolves_with_its_last_alert(hub, hook):
    hub.notify(webhook=[hook.config | {"budget": 1}])
    keys = []
    for number in range(20):
        keys.append(hub.open(f"gpu-{number}"))
        await hub.wait(60, step=30)
        if number == 9:
            await hub.crash()
    for key in keys[1:]:
        hub.resolve(key)
    await hub.wait(3600, step=600)
    hub.open("next-hour")
    await hub.deliver()
    events = ["digest.opened", "digest.updated", "digest.resolved"]
    assert hook.types == ["alert.opened", *events, "alert.opened"]


async def test_shadow_mode_sends_nothing_and_leaving_it_tells_what_fires(hub, hook):
    hub.notify(webhook=[hook.config | {"budget": 2}], shadow=True)
    keys = [hub.open(f"gpu-{number}") for number in range(4)]
    hub.resolve(keys[0])
    await hub.wait(40, step=10)
    would = ["alert.opened", "alert.opened", "alert.resolved", "digest.opened"]
    assert [each["type"] for each in await hub.sent(state="shadow")] == would and not hook.times
    hub.notify(webhook=[hook.config | {"budget": 2}])
    await hub.wait(40, step=10)
    assert hook.types == ["alert.opened", "alert.opened", "digest.opened"]
    assert hook.bodies[-1]["digest"]["count"] == 1


async def test_shadow_mode_needs_no_receiver(hub):
    hub.notify(shadow=True)
    hub.open()
    await hub.wait()
    assert [each["text"][:8] for each in await hub.sent(state="shadow")] == ["CRITICAL"]
    await hub.post("notifications/test", 400)
