"""On-call's work on the page: silences, maintenance, repairs, and forms that act once."""

import re
import signal
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import LAPTOP, MARKUP, PHONE, refresh, rewrite
from tests.support.needs import wait_for
from tests.support.receivers import Webhook
from tests.support.week import CORRUPTING, DEAD_SWITCH
from tests.web.rig import TOKENS, bearer

pytestmark = pytest.mark.slow


def call(daemon, method, path, role="operator", **body):
    headers = bearer(TOKENS[role])
    answer = daemon.request(method, f"/api/v1/{path}", headers=headers, json=body or None)
    assert answer.is_success, answer.text
    return answer.content and answer.json()


def silence(daemon, comment, **terms):
    return call(daemon, "POST", "silences", comment=comment, **{"duration": "1h"} | terms)


def open_silences(daemon):
    return call(daemon, "GET", "silences?state=open")["silences"]


def tidied(daemon):
    yield daemon
    for each in open_silences(daemon):
        call(daemon, "DELETE", f"silences/{each['id']}")


@pytest.fixture
def hub(week):
    yield from tidied(week)


@pytest.fixture
def simulated(demo):
    faults = call(demo, "GET", "demo/faults")["active"]
    yield from tidied(demo)
    for each in call(demo, "GET", "demo/faults")["active"]:
        if each not in faults:
            call(demo, "DELETE", f"demo/faults/{each['id']}")


@contextmanager
def reconfigured(daemon, **config):
    def load(sections):
        daemon.configure(**sections)
        daemon.process.send_signal(signal.SIGHUP)

    load(config)
    try:
        yield
    finally:
        load({key: {} for key in config})


def alert_page(visit, hub, device, **options):
    [alert] = hub.alerts(state="firing", device=device)
    return visit(f"/#/alerts/{alert['id']}", "operator", hub.url, **options)


def unfold(page, title):
    fold = page.locator("details", has=page.get_by_text(title, exact=True))
    fold.locator("summary").click()
    return fold


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def middle_of(control):
    control.hover()  # this waits until it takes clicks
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@contextmanager
def in_one_moment(page):
    """Stop the page's animations, so that a slow machine cannot stretch what happens within."""
    session = page.context.new_cdp_session(page)
    session.send("Animation.setPlaybackRate", {"playbackRate": 0})
    yield
    session.send("Animation.setPlaybackRate", {"playbackRate": 1})


def posts_of(page):
    sent = []
    page.on("request", lambda request: request.method != "GET" and sent.append(request.url))
    return sent


def assert_in_view(page, part):
    box, width = part.bounding_box(), page.viewport_size["width"]
    assert 0 <= box["x"] < box["x"] + box["width"] <= width
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("second_click", [1, 2], ids=["two taps", "a slow double-click"])
def test_ending_a_silence_spares_the_row_that_takes_its_place(visit, hub, second_click):
    window = silence(hub, "firmware", device="spine-01", maintenance=True)
    silence(hub, "noise", device="gpu-001")
    page = visit("/#/silences", "operator", hub.url)
    sent = posts_of(page)
    aim = middle_of(button(page, "End now").first)
    with in_one_moment(page) if second_click == 1 else nullcontext():
        page.mouse.click(*aim)
        expect(page.locator(".records li")).to_have_count(1)
        if second_click == 2:
            middle_of(button(page, "End now"))
        page.mouse.down(click_count=second_click)
        page.mouse.up(click_count=second_click)
    middle_of(button(page, "End now"))
    assert len(sent) == 1 and [each["id"] for each in open_silences(hub)] == [window["id"]]


def test_a_row_that_a_refresh_slides_under_the_pointer_takes_no_click(visit, hub):
    silence(hub, "mine", device="gpu-001")
    page = visit("/#/silences", "operator", hub.url)
    sent, aim = posts_of(page), middle_of(button(page, "End now"))
    with in_one_moment(page):
        silence(hub, "someone else's", device="gpu-002")
        refresh(page)
        expect(page.locator(".records li")).to_have_count(2)
        page.mouse.click(*aim)
    middle_of(button(page, "End now").first)
    assert not sent


