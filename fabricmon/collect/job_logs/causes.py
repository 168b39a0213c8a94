"""Find the causes of a slow or failed job that are not the fabric."""

from collections import defaultdict

from fabricmon.collect.job_logs.errors import Collective
from fabricmon.collect.job_logs.inventory import Inventory, Sign
from fabricmon.collect.job_logs.messages import KINDS
from fabricmon.collect.job_logs.result import Cause, JobLog, LogError

START_SECONDS = 90  # traffic that stopped this soon after the log's start may never have flowed
_POINT_TO_POINT = ("SEND", "RECV", "COALESCED")
_SAME_SIZE_EVERYWHERE = ("ALLREDUCE", "BROADCAST", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")
_BAD_GID_REASONS = ("Invalid argument", "No such device", "No data available", "is unreachable")
GID_STEP = (
    "Run `show_gids` on both hosts, and use the index of the RoCE v2 GID with the NIC's own IP "
    "address."
)


def find_causes(log: JobLog, inventory: Inventory, timeouts: dict[int, Collective]) -> list[Cause]:
    """Return the causes that the log states or suggests, with those of a failure first."""
    found = []
    if first := log.first_error:
        found += [_host_error(first), _wrong_gid(first, log, inventory)]
    waiting = next((error for error in log.errors if error.kind == "watchdog_timeout"), None)
    if waiting and (not first or KINDS[first.kind].vague):
        found.append(_mismatch(timeouts, waiting) or _absent_ranks(timeouts, waiting, log))
    if not log.nvlink_only:
        found.append(_tcp(inventory) or _no_gpudirect(inventory))
    return sorted(filter(None, found), key=lambda each: (each.effect != "failed", not each.certain))


def _of_error(kind: str, summary: str, step: str, error: LogError, *, certain: bool) -> Cause:
    hosts = [error.host] if error.host else []
    return Cause(kind, summary, step, "failed", certain, error.file, error.line, hosts)


def _host_error(error: LogError) -> Cause | None:
    if error.blame != "host":
        return None
    # A host that the scheduler lost may have lost its network.
    certain = not KINDS[error.kind].vague and error.kind != "node_failed"
    cause = _of_error(error.kind, error.meaning, error.next_step, error, certain=certain)
    if error.kind in ("remote_access", "receiver_not_ready"):
        cause.hosts = [error.peer.host] if error.peer and error.peer.host else []
    return cause


def _wrong_gid(error: LogError, log: JobLog, inventory: Inventory) -> Cause | None:
    if error.kind not in ("retries_exceeded", "connect_failed"):
        return None
    gids = [gid for gid in (error.gid, error.peer and error.peer.gid) if gid]
    nics = log.hosts[error.host].nics if error.host else []
    if nics and all(nic.link_layer == "infiniband" for nic in nics):
        return None
    roce = bool(gids) or any(nic.link_layer == "ethernet" for nic in nics)
    age = _age(error, log)
    early = age is not None and age <= START_SECONDS
    certain = True
    if "::" in gids:
        summary = "A GID is all zeros, so the GID index names no address."
    elif len({gid.startswith("::ffff:") for gid in gids}) > 1:
        summary = "One end used an IPv4 GID and the other an IPv6 GID, so they cannot connect."
    else:
        certain = False
        if any(gid.startswith("fe80:") for gid in gids) and (early or age is None):
            summary = "The job used link-local GIDs, which no router forwards."
        elif error.kind == "connect_failed" and any(why in error.text for why in _BAD_GID_REASONS):
            summary = "The kernel refused the connection's address, often for a wrong GID index."
        elif roce and early and inventory.signs:  # the log has the job's start, and is not its tail
            summary = "The job had no path right after its start, often for a wrong GID index."
        else:
            return None
    step = f"{GID_STEP} Set it in NCCL_IB_GID_INDEX, or unset that with NCCL 2.21 or later."
    return _of_error("wrong_gid", summary, step, error, certain=certain)


def _age(error: LogError, log: JobLog) -> float | None:
    """Return how long the job had run when its traffic stopped, if the log tells."""
    start, time = log.first_time, error.time
    if not (start and time and error.time_exact and start.zone_known == time.zone_known):
        return None
    # Where only warnings have a time, the log seems to start with the error.
    age = time.seconds - start.seconds - error.delay
    return age if age > 0 else None


def _mismatch(timeouts: dict[int, Collective], waiting: LogError) -> Cause | None:
    """Find ranks that waited in different calls at the same step of one process group."""
    steps: dict[int, dict[str, int]] = defaultdict(dict)
    for rank, call in timeouts.items():
        # The message does not name its group. In other groups than the first, ranks are renumbered.
        if call.group_rank == rank and not call.operation.startswith(_POINT_TO_POINT):
            sized = call.elements and call.operation in _SAME_SIZE_EVERYWHERE
            name = f"{call.operation} of {call.elements} elements" if sized else call.operation
            steps[call.number].setdefault(name, rank)
    for number, calls in steps.items():
        if len(calls) > 1:
            ranks = " and ".join(
                f"rank {rank} called {name}" for name, rank in [*calls.items()][:2]
            )
            kind, summary = "mismatched_collectives", f"In collective {number}, {ranks}."
            step = KINDS[kind].next_step
            return Cause(kind, summary, step, "failed", True, waiting.file, waiting.line)
    return None


def _absent_ranks(timeouts: dict[int, Collective], waiting: LogError, log: JobLog) -> Cause | None:
    """Find the one rank or host that all the others waited for."""
    absent = [rank for rank in range(log.world_size or 0) if rank not in timeouts]
    hosts = {log.ranks.get(rank) for rank in absent}
    if not absent or len(absent) > len(timeouts):
        return None
    if len(absent) > 1 and (len(hosts) > 1 or None in hosts):
        return None
    who = f"rank {absent[0]}" if len(absent) == 1 else f"those on {log.ranks[absent[0]]}"
    return Cause(
        "absent_rank",
        f"Every rank timed out but {who}, which may never have called the collective.",
        "Look there for a stuck data loader, checkpoint or GPU.",
        "failed",
        False,
        waiting.file,
        waiting.line,
        [host for host in hosts if host],
    )


def _of_sign(kind: str, summary: str, step: str, sign: Sign, inventory: Inventory) -> Cause:
    hosts = sorted({inventory.true_name(host) for host in sign.hosts})
    return Cause(kind, summary, step, "slow", True, sign.file, sign.line, hosts)


def _tcp(inventory: Inventory) -> Cause | None:
    if not (sign := inventory.signs.get("tcp")):
        return None
    if inventory.settings.get("NCCL_IB_DISABLE"):
        why, step = ", because NCCL_IB_DISABLE is set", "Unset NCCL_IB_DISABLE."
    elif "no_verbs" in inventory.signs:
        why, step = ", because libibverbs is missing", "Install rdma-core where the job runs."
    else:
        why = ", because it found no active RDMA port" if "no_device" in inventory.signs else ""
        step = (
            "Run `ibv_devinfo` where the job runs. Check that its ports are active, that "
            "/dev/infiniband is there, and that NCCL_IB_HCA and NCCL_NET allow them."
        )
    cause = _of_sign("tcp_fallback", f"NCCL ran over TCP, not RDMA{why}.", step, sign, inventory)
    # NCCL also skips ports that are down, so a host that differs from the rest may have lost links.
    cause.certain = "rdma" not in inventory.signs or "RDMA port" not in why
    return cause


def _no_gpudirect(inventory: Inventory) -> Cause | None:
    stated = inventory.signs.get("no_gpudirect")
    if not (sign := stated or inventory.signs.get("path_without_gpudirect")):
        return None
    summary = "GPUDirect RDMA was off" + ("" if stated else " on some paths")
    summary += ", so data was copied through the host's memory."
    step = (
        "Check that nvidia-peermem or DMA-BUF works, that each GPU has a NIC on its PCIe switch, "
        "and that NCCL_NET_GDR_LEVEL allows it."
    )
    cause = _of_sign("no_gpudirect", summary, step, sign, inventory)
    cause.certain = stated is not None
    return cause
