import pytest

from fabricmon.features.audit.benchmark_logs import Point, parse_log
from fabricmon.model.errors import InputError
from tests.features.audit.logs import GIB, nccl, perftest
from tests.features.audit.rig import checked, places, record

OLD = " time algbw busbw error" * 2
NEW = " time algbw busbw #wrong"
LAYOUTS = [
    (f"redop{OLD}", "float sum 9.1 4.00 7.00 2e-07 9.2 3.00 6.00 2e-07"),
    (f"redop{OLD}", "float 9.1 4.00 7.00 N/A 9.2 3.00 6.00 N/A"),
    (OLD, "float 9.1 4.00 7.00 0e+00 9.2 3.00 6.00 0e+00"),
    (f"root{OLD}", "float 0 9.1 4.00 7.00 N/A 9.2 3.00 6.00 N/A"),
    (
        f"redop root{NEW * 2} timestamp",
        "half none -1 9.1 4.00 7.00 0 9.2 3.00 6.00 N/A 2026-01-01 10:00:00",
    ),
    (
        "redop root" + f"{NEW} i_min i_max i_p99 i_cv%" * 2,
        "float sum -1 9.1 4.00 7.00 0 1 2 3 4 9.2 3.00 6.00 0 1 2 3 4",
    ),
]


def judged(*texts, readings=(), **criteria):
    runs = [run for n, text in enumerate(texts) for run in parse_log(text, f"run-{n}.log")]
    return checked("collectives", readings, runs=runs, **criteria)


def shares(check):
    return [row[-1] for row in check.tables[0].rows]


@pytest.mark.parametrize(("header", "row"), LAYOUTS)
def test_each_layout_of_columns(header, row):
    [run] = parse_log(f"# size count type {header}\n 1024 256 {row}\n", "a.log")
    assert (run.points, run.wrong) == ([Point(1024, 7.0, 6.0)], 0)


def test_rccl_with_only_the_in_place_columns():
    text = (
        "# size count type redop root time algbw busbw #wrong\n 8 2 float sum -1 9.1 4.00 7.00 0\n"
    )
    assert parse_log(text, "a.log")[0].points == [Point(8, 7.0)]


@pytest.mark.parametrize(
    "prefix", ["[1,0]<stdout>:", " 0: ", "gpu-001: ", "2026-01-01T10:00:00Z ", "[10:00:01] "]
)
def test_what_launchers_put_before_each_line(prefix):
    clean = nccl({GIB: 150, 8 * GIB: 190})
    noisy = "".join(
        f"{prefix}{line}\nhost:1:1 [0] NCCL INFO Channel 00\n" for line in clean.splitlines()
    )
    assert parse_log(noisy, "a.log") == parse_log(clean, "a.log")


def test_a_log_without_results_is_refused():
    with pytest.raises(InputError, match=r"a\.log: holds no result"):
        parse_log("hello", "a.log")


def test_passes_with_the_line_rate_of_the_fabric():
    check = judged(nccl({GIB: 150, 8 * GIB: 190}), readings=record())  # 4 NICs carry 200 GB/s
    assert (check.verdict, shares(check)) == ("pass", [0.95, 0.75])


def test_fails_at_the_size_that_misses_its_target():
    check = judged(nccl({GIB: 90, 8 * GIB: 190}), line_rate_gbps=400)
    [finding] = check.findings
    assert (check.verdict, "at 1 GiB" in finding.message) == ("fail", True)
    assert finding.expected == "at least 100.00 GB/s, 50% of line rate"
    assert finding.actual == "90.00 GB/s, 45% of line rate"


def test_all_to_all_counts_only_what_leaves_a_host():
    # Of a rank's 7 partners 4 are remote, so a NIC's 50 GB/s shows as 87.5.
    assert shares(judged(nccl(70, test="alltoall"), line_rate_gbps=400)) == [0.8]


def test_own_targets():
    targets = [{"test": "all_*", "size": "4G", "gbytes_per_second": 200}]
    assert judged(nccl(230, hosts=["one"]), targets=targets).verdict == "pass"
    assert judged(nccl(190, hosts=["one"]), targets=targets).verdict == "fail"


def test_the_slow_tail_of_repeated_runs():
    check = judged(nccl(190) * 4 + nccl(120), line_rate_gbps=400)
    assert ["slow in 1 of 5 runs" in finding.message for finding in check.findings] == [True]


def test_pairs_of_hosts_single_out_the_slow_one():
    pairs = {("a", "b"): 195, ("b", "c"): 195, ("c", "d"): 165, ("a", "c"): 194}
    check = judged(*(nccl(bus, hosts) for hosts, bus in pairs.items()), line_rate_gbps=400)
    assert [finding.fix for finding in check.findings] == ["Check the links, PCIe and GPUs of d."]


def test_a_slow_rail_in_the_output_of_pdsh():
    lines = [
        f"{host}: {line}"
        for rail in range(3)
        for line in perftest(340 if rail == 1 else 390, f"mlx5_{rail}").splitlines()
        for host in ("gpu-001", "gpu-002")
    ]
    check = judged("\n".join(lines), line_rate_gbps=350)
    assert places(check) == [("gpu-001", "mlx5_1"), ("gpu-002", "mlx5_1")]
    assert "slow on every host" in check.findings[0].fix


@pytest.mark.parametrize(
    "log",
    [
        perftest(380),
        perftest(45299.53, unit="MB"),
        perftest(45299.53, unit="MiB"),
        perftest(760, title="RDMA_Write Bidirectional BW Test"),
    ],
)
def test_the_units_of_perftest(log):
    check = judged(log, line_rate_gbps=400)
    assert (check.verdict, shares(check)) == ("pass", [0.95])


@pytest.mark.parametrize(
    "log", [nccl(190, wrong=3), nccl({}, end=False) + "gpu-1: Test NCCL failure common.cu:9 'x'"]
)
def test_a_run_that_went_wrong_fails(log):
    assert judged(log, line_rate_gbps=400).verdict == "fail"


@pytest.mark.parametrize(
    ("logs", "line_rate", "reason"),
    [
        ([], 400, "Add nccl-tests"),
        ([nccl(190)], None, "line rate is not known"),
        ([nccl(190, hosts=["one"])], 400, "within one host"),
        ([perftest(390, remote="0x01")], 400, "within one host"),
        ([nccl({1024: 1})], 400, "stop below"),
        ([nccl(190, end=False)], 400, "end early"),
    ],
)
def test_too_little(logs, line_rate, reason):
    check = judged(*logs, line_rate_gbps=line_rate)
    assert (check.verdict, [reason in gap.reason for gap in check.unjudged]) == (
        "insufficient_data",
        [True],
    )
