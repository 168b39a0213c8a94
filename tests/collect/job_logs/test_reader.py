import gzip
import os
import tracemalloc
from datetime import timedelta, timezone

import pytest

from fabricmon.collect.job_logs import LogTime, Nic, Peer, errors, read_job_logs, scan
from fabricmon.model.errors import InputError
from tests.collect.job_logs.lines import at, completion, info, read, start, step, warn, watchdog

GIDS = "localGid ::ffff:198.51.100.2 remoteGids::ffff:198.51.100.1"
FAILED = [step("02:00:00"), *start(), warn(2, completion(1), "02:10:30", gpu=1), watchdog(0)]


def test_hosts_ranks_nics_and_times():
    log = read(*FAILED)
    assert log.ranks == {0: "gpu-1", 1: "gpu-1", 2: "gpu-2", 3: "gpu-2"}
    assert (list(log.hosts), log.world_size) == (["gpu-1", "gpu-2"], 4)
    assert log.hosts["gpu-2"].addresses == ["192.0.2.2"]
    assert log.hosts["gpu-2"].nics == [Nic("mlx5_0/1", "ethernet"), Nic("mlx5_1/1", "ethernet")]
    assert log.first_time == LogTime(at("02:00:00.120"), zone_known=False)
    assert log.last_time.unix(timezone(timedelta(hours=1))) == at("01:20:00")
    assert (log.causes, log.notes) == ([], [])


def test_the_first_error_and_a_bystander():
    first, other = read(*FAILED).errors
    assert (first.host, first.rank, first.nic, first.line) == ("gpu-2", 3, "mlx5_1/1", 22)
    assert (first.blame, first.peer) == ("fabric", Peer("192.0.2.1", host="gpu-1"))
    assert first.meaning.startswith("Status 12, retries exceeded.")
    assert (first.time.seconds, first.time_exact, round(first.delay)) == (at("02:10:30"), True, 30)
    assert (other.blame, other.host, other.delay) == ("bystander", "gpu-1", 600.02)


@pytest.mark.parametrize(
    ("text", "nic", "gid"),
    [
        ("NET/IB : {} error 12, opcode 0, len 0, vendor err 129", None, None),
        (f"NET/IB : {{}} error 12, opcode 0, len 0, vendor err 129 (Send) {GIDS}", None, 1),
        (f"NET/IBP:{{}} status=12 opcode=0 len=0 vendor err 129 (Recv) {GIDS}", None, 1),
        (
            "NET/IB: {} status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129  "
            f"{GIDS} hca bnxt_re3",
            "bnxt_re3",
            1,
        ),
    ],
)
def test_each_release_of_a_failed_request(text, nic, gid):
    error = read(warn(2, text.format("Got completion from peer 192.0.2.1<5> with"))).first_error
    assert (error.status, error.nic, error.peer.address) == (12, nic, "192.0.2.1")
    assert error.peer.gid == (gid and "::ffff:198.51.100.1")


@pytest.mark.parametrize(
    "prefix",
    [
        " 3: ",
        "[1,3]<stdout>:",
        "[prterun-login-77@1,3]<stderr>: ",
        "[3] ",
        "[default1]:",
        "12: [default1]:",
        "node7.example.org: ",
        "[pod/train-worker-1/pytorch] ",
        "\x1b[36m(RayTrainWorker pid=71, ip=192.0.2.9)\x1b[0m ",
        "Epoch 1:  6%|██   | 32/500\r",
    ],
)
def test_launchers_prefixes_change_nothing(prefix):
    assert read(*(prefix + line for line in FAILED)) == read(*FAILED)


@pytest.mark.parametrize(
    "stamp", ["2026-03-02T02:10:30.000000000Z", "2026-03-02T04:10:30+02:00 stdout F"]
)
def test_a_container_runtimes_time_has_a_zone(stamp):
    log = read(f"{stamp} {warn(1, completion(2), '09:00:00')}")
    assert log.first_error.time == log.first_time == LogTime(at("02:10:30"), zone_known=True)


def test_a_date_inside_a_message_is_not_the_logs_time():
    log = read("loading the snapshot of 2021-01-01 00:00:00", step("02:00:00"))
    assert log.first_time == log.last_time


def test_an_error_without_a_time_gets_that_of_the_line_before():
    error = read(step("02:00:00"), step("02:09:00"), warn(1, completion(2))).first_error
    assert (error.time.seconds, error.time_exact) == (at("02:09:00.120"), False)


def test_a_time_without_a_year_is_before_the_files_own(tmp_path):
    (path := tmp_path / "a.log").write_text(watchdog(0))
    os.utime(path, (at("00:00:00") + 330 * 86400,) * 2)
    assert read_job_logs([path]).last_time.seconds == at("02:20:00")


def test_text_that_ran_into_a_hosts_name_makes_no_new_host():
    log = read("Loading the model" + start()[0], "loss 2.5" + start()[0], *start())
    assert list(log.hosts) == ["gpu-1", "gpu-2"]


