"""Every part of fabricmon gives the same answer about one link."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest

from fabricmon.fabric.health.single_reading import link_state
from fabricmon.fabric.health.state import inactive_ends
from fabricmon.fabric.names import Place
from fabricmon.fabric.reported_ports import join_ports
from fabricmon.features.audit.files import Contents, subjects_of
from fabricmon.features.audit.runner import run_audit
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import SiteIntent
from fabricmon.features.console.live.blame import blame_of
from fabricmon.features.console.live.links import describe_links
from fabricmon.features.doctor.check.local import Expected, judge_host
from fabricmon.features.doctor.inspect.problems import find_problems
from fabricmon.features.doctor.settings import CheckConfig, HostConfig
from fabricmon.model.reading import Peer
from fabricmon.util.config_file import load_config
from tests.features.metrics.rig import NIC, port, reading, scrape
from tests.support.daemon import START, Rig
from tests.support.prometheus import Scrape
from tests.support.sysfs import FakeSysfs

END = 120


@dataclass
class Answers:
    alerts: list[tuple[str, str]]
    metrics: Scrape
    page: dict
    inspect: list[str]
    inspect_state: str
    audit: list[str]
    audit_row: dict
    plan: str
    repair: dict
    optics_report: dict


def link(seconds, speed_bps=400e9, values=(), state="up", far_state="up", **fields):
    """A busy link from gpu-1 to a leaf, beside a second link that keeps both devices alive."""
    clean = {"rx_bytes": seconds * 10**10, "tx_bytes": seconds * 10**10, "crc_errors": 0}
    fields = {"speed_bps": speed_bps, "link_layer": "ethernet"} | fields
    nic = port(
        state=state, values=clean | dict(values), peer=Peer(device="leaf", port="9"), **fields
    )
    far = port("9", far_state, values=clean, **fields)
    other = port("eth0", values=clean, peer=Peer(device="leaf", port="1"))
    return [
        reading(seconds, nic, other),
        reading(seconds, far, port("1", values=clean), device="leaf", kind="switch"),
    ]


async def ask_everyone(tmp_path, readings_at, **config):
    """A repair test starts after the second reading."""
    async with Rig(tmp_path, **config) as rig:
        for seconds in range(0, END + 1, 10):
            await rig.feed(readings_at(seconds))
            if seconds == 10:
                terms = {"device": NIC["device"], "port": NIC["port"], "duration": "1m"}
                repair = (await rig.http.post("/api/v1/verifications", json=terms)).json()
                await rig.core.commit()
        settings, site = rig.core.engine.settings, SiteIntent(AuditSettings())
        recording = (each for seconds in range(0, END + 1, 10) for each in readings_at(seconds))
        subjects = subjects_of(Contents(recordings=[recording]), settings, site)
        report = run_audit(subjects, [], site.criteria, now=0, sources=[])
        checks = {check.check: check for check in report.checks}
        [table] = checks["link_health"].tables
        rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        ends = join_ports(readings_at(END))
        [nic] = [end for end in ends if end.port.name == NIC["port"]]
        on_host = HostConfig.model_validate(config)
        return Answers(
            alerts=[(each.kind, each.current_severity) for each in rig.core.engine.firing],
            metrics=await scrape(rig),
            page=(await rig.get("/api/v1/port", **NIC))["link"],
            inspect=[each.text for each in find_problems(ends, on_host.limits_of).get(nic, [])],
            inspect_state=link_state(nic),
            audit=[f.message for n in ("link_health", "link_speed") for f in checks[n].findings],
            audit_row=next(row for row in rows if row["Port"] == NIC["port"]),
            plan=(await rig.http.get("/api/v1/cabling")).text,
            repair=await rig.get(f"/api/v1/verifications/{repair['id']}"),
            optics_report=(await rig.get("/api/v1/reports/optics", **NIC))["rows"][0],
        )


def optic(*lanes):
    return {
        "optic_rx_dbm": dict(zip("1234", lanes, strict=True)),
        "optic_rx_low_alarm_dbm": -10,
        "optic_bias_amperes": {"1": 0.007, "2": 0.007, "3": 0, "4": 0},
        "optic_bias_low_alarm_amperes": 0.002,
    }


@pytest.mark.slow
async def test_two_lanes_that_were_never_lit_are_no_fault(tmp_path):
    answers = await ask_everyone(tmp_path, lambda t: link(t, values=optic(0, 0, -40, -40)))
    assert answers.metrics.value("fabricmon_fabric_min_optic_margin_db") == 10
    assert answers.audit_row["Light margin, dB"] == answers.optics_report["rx_margin_db"] == 10
    assert answers.optics_report["rx_dbm_mean"] == 0
    assert answers.optics_report["bias_amperes_min"] == 0.007
    assert answers.alerts == answers.inspect == answers.audit == []
    assert answers.repair["verdict"] == "pass"


async def test_a_lane_that_goes_dark_has_no_margin(tmp_path):
    answers = await ask_everyone(
        tmp_path, lambda t: link(t, values=optic(0, 0 if t < 30 else -40, -40, -40))
    )
    assert answers.metrics.value("fabricmon_fabric_min_optic_margin_db") == -30
    assert answers.audit_row["Light margin, dB"] == answers.optics_report["rx_margin_db"] == -30
    assert answers.alerts == [("optic_degraded", "warning")]
    assert answers.audit_row["Verdict"] == answers.repair["verdict"] == "fail"


@pytest.mark.parametrize("states", [{"state": "down"}, {"far_state": "admin_down"}])
async def test_the_darkness_of_a_link_that_is_down_is_not_its_margin(tmp_path, states):
    def readings_at(seconds):
        if 30 <= seconds < 60:
            return link(seconds, values=optic(-40, -40, -40, -40), **states)
        return link(seconds, values=optic(0, 0, -40, -40))

    answers = await ask_everyone(tmp_path, readings_at)
    assert answers.metrics.value("fabricmon_fabric_min_optic_margin_db") == 10
    assert answers.audit_row["Light margin, dB"] == answers.optics_report["rx_margin_db"] == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("light", "rules", "bad"),
    [(-8.5, {}, True), (-7, {}, False), (-7, {"optic_degraded": {"alarm_margin_db": 4}}, True)],
)
async def test_light_close_to_the_modules_alarm(tmp_path, light, rules, bad):
    answers = await ask_everyone(
        tmp_path, lambda t: link(t, values=optic(light, light, -40, -40)), rules=rules
    )
    assert answers.optics_report["rx_margin_db"] == light + 10
    assert bool(answers.alerts) == bool(answers.inspect) == bool(answers.audit) == bad
    assert answers.repair["verdict"] == ("fail" if bad else "pass")


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize(
    ("ber", "speed_bps", "fec", "bad"),
    [
        (5e-6, 100e9, "rs528", True),
        (5e-6, 100e9, "rs", True),
        (5e-6, 400e9, "rs544", False),
        (2e-8, 25e9, "firecode", True),
    ],
)
async def test_a_raw_ber_is_held_to_the_links_own_fec(tmp_path, counted, ber, speed_bps, fec, bad):
    def readings_at(seconds):
        bits = {"fec_bit_errors": int(ber * speed_bps * seconds)} if counted else {}
        return link(seconds, speed_bps, {"raw_ber": ber} | bits, info={"fec": fec})

    answers = await ask_everyone(tmp_path, readings_at)
    assert answers.metrics.value("fabricmon_worst_raw_ber", **NIC) == pytest.approx(ber)
    assert answers.alerts == [("link_errors", "warning")] * bad
    assert len(answers.inspect) == len(answers.audit) == bad
    assert answers.repair["verdict"] == ("fail" if bad else "pass")


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize(("ber", "bad"), [(1e-12, False), (1e-10, True)])
async def test_a_link_that_resends_is_held_to_its_effective_ber_and_not_its_histogram(
    tmp_path, counted, ber, bad
):
    def readings_at(seconds):
        values = {"effective_ber": ber, "fec_codewords": {"6": 2 * seconds, "7": seconds}}
        values |= {"fec_retried_blocks": int(ber * 400e9 * seconds)} if counted else {}
        return link(seconds, values=values, link_layer="infiniband", info={"fec": "rs272"})

    answers = await ask_everyone(tmp_path, readings_at)
    assert answers.alerts == [("link_errors", "warning")] * bad
    assert len(answers.inspect) == len(answers.audit) == bad
    assert answers.repair["verdict"] == ("fail" if bad else "pass")


@pytest.mark.parametrize(("symbols", "bad"), [(3, False), (4, True)])
async def test_the_bins_that_every_link_fills_are_no_tail_at_any_share(tmp_path, symbols, bad):
    def readings_at(seconds):
        return link(seconds, values={"fec_codewords": {"0": 10**6 * seconds, symbols: seconds}})

    rules = {"link_errors": {"tail_share": 0.01}}
    answers = await ask_everyone(tmp_path, readings_at, rules=rules)
    assert len(answers.alerts) == len(answers.inspect) == bad


async def test_full_counts_of_corrections_leave_a_ports_errors_known(tmp_path):
    full = {"fec_corrected_blocks": 2**32 - 1, "fec_lane_errors": {"1": 2**32 - 1}}
    answers = await ask_everyone(tmp_path, lambda t: link(t, values=full, saturated=tuple(full)))
    assert answers.metrics.value("fabricmon_fabric_saturated_ports") == 0
    assert answers.alerts == answers.inspect == answers.audit == []
    assert answers.repair["verdict"] == "pass"


async def test_a_link_whose_far_end_is_shut_is_not_down(tmp_path):
    answers = await ask_everyone(
        tmp_path, lambda t: link(t) if t < 30 else link(t, state="down", far_state="admin_down")
    )
    assert answers.page["state"] == answers.inspect_state == "admin_down"
    assert answers.metrics.value("fabricmon_fabric_ports", state="admin_down") == 2
    assert answers.metrics.value("fabricmon_fabric_ports", state="down") == 0
    assert answers.alerts == answers.audit == []
    assert answers.inspect == ["the far end is disabled"]
    assert answers.repair["reasons"] == ["gpu-1 mlx5_0/1 is shut", "leaf port 9 is shut"]


@pytest.mark.slow
async def test_receive_errors_that_are_not_the_links_own(tmp_path):
    answers = await ask_everyone(tmp_path, lambda t: link(t, values={"rx_errors": 50 * t}))
    assert answers.metrics.value("fabricmon_fabric_recent_errors") == 0
    assert answers.page["errors_per_second"] == answers.audit_row["Errors"] == 0
    assert (answers.alerts, answers.repair["verdict"]) == ([], "pass")


def eight_rails(seconds):
    """The first NIC has always run at half the speed of the others."""
    host, leaf = link(seconds, 200e9)
    host.ports[1:] = [port(f"mlx5_{n}/1", link_layer="ethernet") for n in range(1, 8)]
    return [host, leaf]


async def test_a_nic_that_is_slower_than_its_siblings(tmp_path):
    answers = await ask_everyone(tmp_path, eight_rails)
    assert answers.alerts == [("link_degraded", "warning")]
    assert answers.metrics.value("fabricmon_worst_speed_ratio", **NIC) == 0.5
    assert answers.inspect == ["runs at 200G 4X; 7 other ports of this host run at 400G"]
    assert answers.audit == ["Link gpu-1 mlx5_0/1 to leaf port 9 is slower than comparable links"]
    assert "gpu-1,mlx5_0/1,leaf,9,400" in answers.plan
    assert answers.repair["verdict"] == "fail"


async def test_a_link_that_runs_as_planned_is_not_slow(tmp_path):
    plan = tmp_path / "plan.csv"
    plan.write_text("device_a,port_a,device_b,port_b,speed\ngpu-1,mlx5_0/1,leaf,9,200G\n")
    answers = await ask_everyone(tmp_path / "data", eight_rails, topology={"plan": str(plan)})
    assert (answers.alerts, answers.repair["verdict"]) == ([], "pass")
    assert answers.metrics.value("fabricmon_worst_speed_ratio", **NIC) is None
    assert "gpu-1,mlx5_0/1,leaf,9,200" in answers.plan


@pytest.mark.parametrize(
    ("limits", "drops", "status"),
    [
        ("{}", 2, "warning"),
        ("{}", 3, "critical"),
        ("{warning_drops: 5, critical_drops: 30}", 4, "ok"),
        ("{warning_drops: 5, critical_drops: 30}", 20, "warning"),
        ("{warning_drops: 5, critical_drops: 30}", 30, "critical"),
        ("{critical_drops: 1}", 1, "critical"),
        ("{enabled: false}", 3, "ok"),
    ],
)
async def test_check_and_the_alerts_take_the_configs_flap_limits(tmp_path, limits, drops, status):
    host, file = FakeSysfs(tmp_path / "sys", rails=1), tmp_path / "fabricmon.yaml"
    file.write_text(f"rules: {{link_flap: {limits}, congestion: {{drops_per_second: 5}}}}")
    config = load_config(file, CheckConfig, {"sysfs_root": host.root, "data_dir": tmp_path / "c"})
    async with Rig(tmp_path / "d", rules={"link_flap": config.rules.link_flap.model_dump()}) as rig:
        for seconds, count in ((0, 0), (10, drops), (20, drops)):
            host.set_counters("mlx5_0", link_downed=count)
            clock = partial(float, START + seconds)
            answer = await asyncio.to_thread(judge_host, config, Expected(), 60, clock)
            await rig.feed([reading(seconds, port(values={"link_downs": count}))])
        severities = [alert.severity for alert in rig.core.engine.firing]
    assert (severities or ["ok"]) == [answer.status] == [status]


@pytest.mark.slow
def test_check_and_inspect_start_without_numpy():
    imports = "import sys, fabricmon.features.doctor.check.local, fabricmon.cli.inspect"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert 'numpy' not in sys.modules"], check=True
    )


@pytest.mark.parametrize(
    ("near_rates", "far_rates", "load", "held"),
    [
        ({"tx_bytes": 1e10, "pause_rx_seconds": 0.3}, {}, 0.2, 0.3),
        ({}, {"rx_bytes": 1e10, "pause_tx_seconds": 0.3}, 0.2, 0.3),
        ({"tx_bytes": 1e10, "xmit_wait_ticks": 625e6}, {"rx_bytes": 2e10}, 0.4, 0.1),
        ({"tx_bytes": 6e10, "pause_rx_seconds": 1.05}, {}, 1, 1),
    ],
    ids=["counted at this end", "counted at the far end", "the ends differ", "above the whole"],
)
async def test_load_and_time_held_back(tmp_path, near_rates, far_rates, load, held):
    async with Rig(tmp_path) as rig:
        for seconds in range(0, 50, 10):
            near, far = (
                {k: round(v * seconds, 1) for k, v in end.items()}
                for end in (near_rates, far_rates)
            )
            uplink = port("9", values=near, peer=Peer(device="spine", port="1"))
            await rig.feed(
                [
                    reading(seconds, uplink, device="leaf", kind="switch"),
                    reading(seconds, port("1", values=far), device="spine", kind="switch"),
                ]
            )
        metrics = await scrape(rig)
        [fabric] = rig.core.engine.fabrics
        blame, ports = (
            blame_of(rig.core.engine.watched["default"]),
            [fabric.ports.find(Place("leaf", "9"))],
        )
        [page] = describe_links(fabric, ports, blame, rig.core.clock())
    shown = [
        each.value
        for name in ("fabricmon_switch_load_ratio", "fabricmon_switch_stalled_ratio")
        for each in metrics.samples
        if each.name == name and each.labels["device"] == "leaf"
    ]
    assert shown == [page.tx_ratio, page.held_ratio] == pytest.approx([load, held])


@pytest.mark.parametrize(
    ("signal", "value", "limit", "bad"),
    [
        ("rx_{}dbm", 4, ("high_warning", 3), False),
        ("tx_{}dbm", 4, ("high_warning", 3), False),
        ("rx_{}dbm", 4, ("high_alarm", 3), True),
        ("tx_{}dbm", -4, ("low_warning", -3), True),
        ("temperature_{}celsius", 66, ("high_warning", 65), True),
        ("temperature_{}celsius", 4, ("low_warning", 5), False),
    ],
)
async def test_which_of_a_modules_limits_count(tmp_path, signal, value, limit, bad):
    values = optic(0, 0, -40, -40) | {
        "optic_" + signal.format(""): {"1": value} if "dbm" in signal else value,
        "optic_" + signal.format(limit[0] + "_"): limit[1],
    }
    answers = await ask_everyone(tmp_path, lambda t: link(t, values=values))
    assert bool(answers.alerts) == bool(answers.inspect) == bool(answers.audit) == bad


@pytest.mark.parametrize(("far_state", "down"), [("down", True), ("admin_down", False)])
async def test_down_but_not_shut(tmp_path, far_state, down):
    async with Rig(tmp_path) as rig:
        await rig.feed(link(0))
        await rig.feed(link(10, state="down", far_state=far_state))
        [fabric] = rig.core.engine.fabrics
        nic = fabric.ports.find(Place(NIC["device"], NIC["port"]))
        assert (nic in inactive_ends(fabric, nic)) == down
        assert inactive_ends(fabric, nic, until=START - 1) == []
        assert (await rig.get("/api/v1/port", **NIC))["link"]["state"] == far_state
        assert ((await rig.get("/api/v1/hosts/gpu-1/verdict"))["status"] != "ok") == down


@pytest.mark.parametrize(("device", "applies"), [("leaf", True), ("other", False)])
async def test_an_override_holds_wherever_a_link_is_judged(tmp_path, device, applies):
    rules = {"link_errors": {"raw_ber_warning": 0.001}, "optic_degraded": {"alarm_margin_db": 12}}
    answers = await ask_everyone(
        tmp_path,
        lambda t: link(t, values=optic(0, 0, -40, -40) | {"raw_ber": 1e-6}),
        overrides=[{"match": {"device": device, "port": 9}, "rules": rules}],
    )
    assert answers.alerts == [("optic_degraded", "warning")] * applies
    for said, light, errors in (
        (answers.inspect, "dB above", "raw_ber"),
        (answers.audit, "Optic at", "before FEC"),
    ):
        assert [any(text in each for each in said) for text in (light, errors)] == [applies] * 2


async def test_an_override_says_how_long_a_former_speed_is_expected(tmp_path):
    forget = {"link_degraded": {"remember_for": 30}}
    for device, ratio in (("gpu-1", None), ("other", 0.5)):
        answers = await ask_everyone(
            tmp_path / device,
            lambda t: link(t, 400e9 if t < 20 else 200e9, values=optic(0, 0, -40, -40)),
            overrides=[{"match": {"device": device}, "rules": forget}],
        )
        assert answers.metrics.value("fabricmon_worst_speed_ratio", device="gpu-1") == ratio
        assert bool(answers.audit) == bool(ratio)
