"""A fabric so large that every tier is folded into groups, and every list has pages."""

import re
import time

import pytest
from playwright.sync_api import expect

from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from tests.support.browser import LAPTOP, PHONE
from tests.support.needs import wait_for
from tests.support.week import Week

pytestmark = pytest.mark.slow

POD = Pod("pod", hosts=144, rails=2, hosts_per_leaf=8, spines=16)  # and 36 leaves
CUT = "gpu-130", "mlx5_1/1"


class Large(Week):
    """A real `fabricmon run` that gets the readings of `POD`, and has no past."""

    def __init__(self, folder):
        super().__init__(folder, rules={"link_down": {"down_for": 1}})
        self.simulation = Simulation([POD], start=time.time() - 1, view=Visibility(rich=False))

    def _store_the_week(self):
        pass


@pytest.fixture(scope="module")
def large(browser, tmp_path_factory):
    with Large(tmp_path_factory.mktemp("large")) as daemon:
        with daemon.lock:
            daemon.simulation.inject("link_down", "pod", *CUT)
        [daemon.alert] = wait_for(lambda: daemon.alerts(device=CUT[0]), "the cut link's alert")
        yield daemon


@pytest.mark.parametrize("viewport", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_the_culprit_stands_out_and_the_groups_open_down_to_a_host(visit, large, viewport):
    page = visit(url=large.url, viewport=viewport)
    expect(page.locator(".tier:has(.group)")).to_have_count(3)
    expect(page.locator(".node.culprit")).to_contain_text(CUT[0])
    expect(page.locator(".map tbody th").first).to_have_text(CUT[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    narrowest = "all => Math.min(...all.map((node) => node.offsetWidth))"
    assert page.locator(".node").evaluate_all(narrowest) > 60

    hosts = page.locator(".tier[aria-label=Hosts]")
    while (group := hosts.locator(".group").first).count():
        before = hosts.get_attribute("data-name")
        group.click()
        expect(hosts).not_to_have_attribute("data-name", before)
    hosts.get_by_role("link", name="gpu-001").click()
    expect(page.locator("h1")).to_have_text("gpu-001")


def test_the_pages_of_a_list_hold_every_device(visit, large):
    page = visit("/#/fabrics/pod", url=large.url)
    page.get_by_role("link", name="See all 52").click()
    expect(page.locator("h1")).to_have_text("Devices")
    page.get_by_label("Kind").select_option("")
    expect(page.locator(".aside")).to_contain_text("196 in all")
    cells = page.locator("tbody td:first-child")
    names = cells.all_text_contents()
    while (onward := page.get_by_role("link", name="Next page")).count():
        first = cells.first.inner_text()
        onward.click()
        expect(cells.first).not_to_have_text(first)
        names += cells.all_text_contents()
    assert names[0] == CUT[0] and len(names) == len(set(names)) == 196

    page.goto(f"{large.url}/#/devices/pod/gpu-001")
    expect(page.locator("[data-key=Ports] .aside")).to_contain_text("2 in all")


def test_a_flood_of_warnings_hides_no_critical_alert(visit, large):
    page = visit("/#/api", url=large.url)

    def flood(route):
        """Answer as if newer warnings filled every page that can hold them."""
        limit = int(re.search(r"limit=(\d+)", route.request.url)[1])
        warning = large.alert | {"severity": "warning", "current_severity": "warning"}
        alerts = [warning | {"id": str(n), "summary": "Newer"} for n in range(limit)]
        route.fulfill(json={"alerts": alerts, "next": "older"})

    page.route(re.compile(r"/api/v1/alerts\?(?!.*severity=(critical|info))"), flood)
    for screen in ("Overview", "Alerts"):
        page.get_by_role("link", name=screen, exact=True).click()
        expect(page).to_have_title(re.compile(screen))
        expect(page.locator(".alerts li").first).to_contain_text(large.alert["summary"])
    page.get_by_role("link", name="Older warning alerts are firing too").click()
    assert page.url.endswith("#/alerts?cursor=older&severity=warning")
    page.unroute_all(behavior="wait")
