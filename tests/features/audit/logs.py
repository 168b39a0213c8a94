"""Logs in the layouts of nccl-tests and perftest, with made-up figures."""

GIB = 2**30


def nccl(
    busbw,
    hosts=("gpu-001", "gpu-002"),
    local=4,
    test="all_reduce",
    wrong=0,
    end=True,
    group=lambda rank: 0,
):
    """`busbw` is by size, or one figure for 8 GiB. `group` gives each rank's group."""
    busbw = busbw if isinstance(busbw, dict) else {8 * GIB: busbw}
    lines = [f"# Collective test starting: {test}_perf", "# nThread 1 nGpus 1 minBytes 8"]
    for rank, host in enumerate(host for host in hosts for _ in range(local)):
        lines.append(
            f"#  Rank {rank:2} Group {group(rank):2} Pid {700 + rank % local} on {host} "
            f"device  {rank % local} [0000:18:00] A GPU"
        )
    lines.append(
        "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong"
    )
    for size, bus in busbw.items():
        half = f"9000.1  {bus / 1.75:.2f}  {bus:.2f}"
        lines.append(f"  {size}  {size // 4}  float  sum  -1  {half}  {wrong}  {half}  0")
    return "\n".join([*lines, *["# Out of bounds values : 0 OK"] * end]) + "\n"


def perftest(average, adapter="mlx5_0", unit="Gb", title="RDMA_Write BW Test", remote="0x02"):
    return f"""\
    {title}
 Dual-port       : OFF\t\tDevice         : {adapter}
 local address: LID 0x01 QPN 0x0100 PSN 0x1
 remote address: LID {remote} QPN 0x0101 PSN 0x2
 #bytes     #iterations    BW peak[{unit}/sec]    BW average[{unit}/sec]   MsgRate[Mpps]
 1048576    5000           0.00               {average}  \t\t   0.046
"""
