"""Logs as real runs leave them: hung, failed, split by debug lines, or not about the fabric."""

import pytest

from fabricmon.features.audit.benchmark_logs import (
    BurnInLog,
    Point,
    burn_in_log,
    is_benchmark_log,
    parse_log,
    without_debug_lines,
)
from fabricmon.features.audit.files import read_files
from tests.collect.job_logs.lines import completion, info, start, warn
from tests.features.audit.logs import GIB, nccl, perftest
from tests.features.audit.rig import checked, places
from tests.support.saved import IBSTAT

TWO, FOUR = ["gpu-1", "gpu-2"], ["gpu-1", "gpu-2", "gpu-3", "gpu-4"]
GOOD = nccl(190, FOUR)
HUNG = nccl({}, FOUR, end=False)
ROW = "  1048576    5000           0.00               {}  \t\t   0.046\n"
NO_TABLE = perftest(0, "mlx5_3").partition(" #bytes")[0]


def judged(text, **criteria):
    assert is_benchmark_log(text)
    runs = parse_log(text, "run.log")
    assert parse_log(without_debug_lines(text), "run.log") == runs  # as the daemon gets it
    return checked("collectives", (), runs=runs, **{"line_rate_gbps": 400, **criteria})


def gap(check):
    [only] = check.unjudged
    assert check.verdict == "insufficient_data"
    return only.reason


def shares(check):
    return [row[-1] for row in check.tables[0].rows]


@pytest.mark.parametrize(
    "cut",
    [
        HUNG,
        HUNG.partition("#  size")[0],
        HUNG.partition("#  Rank")[0],
        HUNG.partition("# nThread")[0],
        HUNG + "slurmstepd: error: *** STEP 7.1 ON gpu-1 CANCELLED DUE TO TIME LIMIT ***\n",
        nccl({}, FOUR),
    ],
)
def test_a_hung_run_is_no_pass_wherever_it_stands(cut):
    for text in (cut, GOOD + cut, cut + GOOD):
        assert "end early" in gap(judged(text))


@pytest.mark.parametrize(
    "prefix", ["", " 0: ", "[1,0]<stdout>:", "[pod/launcher-1/mpi] ", "head: "]
)
def test_a_failed_run_names_its_first_error_and_peer(prefix):
    errors = [
        warn(3, completion(2, status=5)),
        warn(2, completion(1)),
        "gpu-3: Test NCCL failure common.cu:9 'remote process exited'",
    ]
    text = GOOD + HUNG + "\n".join(start() + errors) + "\n" + GOOD
    check = judged("".join(prefix + line for line in text.splitlines(keepends=True)))
    assert (check.verdict, places(check)) == ("fail", [("gpu-2", "mlx5_1/1")])
    assert "retries exceeded" in check.findings[0].message
    assert "The peer is gpu-1." in check.findings[0].message


@pytest.mark.parametrize(
    "line",
    [
        "gpu-2: Test CUDA failure common.cu:9 'invalid device ordinal'",
        " 9: gpu-2: Test timeout (60s) common.cu:9",
        "# Avg bus bandwidth    : 12 FAILED",
        "all_reduce_perf: error while loading shared libraries: libnccl.so.2",
        "mpirun noticed that process rank 3 with PID 0 on node gpu-1 exited on signal 6",
        "srun: error: gpu-2: task 5: Exited with exit code 3",
    ],
)
def test_other_ways_to_fail(line):
    assert judged(f"{GOOD}{line}\n").verdict == judged(f"{line}\n{GOOD}").verdict == "fail"


def test_warnings_at_a_normal_end_fail_nothing():
    closed = warn(2, "socketProgress: Connection closed by remote peer gpu-1<4000>")
    assert judged(GOOD + closed).verdict == "pass"


