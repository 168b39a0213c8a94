"""Read the logs of nccl-tests, rccl-tests and perftest. A log may hold many runs."""

from fabricmon.features.audit.benchmark_logs.burn_in_log import BurnInLog
from fabricmon.features.audit.benchmark_logs.parse import (
    is_benchmark_log,
    parse_log,
    without_debug_lines,
)
from fabricmon.features.audit.benchmark_logs.run import BenchmarkRun, Failure, Point

__all__ = [
    "BenchmarkRun",
    "BurnInLog",
    "Failure",
    "Point",
    "is_benchmark_log",
    "parse_log",
    "without_debug_lines",
]
