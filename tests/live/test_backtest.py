"""A backfilled past gives the same alerts and totals as a replay of the same samples."""

import json
import re

import pytest

from fabricmon.collect.recorder import RecordingWriter
from fabricmon.daemon.config import Config
from fabricmon.daemon.replay import replay_file
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.features.reports.offline import OfflineReports
from fabricmon.features.reports.request import ReportRequest
from fabricmon.model.errors import InputError
from fabricmon.storage.read_only import open_for_reports
from fabricmon.util.errors import RunError
from fabricmon.util.times import rfc3339
from tests.support.backfill import START, Samples, backtest, prometheus_with, victoria_metrics_with
from tests.support.commands import fabricmon, write_config
from tests.support.gateway import gateway

pytestmark = pytest.mark.slow

SECONDS = 5 * 3600
FAULTS = {  # by the second at which each begins: its name, and how long it lasts
    3030: ("link_flap", 600),
    3300: ("link_down", 900),
    9000: ("link_errors", 900),
    9600: ("host_reboot", None),
}
SILENT = "gpu-008", 13_000, 15_400  # a host that is not scraped for more than a step


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """Five hours of eight hosts, as samples; and the alerts and totals of their replay."""
    folder = tmp_path_factory.mktemp("replay")
    view = Visibility(devices="hosts", rich=False, poll_phase=0.9)
    simulation = Simulation(
        [Pod("default", "infiniband", hosts=8, rails=4)], interval=30, view=view
    )
    samples = Samples()
    with RecordingWriter(folder / "recording.jsonl") as writer:
        for second in range(0, SECONDS - 30, 30):
            if second in FAULTS:
                simulation.inject(FAULTS[second][0], duration=FAULTS[second][1])
            readings = sorted(simulation.step(), key=lambda reading: reading.time)
            if SILENT[1] <= second < SILENT[2]:
                readings = [each for each in readings if each.device != SILENT[0]]
            for reading in readings:
                reading.time = round(reading.time, 3)
            writer.write([samples.add_host(reading) for reading in readings])
    config = Config(data_dir=folder / "data")
    alerts = replay_file(folder / "recording.jsonl", config, keep=True, warn=pytest.fail)
    return samples, alerts, totals(folder / "data")


@pytest.fixture(scope="module")
def prometheus(past, tmp_path_factory):
    with prometheus_with(past[0], tmp_path_factory.mktemp("prometheus")) as url:
        yield url


@pytest.fixture(scope="module")
def victoria_metrics(past, tmp_path_factory):
    with victoria_metrics_with(past[0], tmp_path_factory.mktemp("victoria")) as url:
        yield url


def test_explain_reads_prometheus_itself(past, prometheus):
    flap = next(alert for alert in past[1] if alert.kind == "link_flap")

    def explain(start, end):
        window = "--from", rfc3339(START + start), "--to", rfc3339(START + end)
        flags = "--prometheus", prometheus, "--hosts", flap.culprit.device, "--format", "json"
        return json.loads(fabricmon("explain", *flags, *window).stdout)

    assert explain(2700, 3280)["suspects"][0]["port"] == flap.culprit.port
    calm = explain(600, 1800)
    assert (calm["verdict"], calm["coverage"], calm["suspects"]) == ("unknown", 1, [])
    assert "Neither switches nor RDMA timeouts are watched" in calm["summary"]


def totals(folder):
    """Each port's errors, and the seconds for which it was watched."""
    database = open_for_reports(folder, Config().history)
    request = ReportRequest("errors", START, START + SECONDS)
    rows = list(OfflineReports(database, "test", lambda warnings: None).rows(request)[1])
    database.dispose()
    return {(r["device"], r["port"]): (r["errors"], round(r["watched_seconds"])) for r in rows}


def assert_same_alerts(found, expected):
    def order(alert):
        return alert.kind, str(alert.culprit), alert.severity, alert.state

    assert sorted(map(order, found)) == sorted(map(order, expected))
    for one, other in zip(sorted(found, key=order), sorted(expected, key=order), strict=True):
        for time in ("began_at", "opened_at", "resolved_at"):
            assert abs((getattr(one, time) or 0) - (getattr(other, time) or 0)) <= 30, time


@pytest.mark.parametrize("step", [0, 900])
@pytest.mark.parametrize("server", ["prometheus", "victoria_metrics"])
def test_it_gives_the_alerts_and_totals_of_a_replay(past, server, step, request, tmp_path):
    samples, alerts, expected = past
    assert {"link_flap", "link_down", "link_errors", "monitoring_gap"} <= {a.kind for a in alerts}
    read = []
    result = backtest(
        request.getfixturevalue(server),
        tmp_path,
        SECONDS,
        step=step,
        warn=pytest.fail,
        on_readings=lambda past, readings: read.extend(readings),
    )
    assert_same_alerts(result.alerts, alerts)
    assert totals(tmp_path) == expected
    scrapes = sum(len(each) for (name, _), each in samples.series.items() if "boot" in name)
    assert len(read) < scrapes / 2 if step else len(read) == scrapes


