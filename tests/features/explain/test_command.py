"""`fabricmon explain` on a data folder and on logs."""

import json
import os
import time

import pytest

from fabricmon.cli import main
from tests.features.explain.cluster import HOSTS, JOB, Cluster
from tests.features.reports.rig import at
from tests.support.daemon import START, Rig
from tests.support.needs import free_port

RETRIES = (
    "[2026-01-01 00:10:30] gpu-1:71:99 [0] transport/net_ib.cc:2451 NCCL WARN NET/IB: Got "
    "completion from peer 10.0.0.2<40123> with status=12 opcode=129 len=0 vendor err 129 (Recv) "
    "hca mlx5_1\n"
)
START_UP = "".join(
    f"{host}:71:71 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE [RO]; "
    f"OOB eth0:10.0.0.{host[-1]}<0>\n"
    for host in JOB
)


@pytest.fixture(autouse=True)
def in_utc_with_no_daemon(monkeypatch):
    monkeypatch.setattr("fabricmon.cli.client.DEFAULT_URL", f"http://127.0.0.1:{free_port()}")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
async def data(tmp_path):
    cluster = Cluster()
    cluster.run(600)
    cluster.add(("gpu-2", "mlx5_1/1"), link_downs=1)
    cluster.set_pace(0)
    cluster.run(900)
    async with Rig(tmp_path / "data") as rig:
        await cluster.explain(rig)
        job = {"id": "7", "name": "<b>llm\x1b[2J", "hosts": [HOSTS], "started_at": at(60)}
        await rig.http.post("/api/v1/jobs", json={"jobs": [job | {"ended_at": at(840)}]})
    return tmp_path / "data"


def explain(capsys, *arguments, status=0):
    with pytest.raises(SystemExit) as end:
        main(["explain", *map(str, arguments)])
    shown = capsys.readouterr()
    assert end.value.code == status, shown.err
    return shown.err if status else shown.out


def by_log(capsys, path, text, *arguments):
    path.write_text(text)
    return json.loads(explain(capsys, "--log", path, "--format", "json", *arguments))


def test_a_job_as_text_and_as_a_page(capsys, data):
    lines = explain(capsys, "--job", 7, "--data-dir", data).splitlines()
    assert lines[0].startswith("Job 7 (<b>llm\\x1b[2J) on gpu-[1-2,5-6], 2026-01-01 00:01:00 to")
    assert lines[1].startswith("IMPLICATED: Link gpu-2 mlx5_1/1 to leaf-2 swp2 went down briefly.")
    page = explain(capsys, "--job", 7, "--data-dir", data, "--format", "html")
    assert ("&lt;b&gt;llm" in page, page.count("<svg")) == (True, 2)
    assert "'8'" in explain(capsys, "--job", 8, "--data-dir", data, status=2)
    assert "gpu-77" in explain(capsys, "--hosts", "gpu-77", "--data-dir", data, status=2)


def test_a_log_gives_the_hosts_and_the_time(capsys, data, tmp_path):
    answer = by_log(capsys, tmp_path / "train.log", START_UP + RETRIES, "--data-dir", data)
    assert (answer["verdict"], answer["hosts"]) == ("implicated", HOSTS)
    assert answer["suspects"][0]["device"] == "gpu-2"
    named = by_log(capsys, tmp_path / "slurm-7.out", RETRIES, "--data-dir", data)
    assert (named["job"]["id"], named["hosts"]) == ("7", HOSTS)


def test_a_log_alone_names_the_ends_and_clears_nothing(capsys, tmp_path):
    answer = by_log(capsys, tmp_path / "slurm-7.out", START_UP + RETRIES)
    assert (answer["verdict"], answer["coverage"]) == ("unknown", 0)
    assert [each["device"] for each in answer["suspects"]] == ["gpu-1", "gpu-2"]
    assert "Status 12, retries exceeded" in answer["summary"]


def test_a_log_alone_can_show_a_fault_or_another_cause(capsys, tmp_path):
    event = "gpu-1:71:99 [0] net_ib.cc:1 NCCL WARN NET/IB : mlx5_1:1 Got async error event: port error\n"  # noqa: E501
    assert by_log(capsys, tmp_path / "a", START_UP + event)["verdict"] == "implicated"
    tcp = "gpu-1:71:71 [0] NCCL INFO NET/IB : No device found.\n"
    answer = by_log(capsys, tmp_path / "b", tcp + "gpu-1:71:71 [0] NCCL INFO Using network Socket")
    assert (answer["verdict"], answer["suspects"]) == ("unknown", [])
    assert "not the fabric. NCCL ran over TCP" in answer["summary"]


def test_a_log_whose_job_id_was_used_again(capsys, data, tmp_path):
    old = START_UP + RETRIES.replace("2026-01-01", "2025-06-01")
    answer = by_log(capsys, tmp_path / "slurm-7.out", old, "--data-dir", data)
    assert (answer["job"], answer["verdict"], answer["to"][:10]) == (None, "unknown", "2025-06-01")
    named = by_log(capsys, tmp_path / "a", old, "--data-dir", data, "--job", 7)
    assert "another run" in named["notes"][-1]


async def test_timeouts_and_logs_without_times(capsys, tmp_path):
    cluster, data, folder = Cluster(), tmp_path / "data", tmp_path / "logs"
    cluster.run(3600)
    cluster.add(("gpu-1", "mlx5_0/1"), ack_timeouts=40)
    cluster.set_pace(0)
    cluster.run(3780)
    async with Rig(data) as rig:
        assert (await cluster.explain(rig))["verdict"] == "implicated"
    folder.mkdir()
    (folder / "0.log").write_text(START_UP)
    os.utime(folder / "0.log", (START + 3300,) * 2)
    answer = json.loads(explain(capsys, "--log", folder, "--data-dir", data, "--format", "json"))
    assert (answer["verdict"], answer["to"]) == ("unknown", at(3360))
    assert "The log has no times" in answer["missing"][0]

    crash = "gpu-2:71:99 [0] include/alloc.h:1 NCCL WARN Cuda failure 'out of memory'\n"
    window = "--data-dir", data, "--from", at(60), "--to", at(3780)
    answer = by_log(capsys, tmp_path / "a", START_UP + crash, *window)
    assert (answer["verdict"], answer["suspects"]) == ("clear", [])
    assert "a cause on gpu-2 that is not the fabric" in answer["summary"]


def test_an_error_that_nothing_explains_and_the_names_of_pods(capsys, data, tmp_path):
    early = RETRIES.replace("00:10:30", "00:05:30")
    answer = by_log(capsys, tmp_path / "a", START_UP + early, "--data-dir", data, "--from", at(60))
    assert (answer["verdict"], answer["coverage"]) == ("unknown", 1)
    assert [each["device"] for each in answer["suspects"]] == ["gpu-1", "gpu-2"]
    (tmp_path / "b").write_text(RETRIES.replace("gpu-1", "llm-worker-0"))
    error = explain(capsys, "--log", tmp_path / "b", "--data-dir", data, status=2)
    assert "'llm-worker-0'; that is from the log, so give --job or --hosts" in error
