import pytest

from tests.collect.job_logs.lines import completion, info, read, start, step, warn, watchdog

OOM = "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
CLOSED = "socketProgress: Connection closed by remote peer gpu-1.example.org<40001>"
PORT_DOWN = "NET/IB : mlx5_1:1 Got non-fatal async event: port error(10)"


def causes(*lines):
    return [(cause.kind, cause.certain) for cause in read(*lines).causes]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (warn(1, "NET/IB : Got async event : port error"), "port_down"),
        (warn(1, "NET/IB : mlx5_1:1 Got async error event: port error"), "port_down"),
        (warn(1, PORT_DOWN), "port_down"),
        (warn(1, "NET/IB : mlx5_1:1 async fatal event: local catastrophic error"), "nic_failed"),
        (warn(1, "Call to ibv_modify_qp failed with error Connection timed out"), "connect_failed"),
        (warn(1, completion(2, status=4)), "memory_access"),
        (warn(1, "Call to ibv_reg_mr failed with error Bad address"), "memory_registration"),
        (warn(1, "Cuda failure 2 'out of memory'"), "out_of_memory"),
        (warn(1, "HIP failure: 'an illegal memory access was encountered'"), "gpu_error"),
        (warn(1, "Error while creating shared memory segment /dev/shm/nccl-a"), "shared_memory"),
        (warn(1, "Duplicate GPU detected : rank 0 and rank 1 both on device 10"), "bad_setup"),
        (warn(1, "socketStartConnect: Connect to 192.0.2.2<7> failed : No route"), "socket_failed"),
        (OOM, "out_of_memory"),
        ("[rank0]: RuntimeError: CUDA error: uncorrectable ECC error encountered", "gpu_error"),
        ("[rank0]: KeyError: 'labels'", "program_error"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.", "host_out_of_memory"),
        ("srun: error: Node failure on gpu-1", "node_failed"),
        ("E0302 02:10:00.1 77 api.py:869] failed (exitcode: -9) local_rank: 0", "process_killed"),
    ],
)
def test_the_real_error_behind_bystanders(line, kind):
    log = read(*start(), warn(2, CLOSED), warn(2, completion(1, status=5)), line, watchdog(3))
    assert (log.first_error.kind, log.errors[0]) == (kind, log.first_error)
    assert [error.blame for error in log.errors[1:]] == ["bystander"] * 3
    assert [cause.kind for cause in log.causes] == [kind] * (log.first_error.blame == "host")


@pytest.mark.parametrize(
    "line",
    [
        warn(1, "NET/IB : mlx5_1:1 Got async event : port active"),
        warn(1, "NET/IB : mlx5_1:1 Got async event : client reregistration"),
        info(1, "Call to ibv_modify_qp failed with 110 Connection timed out, retrying 1/34"),
        "validation error: 0.31",
        "ImportError: no module named apex",
    ],
)
def test_what_a_healthy_job_logs(line):
    log = read(*start(), line)
    assert (log.first_error, log.causes) == (None, [])


def test_only_bystanders_have_no_first_error():
    log = read(*start(), *map(watchdog, range(4)), "srun: error: gpu-1: task 0: Killed")
    assert (log.first_error, log.causes, len(log.errors)) == (None, [], 5)


def test_a_link_that_went_down_explains_its_peers_retries():
    error = read(*start(), warn(2, completion(1)), warn(1, PORT_DOWN)).first_error
    assert (error.kind, error.host, error.nic) == ("port_down", "gpu-1", "mlx5_1/1")


@pytest.mark.parametrize("death", [OOM, "srun: error: gpu-1: task 0: Out Of Memory"])
def test_a_dead_process_explains_its_peers_retries(death):
    log = read(*start(), warn(2, completion(1), "02:10:00"), death)
    assert (log.first_error.host, log.causes[0].certain) == ("gpu-1", True)


@pytest.mark.parametrize("survived", [warn(1, PORT_DOWN, "01:00:00"), OOM])
def test_an_error_that_the_job_survived_is_not_the_first(survived):
    log = read(*start(), survived, step("01:00:05"), warn(2, completion(1), "02:10:00"))
    assert (log.first_error.kind, log.causes) == ("retries_exceeded", [])


def test_exceptions_around_a_fabric_error_do_not_clear_the_fabric():
    after = "[rank0]: RuntimeError: CUDA error: unspecified launch failure"
    log = read("ImportError: no apex", *start(), warn(2, completion(1)), after)
    assert (log.first_error.kind, log.causes) == ("retries_exceeded", [])