def test_the_command_prints_json_and_keeps_a_history_for_reports(past, prometheus, tmp_path):
    window = "--from", "2026-01-01", "--to", "2026-01-01T05:00"
    done = fabricmon(
        "backtest", "--prometheus", prometheus, *window, "--format", "json", "--data-dir", tmp_path
    )
    result = json.loads(done.stdout)
    assert [each["kind"] for each in result["alerts"]] == [alert.kind for alert in past[1]]
    assert result["pages"] == sum(alert.severity == "critical" for alert in past[1])
    assert result["exporters"] == [
        {"exporter": "node_exporter", "hosts": 8, "switches": 0, "ports": 32, "scrape_seconds": 30}
    ]
    blind = {each["rule"] for each in result["blind_rules"]}
    assert "optic_degraded" in blind and "link_flap" not in blind
    flap = next(alert for alert in past[1] if alert.kind == "link_flap")
    assert result["worst_links"][0]["device"] == flap.culprit.device
    report = fabricmon("report", "flaps", "--data-dir", tmp_path, *window)
    assert flap.culprit.device in report.stdout


def test_it_shows_what_a_changed_config_would_have_done(past, prometheus, tmp_path):
    down = next(alert for alert in past[1] if alert.kind == "link_down")
    rules = {"link_down": {"enabled": False}}
    new = write_config(
        tmp_path, overrides=[{"match": {"device": down.culprit.device}, "rules": rules}]
    )
    window = "--from", "2026-01-01", "--to", "2026-01-01T05:00"
    configs = "--config", new, "--compare", "/dev/null"
    done = fabricmon("backtest", "--prometheus", prometheus, *window, *configs, "--format", "json")
    changes = json.loads(done.stdout)["changes"]
    assert [(each["change"], each["before"]["kind"]) for each in changes] == [
        ("removed", "link_down")
    ]


def covers(request, time):
    """Whether a query reads the samples of that time."""
    if "query" not in request.asked:
        return False
    seconds = re.search(r"\[(\d+)s\]", request.asked["query"])
    end = float(request.asked.get("time") or request.asked["end"])
    return float(request.asked.get("start", end)) - int(seconds[1] if seconds else 0) <= time <= end


def test_it_shrinks_what_the_server_refuses(past, tmp_path):
    with prometheus_with(past[0], tmp_path, "--query.max-samples=1500") as url:
        result = backtest(url, tmp_path / "data", SECONDS, step=900)
    assert_same_alerts(result.alerts, past[1])
    assert totals(tmp_path / "data") == past[2]


def test_a_partial_answer_is_a_gap_in_coverage(past, prometheus, tmp_path):
    lost = START + 7000
    partial = {"status": "success", "data": {"result": []}, "warnings": ["a store is away"]}
    with gateway(lambda asked: (200, partial) if covers(asked, lost) else None, prometheus) as url:
        result = backtest(url, tmp_path, SECONDS, step=900)
    (gap,) = result.gaps
    assert gap.start <= lost <= gap.end <= gap.start + 600 and "a store is away" in gap.cause
    for port, (errors, watched) in totals(tmp_path).items():
        assert errors == past[2][port][0]
        assert past[2][port][1] - watched == pytest.approx(gap.end - gap.start, abs=61)


def test_it_goes_on_where_it_was_cut_off(past, prometheus, tmp_path):
    cut_at, said, read = [START + 9500], [], []

    def answer(request):
        is_raw = request.path.endswith("/query")
        return (401, "") if is_raw and any(covers(request, time) for time in cut_at) else None

    with gateway(answer, prometheus) as url:
        with pytest.raises(RunError, match="refused the login"):
            backtest(url, tmp_path, SECONDS, step=900)
        cut_at.clear()
        result = backtest(
            url,
            tmp_path,
            SECONDS,
            step=900,
            warn=said.append,
            on_readings=lambda past, readings: read.extend(readings),
        )
        with pytest.raises(InputError, match="another server or selector"):
            backtest(url, tmp_path, SECONDS, server={"selector": 'job="other"'})
    assert said[0].startswith("Going on from") and read[0].time > START + 3600
    assert_same_alerts(result.alerts, past[1])
    assert totals(tmp_path) == past[2]


def test_a_selector_limits_it_and_one_that_fits_nothing_says_so(prometheus, tmp_path):
    result = backtest(
        prometheus, tmp_path / "a", 300, server={"selector": 'instance=~"gpu-00[12].*"'}
    )
    assert result.exporters[0].hosts == 2
    with pytest.raises(InputError, match=r'has no known series with .cluster="b"'):
        backtest(prometheus, tmp_path / "b", 300, server={"selector": "cluster=b"})


def test_a_plan_gives_the_far_end_but_proves_no_cable(past, prometheus, tmp_path):
    culprit = next(alert.culprit for alert in past[1] if alert.kind == "link_flap")
    (plan := tmp_path / "plan.csv").write_text(
        f"a_device,a_port,b_device,b_port\n{culprit.device.upper()},{culprit.port},leaf-9,17\n"
    )
    result = backtest(prometheus, tmp_path / "data", 4000, {"topology": {"plan": plan}}, step=900)
    flap = next(alert for alert in result.alerts if alert.kind == "link_flap")
    assert (flap.culprit, str(flap.far_end)) == (culprit, "leaf-9 port 17")
    assert {each.rule: each.ports for each in result.blind_rules}["miscabled"] >= 31


def test_its_anonymized_recording_gives_the_same_alerts(past, prometheus, tmp_path):
    window = "--from", "2026-01-01", "--to", "2026-01-01T05:00", "--step", "15m"
    file = tmp_path / "past.jsonl"
    fabricmon("record", file, "--anonymize", "--prometheus", prometheus, *window, check=True)
    assert "gpu" not in file.read_text()
    alerts = replay_file(file, Config(), keep=False, warn=pytest.fail)
    for alert in alerts:
        name = alert.culprit.device.replace("node-00", "gpu-")
        alert.culprit = type(alert.culprit)(name, alert.culprit.port)
    assert_same_alerts(alerts, past[1])
