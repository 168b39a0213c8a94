"""Histories and their charts, the repair list, a job's screen, and reports and audits."""

import csv
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from fabricmon.util.times import rfc3339
from tests.support import week as story
from tests.support.browser import LAPTOP, MARKUP, PHONE, refresh, rewrite
from tests.support.week import DAY, HOUR

pytestmark = pytest.mark.slow


def link(end, query=""):
    return f"/#/ports/pod/{end[0]}/{quote(end[1], '')}{query}"


def chart(page, title):
    return page.locator("figure", has=page.locator(f"figcaption b:text-is('{title}')")).first


def lane(page, name):
    return page.locator(".lane-name", has_text=name)


def point_at(page, figure, share):
    plot = figure.locator(".plot").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)


def right_edges(figure):
    """Return where each line ends, from 0 to 100."""
    lines = figure.locator(".plot path")
    return lines.evaluate_all("all => all.map((p) => p.getBBox().x + p.getBBox().width)")


def redraw(page):
    """Refresh the page, and wait until that shows."""
    rewrite(page, "/api/v1/status", lambda status: status.update(version="refreshed"))
    expect(page.locator("#foot")).to_contain_text("refreshed")
    page.unroute_all(behavior="wait")


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value.path().read_text()


def test_a_week_of_a_link_has_its_marks_and_both_ends(visit, week):
    page = visit(link(story.FLAPPED), url=week.url)
    page.get_by_role("link", name="7 days").click()
    asked = {"device": story.FLAPPED[0], "port": story.FLAPPED[1]}
    [reported] = week.request("GET", "/api/v1/reports/flaps", params=asked).json()["rows"]
    assert reported["flaps"] > 5
    expect(lane(page, "gpu-002")).to_contain_text(f"{reported['flaps']} flaps")
    expect(lane(page, "gpu-002")).to_contain_text(re.compile(r"1 part swap.* 9[56]\.?\d?% watched"))
    expect(lane(page, "leaf-01 swp2")).to_contain_text(f"{reported['flaps']} flaps")
    expect(chart(page, "Traffic").locator(".key")).to_contain_text("leaf-01 sent")
    expect(page.locator(".happenings").first).to_contain_text("New module: SIM")

    point_at(page, chart(page, "Traffic"), 1 - (3 * DAY - 3 * HOUR) / (7 * DAY))
    expect(lane(page, "gpu-002")).to_contain_text("not watched")
    expect(chart(page, "Receive errors").locator(".key")).to_contain_text("gpu-002no data")

    point_at(page, chart(page, "Traffic"), 0.12)
    page.mouse.down()
    point_at(page, chart(page, "Traffic"), 0.17)
    page.mouse.up()
    expect(page.locator(".history")).to_contain_text("in steps of 2 minutes")
    page.mouse.move(0, 0)
    expect(lane(page, "gpu-002")).to_contain_text("flaps")
    expect(lane(page, "gpu-002")).not_to_contain_text("swap")
    page.get_by_role("link", name="Earlier").click()
    expect(lane(page, "gpu-002")).to_have_text("gpu-002 mlx5_0/1 100% watched")
    page.go_back()
    page.locator(".lanes .fired").click()
    expect(page.locator("h1")).to_contain_text("dropped")
    page.get_by_role("link", name="History", exact=True).click()
    expect(lane(page, "gpu-002")).to_contain_text("1 part swap")


def test_a_link_whose_switch_died(visit, week):
    page = visit(link(story.CUT_OFF), url=week.url)
    for end in page.locator(".end").all():
        expect(end).to_contain_text(re.compile(r"Last drop\d{4}-.* min ago"))
    expect(page.locator(".end").nth(1)).to_contain_text("Its device is down")
    page.get_by_role("link", name="1 h", exact=True).click()
    expect(lane(page, "gpu-007")).to_contain_text("1 explained drop, was down")
    expect(page.locator(".happenings")).to_contain_text("Switch leaf-04 is down")
    alive, dead = right_edges(chart(page, "Traffic"))
    assert dead < 92 < 96 < alive
    page.locator(".above").get_by_role("link", name=story.CUT_OFF[0]).click()
    expect(lane(page, "Alerts")).to_have_text("Alerts none with its cause here")


def test_the_live_line_of_an_end_that_went_quiet_stops(visit):
    page = visit("/#/ports/demo-ib/ib-gpu-01/mlx5_0%2F1")

    def go_quiet(port):
        port["far_end"]["stale"] = True
        for line in port["far_end"]["series"]:
            del line["points"][-10:]

    rewrite(page, r"/api/v1/port\?", go_quiet)
    expect(chart(page, "Traffic").locator(".key")).to_contain_text(re.compile("b/s.*sentno data"))
    expect(page.locator(".history")).to_contain_text("Nothing was read from ib-leaf-01")
    alive, quiet = right_edges(chart(page, "Traffic"))
    assert quiet < 70 < 90 < alive
    page.unroute_all(behavior="wait")


