import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from fabricmon.features.audit.report import decode_report
from tests.features.audit.logs import nccl
from tests.features.audit.rig import command, cross, plan_of, record, set_info, write_recording

CROSSED = ("gpu-002", "mlx5_0/1"), ("gpu-002", "mlx5_1/1")
CHECKS = [
    *("rail_alignment", "cabling_plan", "oversubscription", "path_balance", "link_speed"),
    *("lossless_config", "firmware", "subnet", "link_health", "collectives"),
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readings = record(steps=3)
    write_recording(tmp_path / "good.jsonl", readings)
    cross(readings, *CROSSED)
    write_recording(tmp_path / "bad.jsonl", readings)
    for name, text in {
        "plan.csv": plan_of(record()),
        "fast.log": nccl(190),
        "slow.log": nccl(120),
        "quick.yaml": "link_health: {ber: 1e-13, least_load: 0}\npath_balance: {least_load: 0.001}",
        "typo.yaml": "\nlink_helth: {}",
        "empty.yaml": "# to do",
        "skip.yaml": "skip: [firmwar]",
        "blank.txt": "\n" * 70_000,
        "notes.txt": "nothing of a fabric",
    }.items():
        (tmp_path / name).write_text(text)


def test_a_sound_fabric_can_pass_every_check(capsys):
    line = "audit good.jsonl fast.log --plan plan.csv --criteria quick.yaml --format json --strict"
    status, out, _ = command(capsys, *line.split())
    report = json.loads(out)
    assert [check["check"] for check in report["checks"]] == CHECKS
    assert (status, report["verdict"]) == (0, "pass")
    assert report["criteria"]["link_health"]["ber"] == 1e-13


def test_a_failed_audit_exits_1_and_says_what_to_do(capsys):
    status, out, _ = command(capsys, "audit", "bad.jsonl")
    assert (status, out.splitlines()[-1]) == (1, "Verdict: fail")
    assert "Expected leaf-01; actual leaf-02 swp2. Swap the cables at" in out


def test_too_little_data_fails_only_when_strict(capsys):
    assert command(capsys, "audit", "good.jsonl")[0] == 0
    assert command(capsys, "audit", "good.jsonl", "--strict")[0] == 1


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("absent.txt", "absent.txt: No such file"),
        ("good.jsonl notes.txt", "notes.txt: its format is not recognised"),
        ("good.jsonl --plan notes.txt", "notes.txt: found no header row"),
        ("good.jsonl --criteria typo.yaml", "typo.yaml:2: link_helth: unknown key; did you mean"),
        ("good.jsonl --criteria empty.yaml", "empty.yaml: holds no criteria"),
        ("good.jsonl --criteria skip.yaml", "no check is called 'firmwar'; did you mean"),
        ("blank.txt", "blank.txt: it is empty"),
        ("good.jsonl --compare notes.txt", "notes.txt: not a report"),
        ("good.jsonl --fabric other", "no fabric 'other'"),
        ("good.jsonl --from 2026-01-01", "files are audited as a whole"),
        ("good.jsonl -o absent/report.html", "cannot write"),
    ],
)
def test_unusable_input_exits_2(capsys, line, told):
    status, out, err = command(capsys, "audit", *line.split())
    assert (status, out, told in err) == (2, "", True)


def test_the_config_gives_the_plan_the_criteria_and_the_locations(capsys, tmp_path):
    (tmp_path / "at.csv").write_text("host,rack,unit\ngpu-002,R7,12.0\ngpu-200,R9,1\n")
    config = "topology: {plan: plan.csv, locations: at.csv}\naudit: {skip: [rail_alignment]}"
    (tmp_path / "site.yaml").write_text(config)
    out = command(capsys, "audit", "bad.jsonl", "--config", "site.yaml")[1]
    assert "Swap the cables at gpu-002 mlx5_0/1 (rack R7, unit 12)" in out
    assert "Locations that match no port: gpu-200\n" in out
    assert re.search("rail_alignment +not applicable +Left out by the criteria", out)