@pytest.mark.parametrize("prefix", ["", "0: "])
@pytest.mark.parametrize(
    "debug",
    [
        info(1, "8589934592 Bytes -> Algo 1 proto 2 time 4.5") + "\n",
        "7f3a9c:12:12 [0] NCCL INFO Launch mode Parallel\n1e55:3:3 [1] NCCL INFO Launch mode\n",
        "\n" + warn(1, "NET/IB : Got async event : client reregistration") + "\n",
        "NCCL version 2.27.5+cuda12.9\n",
    ],
)
def test_a_row_that_debug_lines_split(debug, prefix):
    half = "    92000   51.43   90.00       0"
    row = f"  {8 * GIB}  {2 * GIB}  float  sum  -1{debug}{half}{debug}{half}\n"
    text = nccl({GIB: 150}, FOUR).replace("# Out of", f"{row}# Out of")
    check = judged("".join(prefix + line for line in text.splitlines(keepends=True)))
    assert ([finding.actual for finding in check.findings], check.unjudged) == (
        ["90.00 GB/s, 45% of line rate"],
        [],
    )


@pytest.mark.parametrize(
    "row",
    [
        "8589934592  2147483648  float  sum  -1  92000  51.43",
        "8589934592  2147483648  float  sum  -1  0  inf  -nan  0  0  inf  -nan  0",
        "83648  float  sum  -1  92000  51.43  90.00  0  92000  51.43  90.00  0",
    ],
)
def test_a_row_that_cannot_be_read_is_no_pass(row):
    check = judged(GOOD.replace("# Out of", f"{row}\n# Out of"))
    assert (gap(check), check.unjudged[0].examples) == (
        "Rows that could not be read",
        ["run.log, line 21"],
    )


@pytest.mark.parametrize("lost", ["#  Rank", "#  Rank  0", "#  Rank  7"])
def test_missing_rank_lines(lost):
    check = judged("\n".join(line for line in GOOD.split("\n") if not line.startswith(lost)))
    assert ("`Rank` lines are missing" in gap(check), check.summary) == (
        True,
        "all_reduce: 190.00 GB/s",
    )


