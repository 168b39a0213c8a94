"""Collect what a job's log says about its hosts, ranks, NICs and NCCL's setup."""

import re
import socket
import struct
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from fabricmon.collect.job_logs.prefixes import Line
from fabricmon.collect.job_logs.result import Host, Nic
from fabricmon.model.errors import InputError
from fabricmon.util import hostlist
from fabricmon.util.name_keys import short_name

MAX_HOSTS = 50_000
MAX_PROCESSES = 500_000
MAX_PER_HOST = 64  # NICs, and addresses

_NIC = re.compile(r"\[(\d{1,3})\]([\w.-]{1,64}):(\d{1,3})/(IB|RoCE)")
_ADDRESS = re.compile(r"(?:OOB |Using |\[\d+\])[\w.-]+:([\da-f.:]{3,45})(?:%[\w.-]+)?<\d+>")
_COMMUNICATOR = re.compile(r"comm \w+ rank (\d{1,6}) n[rR]anks (\d{1,6})(?: nNodes (\d{1,6}))?")
_QUEUE_PAIR = re.compile(
    r"Dev (\d{1,3}) Port \d+ .*?(?:\bLID (\d{1,5})|GID \d+ \(([\dA-F]{1,16})/([\dA-F]{1,16})\))"
)
_SETTING = re.compile(r"(NCCL_IB_(?:DISABLE|TIMEOUT|RETRY_CNT)) set by \w+ to (\d{1,2})\b")
_TEST_RANK = re.compile(r"#\s*Rank\s+(\d{1,6})\s.*?Pid\s+(\d{1,8}) on\s+([\w.-]{1,100})\s+device")
_JOB = re.compile(
    r"SLURM_JOB_?ID ?[=:] ?[\"']?(\d{1,12})|\*\*\* (?:JOB|STEP) (\d{1,12})|StepId=(\d{1,12})"
)
_NODES = re.compile(r"SLURM_(?:JOB_)?NODELIST ?[=:] ?[\"']?([\w.,\[\]-]+)")
_SIGNS = {
    "tcp": re.compile(r"Using network Socket|via NET/Socket/"),
    "rdma": re.compile(r"Using network (?!Socket)"),
    "no_verbs": re.compile(r"Failed to open libibverbs"),
    "no_device": re.compile(r"NET/IB\w* ?: No device found"),
    "no_gpudirect": re.compile(r"NET/IB\w* ?: GPU Direct RDMA Disabled for HCA"),
    "path_without_gpudirect": re.compile(r"via NET/IB"),
}


@dataclass
class Sign:
    """Where a message about NCCL's setup first stands, and the hosts that wrote it."""

    file: str
    line: int
    hosts: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Process:
    nics: dict[int, Nic] | None = None  # by NCCL's number, which differs between processes
    rank: int | None = None
    size: int = 0  # of the largest communicator, in which it has `rank`
    stated: bool = False  # the rank is the launcher's or the test's own


