"""What the holder of a confined token sees: only screens and links that work for it."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.web.rig import TOKENS, bearer

pytestmark = pytest.mark.slow


def make_token(daemon, **terms):
    made = daemon.request("POST", "/api/v1/tokens", json=terms, headers=bearer(TOKENS["admin"]))
    assert made.is_success, made.text
    return made.json()["token"]


def sections_linked(page):
    addresses = page.locator("a[href^='#/']").evaluate_all("all => all.map((a) => a.hash)")
    return {address[2:].partition("?")[0].partition("/")[0] for address in addresses}


def test_a_tenant_goes_from_its_alert_to_its_job_and_its_report(visit, week):
    token = make_token(week, name="vision-team", role="viewer", tenants=["vision"])
    page = visit(url=week.url, token=token, viewport=PHONE)
    open_to_it = {"", "alerts", "job", "reports", "api"}
    expect(page.locator("#top [aria-current]")).to_have_text("Alerts")
    expect(page.locator("main")).to_contain_text("Only those that touched your jobs")
    page.get_by_role("link", name="Resolved").click()
    expect(page.locator(".alerts li")).to_have_count(1)
    assert sections_linked(page) == open_to_it

    page.get_by_role("link", name="gpu-005 mlx5_0/1 receives").click()
    expect(page.locator("main h2")).to_have_text(["At fault", "Jobs", "Timeline", "Details"])
    assert sections_linked(page) == open_to_it

    page.get_by_role("link", name="4711").click()
    expect(page.locator(".answer")).to_contain_text("The network is implicated")
    expect(page.get_by_text("Report on its links")).to_have_count(0)
    assert sections_linked(page) == open_to_it

    page.get_by_role("link", name="Reports").click()
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".sheet")).to_contain_text("4711")
    assert sections_linked(page) == open_to_it


def test_an_auditor_of_one_fabric_is_offered_no_audit_or_log(visit, week):
    token = make_token(week, name="pod-team", role="auditor", fabrics=["pod"])
    page = visit("/#/reports", url=week.url, token=token)
    expect(page.locator("main button")).to_have_text(["Show"])
    page.get_by_role("link", name="Audits").click()
    expect(page.locator("main")).to_contain_text("Your token is confined to some fabrics")
