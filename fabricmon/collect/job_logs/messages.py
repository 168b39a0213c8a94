"""The errors in a job's log: how each is recognised, what it means, and what to do next."""

import re
from dataclasses import dataclass

from fabricmon.collect.job_logs.result import Blame


@dataclass(frozen=True)
class Kind:
    """A kind of error. Its `meaning` and `next_step` are full sentences."""

    blame: Blame
    meaning: str
    next_step: str
    survivable: bool = False  # a job may run on after it
    vague: bool = False  # it is the first error only if the log has no better one
    late: bool = False  # the launcher reports it after the errors that it caused


_LOOK_EARLIER = "Look for an earlier error on another rank."
_CHECK_GPUDIRECT = (
    "On that host, turn PCIe ACS off, check the IOMMU's mode, and check that nvidia-peermem or "
    "DMA-BUF works. A run with NCCL_NET_GDR_LEVEL=LOC tells whether GPUDirect is the cause."
)
KINDS = {
    "retries_exceeded": Kind(
        "fabric",
        "The NIC sent a packet many times and got no answer. The fault is at either end or "
        "between them, or the peer's process had ended.",
        "Check the links of both NICs, and the switches between them.",
    ),
    "response_error": Kind(
        "fabric",
        "The peer's NIC answered wrongly or too late.",
        "Check the links and the firmware of both NICs.",
    ),
    "port_down": Kind(
        "fabric",
        "The NIC's link went down.",
        "Check that port's cable, its optics and the switch port.",
        survivable=True,
    ),
    "address_changed": Kind(
        "fabric",
        "The port's GID, LID or partition key changed while the job ran.",
        "Find what changed it: a link flap, the host's network service or the subnet manager.",
        survivable=True,
        vague=True,
    ),
    "nic_failed": Kind(
        "fabric",
        "The NIC reported a fatal error.",
        "Read the kernel's log on that host, and check the NIC's firmware, heat and PCIe link.",
    ),
    "connect_failed": Kind(
        "fabric",
        "An RDMA connection to the peer could not be set up.",
        "Check that both ports are up, and that their addresses can reach each other.",
    ),
    "memory_access": Kind(
        "host",
        "The NIC was refused access to the job's memory. This points to PCIe ACS or GPUDirect, "
        "not to the fabric.",
        _CHECK_GPUDIRECT,
    ),
    "remote_access": Kind(
        "host",
        "The peer's NIC received the request but could not carry it out. This points to PCIe "
        "ACS or GPUDirect on the peer, or to memory that the peer had freed.",
        "Read the peer's log and its kernel's log, and check PCIe ACS and GPUDirect there.",
    ),
    "bad_request": Kind(
        "host",
        "A NIC refused a request as invalid. This points to software or settings.",
        "Check that all hosts have the same NCCL version, NCCL settings and MTU.",
    ),
    "receiver_not_ready": Kind(
        "host",
        "The peer answered, but its process did not take the data.",
        "Check whether the peer's process was stuck or had ended.",
    ),
    "memory_registration": Kind(
        "host",
        "The job could not register memory or create queues on the NIC.",
        "Set `ulimit -l unlimited` for the job, or give its container IPC_LOCK. Then check that "
        "nvidia-peermem or DMA-BUF works.",
    ),
    "out_of_memory": Kind(
        "host",
        "A GPU ran out of memory.",
        "Use a smaller batch or model, and check for other processes on that GPU.",
        survivable=True,
    ),
    "host_out_of_memory": Kind(
        "host",
        "The kernel killed a process because the job ran out of host memory.",
        "Ask for more memory, or use fewer data loader workers.",
        late=True,
    ),
    "shared_memory": Kind(
        "host",
        "NCCL could not get shared memory.",
        "Give the job's container a larger /dev/shm.",
    ),
    "gpu_error": Kind(
        "host",
        "A GPU, its driver or the code on it failed.",
        "Look for Xid or amdgpu errors in the kernel's log on that host.",
    ),
    "mismatched_collectives": Kind(
        "host",
        "The ranks did not call the same collective with the same size.",
        "Look for code that differs between ranks. TORCH_DISTRIBUTED_DEBUG=DETAIL names the call.",
    ),
    "bad_setup": Kind(
        "host",
        "NCCL refused the job's setup.",
        "Check NCCL's version and settings on each host, and that each rank has a GPU of its own.",
    ),
    "node_failed": Kind(
        "host",
        "The scheduler lost a host.",
        "Check whether that host crashed or restarted.",
        late=True,
    ),
    "program_error": Kind(
        "host",
        "The job's own code raised an exception.",
        "Read the traceback above that line.",
        survivable=True,
    ),
    "logged_exception": Kind(
        "host",
        "The job logged an exception, which it may have handled.",
        "Read the traceback above that line.",
        survivable=True,
        vague=True,
    ),
    "process_killed": Kind(
        "host",
        "A process crashed or was killed.",
        "Read the kernel's log on that host, which names a crash or a lack of memory.",
        vague=True,
    ),
    "socket_failed": Kind(
        "host",
        "A TCP connection between ranks failed. NCCL starts up over TCP, often on another network.",
        "Check that the peer was running, and check NCCL_SOCKET_IFNAME and the firewall.",
        vague=True,
    ),
    "flushed": Kind(
        "bystander", "A request was dropped because its connection had failed.", _LOOK_EARLIER
    ),
    "connection_failed": Kind(
        "bystander",
        "A connection failed, and the message does not say why.",
        "Run the job again with NCCL_DEBUG=INFO, and read the kernel's log on that host.",
    ),
    "io_failed": Kind(
        "bystander", "A connection or a file timed out or failed.", _LOOK_EARLIER, survivable=True
    ),
    "peer_exited": Kind("bystander", "Another rank closed its connection.", _LOOK_EARLIER),
    "watchdog_timeout": Kind(
        "bystander",
        "A collective did not finish in time. Every rank that waits logs this, whatever the cause.",
        _LOOK_EARLIER,
    ),
    "aborted": Kind("bystander", "The rank stopped after a failure in NCCL.", _LOOK_EARLIER),
    "cancelled": Kind(
        "bystander",
        "The scheduler ended the job.",
        "If the job had hung, look at the time when its output stopped.",
    ),
}

