"""Filters may be repeated and take patterns. One that matches nothing says so."""

import json

import pytest
import typer

from fabricmon.cli import make_app, repeats
from fabricmon.model.errors import InputError
from tests.features.audit.rig import command
from tests.features.reports.rig import NIC, Bench, at, rows
from tests.support.daemon import Rig

SEALS = "/api/v1/reports/seals"


@pytest.fixture
async def rig(tmp_path):
    """Three hosts. The first link of gpu-1 has errors, and is down."""
    async with Rig(tmp_path) as rig:
        bench = Bench(hosts=3, interval=60)
        for number in (1, 2, 3):
            bench.ports[f"gpu-{number}", "mlx5_0/1"]["info"]["module_serial"] = f"MT100{number}"
        await bench.run(rig, 130, crc_errors=1)
        bench.set_link("down", drops=1)
        await bench.run(rig, 250)
        await bench.run(rig, 370)
        await rig.feed(Bench(fabric="storage").read())
        yield rig


@pytest.mark.slow
@pytest.mark.parametrize("report", ["errors", "flaps", "congestion", "optics"])
async def test_repeats_and_patterns(rig, report):
    for filters, expected in (
        ({"device": ["gpu-1", "GPU-3.example.org"]}, ["gpu-1", "gpu-3"]),
        ({"device": "gpu-*"}, ["gpu-1", "gpu-2", "gpu-3"]),
        ({"device": ["gpu-?", "gpu-1"], "rail": ["0", "1"]}, ["gpu-1", "gpu-2", "gpu-3"]),
        ({"port": ["swp1", "mlx5_1*"], "device": ["leaf", "gpu-2"]}, ["gpu-2", "leaf"]),
        ({"serial": ["mt1001", "*3"]}, ["gpu-1", "gpu-3"]),
    ):
        page = await rig.get(f"/api/v1/reports/{report}", group="device", fabric="def*", **filters)
        assert ([row["device"] for row in page["rows"]], page["warnings"]) == (expected, [])
    both = await rows(rig, report, group="fabric", fabric=["storage", "default"])
    assert [row["fabric"] for row in both] == ["default", "storage"]


async def test_repeats_of_the_other_filters(rig):
    signals = await rows(rig, "errors", signal=["crc_errors", "link_downs"], device=NIC[0])
    assert signals[0]["errors"] == {"crc_errors": 2, "link_downs": 1}
    found = await rows(rig, "flaps", status=["flaps", "clean"], device=NIC[0], fabric="default")
    assert [row["status"] for row in found] == ["flaps", "clean"]
    events = await rows(rig, "events", kind=["down", "state"], serial="MT*")
    assert sorted(row["kind"] for row in events) == ["down", "state"]
    filters = {"kind": ["link_down", "link_flap"], "severity": ["critical", "info"]}
    assert len(await rows(rig, "alerts", device=["gpu-*1", "gpu-2"], **filters)) == 1


@pytest.mark.slow
async def test_a_filter_that_matches_nothing_says_so_in_every_format(rig):
    for filters, words in (
        ({"serial": "MT1O01"}, "serial: nothing in the history matches 'MT1O01'; did you mean"),
        ({"device": ["gpu-1", "stor-*"]}, "device: nothing in the history matches 'stor-*'"),
        ({"device": "gpu-[70-79]"}, "device: nothing in the history matches"),
        ({"fabric": "pod"}, "fabric: nothing"),
        ({"port": "swp99"}, "port: nothing"),
        ({"rail": "7"}, "rail: nothing"),
        ({"device": "gpu-1", "port": "swp1"}, "no port matches all of these filters"),
    ):
        (warning,) = (await rig.get("/api/v1/reports/errors", **filters))["warnings"]
        assert words in warning
        table = await rig.http.get("/api/v1/reports/flaps", params=filters | {"format": "csv"})
        assert json.loads(table.headers["Fabricmon-Warnings"]) == [warning]
        sealed = await rig.http.post(SEALS, json={"report": "errors"} | filters)
        assert (sealed.status_code, sealed.json()["detail"]) == (400, warning)
    page = await rig.http.get("/api/v1/reports/summary", params={"serial": "<b>"})
    assert "nothing in the history matches" in page.text and "&lt;b&gt;" in page.text


async def test_a_device_that_only_its_neighbour_tells_of(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench()
        bench.quiet = {"gpu-1"}
        await bench.run(rig, 30)
        (warning,) = (await rig.get("/api/v1/reports/errors", device="gpu-1"))["warnings"]
        assert "has ever been watched" in warning


async def test_a_seal_keeps_every_value_of_a_filter(rig):
    asked = {"report": "errors", "to": at(120), "device": ["gpu-2", "gpu-3"], "port": "mlx5_0/1"}
    made = (await rig.http.post(SEALS, json=asked)).json()
    assert (made["rows"], made["filters"]["device"]) == (2, "gpu-2,gpu-3")
    assert await rig.get(f"{SEALS}/{made['id']}") == made


@pytest.mark.slow
async def test_too_many_values_are_refused(rig):
    for path in ("reports/errors", "alerts"):
        many = {"device": [f"gpu-{n}" for n in range(101)]}
        response = await rig.http.get(f"/api/v1/{path}", params=many)
        assert response.is_client_error and "100" in response.text


def commands_under(group):
    for each in getattr(group, "commands", {}).values():
        yield each
        yield from commands_under(each)


def test_no_command_drops_a_repeated_option():
    checked = set()
    for each in commands_under(typer.main.get_command(make_app())):
        for option in (p for p in each.params if p.param_type_name == "option"):
            flag = option.opts[0]
            if not (option.multiple or option.is_flag or flag in repeats.OVERRIDABLE):
                with pytest.raises(InputError, match=f"{flag}: given more than once"):
                    each.parse_args(typer.Context(each), [flag, "1", f"{flag}=2"])
                checked.add(flag)
    assert checked >= {"--device", "--fabric", "--host", "--plan", "--actor", "--from"}


def test_a_repeat_is_unusable_and_for_check_unknown(capsys):
    twice = "--device", "a", "--device", "b"
    status, _, error = command(capsys, "silence", "add", *twice, "--for", "1h", "--comment", "x")
    assert status == 2 and "`fabricmon silence add` takes one" in error
    status, output, _ = command(capsys, "check", "--host", "a", "--host", "b")
    assert status == 3 and "--host: given more than once" in output
