"""Every query of every dashboard, against the real Prometheus while it scrapes the demo."""

import json
import re
import subprocess
import time

import pytest

from tests.dashboards.shipped import (
    DASHBOARDS,
    GRAFANA,
    RULE_FILES,
    expressions,
    fill,
    need_grafana_packages,
    panels,
    resolve,
)
from tests.support.daemon import DaemonProcess
from tests.support.needs import need_tool, wait_for
from tests.support.prometheus import Prometheus, promtool_complaints

pytestmark = pytest.mark.slow

# A link with a fault in each of the demo's fabrics.
INFINIBAND = {"fabric": "demo-ib", "device": "ib-gpu-11", "port": "mlx5_1/1"}
ROCE = {"fabric": "demo-roce", "device": "gpu-03", "port": "mlx5_2/1"}
STEADY_INFINIBAND = INFINIBAND | {"device": "ib-gpu-06", "port": "mlx5_7/1"}
JOBS = [
    {"id": "1", "tenant": "vision", "hosts": ["gpu-[03-04].example.org"]},
    {"id": "2", "hosts": ["ib-gpu-[06,11]"]},
    {"id": "3", "tenant": "speech", "hosts": ["gpu-01"]},
    {"id": "4", "tenant": "search", "hosts": ["ib-gpu-01"]},
]
ONLY_ROCE = re.compile("_pfc_|ecn_|cnp_|crc_errors|rx_discards")
ONLY_INFINIBAND = re.compile("xmit_wait|symbol_errors")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    need_tool("prometheus")
    with DaemonProcess(tmp_path_factory.mktemp("demo"), "demo", interval=2) as daemon:
        assert daemon.request("POST", "/api/v1/jobs", json={"jobs": JOBS}).status_code == 200
        yield daemon


@pytest.fixture(scope="module")
def prometheus(demo):
    targets = [demo.config["listen"]]
    with Prometheus(demo.folder, targets=targets, rule_files=RULE_FILES, interval="5s") as server:
        scraped_twice = "count(rate(fabricmon_port_tx_bytes_total[10m]))"
        wait_for(lambda: server.query(scraped_twice), "two scrapes", 180)
        yield server


def test_prometheus_takes_the_scrape_and_promtool_is_silent(demo, prometheus):
    assert prometheus.query("count(fabricmon_port_up)")[0][1] > 1000
    assert promtool_complaints(demo.request("GET", "/metrics").text) == ""


@pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
def test_every_query_returns_data_on_a_fabric_that_has_its_signal(prometheus, dashboard):
    no_link_fault = re.compile(ONLY_INFINIBAND.pattern + "|alert_firing.*miscabled")
    for chosen, foreign in ((STEADY_INFINIBAND, ONLY_ROCE), (ROCE, no_link_fault)):
        values = resolve(prometheus, dashboard, chosen)
        queries = [target["expr"] for panel in panels(dashboard) for target in panel["targets"]]
        now = time.time()
        window = {"start": now - 60, "end": now, "step": 15}
        for query in (fill(each, values) for each in queries):
            assert bool(prometheus.query(query)) != bool(foreign.search(query)), query
            prometheus.api("query_range", query=query, **window)
    for chosen in (INFINIBAND, ROCE):
        [marks] = dashboard["annotations"]["list"]
        assert prometheus.query(fill(marks["expr"], resolve(prometheus, dashboard, chosen)))


def answer(prometheus, uid, title, **chosen):
    dashboard = DASHBOARDS[f"fabricmon-{uid}"]
    [panel] = [each for each in panels(dashboard) if each["title"] == title]
    query = fill(panel["targets"][0]["expr"], resolve(prometheus, dashboard, chosen))
    return prometheus.query(query)


def test_the_panels_name_the_demos_culprits(prometheus):
    def places(uid, title):
        return {(row.get("device"), row.get("port")) for row, _ in answer(prometheus, uid, title)}

    storm, flap = ("gpu-03", "mlx5_2/1"), ("ib-gpu-11", "mlx5_1/1")
    assert [verdict for _, verdict in answer(prometheus, "overview", "Fabric")] == [3, 3]
    assert places("overview", "Firing alerts") >= {storm, flap}
    assert places("overview", "Flapping links") >= {flap, ("(none)", None)}
    assert storm in places("congestion", "Sources") - places("congestion", "Victims")
    assert flap not in places("congestion", "Sources")


