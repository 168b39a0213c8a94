"""The first screens of the page, signing in, and what holds for every screen."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from fabricmon.detect.registry import KINDS
from fabricmon.features.demo.simulator import FAULTS
from tests.support.browser import LAPTOP, MARKUP, PHONE, refresh, rewrite
from tests.support.commands import fabricmon
from tests.support.daemon import DaemonProcess
from tests.web.rig import TOKENS, WITH_TOKENS, bearer

pytestmark = pytest.mark.slow


def test_from_the_overview_to_the_culprit(visit, demo):
    page = visit()
    expect(page.get_by_text("Simulated fabric.")).to_be_visible()
    expect(page.locator("h1")).to_contain_text("critical")
    expect(page.locator(".map a.cell")).to_have_count(2 * 16 * 8)
    culprit = page.get_by_label(re.compile(r"^gpu-03 mlx5_2/1 .*Culprit: pause storm, critical"))
    expect(culprit.locator("svg")).to_be_visible()  # a shape, beside the colour
    page.get_by_role("link", name="Stall", exact=True).click()
    expect(culprit).to_have_text(re.compile(r"(9\d|100)%"))

    culprit.click()
    expect(page.locator("h1")).to_have_text("gpu-03 mlx5_2/1")
    assert page.url.endswith("/#/ports/demo-roce/gpu-03/mlx5_2%2F1")
    expect(page.locator(".history")).to_contain_text("Time paused by the peer")

    page.get_by_role("link", name="Culprit: pause storm").click()
    expect(page.locator(".next-step")).to_contain_text(demo.storm["action"])
    expect(page.locator(".path li").first).to_contain_text("Victim")
    expect(page.locator(".path li").last).to_contain_text("Sourcegpu-03")
    expect(page.get_by_role("img", name=re.compile("^Traffic of gpu-03"))).to_be_visible()
    expect(page.locator(".respond")).to_contain_text("Your role is viewer")

    page.get_by_role("link", name="Runbook: Pause storm").click()
    expect(page.locator("article h1")).to_be_visible()


def test_every_kind_has_its_runbook(demo):
    for kind in KINDS:
        assert "<h1>" in demo.request("GET", f"/runbooks/{kind}").text, kind
        assert "port_commands.md" not in demo.request("GET", f"/runbooks/{kind}").text, kind
    assert "ibportstate 15 9 disable" in demo.request("GET", "/runbooks/credit_stall").text
    for path in ("/runbooks/nothing", f"/page/{quote('../app.py', '')}"):
        assert demo.request("GET", path).status_code == 404


def test_acknowledge_and_silence(visit, demo):
    page = visit(f"/#/alerts/{demo.storm['id']}", "operator")
    page.get_by_label("Comment").fill(MARKUP)
    rewrite(page, "/api/v1/status", lambda status: status.update(version="refreshed"))
    expect(page.locator("#foot")).to_contain_text("refreshed")
    page.unroute_all(behavior="wait")
    expect(page.get_by_label("Comment")).to_be_focused()

    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".timeline")).to_contain_text("Acknowledged by operator")
    expect(page.locator(".timeline")).to_contain_text(MARKUP)

    page.get_by_text("Silence notifications").click()
    page.get_by_label("Reason").fill("Swapping the NIC")
    page.get_by_role("button", name="Silence").click()
    expect(page.locator(".heading")).to_contain_text("Muted")
    [silence] = demo.request("GET", "/api/v1/silences").json()["silences"]
    assert [silence[key] for key in ("device", "port", "kind")] == [
        "gpu-03",
        "mlx5_2/1",
        "pause_storm",
    ]

    page.get_by_role("link", name="Silences").click()
    page.get_by_role("button", name="End now").click()
    expect(page.get_by_text("None.")).to_be_visible()


def test_a_silence_that_leaves_its_alert_unmuted_says_so(visit, demo):
    page = visit(f"/#/alerts/{demo.storm['id']}", "operator")
    made = {"partly_covered": [demo.storm["id"]], "ends_at": demo.storm["opened_at"]}
    page.route("**/api/v1/silences", lambda route: route.fulfill(status=201, json=made))
    page.get_by_text("Silence notifications").click()
    page.get_by_label("Reason").fill("Only this port")
    page.get_by_role("button", name="Silence").click()
    expect(page.get_by_text("this alert stays unmuted")).to_be_visible()
    expect(page.locator("select[name=scope]")).to_contain_text("Pause storm anywhere in demo-roce")
    page.unroute_all(behavior="wait")


def test_inject_and_clear_a_fault(visit, demo):
    page = visit("/#/demo", "operator")
    expect(page.get_by_role("button", name=re.compile("^Inject "))).to_have_count(len(FAULTS))
    page.get_by_role("button", name="Inject Link down").click()
    expect(page.locator("#toast")).to_contain_text("Injected: Link down at")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".verdict dl div", has_text="Ports down")).to_contain_text(
        re.compile("[24]$")
    )
    page.go_back()
    page.get_by_role("button", name="Clear Link down").click()
    expect(page.get_by_role("button", name="Clear Link down")).to_have_count(0)


def test_the_demo_takes_each_kind_of_fault(demo):
    def call(method, path="", **options):
        headers = bearer(TOKENS["operator"])
        return demo.request(method, f"/api/v1/demo/faults{path}", headers=headers, **options)

    for name in FAULTS:
        injected = call("POST", json={"name": name})
        assert injected.status_code == 201, injected.text
        call("DELETE", f"/{injected.json()['id']}")
    assert len(call("GET").json()["active"]) == 3
    refused = call("POST", json={"name": "pause_storm", "fabric": "demo-ib"})
    assert (refused.status_code, "only on ethernet" in refused.text) == (400, True)


def test_by_keyboard_alone(visit):
    page = visit()
    page.keyboard.press("Tab")
    expect(page.locator("#skip")).to_be_focused()
    page.keyboard.press("Enter")
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(".map a:focus").count():
            break
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "ArrowUp", "ArrowUp", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_attribute(
        "aria-label", re.compile("^ib-gpu-02 mlx5_1/1")
    )
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("demo-roce")  # the map was one stop
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("ib-gpu-0")
    page.locator(".plot").first.focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".key").first).to_contain_text(re.compile(r"at \d\d:"))


def test_filters_follow_the_address(visit):
    page = visit("/#/alerts")
    page.get_by_label("Kind").select_option("link_flap")
    expect(page.locator(".alerts li")).to_have_count(1)
    page.go_back()
    expect(page.get_by_label("Kind")).to_have_value("")
    expect(page.locator(".alerts")).to_contain_text("Pause storm")


def test_every_screen_fits_a_phone_in_the_dark(visit, demo):
    page = visit("/", "operator", viewport=PHONE, color_scheme="dark")
    screens = {
        "alerts?state=all": "Alerts",
        f"alerts/{demo.storm['id']}": "Pause storm",
        "ports/demo-roce/gpu-03/mlx5_2/1": "gpu-03 mlx5_2/1",
        "devices/demo-roce/leaf-03": "leaf-03",
        "devices": "Devices",
        "fabrics/demo-ib": "demo-ib",
        "silences": "Silences",
        "demo": "Inject",
        "api": "API",
        "alerts/nothing": "Not found",
        "sign-in": "Sign in",
        "no/such/%screen": "Not found",
        "": "critical",
    }
    for path, title in screens.items():
        page.goto(f"{demo.url}/#/{path}")
        expect(page.locator("h1")).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 24)")
    page.get_by_role("button", name="Light").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(243, 245, 247)")


def test_the_top_bar_is_one_line_on_a_laptop_whatever_the_user_s_name(visit):
    page, name = visit("/", "operator", viewport=LAPTOP), "the-night-shift@noc.example.org"
    rewrite(page, "/api/v1/status", lambda status: status.update(grafana_url="https://g.example"))
    rewrite(page, "/api/v1/whoami", lambda me: me.update(name=name))
    expect(page.locator(".tools")).to_contain_text(f"Grafana{name}")
    assert page.locator("#top").bounding_box()["height"] < 60
    page.unroute_all(behavior="wait")


def test_a_runbook_s_commands_are_whole_on_a_phone(visit):
    blocks = visit("/runbooks/pause_storm", viewport=PHONE).locator("pre")
    assert (
        blocks.evaluate_all("all => Math.max(...all.map((e) => e.scrollWidth - e.clientWidth))")
        == 0
    )


def test_text_from_a_device_stays_text(visit):
    page = visit("/#/ports/demo-roce/gpu-03/mlx5_2%2F1")

    def change(port):
        port["near_end"]["info"]["description"] = port["far_end"]["device"] = MARKUP

    rewrite(page, "/api/v1/port", change)
    expect(page.locator(".link-state")).to_contain_text(MARKUP)
    expect(page.locator(".values").first).to_contain_text(f"Description{MARKUP}")
    expect(page.locator("main img")).to_have_count(0)
    page.unroute_all(behavior="wait")


def test_it_says_when_it_cannot_vouch_for_what_it_shows(visit):
    page = visit()

    def go_stale(answer):
        for fabric in answer["fabrics"]:
            fabric.update(ports_stale=5, firing=dict.fromkeys(fabric["firing"], 0))

    rewrite(page, r"/api/v1/alerts\?", lambda answer: answer["alerts"].clear())
    rewrite(page, "/api/v1/fabrics", go_stale)
    expect(page.locator("h1")).to_have_text("No alerts, but some data is stale")
    expect(page.locator("#notices")).to_contain_text("5 of 552 ports in demo-ib")
    page.unroute_all(behavior="wait")

    page.context.set_offline(True)
    refresh(page)
    expect(page.locator("#notices")).to_contain_text("Not up to date: fabricmon is not answering")
    page.context.set_offline(False)
    expect(page.locator("#notices")).not_to_contain_text("Not up to date")  # by itself


def test_signing_in_leads_to_the_link_that_was_followed(visit, tmp_path):
    with DaemonProcess(tmp_path, api=WITH_TOKENS) as daemon:
        page = visit("/#/devices", url=daemon.url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#toast")).to_contain_text("this token is not known")
        page.get_by_label("Token").fill(f" {TOKENS['viewer']} ")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Devices")
        assert page.evaluate("localStorage.length") == 0

        page.get_by_role("link", name="Overview").click()
        expect(page.locator("h1")).to_have_text("Nothing is being watched here")
        expect(page.get_by_text("Simulated fabric.", exact=True)).to_have_count(0)
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
        assert page.evaluate("sessionStorage.length") == 0


def test_the_owner_signs_in_by_a_link_which_lasts_until_a_restart(visit, tmp_path):
    with DaemonProcess(tmp_path) as daemon:
        link = fabricmon("sign-in", "--url", daemon.url).stdout.strip()
        page = visit(link.removeprefix(daemon.url), url=daemon.url)
        expect(page.locator(".who")).to_have_text("local:owner (admin)")
        assert page.url == f"{daemon.url}/#/"

        daemon.stop()
        daemon.start()
        refresh(page)
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Token").fill(link.rpartition("=")[2])
        page.keyboard.press("Enter")
        expect(page.locator("#toast")).to_contain_text("this token is not known")


def test_close_an_alert(visit, demo):
    firing = demo.request("GET", "/api/v1/alerts?state=firing").json()["alerts"]
    alert = next(each for each in firing if each["id"] != demo.storm["id"])
    page = visit(f"/#/alerts/{alert['id']}", "operator")
    page.get_by_text("Close this alert").click()
    page.get_by_label("Why close it").fill(MARKUP)
    page.get_by_role("button", name="Close alert").click()
    expect(page.locator(".heading")).to_contain_text("Closed by hand")
    expect(page.locator(".timeline")).to_contain_text(f"Closed by operator: {MARKUP}")
