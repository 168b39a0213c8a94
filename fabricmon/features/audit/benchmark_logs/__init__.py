"""Read the logs of nccl-tests, rccl-tests and perftest. A log may hold many runs."""

from fabricmon.features.audit.benchmark_logs.parse import (
    is_benchmark_log,
    parse_log,
    starts_run,
    without_debug_lines,
)
from fabricmon.features.audit.benchmark_logs.run import BenchmarkRun, Failure, Point

__all__ = [
    "BenchmarkRun",
    "Failure",
    "Point",
    "is_benchmark_log",
    "parse_log",
    "starts_run",
    "without_debug_lines",
]
