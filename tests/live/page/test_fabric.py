"""The topology, the headline, device lists and the search box."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import LAPTOP, MARKUP, PHONE, refresh, rewrite
from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.week import CORRUPTING, CUT_OFF, DEAD_SWITCH
from tests.web.rig import TOKENS, bearer

pytestmark = pytest.mark.slow


def node(page, name):
    return page.locator(".topology").get_by_role("link", name=re.compile(rf"^{name}\. "))


def search(page, text):
    page.get_by_role("searchbox", name="Search").fill(text)
    page.keyboard.press("Enter")


def test_a_storm_is_traced_through_the_tiers_on_a_phone(visit, demo):
    page = visit(f"/#/alerts/{demo.storm['id']}", viewport=PHONE)
    page.get_by_role("link", name="Show in the topology").click()
    expect(node(page, "gpu-03")).to_have_class(re.compile("culprit critical"))
    expect(page.locator(".lines .on-path")).to_have_count(4)
    expect(page.locator(".path-caption")).to_contain_text(re.compile("spine.*leaf-03 → gpu-03$"))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    page.get_by_role("link", name=re.compile("leaves, from leaf-09 to leaf-16")).click()
    expect(page.locator(".tier[aria-label=Leaves]")).to_have_attribute("data-name", "Leaves · 8")
    expect(node(page, "gpu-03")).to_have_count(0)
    page.get_by_role("link", name="The whole fabric").click()
    node(page, "gpu-03").click()
    expect(page.locator("h1")).to_have_text("gpu-03")
    search(page, "ib-leaf-10 port 3")
    expect(page.locator(".link-state")).to_contain_text("to ib-gpu-11 mlx5_1/1")


def test_long_names_keep_what_tells_them_apart(visit):
    page = visit("/#/fabrics/demo-ib")

    def lengthen(topology):
        for each in topology["tiers"][0]["nodes"]:
            each["device"]["name"] = f"MF0;hall-{each['device']['name']}:MQM9700/U1"

    rewrite(page, "/api/v1/topology", lengthen)
    names = page.locator(".tier[aria-label=Spines] .name")
    expect(names).to_have_text([f"…spine-{n}" for n in range(1, 5)])
    page.unroute_all(behavior="wait")


def test_a_dead_leaf_is_the_source_and_its_victims_name_it(visit, week):
    wait_for(lambda: week.alerts(device=DEAD_SWITCH, state="firing"), "the dead leaf's alert")
    page = visit(url=week.url, viewport=LAPTOP)
    expect(page.locator(".verdict")).to_contain_text(f"Down:{DEAD_SWITCH}")
    expect(node(page, DEAD_SWITCH)).to_have_class(re.compile("culprit critical"))
    expect(page.locator(".lines .at-fault.broken")).to_have_count(4 + 2)  # its hosts and spines

    blamed = f"Victim of device down at {DEAD_SWITCH}"
    page.get_by_label(re.compile(f"^{' '.join(CUT_OFF)} .*{blamed}")).click()
    expect(page.locator(".link-state")).to_contain_text(blamed)
    page.locator(".above").get_by_role("link", name=CUT_OFF[0]).click()
    expect(page.locator(".culprit-note")).to_contain_text(f"The culprit is {DEAD_SWITCH}")
    page.get_by_role("link", name="Show in the topology").click()
    expect(page.locator(".tier[aria-label=Hosts] li")).to_have_count(1)
    expect(node(page, DEAD_SWITCH)).to_be_visible()

    page.context.set_offline(True)
    refresh(page)
    expect(page.locator(".verdict.unknown h2")).to_contain_text("is unknown")


def test_device_lists_put_trouble_first_and_say_what_they_leave_out(visit, week):
    page = visit("/#/devices", url=week.url, viewport=PHONE)
    first = page.locator("tbody tr").first
    expect(page.locator("tbody tr", has_text=CORRUPTING[0])).to_contain_text("Culprit: link errors")
    expect(first).not_to_contain_text("Alive")
    expect(first.locator(".involvement")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="By name").click()
    expect(first).to_contain_text(re.compile("^gpu-001.*0, 1"))

    page = visit("/#/fabrics/demo-ib")
    rewrite(page, r"/api/v1/devices\?.*limit", lambda found: found.update(next="x", matching=816))
    page.get_by_role("link", name="See all 816").click()
    expect(page.get_by_text("20 in all")).to_be_visible()
    page.unroute_all(behavior="wait")


def test_the_search_box_takes_what_is_pasted(visit, week):
    job = {"id": "990", "hosts": ["gpu-001"]}
    posted = {"source": "search", "jobs": [job], "valid_for": 1}
    week.request("POST", "/api/v1/jobs", json=posted, headers=bearer(TOKENS["operator"]))
    old = week.alerts(state="resolved")[-1]
    place = {"fabric": "pod", "device": "gpu-001", "port": "mlx5_0/1"}
    port = week.request("GET", "/api/v1/port", params=place).json()
    page = visit(url=week.url)
    for text, address in {
        " GPU-001.example.org ": "devices/pod/gpu-001",
        "gpu-001:mlx5_1": "ports/pod/gpu-001/mlx5_1%2F1",
        f"SN: {port['near_end']['info']['module_serial'].lower()}": "ports/pod/gpu-001/mlx5_0%2F1",
        f"https://hub.example.com/#/alerts/{old['id']}": f"alerts/{old['id']}",
        "JobId=990": "job/990",
    }.items():
        search(page, text)
        expect(page).to_have_url(f"{week.url}/#/{address}")
    page.go_back()
    expect(page.locator("h1")).to_have_text(old["summary"])

    search(page, "leaf")
    expect(page.locator(".hits li")).to_have_count(4)
    expect(page.locator(".hits li").last).to_contain_text("Culprit: device down")
    search(page, MARKUP)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("main")).to_contain_text("No host, switch, port")


def test_the_demo_turns_green_and_then_gives_no_false_reassurance(visit, tmp_path):
    """It has a demo of its own, since it clears the faults that the other tests look at."""
    grafana = "https://grafana.example.com"
    with DaemonProcess(tmp_path, "demo", interval=1, notify={"grafana_url": grafana}) as demo:
        times = "from=2026-01-01T00:00&to=2026-01-01T00:01:00Z"
        page = visit(f"/#/ports/demo-roce/gpu-03/mlx5_2%2F1?{times}", url=demo.url)
        link = "/d/fabricmon-link?var-fabric=demo-roce&var-device=gpu-03&var-port=mlx5_2%2F1"
        link += "&from=1767225600000&to=1767225660000"
        expect(page.get_by_role("link", name="Grafana")).to_have_attribute("href", grafana + link)

        page.get_by_role("link", name="Inject", exact=True).click()
        page.get_by_role("button", name="Clear all").click()
        expect(page.get_by_text("Cleared, but still firing")).to_be_visible()
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("main")).to_contain_text("No fault is at work.")
        storm = page.locator(".alerts li", has_text="Pause storm")
        expect(storm).to_contain_text("The fault has not shown for")
        page.get_by_role("link", name="End them now").click()
        page.get_by_role("button", name="Close these alerts").click()
        expect(page.get_by_text("Cleared, but still firing")).to_have_count(0)
        page.get_by_role("link", name="Overview").click()
        expect(page.locator(".verdict.good h1")).to_have_text("No alerts")

        page.context.set_offline(True)
        refresh(page)
        expect(page.locator(".verdict.unknown h1")).to_contain_text("is unknown")
        page.context.set_offline(False)
        refresh(page)
        expect(page.locator(".verdict.good h1")).to_have_text("No alerts")

        fault = {"name": "switch_down", "fabric": "demo-ib", "device": "ib-spine-2"}
        demo.request("POST", "/api/v1/demo/faults", json=fault)
        expect(page.locator(".verdict.down h1")).to_have_text("1 switch down, with no alert")
        expect(node(page, "ib-spine-2")).to_have_class(re.compile("dead"))

        demo.stop()
        refresh(page)
        expect(page.locator(".verdict.unknown h1")).to_contain_text("is unknown")