def test_gids_and_lids_lead_to_both_nics():
    pair = (
        "NET/IB: NCCL Dev 1 IbDev 1 Port 1 qpn 9 mtu 5 GID 3 (0/{:02X}6433C6FFFF0000) fifoRkey=0x1"
    )
    pairs = [info(host, pair.format(host)) for host in (1, 2)]
    error = read(*start(), *pairs, warn(2, completion(9, rest=f" {GIDS}"))).first_error
    assert (error.nic, error.peer.host, error.peer.nic) == ("mlx5_1/1", "gpu-1", "mlx5_1/1")
    log = read(*start(layer="IB"), info(1, "NET/IB: Dev 0 Port 1 qpn 9 mtu 5 LID 44"))
    assert log.hosts["gpu-1"].nics[0] == Nic("mlx5_0/1", "infiniband", lid=44)


def test_the_peers_own_error_names_its_nic():
    back = " localGid ::ffff:198.51.100.1 remoteGids::ffff:198.51.100.2 hca mlx5_4"
    log = read(warn(2, completion(1, rest=f" {GIDS}")), warn(1, completion(2, rest=back)))
    assert (log.first_error.peer.host, log.first_error.peer.nic) == ("gpu-1", "mlx5_4")


def test_an_ipv6_peer_with_a_zone_and_an_address_that_all_hosts_have():
    using = "NET/IB : Using [0]mlx5_0:1/IB ; OOB {}<0>"
    failed = warn(1, completion(2).replace("192.0.2.2", "fe80::2%ib1"))
    peer = read(info(2, using.format("ib0:fe80::2%ib0")), failed).first_error.peer
    assert (peer.host, peer.nic) == ("gpu-2", "mlx5_0/1")
    shared = [info(host, using.format("docker0:192.0.2.2")) for host in (2, 3)]
    assert read(*shared, warn(1, completion(2))).first_error.peer.host is None


def test_without_nccl_debug_pytorch_quotes_the_error():
    log = read(
        "[pod/w-1/main] [rank9]: torch.distributed.DistBackendError: NCCL error in: a.cpp:1",
        "[pod/w-1/main] [rank9]: Last error:",
        f"[pod/w-1/main] [rank9]: {completion(1)}",
    )
    assert (log.first_error.status, log.first_error.host, log.first_error.rank) == (12, "w-1", 9)


def test_ranks_of_small_groups_are_not_the_jobs():
    log = read(info(2, "comm 0x1 rank 0 nranks 2 cudaDev 0"), watchdog(0), watchdog(5))
    assert (log.ranks, log.world_size, log.errors[0].host) == ({}, None, None)


def test_the_timeout_that_the_job_set():
    log = read(info(1, "NCCL_IB_TIMEOUT set by environment to 22."), warn(1, completion(2)))
    assert round(log.first_error.delay) == 120


def test_what_slurm_states(tmp_path):
    log = read(
        "SLURM_JOB_NODELIST=gpu-[08-09]",
        "slurmstepd: error: *** STEP 4711.0 ON gpu-08 CANCELLED AT 2026-03-02T03:00:00 ***",
    )
    assert (log.job_id, list(log.hosts)) == ("4711", ["gpu-08", "gpu-09"])
    assert (log.last_time.seconds, log.first_error) == (at("03:00:00"), None)
    (path := tmp_path / "slurm-52_3.out").write_text("")
    assert read_job_logs([path]).job_id == "52_3"
    assert read("SLURM_JOB_ID=1", "SLURM_JOB_ID=2").job_id is None


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig") + b"\xff\xfe\x00",
    ],
)
def test_files_as_they_are_saved_and_across_blocks(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scan, "BLOCK_SIZE", 301)
    (tmp_path / "job.log").write_bytes(save("\n".join(FAILED) + "\n"))
    assert read_job_logs([tmp_path.relative_to(tmp_path) / "job.log"]) == read(*FAILED)


def test_a_folder_with_a_file_for_each_host(tmp_path):
    (tmp_path / "a.log").write_text(f"{start()[0]}\n{warn(1, completion(2), '02:10:09')}\n")
    (tmp_path / "b.log").write_text(f"{start()[-1]}\n{warn(2, completion(1), '02:10:01')}\n")
    error = read_job_logs([tmp_path]).first_error
    assert (error.file, error.line, error.peer.host) == (str(tmp_path / "b.log"), 2, "gpu-1")


def test_a_cut_archive_is_read_up_to_the_cut(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress("\n".join(FAILED).encode())[:-20])
    log = read_job_logs([path])
    assert (log.first_error.status, "only the part before" in log.notes[0]) == (12, True)


def test_a_missing_file_and_one_of_something_else(tmp_path):
    with pytest.raises(InputError, match=r"gone\.log: No such file"):
        read_job_logs([tmp_path / "gone.log"])
    assert "No line of NCCL" in read("hello").notes[0]


def test_repeats_are_counted_and_a_flood_keeps_its_earliest(monkeypatch):
    monkeypatch.setattr(errors, "MAX_PER_KIND", 3)
    assert [error.count for error in read(*[warn(1, completion(2))] * 5).errors] == [5]
    log = read(*(warn(host, completion(1), f"02:10:{59 - host}") for host in range(10)))
    assert (len(log.errors), log.first_error.host) == (3, "gpu-9")
    assert log.notes == ["7 similar errors left out"]


def test_memory_is_bounded_without_line_ends(tmp_path):
    (path := tmp_path / "a.log").write_text("x" * 2**24 + "\n" + warn(1, completion(2)))
    tracemalloc.start()
    line = read_job_logs([path]).first_error.line
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (line, peak < 2**23) == (2, True)


def test_a_message_is_safe_to_print():
    assert read("[rank0]: ValueError: \x07" + "x" * 5000).first_error.text.isprintable()