@pytest.mark.parametrize("query", ["", "?range=1h"])
def test_the_readout_stays_through_a_refresh(visit, query):
    page = visit(f"/#/ports/demo-ib/ib-gpu-11/mlx5_1%2F1{query}")
    point_at(page, chart(page, "Traffic"), 0.9)
    readouts = page.locator(".history .key .at")
    expect(readouts.last).to_contain_text(re.compile(r"at \d\d:\d\d:\d\d UTC"))
    before = readouts.all_text_contents()
    redraw(page)
    assert readouts.all_text_contents() == before == [before[0]] * page.locator("figure").count()
    page.mouse.move(0, 0)
    expect(page.locator(".cursor line")).to_have_count(0)


def test_a_device_and_a_fabric_over_typed_times_and_all_that_is_kept(visit, week):
    page = visit("/#/devices/pod/gpu-005", url=week.url, timezone_id="Asia/Tokyo")
    expect(page.locator(".history")).to_contain_text("in steps of 1 minute")
    page.get_by_text("Other times").click()
    start, end = (rfc3339(week.end - 2 * DAY + hours * HOUR)[:16] for hours in (-1, 1))
    page.get_by_label("From (UTC)").fill(start)
    page.get_by_label("To (UTC)").fill(end)
    redraw(page)
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".history")).to_contain_text(f"From {start.replace('T', ' ')}:00 UTC")
    asked = {"device": "gpu-005", "group": "device"}
    [reported] = week.request("GET", "/api/v1/reports/errors", params=asked).json()["rows"]
    total = f"Total{reported['errors']['crc_errors']:,}"
    expect(chart(page, "Receive errors").locator(".key")).to_have_text(total)

    page.goto(f"{week.url}/#/fabrics/pod")
    page.get_by_role("link", name="Its history").click()
    page.get_by_role("link", name="All", exact=True).click()
    expect(lane(page, "pod")).to_contain_text(re.compile("flaps, .* drops, 1 part swap"))
    faults = [alert for alert in week.alerts() if not alert["superseded_by"]]
    expect(page.locator(".lanes .fired")).to_have_count(len(faults))
    page.goto(f"{week.url}/#/history/pod?from=yesterday")
    expect(page.get_by_role("alert")).to_contain_text("from: expected a time")


def test_the_repair_list_is_the_daemon_s_and_leads_to_the_work(visit, demo):
    ranked = demo.request("GET", "/api/v1/repairs").json()["links"]
    page = visit("/", "operator")
    page.get_by_role("link", name="Repairs").click()
    rows = page.locator(".repairs li")
    expect(rows.first).to_contain_text(ranked[0]["action"])
    expect(rows.locator(".rank")).to_have_text([str(each["rank"]) for each in ranked])
    rows.first.get_by_text("Actions").click()
    rows.first.get_by_role("link", name="Verify a repair").click()
    expect(page.get_by_label("Device")).to_have_value(ranked[0]["end"]["device"])


def test_from_the_repair_list_to_a_link_s_week(visit, week):
    page = visit("/#/repairs", url=week.url)
    page.get_by_role("link", name=" ".join(story.CORRUPTING), exact=True).click()
    expect(page.locator(".history [aria-current]")).to_have_text("7 days")
    expect(page.locator(".happenings")).to_contain_text("receives corrupted packets")


def test_a_job_s_screen(visit, week):
    page = visit("/#/job/4711", url=week.url)
    expect(page.locator(".answer")).to_contain_text("The network is implicated")
    expect(page.locator(".facts")).to_contain_text("gpu-[005-008]")
    expect(chart(page, "Traffic by rail").locator(".key")).to_contain_text("rail 1")
    page.get_by_role("link", name=" ".join(story.CORRUPTED), exact=True).click()
    expect(chart(page, "Receive errors").locator(".key")).to_contain_text(re.compile(r"005\d,\d"))

    page.get_by_role("link", name="Jobs").click()
    for job, words in (("4713", "Not known whether"), ("4712", "The network is clear")):
        page.get_by_label("Job id").fill(f" {job} ")
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_contain_text(words)
        assert page.url.endswith(f"/#/job/{job}")
    page.get_by_role("link", name="Report on its links").click()
    expect(page.locator(".sheet")).to_contain_text("for job 4712")


