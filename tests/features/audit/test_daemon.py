import csv

import pytest

from fabricmon.daemon.config import Config
from fabricmon.daemon.main import reload
from fabricmon.features.audit.fabric_copy import copy_fabric
from fabricmon.model.errors import InputError
from fabricmon.util.times import rfc3339
from tests.features.audit.logs import nccl
from tests.features.audit.rig import plan_of, record, simulation
from tests.support.daemon import START, Rig
from tests.support.postgres import history_config, postgres  # noqa: F401

NIC = ("gpu-003", "mlx5_2/1")
QUICK = {"link_health": {"ber": 1e-13, "least_load": 0}}  # 75 s of proof


def check_of(report, name):
    return next(check for check in report["checks"] if check["check"] == name)


def failing(report):
    return {(c["check"], f["device"], f["port"]) for c in report["checks"] for f in c["findings"]}


async def post(rig, path, status=200, **body):
    response = await rig.http.post(f"/api/v1/{path}", json=body)
    assert response.status_code == status, response.text
    return response.json()


@pytest.mark.slow
async def test_an_audit_of_the_history_and_of_a_window_in_it(tmp_path, history_config):  # noqa: F811
    running = simulation(interval=600)
    async with Rig(tmp_path, history=history_config, audit=QUICK) as rig:
        await rig.play(running, 3600)
        assert check_of(await rig.get("/api/v1/audit"), "link_health")["verdict"] == "pass"
        await rig.play(running, 1200)
        running.inject("link_errors", None, *NIC, duration=600)
        await rig.play(running, 3600)
        whole = await rig.get("/api/v1/audit")
        assert whole["verdict"] == "fail"
        assert {place[1:] for place in failing(whole)} <= {NIC, ("leaf-03", "swp3")}
        text = (await rig.http.get("/api/v1/audit?format=csv")).text
        cells = list(csv.DictReader(text.splitlines()))
        found = {(c["check"], c["device"], c["port"]) for c in cells if c["row"] == "finding"}
        assert found == failing(whole)
        verdicts = {c["check"]: c["verdict"] for c in cells if c["row"] == "check"}
        assert verdicts == {check["check"]: check["verdict"] for check in whole["checks"]}
        first_hour = await rig.get("/api/v1/audit", to=rfc3339(START + 3600))
        assert first_hour["fabrics"][0]["window"]["end"] == "2026-01-01T01:00:00Z"
        assert check_of(first_hour, "link_health")["verdict"] == "pass"
        before = await rig.get("/api/v1/audit", from_=rfc3339(START - 7200))
        assert check_of(before, "link_health")["summary"].startswith("0 of 64")


@pytest.mark.slow
async def test_a_burn_in_has_exact_edges_and_outlasts_a_restart(tmp_path, history_config):  # noqa: F811
    running = simulation()
    async with Rig(tmp_path, history=history_config, audit=QUICK) as rig:
        await rig.play(running, 20)
        running.inject("link_errors", None, "gpu-001", "mlx5_0/1", duration=20)
        await rig.play(running, 40)
        path = "burn-ins/" + (await post(rig, "burn-ins", 201, name="Pod A"))["id"]
        await rig.play(running, 30)
        rig.core.history.prepare_last_commit()
        await rig.core.commit()
        await rig.crash()
        flap = running.inject("link_down", None, *NIC)
        await rig.play(running, 10)
        running.clear(flap)
        await rig.play(running, 80)
        shown = await rig.get(f"/api/v1/{path}")
        assert (shown["seconds"], shown["progress"]["ports"], shown["progress"]["drops"]) == (
            120,
            128,
            1,
        )

        report = await post(rig, f"{path}/end", logs=[{"name": "a.log", "text": nccl(190)}])
        assert (report["title"], report["verdict"]) == ("Pod A", "fail")
        assert (
            check_of(report, "link_health")["summary"] == "63 of 64 links proven sound over 2 min"
        )
        assert check_of(report, "collectives")["verdict"] == "pass"
        assert await rig.get(f"/api/v1/{path}/report") == report
        assert [b["verdict"] for b in (await rig.get("/api/v1/burn-ins"))["burn_ins"]] == ["fail"]
        await post(rig, f"{path}/end", 409)
        assert (await rig.http.delete(f"/api/v1/{path}")).status_code == 409