class Inventory:
    """The hosts, ranks and NICs that the lines so far have named."""

    def __init__(self) -> None:
        self.job_ids: list[str] = []
        self.settings: dict[str, int] = {}
        self.signs: dict[str, Sign] = {}
        self.nvlink_domains: int | None = None  # NCCL's `nNodes`, in the largest communicator
        self.largest = 0  # communicator
        self.highest_rank = -1
        self._hosts: dict[str, Host] = {}
        self._sure: set[str] = set()  # names that no other text can have run into
        self._processes: dict[tuple[str, int], _Process] = defaultdict(_Process)
        self._tasks: dict[tuple[str, str | None], str | None] = {}  # the host, if there is one only

    def take(self, line: Line, file: str, number: int) -> None:
        if line.rank is not None:
            self.highest_rank = max(self.highest_rank, line.rank)
        if line.host and line.pid is not None:
            host = self.add_host(line.host, sure=not line.joined)
            process = self._processes[host.name, line.pid]
            if line.rank is not None:
                process.rank, process.stated = line.rank, True
            if not line.joined and (line.task or line.level == "INFO"):
                known = self._tasks.setdefault((file, line.task), host.name)
                self._tasks[file, line.task] = known if known == host.name else None
            if line.level == "INFO":
                self._take_info(line.message, host, process, file, number)
        else:
            self._take_launcher(line.message)
        if max(len(self._processes), len(self._tasks)) > MAX_PROCESSES:
            raise InputError(f"{file}: past the limit of {MAX_PROCESSES:,} processes")

    def add_host(self, name: str, *, sure: bool = True) -> Host:
        name = short_name(name)
        if name not in self._hosts:
            if len(self._hosts) >= MAX_HOSTS:
                raise InputError(f"the logs are past the limit of {MAX_HOSTS:,} hosts")
            self._hosts[name] = Host(name)
        if sure:
            self._sure.add(name)
        return self._hosts[name]

    def _take_info(self, text: str, host: Host, process: _Process, file: str, number: int) -> None:
        if match := _COMMUNICATOR.search(text):
            size = int(match[2])
            if size > process.size and not process.stated:
                process.rank, process.size = int(match[1]), size
            if size > self.largest:
                self.largest, self.nvlink_domains = size, None
            if size == self.largest and match[3]:
                self.nvlink_domains = int(match[3])
        elif addresses := _ADDRESS.findall(text):
            new = [each for each in dict.fromkeys(addresses) if each not in host.addresses]
            host.addresses = (host.addresses + new)[:MAX_PER_HOST]
            for index, device, port, layer in _NIC.findall(text):
                nic = find_nic(host, f"{device}/{port}")
                nic.link_layer = "infiniband" if layer == "IB" else "ethernet"
                process.nics = process.nics or {}
                process.nics[int(index)] = nic
        elif match := _QUEUE_PAIR.search(text):
            if used := (process.nics or {}).get(int(match[1])):
                used.lid = int(match[2]) if match[2] else None
                used.gid = _gid_of_halves(match[3], match[4]) if match[3] else None
        elif match := _SETTING.match(text):
            self.settings[match[1]] = int(match[2])
        elif name := next((name for name, sign in _SIGNS.items() if sign.search(text)), None):
            self.signs.setdefault(name, Sign(file, number)).hosts.add(host.name)

    def _take_launcher(self, text: str) -> None:
        if match := _TEST_RANK.search(text):
            process = self._processes[self.add_host(match[3]).name, int(match[2])]
            process.rank, process.stated = int(match[1]), True
        if match := _JOB.search(text):
            job = match[1] or match[2] or match[3]
            if job not in self.job_ids and len(self.job_ids) < MAX_PER_HOST:
                self.job_ids.append(job)
        if match := _NODES.search(text):
            with suppress(ValueError):  # a script's own text, or a line that was cut
                for name in hostlist.expand(match[1], MAX_HOSTS):
                    self.add_host(name)

    def true_name(self, name: str) -> str:
        """Return a host's name without the end of another line that ran into it."""
        name = short_name(name)
        endings = (name[start:] for start in range(len(name)))
        return next((ending for ending in endings if ending in self._sure), name)

    def hosts(self) -> dict[str, Host]:
        return {
            name: self._hosts[name] for name in sorted(self._hosts) if self.true_name(name) == name
        }

    def host_of_task(self, file: str, task: str | None) -> str | None:
        """Return the one host whose NCCL wrote to a file, or under a launcher's label in it."""
        return self._tasks.get((file, task))

    def process_ranks(self) -> dict[tuple[str, int], int]:
        """Return each process's rank in the whole job. Its rank in a smaller group is no guide."""
        whole = self.largest > self.highest_rank
        return {
            key: process.rank
            for key, process in self._processes.items()
            if process.rank is not None
            and (process.stated or (whole and process.size == self.largest))
        }

    def ranks(self) -> dict[int, str]:
        """Return the host of each rank. A rank that the log puts on two hosts is left out."""
        hosts: dict[int, set[str]] = defaultdict(set)
        for (host, _), rank in self.process_ranks().items():
            hosts[rank].add(self.true_name(host))
        return {rank: min(hosts[rank]) for rank in sorted(hosts) if len(hosts[rank]) == 1}


def find_nic(host: Host, name: str) -> Nic:
    """Return a host's NIC, and add it if it is new. `mlx5_0` finds the only port of `mlx5_0`."""
    same = [nic for nic in host.nics if name in (nic.name, nic.name.partition("/")[0])]
    if len(same) == 1:
        return same[0]
    nic = Nic(name)
    if not same and len(host.nics) < MAX_PER_HOST:
        host.nics.append(nic)
    return nic


def plain_gid(text: str) -> str | None:
    """Write a GID the way NCCL's warnings do, or return None if the text is no GID."""
    try:
        return socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, text))
    except OSError:
        return None


def _gid_of_halves(prefix: str, interface: str) -> str:
    """Read a GID that NCCL printed as two little-endian numbers."""
    return socket.inet_ntop(
        socket.AF_INET6, struct.pack("<QQ", int(prefix, 16), int(interface, 16))
    )