def test_typed_hosts_and_times_and_their_mistakes(visit, week):
    page = visit("/#/job", url=week.url)
    page.get_by_label("Or hosts").fill("gpu-[005-006]")
    page.get_by_label("From (UTC)").fill(rfc3339(week.end - 2 * DAY - 240)[:16])
    page.get_by_label("To (UTC)").fill(rfc3339(week.end - 2 * DAY + 480)[:16])
    page.get_by_role("button", name="Explain").click()
    expect(page.locator(".answer")).to_contain_text("implicatedgpu-005")
    page.get_by_label("Or hosts").fill("gpu-099")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("alert")).to_contain_text("no host named 'gpu-099'")
    page.goto(f"{week.url}/#/job/{quote(MARKUP, '')}")
    expect(page.get_by_role("alert")).to_contain_text(f"no job '{MARKUP}' is known")


def test_an_auditor_reads_saves_and_prints_the_error_report(visit, week):
    page = visit("/#/reports", "auditor", url=week.url)
    page.get_by_label("A row for each").select_option("link")
    page.get_by_role("button", name="Show").click()
    sheet = page.locator(".sheet")
    expect(sheet).to_contain_text("Fabric report: errors")
    total = int(sheet.locator(".totals tr").last.locator("td").nth(1).inner_text().replace(",", ""))
    bars = sheet.locator("rect.amount").all_text_contents()
    assert sum(int(bar.rpartition(" ")[2].replace(",", "")) for bar in bars) == total > 0
    expect(sheet.locator("rect.amount").first).to_have_css("fill", "rgb(31, 95, 168)")

    redraw(page)
    rows = list(csv.DictReader(saved(page, "Download CSV").splitlines()))
    counters = sheet.locator(".totals td:first-child").all_text_contents()[:-1]
    assert sum(int(row[name] or 0) for row in rows for name in counters) == total
    assert sum(row["status"] == "unknown" for row in rows) > 20 > sheet.locator("tr").count() - 10
    assert f"{total:,}" in saved(page, "Save as HTML")

    page.evaluate("() => { window.print = () => (window.printed = true) }")
    page.get_by_role("button", name="Print").click()
    assert page.evaluate("window.printed")
    page.emulate_media(media="print")
    expect(page.locator("#top")).to_be_hidden()
    expect(page.locator(".ask")).to_be_hidden()
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) <= 2


def test_reports_of_the_demo_keep_typed_text_as_text(visit):
    page = visit(f"/#/reports?report=flaps&device={quote(MARKUP)}", "auditor")
    expect(page.locator(".sheet")).to_contain_text(f"nothing in the history matches '{MARKUP}'")
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("textbox", name="Device").fill("")
    page.locator("select[name=report]").select_option("events")
    page.get_by_label("A row for each").select_option("rail")  # events have no groups
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".sheet")).to_contain_text("ib-gpu-11")


def test_an_audit_needs_an_auditor(visit, week):
    page = visit("/#/audit", url=week.url)
    expect(page.locator("main")).to_contain_text("as an auditor. Your role is viewer")
    page = visit("/#/audit", "auditor", url=week.url)
    page.get_by_role("button", name="Run the audit").click()
    expect(page.locator(".sheet h1 .verdict")).to_have_text("fail")
    address = page.url
    page.get_by_role("link", name="link_health").click()
    expect(page.locator("#link_health")).to_be_in_viewport()
    assert page.url == address
    rows = csv.DictReader(saved(page, "Download CSV").splitlines())
    assert any(row["row"] == "finding" and row["device"] == story.DEAD_SWITCH for row in rows)

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator(".sheet")).to_have_count(0)


def test_a_slow_history_holds_nothing_up_and_is_asked_for_once(visit, week):
    page, asked = visit("/#/repairs", url=week.url), []
    page.route("**/api/v1/history*", lambda route: asked.append(route))
    page.goto(f"{week.url}/#/devices/pod/leaf-01")
    expect(page.locator(".history")).to_contain_text("Loading")
    expect(page.get_by_role("region", name="Ports")).to_be_visible()
    with page.expect_response(re.compile(r"/api/v1/device\?")):
        refresh(page)
    [route] = asked
    route.continue_()
    expect(chart(page, "Traffic")).to_be_visible()


@pytest.mark.parametrize("viewport", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_each_screen_fits(visit, week, viewport):
    page = visit("/#/repairs", "auditor", url=week.url, viewport=viewport, color_scheme="dark")
    for path, shown in {
        "/#/repairs": ".repairs",
        link(story.FLAPPED, "?range=all"): ".lanes",
        "/#/job/4711": ".answer",
        "/#/reports?report=errors": ".sheet",
    }.items():
        page.goto(week.url + path)
        expect(page.locator(shown)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], path