@pytest.mark.slow
async def test_a_gap_in_the_watch_is_no_pass(tmp_path):
    running = simulation()
    async with Rig(tmp_path, audit=QUICK) as rig:
        await rig.play(running, 20)
        id = (await post(rig, "burn-ins", 201))["id"]
        running.inject("collector_quiet", None, "gpu-003", duration=200)
        await rig.play(running, 320)
        [gap] = check_of(await post(rig, f"burn-ins/{id}/end"), "link_health")["unjudged"]
        assert (gap["reason"], gap["count"]) == ("Links watched for under 95% of the window", 4)


@pytest.mark.slow
async def test_refusals(tmp_path):
    async with Rig(tmp_path) as rig:
        assert (await rig.get("/api/v1/audit"))["verdict"] == "insufficient_data"
        await post(rig, "burn-ins", 409)
        await rig.feed(record())
        await post(rig, "audit", 404, fabric="other")
        await post(rig, "burn-ins/nothing/end", 404)
        bad = {"name": "p.csv", "text": "device_a,port_a,device_b,port_b\na,1,a,1"}
        assert "p.csv: line 2" in (await post(rig, "audit", 400, plan=bad))["detail"]
        id = (await post(rig, "burn-ins", 201))["id"]
        await post(rig, f"burn-ins/{id}/end", 400, plan=bad)
        assert (await rig.http.get(f"/api/v1/burn-ins/{id}/report")).status_code == 409
        assert (await rig.http.delete(f"/api/v1/burn-ins/{id}")).status_code == 204
        rig.core.active = False
        assert (await rig.http.get("/api/v1/audit")).status_code == 503


@pytest.mark.slow
async def test_saved_cabling_passes_and_a_callers_plan_leaves_the_daemon_alone(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.feed(record())
        saved = {"name": "plan.csv", "text": (await rig.http.get("/api/v1/cabling")).text}
        assert check_of(await post(rig, "audit", plan=saved), "cabling_plan")["verdict"] == "pass"
        [fabric] = rig.core.engine.fabrics
        assert fabric.intent.cabling is None
        assert not fabric.table.planned.any()
        page = await rig.http.get("/api/v1/audit", params={"format": "html"})
        assert page.headers["content-type"].startswith("text/html")


@pytest.mark.slow
async def test_a_copy_does_not_follow_the_fabric(tmp_path):
    running = simulation()
    async with Rig(tmp_path) as rig:
        await rig.play(running, 10)
        copy = await copy_fabric(rig.core.engine.fabrics[0])
        light = {column: gauge.value.copy() for column, gauge in copy.gauges.items()}
        running.inject("link_down", None, *NIC)
        await rig.play(running, 20)
        port = copy.ports.find_port(*NIC)
        assert (port.state, port.downs, port.peer.peer) == ("up", (), port)
        assert all(light[c].tobytes() == gauge.value.tobytes() for c, gauge in copy.gauges.items())


@pytest.mark.slow
async def test_a_reload_reads_the_plan_again_and_keeps_it_if_it_is_broken(tmp_path, caplog):
    path, right, running = tmp_path / "plan.csv", plan_of(record()), simulation(interval=30)
    path.write_text(right.replace("leaf-01,swp1,", "leaf-01,swp9,"))
    async with Rig(tmp_path, topology={"plan": {"default": str(path)}}) as rig:

        async def states_after_reload(text):
            path.write_text(text)
            reload(rig.core, lambda: Config.model_validate(rig.config))
            await rig.play(running, 30)
            return [(alert["kind"], alert["state"]) for alert in await rig.alerts()]

        await rig.play(running, 150)
        assert await states_after_reload(right + "leaf-01,swp1,x,1\n") == [("miscabled", "firing")]
        assert "line 66" in caplog.text
        assert await states_after_reload(right) == [("miscabled", "resolved")]


async def test_a_missing_plan_stops_the_start(tmp_path):
    with pytest.raises(InputError, match=r"none\.csv"):
        await Rig(tmp_path, topology={"plan": str(tmp_path / "none.csv")}).__aenter__()
