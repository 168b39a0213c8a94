"""`fabricmon report`, on the history of a replay: from its folder, and through a daemon."""

import hashlib
import json

import msgspec
import pytest

from fabricmon.cli import main
from tests.features.reports.rig import NIC, Bench, at
from tests.support.daemon import DaemonProcess, Rig

WINDOW = ("--from", "2026-01-01", "--to", at(540))


def fabricmon(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments)])
    return stopped.value.code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The recording is replayed twice."""
    folder, bench, lines = tmp_path_factory.mktemp("replayed"), Bench(), []
    while bench.time < 600:
        bench.add(NIC, crc_errors=2, tx_bytes=1000, link_downs=int(bench.time == 300))
        lines += map(msgspec.json.encode, bench.read())
    (folder / "recording.jsonl").write_bytes(b"\n".join(lines))
    for _ in range(2):
        assert fabricmon("replay", folder / "recording.jsonl", "--data-dir", folder / "data") == 0
    return folder


@pytest.fixture(scope="module", params=["database", "daemon"])
def source(request, folder):
    if request.param == "database":
        yield "--data-dir", folder / "data"
        return
    with DaemonProcess(folder) as daemon:
        yield "--url", daemon.url


@pytest.fixture
def report(source, capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert fabricmon("report", *arguments, *source) == status
        said = capsys.readouterr()
        return said.err if status else said.out

    return run


@pytest.mark.slow
def test_each_format_counts_the_recording_once(report, tmp_path):
    rows = json.loads(report("errors", *WINDOW, "--format", "json"))["rows"]
    assert [row["errors"] for row in rows] == [{"crc_errors": 106, "link_downs": 1}, {}, {}, {}]
    table = report(*WINDOW)
    assert "crc_errors 106, link_downs 1" in table and "3 more clean" in table
    assert ",59000," in report("congestion", "--group", "fabric", "--format", "csv")
    assert (
        json.loads(report("flaps", "--group", "fabric", "--format", "json"))["rows"][0]["flaps"]
        == 1
    )
    report(*WINDOW, "--output", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<h2>") == 5


@pytest.mark.slow
def test_a_repeated_filter_keeps_every_value(report):
    asked = "--device", "gpu-*", "--device", "leaf", "--group", "device", "--format", "json"
    assert [row["device"] for row in json.loads(report(*asked))["rows"]] == ["gpu-1", "leaf"]


@pytest.mark.parametrize("form", ["table", "json", "csv", "html"])
def test_an_unknown_serial_is_named_once(source, capsys, form):
    assert fabricmon("report", "errors", "--serial", "MT0", "--format", form, *source) == 0
    assert capsys.readouterr().err == "Warning: serial: nothing in the history matches 'MT0'\n"


def test_a_seal(report):
    made = json.loads(report("errors", *WINDOW, "--seal", "--format", "json"))
    assert hashlib.sha256(report("sealed", made["id"]).encode()).hexdigest() == made["sha256"]
    assert made["sha256"] in report("seals")
    assert "has that hash. Amendments: 0" in report("verify", made["id"].lower(), made["sha256"])
    assert "does NOT have that hash" in report("verify", made["id"], "0" * 64, status=1)
    assert "no seal has the id" in report("verify", "NOSUCH", "0" * 64, status=2)
    assert made["id"] in report("log", "--action", "report.sealed", "--format", "csv")
    assert f"{made['id']}  sha256={made['sha256']}" in report("log", "--action", "report.sealed")


def test_mistakes_leave_an_earlier_file_alone(report, tmp_path):
    (kept := tmp_path / "errors.csv").write_text("earlier")
    assert "did you mean 'crc_errors'" in report("--signal", "crc_error", "-o", kept, status=2)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        (kept.name, "earlier")
    ]
    assert "--to: expected" in report("--to", "noon", status=2)
    assert "reversed" in report("--from", "1d", "--to", "2d", status=2)
    assert "cannot write" in report("-o", tmp_path / "missing" / "x.csv", status=2)


def test_a_file_that_is_replaced_keeps_its_mode(report, tmp_path):
    (private := tmp_path / "errors.csv").touch(0o600)
    report("errors", "-o", private)
    assert "crc_errors" in private.read_text() and private.stat().st_mode & 0o777 == 0o600


def test_a_table_says_when_it_counted_another_time_than_was_asked(report):
    assert "counted" not in report(*WINDOW)
    assert "counted" not in report("--from", at(90), "--to", at(150))
    assert f"counted from {at(0)} to {at(3600)}" in report("congestion", *WINDOW)
    assert "Counted from" in report("congestion", *WINDOW, "--format", "html")


def test_an_old_recording_is_not_reported_up_to_today(folder, capsys):
    assert fabricmon("report", "errors", "--data-dir", folder / "data", "--format", "json") == 0
    page = json.loads(capsys.readouterr().out)
    assert (page["to"], page["rows"][0]["errors"]["crc_errors"]) == (at(590), 118)
    assert {row["coverage"] for row in page["rows"]} == {1}


@pytest.mark.slow
async def test_an_alert_that_opened_after_the_last_reading_is_reported(tmp_path, capsys):
    def report(*arguments):
        assert fabricmon("report", *arguments, "--data-dir", tmp_path) == 0
        return capsys.readouterr().out

    async with Rig(tmp_path) as rig:
        bench = Bench()
        for _ in range(10):
            await rig.feed(bench.read())
        for _ in range(60):
            await rig.feed([], rig.now + 10)
        opened = {alert["id"]: alert["opened_at"] for alert in await rig.alerts()}
    page = json.loads(report("alerts", "--format", "json"))
    assert {row["id"]: row["opened_at"] for row in page["rows"]} == opened
    assert {row["kind"] for row in page["rows"]} == {"monitoring_gap"}
    assert page["to"] == max(opened.values())
    assert "monitoring_gap" in report("--format", "html")
    assert json.loads(report("errors", "--format", "json"))["to"] == at(90)


def test_no_option_before_the_command_is_ignored(source, capsys):
    assert fabricmon("report", "--by", "day", "errors", *source) == 2
    assert fabricmon("report", *source, "errors") == (0 if source[0] == "--url" else 2)
    said = capsys.readouterr()
    assert "put the options after" in said.err
    assert ("crc_errors" in said.out) == (source[0] == "--url")


def test_a_folder_without_history_is_not_given_one(tmp_path, capsys):
    assert fabricmon("report", "--data-dir", tmp_path) == 2
    assert "there is no history" in capsys.readouterr().err and not list(tmp_path.iterdir())
