"""Lines in the layouts of NCCL and PyTorch, with made-up hosts. Host `gpu-N` is at 192.0.2.N."""

import os
import tempfile
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

from fabricmon.collect.job_logs import read_job_logs


def read(*lines):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("job.log").write_text("\n".join(lines) + "\n")
        os.utime("job.log", (at("12:00:00"),) * 2)
        return read_job_logs([Path("job.log")])


def at(clock):
    return datetime.fromisoformat(f"2026-03-02T{clock}").replace(tzinfo=UTC).timestamp()


def info(host, text, gpu=0):
    return f"gpu-{host}:{700 + gpu}:900 [{gpu}] NCCL INFO {text}"


def warn(host, text, clock=None, gpu=0):
    time = f"[2026-03-02 {clock}] " if clock else ""
    return f"{time}gpu-{host}:{700 + gpu}:950 [{gpu}] transport/net_ib.cc:99 NCCL WARN {text}"


def start(hosts=2, layer="RoCE"):
    """Return the start of a job with two ranks and two NICs on each host."""
    lines = []
    for rank in range(2 * hosts):
        host, gpu = rank // 2 + 1, rank % 2
        nics = f"[0]mlx5_0:1/{layer} [1]mlx5_1:1/{layer}"
        texts = (
            f"Bootstrap : Using eth0:192.0.2.{host}<0>",
            f"NET/IB : Using {nics} [RO]; OOB eth0:192.0.2.{host}<0>",
            "Using network IB",
            f"comm 0x5a rank {rank} nranks {2 * hosts} cudaDev {gpu} busId 1000 - Init COMPLETE",
            f"comm 0x6b rank {gpu} nranks 2 cudaDev {gpu} busId 1000 - Init COMPLETE",
        )
        lines += [info(host, text, gpu) for text in texts]
    return lines


def completion(peer, status=12, rest=" hca mlx5_1"):
    return (
        f"NET/IB: Got completion from peer 192.0.2.{peer}<40001> with status={status} opcode=0 "
        f"len=0 vendor err 129 (Recv){rest}"
    )


def watchdog(rank, clock="02:20:00", operation="ALLREDUCE", elements=64, group_rank=None):
    return (
        f"[rank{rank}]:[E302 {clock}.912345678 ProcessGroupNCCL.cpp:616] "
        f"[Rank {rank if group_rank is None else group_rank}] Watchdog caught collective operation "
        f"timeout: WorkNCCL(SeqNum=81, OpType={operation}, NumelIn={elements}, NumelOut=64, "
        "Timeout(ms)=600000) ran for 600020 milliseconds before timing out."
    )


def step(clock):
    return f"2026-03-02 {clock},120 INFO step 7 loss 2.31"