def test_two_taps_or_a_held_key_act_once(visit, simulated):
    page = visit("/#/demo", "operator")
    sent, inject = posts_of(page), button(page, "Inject Part swap")
    inject.dblclick(delay=50)
    expect(page.locator("#toast")).to_contain_text("Injected")
    middle_of(inject)
    inject.focus()
    page.keyboard.down("Enter")
    expect(button(page, "Clear Part swap")).to_have_count(2)
    middle_of(inject)
    page.keyboard.down("Enter")  # a repeat, since it was not let go
    page.keyboard.up("Enter")

    page.goto(f"{simulated.url}/#/alerts/{simulated.storm['id']}")
    page.get_by_label("Comment").fill("Only once")
    aim = middle_of(button(page, "Add comment"))
    held = []
    page.route("**/comments", lambda route: held.append(route))
    for _ in range(2):
        page.mouse.click(*aim)
    wait_for(lambda: page.title() and held, "the comment to be sent").pop().continue_()
    expect(page.locator(".timeline").get_by_text("Only once")).to_have_count(1)
    expect(page.locator("#toast")).to_have_text("Comment added")
    assert [url.rpartition("/")[2] for url in sent] == ["faults", "faults", "comments"]


def test_a_draft_lasts_until_it_is_sent_or_its_writer_signs_out(visit, hub):
    page = alert_page(visit, hub, DEAD_SWITCH)
    page.get_by_label("Comment").fill("Half a thought")
    unfold(page, "Close this alert").get_by_label("Why close it").fill("Another")
    page.get_by_role("link", name=re.compile("^Runbook")).click()
    expect(page.locator("article h1")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    expect(page.get_by_label("Why close it")).to_be_visible()

    page.route("**/comments", lambda route: route.abort(), times=1)
    button(page, "Add comment").click()
    expect(page.locator("#toast")).to_contain_text("may still have been done")
    button(page, "Add comment").click()
    expect(page.locator(".timeline")).to_contain_text("Half a thought")
    page.reload()
    expect(page.get_by_label("Why close it")).to_have_value("Another")
    expect(page.get_by_label("Comment")).to_have_value("")
    button(page, "Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0


def test_the_second_to_acknowledge_is_told_who_was_first(visit, hub):
    page = alert_page(visit, hub, DEAD_SWITCH)

    def come_first(route):
        call(hub, "POST", route.request.url.partition("/api/v1/")[2], "admin")
        route.continue_()

    page.route("**/acknowledge", come_first)
    page.get_by_label("Comment").fill("On my way")
    button(page, "Acknowledge").click()
    expect(page.locator("#toast .warning")).to_contain_text("admin acknowledged it first")
    expect(page.locator(".respond")).to_contain_text("admin is on it")
    expect(page.locator(".timeline")).to_contain_text("On my way")


def test_the_timeline_says_who_muted_an_alert_and_who_ended_that(visit, hub):
    page = alert_page(visit, hub, DEAD_SWITCH, viewport=PHONE)
    wider = {"device": f"{DEAD_SWITCH},leaf-03"}  # as for an alert with two causes
    with page.expect_response(re.compile("/on-call")):
        rewrite(page, "/on-call", lambda work: work["selectors"].update(wider))
    fold = unfold(page, "Silence notifications")
    expect(fold).to_contain_text(f"Device down on {wider['device']}")
    fold.get_by_label("For", exact=True).fill("45")
    fold.get_by_label("Unit").select_option("days")
    fold.get_by_label("Reason").fill(MARKUP)
    button(fold, "Silence").click()
    expect(page.locator(".heading")).to_contain_text("Muted")
    page.unroute_all(behavior="wait")
    expect(page.locator(".respond .records")).to_contain_text(re.compile("Ends in 4[45] days"))
    expect(page.locator(".timeline li", has_text="Muted by operator")).to_contain_text(MARKUP)
    assert_in_view(page, button(page, "End now"))

    [made] = open_silences(hub)
    assert (made["device"], made["kind"]) == (wider["device"], "device_down")

    def come_first(route):
        call(hub, "DELETE", f"silences/{made['id']}", "admin")
        route.continue_()

    page.route(f"**/silences/{made['id']}", come_first)
    button(page, "End now").click()
    expect(page.locator("#toast")).to_contain_text("admin had already ended this silence")
    expect(page.locator(".timeline li").first).to_contain_text("Silence ended by admin")


def test_plan_maintenance_in_utc_from_any_time_zone_and_call_it_off(visit, hub):
    page = visit("/#/silences", "operator", hub.url, viewport=PHONE, timezone_id="Asia/Tokyo")
    page.get_by_role("link", name="Plan maintenance").click()
    start = (datetime.now(UTC) + timedelta(days=3)).strftime("%Y-%m-%dT02:30")
    page.get_by_label("Devices").fill("gpu-[001-002],\n spine-01\n")
    page.get_by_label("Starts (UTC)").fill(start)
    page.get_by_label("Or ends (UTC)").fill(start.replace("02:30", "01:00"))
    page.get_by_label("Reason").fill("CHG-1042")
    button(page, "Plan the window").click()
    expect(page.locator("#toast")).to_contain_text("it must end after it starts")
    page.get_by_label("Or ends (UTC)").fill(start.replace("02:30", "06:00"))
    button(page, "Plan the window").click()
    expect(page.locator(".heading")).to_contain_text("and lasts 3 h 30 min")
    [made] = open_silences(hub)
    assert made["starts_at"].startswith(start) and made["maintenance"]
    assert made["device"] == "gpu-[001-002],spine-01"
    button(page, "Call off").click()
    expect(page.locator(".heading")).to_contain_text("Called off by operator")


def test_a_silence_that_matches_nothing_says_so(visit, hub):
    page = visit("/#/new-silence", "operator", hub.url)
    page.get_by_label("Devices").fill("gpu-999")
    page.get_by_label("Reason").fill("A typing error")
    button(page, "Silence").click()
    expect(page.locator("#toast .warning")).to_contain_text("matches no port now")


def test_a_window_names_the_link_that_did_not_come_back(visit, simulated):
    page = visit("/#/devices/demo-ib/ib-gpu-05", "operator", viewport=PHONE)
    page.get_by_role("link", name="Plan maintenance").click()
    page.get_by_label("Reason").fill("New NICs")
    button(page, "Plan the window").click()
    expect(page.locator("h1")).to_have_text("Maintenance window")
    link = {"fabric": "demo-ib", "device": "ib-gpu-05", "port": "mlx5_6/1"}
    call(simulated, "POST", "demo/faults", name="link_down", **link)
    port = "port?fabric={fabric}&device={device}&port={port}".format(**link)
    wait_for(lambda: call(simulated, "GET", port)["link"]["state"] == "down", "the link to drop")

    page.get_by_role("link", name="Silences").first.click()
    button(page, "End now").click()
    expect(page.locator(".check")).to_contain_text("Checking the links")
    expect(page.locator(".check")).to_contain_text("Of 8 links: 1 down")
    expect(page.locator(".records li")).to_contain_text(re.compile("mlx5_6/1.*Did not come back"))


def test_mark_a_link_as_known_and_remove_the_mark(visit, hub):
    page = alert_page(visit, hub, CORRUPTING[0])
    fold = unfold(page, "Mark as a known link")
    fold.get_by_label("Ticket").fill("NET-1234")
    button(fold, "Mark as known").click()
    expect(page.locator(".timeline")).to_contain_text("Muted as a known link by operator")
    page.goto(f"{hub.url}/#/known-links")
    expect(page.locator(".records")).to_contain_text("ticket NET-1234")
    button(page, "Remove mark").click()
    expect(page.get_by_text("None.")).to_be_visible()
    page.go_back()
    expect(page.locator(".timeline")).to_contain_text("Known-link mark ended by operator")


def test_mark_and_verify_a_link_from_its_own_screen(visit, hub):
    page = visit("/#/ports/pod/gpu-004/mlx5_0%2F1", "operator", hub.url)
    page.get_by_role("link", name="Mark as known").click()
    page.get_by_label("Ticket").fill("NET-7")
    button(page, "Mark as known").click()
    expect(page.locator(".records")).to_contain_text("gpu-004 mlx5_0/1")
    button(page, "Remove mark").click()
    expect(page.get_by_text("None.")).to_be_visible()

    page.goto(f"{hub.url}/#/ports/pod/{DEAD_SWITCH}/swp1")
    page.locator(".link-state a.name").click()
    expect(page.locator("h1")).to_contain_text("gpu-")
    page.get_by_role("link", name="Verify a repair").click()
    button(page, "Start verifying").click()
    expect(page.locator(".records li").first).to_contain_text(re.compile("^Failed.* is down"))


def test_a_night_on_a_phone_from_a_page_that_never_came_to_the_repair(visit, hub):
    nic, rules = ("gpu-001", "mlx5_0/1"), {"link_down": {"down_for": 1, "clear_after": 3600}}
    with Webhook() as hook, reconfigured(hub, rules=rules, notify={"webhook": [hook.config]}):
        hook.outage = 503
        with hub.lock:
            fault = hub.simulation.inject("link_down", "pod", *nic)
        try:
            [alert] = wait_for(lambda: hub.alerts(state="firing", device=nic[0]), "the alert")
            page = visit(f"/#/alerts/{alert['id']}", url=hub.url, viewport=PHONE)
            expect(page.locator("#notices")).to_contain_text("Notifications are failing: webhook")
            page.get_by_role("link", name="See why").click()
            expect(page.locator(".records").first).to_contain_text("HTTP 503")
            assert hook.origin not in page.locator("main").inner_text()
            hook.outage = None
            page.go_back()

            page.get_by_role("link", name="sign in", exact=True).click()
            page.get_by_label("Token").fill(TOKENS["operator"])
            button(page, "Sign in").click()
            button(page, "Acknowledge").click()
            expect(page.locator("#toast")).to_have_text("Acknowledged")
            fold = unfold(page, "Start maintenance")
            fold.get_by_label("The work").fill("New cable")
            button(fold, "Start the window").click()
            expect(page.locator(".heading")).to_contain_text("Muted")
        finally:
            with hub.lock:
                hub.simulation.clear(fault)
        port = f"port?fabric=pod&device={nic[0]}&port={nic[1]}"
        wait_for(lambda: call(hub, "GET", port)["link"]["state"] == "up", "the new cable")

        fold = unfold(page, "Verify the repair")
        fold.get_by_label("For", exact=True).fill("0.1")
        fold.get_by_label("Least load").fill("0.01")
        button(fold, "Start verifying").click()
        expect(page.locator(".respond .records")).to_contain_text("Verifying")
        expect(page.locator(".respond .records")).to_contain_text("Passed")
        expect(page.locator(".timeline").first).to_contain_text("Verification passed")
        expect(page.locator(".heading")).to_contain_text("Mended")
        button(page, "End now").click()
        expect(page.locator(".check")).to_contain_text("The link came back")
        expect(page.locator("#notices")).not_to_contain_text("Notifications are failing")


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_actions_and_trouble_are_in_view(visit, hub, viewport):
    silence(hub, "x" * 2000, device=",".join(f"gpu-{n:03}" for n in range(300)), kind="link_flap")
    page = visit("/#/silences", "operator", hub.url, viewport=viewport)
    assert_in_view(page, button(page, "End now"))
    expect(page.locator(".records")).to_contain_text("gpu-003 and 296 more, kind link_flap")
    page.goto(f"{hub.url}/#/devices/pod/{CORRUPTING[0]}")
    first = page.get_by_role("region", name="Ports").locator("tbody tr").first
    expect(first).to_contain_text(CORRUPTING[1])
    assert_in_view(page, first.get_by_role("link", name=re.compile("link errors")))