@pytest.mark.parametrize(
    ("group", "nics", "test", "busbw"),
    [
        (lambda rank: rank % 4, 4, "all_reduce", 45),
        (lambda rank: rank % 2, 4, "all_gather", 90),
        (lambda rank: rank % 4, 2, "all_reduce", 22.5),
        (lambda rank: rank % 4, 4, "alltoall", 45),
        (lambda rank: rank // 8, 4, "all_reduce", 180),
    ],
)
def test_a_split_run_is_held_to_one_groups_nics(group, nics, test, busbw):
    check = judged(nccl(busbw, FOUR, test=test, group=group), nics_per_host=nics)
    assert (check.verdict, shares(check)) == ("pass", [0.9])


def test_groups_within_hosts_do_not_test_the_fabric():
    assert "within one host" in gap(judged(nccl(190, FOUR, group=lambda rank: rank // 4)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (nccl(800, FOUR), "NVLink carried"),
        (nccl(260, FOUR, test="all_gather"), "NVLink carried"),
        (nccl(350, FOUR).replace("A GPU", "NVIDIA GB300"), "NVLink carried"),
        (GOOD + info(1, "comm 0x1 rank 0 nRanks 16 nNodes 1 localRanks 16"), "NVLink domain"),
        (nccl(240, TWO), "used a tree"),
        (perftest(790), "faster than their NIC"),
    ],
)
def test_bandwidth_that_proves_nothing_of_the_fabric(text, words):
    check = judged(text)
    assert (words in gap(check), shares(check), "%" in check.summary) == (True, [None], False)


def test_reduction_in_the_switches_may_pass_the_line_rate():
    assert judged(nccl(240, FOUR)).verdict == "pass"


def test_the_command_line_names_an_old_test():
    unnamed = nccl({GIB: 9}, TWO, local=1).split("\n", 1)[1]
    commands = ["$ mpirun -np 2 ./build/alltoall_perf -b 1G\n", "+ srun all_gather_perf_mpi\n"]
    runs = parse_log(unnamed.join([*commands, "".join(commands), ""]), "a.log")
    assert [run.test for run in runs] == ["alltoall", "all_gather", "all_reduce"]  # by its ratio


def test_a_cause_that_the_log_states_replaces_the_advice():
    tcp = f"{info(1, 'Failed to open libibverbs.so[.1]')}\n{info(1, 'Using network Socket')}\n"
    [finding] = judged(GOOD + tcp + nccl(2, FOUR) + GOOD).findings
    assert "TCP, not RDMA, because libibverbs is missing. The fabric is not at fault" in finding.fix
    assert "do not test RDMA" in gap(judged(tcp + GOOD))
    off = info(2, "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'")
    assert judged(nccl(70, FOUR) + off).findings[0].fix.startswith("GPUDirect RDMA was off")


def test_equal_rows_of_a_soak_all_count():
    check = judged(perftest(392) + ROW.format(392) * 8 + ROW.format(300))
    assert shares(check) == [0.98] * 9 + [0.75]
    assert ["slow in 1 of 10" in finding.message for finding in check.findings] == [True]


def test_a_result_that_both_ends_print_counts_once():
    title, device, *addresses, header, row = perftest(392).splitlines(keepends=True)
    text = "".join([title, device, title, device, *addresses * 2, header, header, row * 4])
    [run] = parse_log("* Waiting for client to connect... *\n" + text, "a.log")
    assert (run.points, run.finished) == ([Point(2**20, 392)] * 2, True)


def test_the_halves_of_report_both_are_not_results():
    table = " #bytes" + perftest(390).partition(" #bytes")[2]
    both = perftest(780, title="RDMA_Write Bidirectional BW Test")
    check = judged(f"{both}\n Local results: \n{table}\n Remote results:\n{table}" * 2)
    assert (check.verdict, shares(check)) == ("pass", [0.975] * 2)


def test_two_ports_have_twice_the_line_rate():
    assert shares(judged(perftest(400).replace(": OFF", ": ON"))) == [0.5]


@pytest.mark.parametrize(
    ("failed", "words"),
    [
        (f"{NO_TABLE} GID: {'00:' * 15}00\nFailed to modify QP 5 to RTR\n", "all zeros"),
        (f"{NO_TABLE} Unable to Connect the HCA's through the link\n", "could not be set up"),
        (f"{NO_TABLE} Completion with error at client\n Failed status 12: wr_id 0\n", "retries"),
        (f"{NO_TABLE} Completion with error at client\n Failed status-x (4): wr_id 0\n", "ACS"),
        ("IB device mlx5_3 not found\n Unable to find the Infiniband/RoCE device\n", "opened"),
    ],
)
def test_a_failed_perftest_is_named_wherever_it_stands(failed, words):
    for text in (failed, perftest(390) + failed, failed + perftest(390)):
        [finding] = judged(text).findings
        assert ("on mlx5_3" in finding.message, words in finding.message) == (True, True)


def test_a_client_without_a_server_does_not_blame_the_run_before():
    [finding] = judged(perftest(390) + "Couldn't connect to 192.0.2.2:18515\n").findings
    assert finding.message.startswith("perftest failed at line 7")


@pytest.mark.parametrize(
    "cut",
    [
        NO_TABLE,
        NO_TABLE.partition(" local")[0],
        perftest(0, "mlx5_3").partition(" 1048576")[0],
        "* Waiting for client to connect... *\n" * 2,
    ],
)
def test_a_hung_perftest_is_no_pass(cut):
    for text in (perftest(390) + cut, cut + perftest(390)):
        assert "end early" in gap(judged(text))


def burn_in(text):
    log = BurnInLog()
    for line in text.splitlines():
        log.add(line.strip())
    return log.text()


def test_a_burn_in_past_its_limit_is_no_pass(monkeypatch):
    for limit in range(30, 36):  # so that it is cut inside a run, and between two
        monkeypatch.setattr(burn_in_log, "MAX_LINES", limit)
        check = judged(burn_in(GOOD * 9))
        assert check.verdict == "insufficient_data"
        assert "its end was not read" in check.unjudged[-1].reason


@pytest.mark.parametrize("prefix", ["", "0: "])
def test_a_burn_in_lists_the_same_ranks_once(prefix):
    runs = GOOD * 3 + nccl(20, FOUR) + nccl(190, ["gpu-7", *FOUR[1:]]) * 2 + GOOD
    text = "".join(prefix + line for line in runs.splitlines(keepends=True))
    assert burn_in(text).count("Rank  0") == 3
    assert parse_log(burn_in(text), "run.log") == parse_log(text, "run.log")
    assert judged(burn_in(text)) == judged(text)


@pytest.mark.parametrize("good", [GOOD, perftest(390)], ids=["nccl", "perftest"])
@pytest.mark.parametrize(
    "lost",
    [
        "ssh: connect to host gpu-3 port 22: No route to host\n",
        "srun: error: Unable to allocate resources: Requested nodes are busy\n",
        "bash: ib_write_bw: command not found\n",
        "op@gpu-1:~$ mpirun -np 16 ./all_reduce_perf -b 8G\n^C\n",
        "$ ib_read_bw -d mlx5_4 gpu-2\n^C\n",
    ],
)
def test_a_run_that_never_started_is_no_pass(good, lost):
    for text in (good + lost, lost + good, good + lost + good):
        assert judged(text).verdict != "pass"


@pytest.mark.parametrize("good", [GOOD, perftest(390)], ids=["nccl", "perftest"])
@pytest.mark.parametrize(
    "end",
    [
        "Killed",
        "Couldn't get device attributes",
        "[gpu-2:7:0] ib_mlx5_log.c:171  UCX  ERROR Transport retry count exceeded",
        "+ srun all_gather_perf -b 8G",
    ],
)
def test_a_log_that_ends_in_an_error_or_a_command_is_no_pass(good, end):
    [only] = judged(f"{good}{end}\n").unjudged
    assert end in str(only)


@pytest.mark.parametrize(
    "text",
    [
        "hwloc: failed to bind memory\n" + GOOD,
        "$ mpirun all_reduce_perf -b 8G\n" + GOOD + "It was run as: all_reduce_perf -b 8G\n$ \n",
        GOOD + "[1.5] [gpu-2:7:0] UCX  WARN  failed to close a worker\n",
        "$ ib_write_bw &\n$ ib_write_bw gpu-2\n" + perftest(390),
        "".join(f"> {line}\n" for line in GOOD.splitlines()),
    ],
)
def test_harmless_lines_around_a_run(text):
    assert judged(text).verdict == "pass"


def test_a_command_that_goes_on_in_the_next_line_names_the_test():
    text = "mpirun all_gather_perf \\\n -b 8G\n" + GOOD.partition("\n")[2]
    assert parse_log(text, "run.log")[0].test == "all_gather"


def test_advice_for_a_run_on_too_few_nics():
    one = "gpu-1:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:192.0.2.1<0>\n"
    [finding] = judged(one + nccl(48, FOUR), nics_per_host=4).findings
    assert finding.fix.startswith("NCCL lists 1 NIC on gpu-1, out of 4.")


def test_a_failure_names_its_host_and_nic():
    error = "NET/IB: Got completion from peer 192.0.2.1<5> with status=12 vendor err 129 hca mlx5_7"
    [finding] = judged(f"{HUNG}gpu-2:7:7 [0] net_ib.cc:1 NCCL WARN {error}\n").findings
    assert "of run.log, on gpu-2 mlx5_7." in finding.message


def test_a_terminal_log_with_a_benchmark_and_other_output(tmp_path):
    (path := tmp_path / "gpu-1.log").write_text(IBSTAT + perftest(390))
    contents = read_files([path])
    assert (len(contents.runs), {each.device for each in contents.readings}) == (1, {"gpu-1"})