def test_standard_input(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "bad.jsonl").read_bytes()))
    )
    assert command(capsys, "audit", "-")[0] == 1


def test_an_endless_pipe_is_refused(capsys, monkeypatch):
    with Path("/dev/zero").open() as endless:
        monkeypatch.setattr("sys.stdin", endless)
        status, _, err = command(capsys, "audit", "-")
    assert status == 2 and "limit of 128 MiB for a pipe" in err


def test_a_report_with_sorted_keys_is_still_a_report(capsys, tmp_path):
    report = json.loads(command(capsys, "audit", "bad.jsonl", "--format", "json")[1])
    (tmp_path / "sorted.json").write_text(json.dumps(report, sort_keys=True, indent=2))
    assert json.loads(command(capsys, "audit", "sorted.json", "--format", "json")[1]) == report


def test_a_plan_of_another_fabric_proves_nothing(capsys, tmp_path):
    (tmp_path / "other.csv").write_text("device,port,device,port,fabric\na,1,b,1,pod-b\n")
    out = command(capsys, "audit", "good.jsonl", "--plan", "other.csv")[1]
    assert re.search("cabling_plan +insufficient data +The plan has no link for fabric", out)


def test_several_fabrics_share_each_checks_entry(capsys, tmp_path):
    other = record("infiniband")
    for reading in other:
        reading.fabric = "ib"
    write_recording(tmp_path / "ib.jsonl", other)
    report = json.loads(command(capsys, "audit", "ib.jsonl", "bad.jsonl", "--format", "json")[1])
    assert [check["check"] for check in report["checks"]] == CHECKS
    assert [finding["fabric"] for finding in report["checks"][0]["findings"]] == ["default"] * 2


def test_todays_cabling_as_the_plan(capsys):
    assert command(capsys, "plan", "save", "good.jsonl", "-o", "today.csv")[0] == 0
    assert command(capsys, "plan", "save", "bad.jsonl", "-o", "today.csv")[0] == 2
    assert (
        "gpu-002,mlx5_0/1,leaf-01,swp2,400G,\n" in command(capsys, "plan", "check", "today.csv")[1]
    )
    assert "2 miswired" in command(capsys, "audit", "bad.jsonl", "--plan", "today.csv")[1]


def test_two_reports_side_by_side(capsys):
    assert command(capsys, "audit", "bad.jsonl", "slow.log", "-o", "before.json")[0] == 1
    assert command(capsys, "audit", "good.jsonl", "fast.log", "-o", "after.json")[0] == 0
    line = ["audit", "after.json", "--compare", "before.json"]
    table = command(capsys, *line)[1]
    assert re.search(r"rail_alignment +fail +pass +better", table)
    assert re.search(r"at 8 GiB +120 GB/s +190 GB/s +better", table)
    rails = json.loads(command(capsys, *line, "--format", "json")[1])["checks"][0]
    assert (len(rails["gone"]), rails["new"], rails["kept"]) == (2, [], 0)
    page = Page(command(capsys, *line, "--format", "html")[1])
    assert "Before: Rail map of default" in page.text


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, value in attrs if not value.startswith("#"))

    def handle_data(self, data):
        self.text += data


def test_what_a_device_says_stays_text(capsys, tmp_path):
    odd = '<script src="x">[bold]\x1b[2J\0é'
    readings = record()
    set_info(readings, "gpu-002", firmware=odd)
    for reading in readings:
        reading.fabric = odd
    write_recording(tmp_path / "odd.jsonl", readings)
    shown = {
        form: command(capsys, "audit", "odd.jsonl", "--format", form)[1]
        for form in ("table", "json", "html")
    }
    assert not any("\x1b" in text or "\0" in text for text in shown.values())
    assert "[bold]" in shown["table"]
    assert decode_report(shown["json"], "-").fabrics[0].name == odd
    page = Page(shown["html"])
    assert '<script src="x">' in page.text
    assert "svg" in page.tags
    assert not page.tags & {"script", "link", "img"}
    assert not page.attributes & {"src", "href"}
