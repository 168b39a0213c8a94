import asyncio
import sqlite3
from email.utils import formatdate

import pytest
import sqlalchemy as sa

from fabricmon.features.notify import delivery, outbox
from fabricmon.storage.tables import writers
from fabricmon.util.metrics import render
from tests.support.oncall import Hub
from tests.support.postgres import history_config, postgres  # noqa: F401
from tests.support.receivers import PagerDuty, Webhook


def metric(hub, name):
    lines = render(hub.notifying.metrics()).decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"fabricmon_{name}"))


def take_the_database_away(hub):
    def full(*_):
        raise sa.exc.OperationalError(
            "", None, sqlite3.OperationalError("database or disk is full")
        )

    sa.event.listen(hub.core.database, "before_execute", full)
    return lambda: sa.event.remove(hub.core.database, "before_execute", full)


@pytest.mark.slow
async def test_nothing_leaves_before_it_is_stored(hub, hook):
    hub.open()
    assert not await hub.notifying.workers["webhook"].step()
    await hub.crash()
    await hub.wait()
    assert not hook.times and not await hub.alerts()


@pytest.mark.slow
async def test_an_outage_and_crashes_lose_nothing_and_keep_order(tmp_path, history_config):  # noqa: F811
    with Webhook() as hook:
        async with Hub(tmp_path, history=history_config, notify={"webhook": [hook.config]}) as hub:
            hook.outage = 503
            first, second = hub.open(severity="warning"), hub.open("gpu-2")
            await hub.wait(5)
            await hub.crash()
            hub.change(first, current_severity="critical")
            hub.resolve(first)
            await hub.wait(5)
            assert (metric(hub, "notifications_waiting"), metric(hub, "notifier_up")) == (4, 0)
            await hub.crash()
            hook.outage = None
            await hub.wait(5)
            await hub.crash()
            await hub.wait(5)
            assert {each["state"] for each in await hub.sent()} == {"sent"}
    assert [(body["alert"]["id"], body["type"]) for body in hook.bodies] == [
        (first, "alert.opened"),
        (second, "alert.opened"),
        (first, "alert.escalated"),
        (first, "alert.resolved"),
    ]


@pytest.mark.slow
async def test_a_crash_between_sending_and_recording_pages_nobody_twice(hub, hook, pagerduty):
    hub.resolve(hub.open())
    await hub.core.commit()
    for _ in range(5):
        hub.now += 1
        for worker in hub.notifying.workers.values():
            await worker.step()
    await hub.crash()
    await hub.wait()
    assert len(pagerduty.pages) == 1 and not pagerduty.open
    assert hook.types == ["alert.opened", "alert.opened", "alert.resolved"]
    assert hook.raw[0][0]["webhook-id"] == hook.raw[1][0]["webhook-id"]


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_honoured(hub, hook, as_date):
    asked = formatdate(hub.now + 90, usegmt=True) if as_date else "90"
    hook.script = [(429, {"Retry-After": asked}, "")]
    hub.open()
    await hub.wait(100)
    assert hook.times[1] - hook.times[0] == 90 and len(hook.bodies) == 1


@pytest.mark.parametrize("asked", ["", "soon", "-5", "nan", "Mon, 99 Foo 2026", "1 Jan 99999 0:0"])
def test_a_useless_retry_after_leaves_the_usual_pause(asked):
    assert 0.5 <= delivery.retry_pause(1, asked, now=1e9) <= 1
    assert 15 <= delivery.retry_pause(10**6, asked, now=1e9) <= 30


def test_no_receiver_can_ask_for_more_than_an_hour():
    assert delivery.retry_pause(1, "9" * 400, now=0) == 3600


@pytest.mark.slow
@pytest.mark.parametrize("status", [301, 401, 404, 408, 429, 500, 502])
async def test_what_may_pass_is_tried_again(hub, hook, status):
    hook.script = [(status, {"Location": hook.url}, "")] * 3
    hub.open()
    await hub.wait()
    assert [(each["state"], each["attempts"]) for each in await hub.sent()] == [("sent", 4)]


@pytest.mark.slow
async def test_a_refused_message_is_recorded_and_holds_up_no_other(hub, hook):
    hook.script = [(400, {}, "no good")]
    hub.open()
    hub.open("gpu-2")
    await hub.deliver()
    outcomes = [(each["state"], each["error"]) for each in await hub.sent()]
    assert outcomes == [("refused", "HTTP 400 no good"), ("sent", None)]
    assert metric(hub, 'notifications_total{outcome="refused",receiver="webhook"}') == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "complaint", ["Invalid routing key", """{"errors":["Length of 'routing_key' is incorrect"]}"""]
)
async def test_a_page_waits_for_a_wrong_key_to_be_mended(hub, pagerduty, complaint):
    hub.notify(pagerduty=[pagerduty.config | {"name": "pager", "routing_key": "mistyped"}])
    pagerduty.script = [(400, {}, complaint)]
    key = hub.open()
    await hub.deliver()
    assert (metric(hub, "notifications_waiting"), metric(hub, "notifier_up")) == (1, 0)
    hub.notify(pagerduty=[pagerduty.config | {"name": "pager"}])
    await hub.wait(3)
    assert list(pagerduty.open) == [key]


async def test_a_message_that_crashes_its_receiver_lets_other_alerts_pass(hub):
    class Fragile(Webhook):
        def take(self, body, raw):
            return (500 if b"poison" in raw else 200), {}, ""

    with Fragile() as hook:
        hub.notify(webhook=[hook.config])
        hub.resolve(hub.open("poison"))
        sound = hub.open()
        await hub.wait(120, step=10)
    assert [body["alert"]["id"] for body in hook.bodies] == [sound]
    assert [each["attempts"] > 0 for each in await hub.sent(state="pending")] == [True, False]


