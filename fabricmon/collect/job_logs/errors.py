"""Collect the errors in a job's log, and place each on its host, rank, NIC and peer."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from fabricmon.collect.job_logs.inventory import Inventory, find_nic, plain_gid
from fabricmon.collect.job_logs.messages import KINDS, classify, status_meaning
from fabricmon.collect.job_logs.prefixes import Line
from fabricmon.collect.job_logs.result import Host, LogError, LogTime, Nic, Peer
from fabricmon.util.name_keys import short_name
from fabricmon.util.text import printable

MAX_PER_KIND = 2_000
MAX_TEXT = 400
_DEFAULT_IB_TIMEOUT, _DEFAULT_IB_RETRIES = 20, 7

_PEER = re.compile(r"(?:peer|to|from) ([\w.:-]{1,100})(?:%[\w.-]+)?(?:<\d+>| with )")
_NIC = re.compile(r"\bhca ([\w.-]{1,64})|(?:NET/IB\w* ?:|on dev) ([\w.-]{1,64}):(\d{1,3})\b")
_LOCAL_GID = re.compile(r"local(?:Gid| GID) ([\da-f:.]{2,45})")
_REMOTE_GID = re.compile(r"remote(?:Gids? ?| GID )([\da-f:.]{2,45})")
_NAMED_HOST = re.compile(
    r"srun: error: (?:Node failure on )?([\w.-]{1,100})(?:: task|$)|on node ([\w.-]{1,100}) exited"
    r"|^([\w.-]{1,100}): Test "
)
_RANK = re.compile(r"(?:\[|default_pg\) )Rank (\d{1,6})\]|process rank (\d{1,6})")
_WORK = re.compile(r"SeqNum=(\d{1,18}), OpType=(\w{1,40})(?:, NumelIn=(\d{1,18}))?")
_WAITED = re.compile(r"ran for (\d{1,12}) milliseconds")


@dataclass(frozen=True, slots=True)
class Collective:
    """The call in which a rank timed out."""

    number: int
    operation: str
    elements: str | None
    group_rank: int | None


@dataclass
class Entry:
    """An error, with what is needed to place it once the whole log is read."""

    error: LogError
    writer: Line
    # The times of the nearest other lines that have one.
    time_before: LogTime | None = None
    time_after: LogTime | None = None


class ErrorList:
    """The errors so far. Of each kind it keeps a bounded number, and always the earliest."""

    def __init__(self) -> None:
        self.timeouts: dict[int, Collective] = {}  # the first of each rank
        self.left_out = 0
        self.unknown_warning: str | None = None  # the first, with its place
        self._entries: dict[tuple[object, ...], Entry] = {}
        self._counts: Counter[str] = Counter()
        self._earliest: dict[str, tuple[float, tuple[object, ...]]] = {}

    def take(self, line: Line, file: str, number: int) -> Entry | None:
        """Add the error on a line. Return it, unless there is none or it is not kept apart."""
        kind, status = classify(line.message)
        if not kind:
            if line.level == "WARN" and not self.unknown_warning:
                self.unknown_warning = (
                    f"{file}, line {number}: {printable(line.message[:MAX_TEXT])}"
                )
            return None
        if kind == "logged_exception" and line.rank is not None:
            kind = "program_error"  # PyTorch labels the exceptions that end a rank
        error = _parse(kind, status, line, file, number)
        if kind == "watchdog_timeout":
            self._take_timeout(error, line.message)
        peer = error.peer and (error.peer.address, error.peer.gid)
        # What a job survived may happen again, and end it.
        when = (line.time.seconds // 60 if line.time else number) if KINDS[kind].survivable else 0
        key = (kind, file, line.task, error.host, line.pid, error.rank, error.nic, peer, when)
        if known := self._entries.get(key):
            known.error.count += 1
            return None
        if not self._make_room(kind, key, line.time):
            return None
        line.message = line.text = ""
        self._entries[key] = Entry(error, line)
        return self._entries[key]

    def _make_room(self, kind: str, key: tuple[object, ...], time: LogTime | None) -> bool:
        first = self._earliest.get(kind)
        earliest = time is not None and (first is None or time.seconds < first[0])
        if self._counts[kind] < MAX_PER_KIND:
            self._counts[kind] += 1
        else:
            self.left_out += 1
            if not earliest:
                return False
            if first:
                del self._entries[first[1]]
        if time and earliest:
            self._earliest[kind] = time.seconds, key
        return True

    def _take_timeout(self, error: LogError, message: str) -> None:
        if waited := _WAITED.search(message):
            error.delay = int(waited[1]) / 1000
        if error.rank is not None and (work := _WORK.search(message)):
            call = Collective(int(work[1]), work[2], work[3], _stated_rank(message))
            self.timeouts.setdefault(error.rank, call)

    def placed(self, inventory: Inventory, *, many_files: bool) -> list[Entry]:
        """Return the errors, with all that other lines tell of their writers and peers."""
        entries = list(self._entries.values())
        ranks, process_ranks = inventory.ranks(), inventory.process_ranks()
        addresses = _owners(inventory.hosts())
        for entry in entries:
            error, writer = entry.error, entry.writer
            if error.rank is None and writer.host and writer.pid is not None:
                error.rank = process_ranks.get((short_name(writer.host), writer.pid))
            name = error.host or (None if error.rank is None else ranks.get(error.rank))
            # The lines of one file for the whole job may come from any host.
            if not name and (writer.task or many_files):
                name = inventory.host_of_task(error.file, writer.task)
            if not name and writer.launcher_host:
                name = addresses.get(writer.launcher_host) or writer.launcher_host
            if name:
                name = inventory.true_name(name) if writer.joined else name
                _place_on(error, inventory.add_host(name))
            if error.kind == "retries_exceeded":
                error.delay = _retry_seconds(inventory.settings)
        _resolve_peers([entry.error for entry in entries], inventory.hosts())
        return entries


def _parse(kind: str, status: int | None, line: Line, file: str, number: int) -> LogError:
    text, facts = line.message, KINDS[kind]
    meaning = facts.meaning if status is None else status_meaning(status)
    shown = printable(text[:MAX_TEXT])
    error = LogError(kind, facts.blame, meaning, facts.next_step, shown, file, number)
    error.status, error.time, error.time_exact = status, line.time, line.time is not None
    error.rank = _stated_rank(text) if line.rank is None else line.rank
    named = _NAMED_HOST.search(text)
    error.host = line.host or (named[1] or named[2] or named[3] if named else None)
    if nic := _NIC.search(text):
        error.nic = nic[1] or f"{nic[2]}/{nic[3]}"
    local, remote, peer = _LOCAL_GID.search(text), _REMOTE_GID.search(text), _PEER.search(text)
    error.gid = plain_gid(local[1]) if local else None
    if peer or remote:
        error.peer = Peer(peer[1] if peer else None, plain_gid(remote[1]) if remote else None)
    return error


def _stated_rank(text: str) -> int | None:
    match = _RANK.search(text)
    return int(match[1] or match[2]) if match else None


def _retry_seconds(settings: dict[str, int]) -> float:
    exponent = min(31, settings.get("NCCL_IB_TIMEOUT", _DEFAULT_IB_TIMEOUT))
    return 4.096e-6 * (1 << exponent) * settings.get("NCCL_IB_RETRY_CNT", _DEFAULT_IB_RETRIES)


def _place_on(error: LogError, host: Host) -> None:
    error.host = host.name
    if error.nic:
        nic = find_nic(host, error.nic)
        error.nic, nic.gid = nic.name, error.gid or nic.gid


def _owners(hosts: dict[str, Host]) -> dict[str, str | None]:
    """Return the host of each address. One that several have, as Docker's does, has none."""
    owners: dict[str, str | None] = {}
    for host in hosts.values():
        for address in host.addresses:
            owners[address] = None if address in owners else host.name
    return owners


