"""Time reading long job logs, beside `grep -c` on the same file.

python -m benchmarks.job_logs [MEGABYTES]
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from fabricmon.collect.job_logs import read_job_logs

HOSTS, GPUS = 128, 8


def header(rank: int) -> str:
    return f"{rank // GPUS:3}: gpu-{rank // GPUS:04}:{7000 + rank % GPUS}:9000 [{rank % GPUS}]"


def start() -> Iterator[str]:
    """What each rank writes under NCCL_DEBUG=INFO as it sets up."""
    nics = " ".join(f"[{n}]mlx5_{n}:1/IB" for n in range(GPUS))
    for rank in range(HOSTS * GPUS):
        info, address = f"{header(rank)} NCCL INFO", f"eth0:10.0.0.{rank // GPUS}<0>"
        yield f"{info} Bootstrap : Using {address}\n"
        yield f"{info} NET/IB : Using {nics} [RO]; OOB {address}\n"
        yield f"{info} Using network IB\n"
        for channel in range(32):
            yield f"{info} Channel {channel:02}/0 : 8[0] -> 0[0] [receive] via NET/IB/0/GDRDMA\n"
        yield f"{info} comm 0x55d0c0 rank {rank} nranks {HOSTS * GPUS} cudaDev 0 - Init COMPLETE\n"


def training(step: int) -> str:
    return (
        f"127:  [2026-03-02 02:{step // 60 % 60:02}:{step % 60:02}] iteration {step:8}/ 900000 | "
        f"consumed samples: {step * 1024:12} | elapsed time per iteration (ms): 2113.4 | learning "
        "rate: 2.9E-04 | global batch size: 1024 | lm loss: 2.31E+00 | grad norm: 0.41 |\n"
    )


def collectives(step: int) -> str:
    """What NCCL_DEBUG_SUBSYS=COLL writes for each call."""
    return (
        f"{header(step % (HOSTS * GPUS))} NCCL INFO AllReduce: opCount {step:x} sendbuff 0x7f1a000 "
        "recvbuff 0x7f1a000 count 4194304 datatype 9 op 0 root 0 comm 0x55d0c0 [nranks=1024]\n"
    )


def flushed(step: int) -> str:
    return (
        f"{header(step % (HOSTS * GPUS))} net_ib.cc:99 NCCL WARN NET/IB: Got completion from peer "
        "10.0.0.3<40001> with status=5 opcode=0 len=0 vendor err 249 (Recv) hca mlx5_1\n"
    )


def end() -> Iterator[str]:
    yield flushed(77).replace("status=5", "status=12")
    for rank in range(HOSTS * GPUS):
        yield (
            f"[rank{rank}]:[E302 03:10:00.1 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught"
            " collective operation timeout: WorkNCCL(SeqNum=81, OpType=ALLREDUCE) ran for 600020 "
            "milliseconds before timing out.\n"
        )


def main() -> None:
    megabytes = int(sys.argv[1]) if sys.argv[1:] else 1000
    for middle, size in ((training, megabytes), (collectives, megabytes), (flushed, 20)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "job.log"
            with path.open("w") as file:
                file.writelines(start())
                chunk = "".join(map(middle, range(3600)))
                for _ in range(size * 10**6 // len(chunk)):
                    file.write(chunk)
                file.writelines(end())
            began = time.process_time()
            log = read_job_logs([path])
            ours = time.process_time() - began
            if not log.first_error or (log.first_error.rank, len(log.hosts)) != (77, HOSTS):
                sys.exit(f"wrong result: {log.first_error}")
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(["grep", "-c", "NCCL WARN", path], check=True, capture_output=True)
            grep = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            read = path.stat().st_size / 1e6
            print(
                f"{middle.__name__:12} {read:6.0f} MB  {read / ours:5.0f} MB/s of CPU, "
                f"peak {peak:.0f} MiB; grep -c {read / grep:5.0f} MB/s"
            )


if __name__ == "__main__":
    main()