# By `enum ibv_wc_status`.
_STATUSES = {
    1: ("local length error", "bad_request"),
    2: ("local QP operation error", "bad_request"),
    4: ("local protection error", "memory_access"),
    5: ("flushed", "flushed"),
    6: ("memory window bind error", "bad_request"),
    7: ("bad response", "response_error"),
    8: ("local access error", "memory_access"),
    9: ("remote invalid request", "bad_request"),
    10: ("remote access error", "remote_access"),
    11: ("remote operation error", "remote_access"),
    12: ("retries exceeded", "retries_exceeded"),
    13: ("receiver not ready", "receiver_not_ready"),
    19: ("fatal error", "nic_failed"),
    20: ("response timeout", "response_error"),
}
_COMPLETION = re.compile(
    r"Got completion (?:from peer \S+ )?with (?:error |status=(?:\w+\()?)(\d{1,3})\b"
)
# The first that matches wins. A kind of None is a message that only looks like an error.
_PATTERNS = [
    (re.compile(pattern), kind)
    for pattern, kind in (
        (r"async (?:error )?event ?: port error", "port_down"),
        (r"async .{0,20}event ?: local catastrophic", "nic_failed"),
        (r"event ?: (?:GID table|LID|P_Key) change|GID table changed", "address_changed"),
        (r"async fatal event|event ?: .{0,40}(?:work queue|CQ error)", "connection_failed"),
        (r"retrying|Got (?:non-fatal )?async", None),
        (r"ibv_modify_qp failed", "connect_failed"),
        (r"ibv_(?:reg_\w+|create_[cq][qp]\w*) failed", "memory_registration"),
        (r"oom[-_]kill|task [\d,-]+: Out Of Memory", "host_out_of_memory"),
        (
            r"(?:CUDA|HIP|Cuda)\b.{0,40}out of memory|Failed to CUDA [cm]alloc"
            r"|^torch\.\S*OutOfMemoryError",
            "out_of_memory",
        ),
        (r"(?:creat|extend|attach).{0,30}(?:shared memory|/dev/shm)", "shared_memory"),
        (r"Cuda failure \d* ?'(?:operation not supported|peer access)", None),
        (r"(?:Cuda|CUDA|HIP) (?:failure|error:)|uncorrectable (?:ECC|NVLink)", "gpu_error"),
        (
            r"[Mm]essage truncated|collective mismatch|mismatch between collectives",
            "mismatched_collectives",
        ),
        (
            r"Duplicate GPU detected|no socket interface found|NCCL version mismatch"
            r"|incompatible devices|Error: network \S+ not found",
            "bad_setup",
        ),
        (r"DUE TO NODE FAILURE|error: Node failure on", "node_failed"),
        (r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED", "cancelled"),
        (r"caught collective operation timeout", "watchdog_timeout"),
        (
            r"remote process exit|Connection (?:closed|reset) by|Broken pipe|Socket recv failed",
            "peer_exited",
        ),
        (
            r"(?:[Cc]onnect|Call to (?:recv|send)\w*) (?:to |from )?\S* ?(?:failed|returned)",
            "socket_failed",
        ),
        (
            r"exitcode: -(?:7|9|11)\)|exited on signal (?:7|9|11)\b"
            r"|tasks? [\d,-]+: (?:Killed|Segmentation fault|Bus error)",
            "process_killed",
        ),
        (
            r"NCCL (?:communicator|watchdog|error|failure)|[Hh]eartbeat monitor timed out"
            r"|watchdog got stuck|dump signal|nccl[A-Z]\w+Error|Dist\w*Error|ChildFailedError"
            r"|exitcode: -|exited on signal|tasks? [\d,-]+: (?:Exited|Aborted|Terminated)",
            "aborted",
        ),
        # A failed network can raise these, so they do not show a fault in the job's code.
        (
            r"^(?=[\w.]*Error: ).*(?i:timed? ?out|gloo|nccl|connection|errno (?:5|116)\])",
            "io_failed",
        ),
        (r"^[\w.]*Error: ", "logged_exception"),
    )
]


def classify(message: str) -> tuple[str | None, int | None]:
    """Return the kind of error that a message reports, if any, and its completion status."""
    if completion := _COMPLETION.search(message):
        status = int(completion[1])
        return (status_kind(status), status) if status else (None, None)
    return next((kind for pattern, kind in _PATTERNS if pattern.search(message)), None), None


def status_kind(status: int) -> str:
    """Return the kind of error that a work completion's status stands for."""
    return _STATUSES[status][1] if status in _STATUSES else "connection_failed"


def status_meaning(status: int) -> str:
    """Say in words what the status of a work completion means."""
    name = f", {_STATUSES[status][0]}" if status in _STATUSES else ""
    return f"Status {status}{name}. {KINDS[status_kind(status)].meaning}"