def _resolve_peers(errors: list[LogError], hosts: dict[str, Host]) -> None:
    addresses = _owners(hosts)
    gids: dict[str | None, set[str]] = defaultdict(set)
    for host in hosts.values():
        for nic in host.nics:
            gids[nic.gid].add(host.name)
    for error in errors:
        if error.host:
            gids[error.gid].add(error.host)
    gids[None] = gids["::"] = set()
    for error in errors:
        over_rdma = error.status is not None or error.kind == "connect_failed"
        if (
            over_rdma
            and not error.nic
            and (own := _nic_with(hosts.get(error.host or ""), error.gid))
        ):
            error.nic = own.name
        if peer := error.peer:
            by_gid = min(gids[peer.gid]) if len(gids[peer.gid]) == 1 else None
            peer.host = by_gid or _host_at(peer.address or "", addresses)
            if over_rdma and (far := _nic_with(hosts.get(peer.host or ""), peer.gid)):
                peer.nic, peer.lid = far.name, far.lid


def _host_at(address: str, owners: dict[str, str | None]) -> str | None:
    """Return the host with an address. Some messages give its name instead."""
    is_name = address[:1].isalpha() and ":" not in address and address != "localhost"
    return short_name(address) if is_name else owners.get(address)


def _nic_with(host: Host | None, gid: str | None) -> Nic | None:
    """Return the host's NIC with a GID, or else the only NIC that NCCL listed for it."""
    nics = host.nics if host else []
    same = [nic for nic in nics if gid and nic.gid == gid]
    if not same and len(nics) == 1 and nics[0].link_layer and not (gid and nics[0].gid):
        return nics[0]
    return same[0] if len(same) == 1 else None