def test_a_job_or_tenant_sees_only_its_own_alerts_and_nics(prometheus):
    def devices(title, **chosen):
        return {row["device"] for row, _ in answer(prometheus, "jobs", title, **chosen)}

    assert devices("Alerts on these jobs", tenant="vision") == {"gpu-03"}
    assert devices("Alerts on these jobs", job_id="2") == {"ib-gpu-06", "ib-gpu-11"}
    assert devices("NICs held back", tenant="speech") == {"gpu-01"}
    assert answer(prometheus, "jobs", "Critical", tenant="speech") == [({}, 0)]


def test_grafanas_transformations_give_the_tables_their_columns(prometheus, tmp_path):
    node, jobs = need_grafana_packages(), {}
    for uid, dashboard in DASHBOARDS.items():
        values = resolve(prometheus, dashboard, ROCE)
        for panel in (each for each in panels(dashboard) if each["type"] == "table"):
            rows = prometheus.query(fill(panel["targets"][0]["expr"], values))
            jobs[uid, panel["title"]] = {"panel": panel, "rows": rows}
    jobs["fabricmon-rails", "Stall"]["rows"].pop()
    command = [node, GRAFANA / "tables.cjs", tmp_path / "shown.json"]
    subprocess.run(command, input=json.dumps(list(jobs.values())), text=True, check=True)
    shown = json.loads((tmp_path / "shown.json").read_text())
    tables = dict(zip(jobs, shown["tables"], strict=True))

    for name, columns in tables.items():
        assert not {"Time", "Value"} & {column["heading"] for column in columns}, name
        linked = re.findall(r"__data\.fields\.(\w+)", str([each["links"] for each in columns]))
        if "port" in {column["name"] for column in columns}:
            assert set(linked) <= {column["name"] for column in columns}, name
    alerts = {column["heading"]: column for column in tables["fabricmon-overview", "Firing alerts"]}
    assert list(alerts)[:5] == ["Severity", "Kind", "Fabric", "Device", "Port"]
    assert alerts["Began"]["cells"][0][0].endswith(" ago")
    assert "fabricmon-link" in alerts["Port"]["links"][0]

    hosts, *rails = tables["fabricmon-rails", "Stall"]
    assert [name for name, _ in hosts["cells"]] == [f"gpu-{n:02d}" for n in range(1, 17)]
    assert [rail["heading"] for rail in rails] == list("01234567")
    cells = [tuple(cell) for rail in rails for cell in rail["cells"]]
    [unknown] = [colour for text, colour in cells if text == "unknown"]
    assert unknown not in {colour for text, colour in cells if text.endswith("%")}

    every_panel = [panel for each in DASHBOARDS.values() for panel in panels(each)]
    assert {each["fieldConfig"]["defaults"]["unit"] for each in every_panel} <= set(shown["units"])


def test_every_rule_runs_and_a_healthy_daemon_raises_nothing_about_itself(prometheus):
    def rules():
        return [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]

    wait_for(lambda: {rule["health"] for rule in rules()} == {"ok"}, "the rules to run")
    records = [rule["name"] for rule in rules() if rule["type"] == "recording"]
    for name in set(records) - {"instance:fabricmon_hub:down"}:
        wait_for(lambda name=name: prometheus.query(name), name)
    wait_for(lambda: not prometheus.query('ALERTS{alertname=~"Fabricmon.*"}'), "quiet")


def test_rankings_fill_when_their_faults_are_injected(demo, prometheus):
    """With no such fault these panels fall back on a row of `(none)`, which could hide a typo."""
    faults = ("link_narrow", "link_errors", "dirty_connector", "pause_storm_bursts")
    for number, name in enumerate(faults, 9):
        fault = {"name": name, "fabric": "demo-roce", "device": f"gpu-{number:02d}"}
        assert demo.request("POST", "/api/v1/demo/faults", json=fault).status_code == 201
    used = " ".join(each for board in DASHBOARDS.values() for each in expressions(board))
    for name in set(re.findall(r"fabricmon_worst_\w+", used)):
        wait_for(lambda name=name: prometheus.query(name), name, 120)


def test_a_dead_spine_and_its_uplinks_are_listed(demo, prometheus):
    fault = {"name": "switch_down", "fabric": "demo-ib", "device": "ib-spine-2"}
    assert demo.request("POST", "/api/v1/demo/faults", json=fault).status_code == 201

    def rows(title):
        return [row for row, _ in answer(prometheus, "overview", title, fabric="demo-ib")]

    wait_for(lambda: "ib-spine-2" in str(rows("Switches down or at fault")), "the spine", 120)
    uplinks = rows("Uplinks down or at fault")
    assert ["ib-spine-2" in row.values() for row in uplinks] == [True] * 32
    assert answer(prometheus, "switches", "Switches down") == [({}, 1)]