@pytest.mark.slow
async def test_a_receiver_that_hangs_delays_no_other(hub, hook):
    with Webhook() as dead:
        dead.hung = True
        hub.notify(webhook=[dead.config | {"timeout": 300}, hook.config])
        running = asyncio.create_task(hub.notifying.run())
        for count in (1, 2):
            hub.open(f"gpu-{count}")
            await hub.core.commit()
            while len(hook.bodies) < count or not dead.times:
                await asyncio.sleep(0.02)
        running.cancel()
        await asyncio.wait([running])
    assert len(dead.times) == 1


@pytest.mark.slow
async def test_a_hub_that_was_deposed_sends_nothing_more(hub, hook):
    hub.open()
    await hub.core.commit()
    hub.core.store.fence.claimed = True
    await hub.core.query(lambda connection: connection.execute(writers.delete()))
    looks = []
    sa.event.listen(hub.core.database, "begin", looks.append)
    running = asyncio.create_task(hub.core.run_component(hub.notifying))
    while len(looks) < 2:
        await asyncio.sleep(0.05)
    running.cancel()
    await asyncio.wait([running])
    assert not hook.times and metric(hub, "notifications_waiting") == 1


@pytest.mark.slow
async def test_a_request_is_given_up_after_its_timeout(hub, hook):
    hook.hung = True
    hub.notify(webhook=[hook.config | {"timeout": "50ms"}])
    hub.open()
    await hub.deliver()
    (receiver,) = (await hub.get("/api/v1/receivers"))["receivers"]
    assert (receiver["trouble"], receiver["waiting"]) == ("no answer within 0.05 s", 1)


@pytest.mark.slow
async def test_a_burst_keeps_within_the_rate_limits(hub, slack, pagerduty):
    unlimited = {"budget": None}
    hub.notify(slack=[slack.config | unlimited], pagerduty=[pagerduty.config | unlimited])
    for number in range(130):
        hub.open(f"gpu-{number}")
    await hub.wait(130, step=0.25)
    assert len(slack.bodies) == len(pagerduty.pages) == 130


@pytest.mark.slow
async def test_no_secret_reaches_the_log_the_api_or_the_metrics(hub, slack, caplog):
    caplog.set_level("DEBUG", "fabricmon")
    hub.notify(slack=[{"url": slack.url + "x", "headers": {"Authorization": "Bearer t0kenValue"}}])
    slack.script = [(401, {}, "t0kenValue is no good")]
    hub.open()
    await hub.wait(3)
    shown = f"{await hub.sent()} {await hub.get('/api/v1/receivers')}"
    shown += render(hub.notifying.metrics()).decode()
    assert "HTTP 401" in caplog.text and "HTTP 404" in shown
    assert "s3cret" not in shown + caplog.text and "t0ken" not in shown + caplog.text


@pytest.mark.slow
async def test_with_the_database_away_it_waits_then_sends_and_records_later(hub, hook):
    bring_back = take_the_database_away(hub)
    hub.open()
    await hub.wait(110, step=10)
    assert not hook.bodies and metric(hub, "notifications_unstored") == 1
    await hub.wait(20, step=10)
    assert hook.types == ["alert.opened"] and metric(hub, "notifications_waiting") == 0
    bring_back()
    await hub.wait()
    await hub.crash()
    await hub.wait()
    assert hook.types == ["alert.opened"] and [each["state"] for each in await hub.sent()] == [
        "sent"
    ]


@pytest.mark.slow
async def test_it_can_be_told_to_wait_for_the_database_for_ever(hub, hook):
    hub.notify(webhook=[hook.config], wait_for_database=None)
    bring_back = take_the_database_away(hub)
    hub.resolve(hub.open())
    await hub.wait(7200, step=600)
    assert not hook.bodies
    bring_back()
    await hub.wait()
    assert hook.types == ["alert.opened", "alert.resolved"]


@pytest.mark.slow
async def test_each_hub_sends_only_for_its_own_fabrics(tmp_path, history_config):  # noqa: F811
    with PagerDuty() as pager:
        config = {"history": history_config, "notify": {"pagerduty": [pager.config]}}
        async with (
            Hub(tmp_path, ingest={"fabrics": ["a"]}, **config) as one,
            Hub(tmp_path, ingest={"fabrics": ["b"]}, **config) as other,
        ):
            own = one.open("in-a")
            other.open("in-b", fabric="b")
            assert await one.core.commit() and await other.core.commit()
            await other.crash()
            await other.wait()
            assert [page["source"] for page in pager.pages] == ["in-b"]
            await one.wait()
            await other.post(f"alerts/{own}/acknowledge", 200)
            await one.oncall.manager.refresh()
            await one.wait()
            assert pager.open[own]["acknowledged"] and len(pager.bodies) == 3


async def test_the_queue_and_the_record_are_bounded(hub, hook, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 2)
    keys = [hub.open(f"gpu-{number}") for number in range(3)]
    await hub.deliver()
    assert [each["state"] for each in await hub.sent()] == ["dropped", "sent", "sent"]
    hub.resolve(keys[1])
    await hub.wait()
    await hub.core.query(lambda connection: outbox.prune(connection, hub.now))
    assert [each["alert_id"] for each in await hub.sent()] == [keys[0], keys[2]]


@pytest.mark.slow
async def test_the_record_pages(hub, hook):
    keys = [hub.open(f"gpu-{number}") for number in range(5)]
    await hub.deliver()
    seen, cursor = [], ""
    while cursor is not None:
        page = await hub.get("/api/v1/notifications", limit=2, cursor=cursor)
        seen, cursor = seen + [each["alert_id"] for each in page["notifications"]], page["next"]
    assert seen == keys[::-1]