def test_retries_after_the_watchdog_ended_the_peer_are_a_bystanders():
    lines = [step("02:00:00"), watchdog(0, "02:20:00")]
    assert read(*lines, warn(2, completion(1), "02:20:35")).first_error is None
    assert read(*lines, warn(2, completion(1), "02:10:30")).first_error.status == 12


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Failed to open libibverbs.so[.1]", "libibverbs is missing"),
        ("NCCL_IB_DISABLE set by environment to 1.", "NCCL_IB_DISABLE is set"),
        ("NET/IB : No device found.", "no active RDMA port"),
    ],
)
def test_a_fall_back_to_tcp_and_its_reason(line, words):
    [cause] = read(info(1, line), info(1, "Using network Socket")).causes
    assert (cause.kind, cause.hosts, cause.line) == ("tcp_fallback", ["gpu-1"], 2)
    assert words in cause.summary


def test_tcp_does_not_matter_within_one_host():
    one_host = info(1, "comm 0x1 rank 0 nRanks 8 nNodes 1 localRanks 8 localRank 0 MNNVL 0")
    assert causes(info(1, "Using network Socket"), one_host) == []


def test_one_host_without_ports_does_not_clear_the_fabric():
    lines = [info(3, "NET/IB : No device found."), info(3, "Using network Socket")]
    assert causes(*start(), *lines) == [("tcp_fallback", False)]


def test_gpudirect():
    path = "Channel 00/0 : 3[1] -> 0[0] [receive] via NET/IB/0"
    off = "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'"
    assert causes(info(1, f"{path}/GDRDMA")) == []
    assert causes(info(1, path)) == [("no_gpudirect", False)]
    assert causes(info(1, off)) == [("no_gpudirect", True)]


@pytest.mark.parametrize(
    ("local", "remote", "clock", "found"),
    [
        ("::", "::ffff:198.51.100.1", None, [("wrong_gid", True)]),
        ("fe80::2", "::ffff:198.51.100.1", None, [("wrong_gid", True)]),
        ("fe80::2", "fe80::1", None, [("wrong_gid", False)]),
        ("fe80::2", "fe80::1", "05:00:00", []),
        ("::ffff:198.51.100.2", "::ffff:198.51.100.1", "02:00:50", [("wrong_gid", False)]),
        ("::ffff:198.51.100.2", "::ffff:198.51.100.1", "05:00:00", []),
    ],
)
def test_a_wrong_gid(local, remote, clock, found):
    failed = warn(2, completion(1, rest=f" localGid {local} remoteGids{remote}"), clock)
    assert causes(step("02:00:00"), *start(), failed) == found


def test_infiniband_has_no_wrong_gid():
    assert causes(step("02:00:00"), *start(layer="IB"), warn(2, completion(1), "02:00:50")) == []


def test_mismatched_collectives():
    mismatch = [("mismatched_collectives", True)]
    assert causes(watchdog(0), watchdog(1, operation="BROADCAST")) == mismatch
    assert causes(watchdog(0), watchdog(1, elements=65)) == mismatch
    assert causes(watchdog(0), watchdog(8, elements=65, group_rank=0)) == []
    assert causes(watchdog(0, operation="SEND"), watchdog(1, operation="RECV")) == []


def test_the_rank_that_the_others_waited_for():
    [cause] = read(*start(), *map(watchdog, (0, 1, 3))).causes
    assert (cause.kind, cause.hosts, cause.certain) == ("absent_rank", ["gpu-2"], False)


@pytest.mark.parametrize(
    "lines",
    [
        [watchdog(0), "[rank0]: RuntimeError: CUDA error: unspecified launch failure"],
        [watchdog(0), "[rank0]: AttributeError: 'NoneType' object has no attribute 'wait'"],
        ["[rank1]: RuntimeError: Socket Timeout", watchdog(0)],
        ["[rank1]: OSError: [Errno 5] Input/output error", watchdog(0)],
    ],
)
def test_what_a_hang_can_raise_does_not_clear_the_fabric(lines):
    log = read(*lines)
    assert (log.first_error, log.causes, len(log.errors)) == (None, [], 2)


def test_a_job_that_ran_on_to_its_end_survived():
    assert read(OOM, step("01:00:05"), step("03:00:00")).first_error is None


def test_a_job_that_hung_until_its_time_limit_did_not():
    end = "slurmstepd: error: *** JOB 7 ON gpu-1 CANCELLED AT 2026-03-02T06:00:00 DUE TO TIME LIMIT"
    assert read(warn(1, PORT_DOWN, "01:00:00"), end).first_error.kind == "port_down"


def test_a_warning_that_is_not_known_is_shown():
    assert read(warn(1, "NET/New : it broke")).notes == [
        "NCCL also warned, in job.log, line 1: NET/New : it broke"
    ]
