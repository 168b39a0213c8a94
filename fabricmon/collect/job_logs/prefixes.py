"""Read who wrote a line of a job's log, and when, from what launchers and loggers put before it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from fabricmon.collect.job_logs.result import LogTime

_COLOUR = re.compile(r"\x1b\[[\d;]{0,40}[A-Za-z]")
ISO_TIME = r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z| UTC| ?[+-]\d\d:?\d\d\b)?"
_PREFIX = re.compile(
    r"\s*(?:"
    rf"\[?(?:[A-Z]{{4,8}}[ :]|NeMo [A-Z] )?(?P<time>{ISO_TIME})\]?:?(?: std(?:out|err) [FP])?"
    r"|\[?[IWEF](?P<glog>\d{3,4} \d\d:\d\d:\d\d)\S*(?: +\d+)?(?: \S+:\d+\])?"  # PyTorch
    r"|(?:> ?){1,9}"  # a mail's quote marks
    r"|\[rank(?P<rank>\d{1,6})\]:"  # PyTorch
    r"|\[pod/(?P<pod>[\w.-]{1,253})/[\w.-]{1,63}\]"  # kubectl --prefix
    r"|(?P<task>\d{1,6}):(?: |$)"  # srun --label
    r"|\[(?:[^\]\s]{1,80},)(?P<mpi>\d{1,6})\](?:\[[^\]]{1,80}\])?<std\w+>:"  # mpirun --tag-output
    r"|\[[\w:.]{1,40}\]:?"  # torchrun --tee, mpiexec -l, or a time with no date
    r"|\(\w{1,80} pid=\d+(?:, ip=(?P<ip>[\d.]{7,15}))?\)"  # Ray
    r"|(?P<host>(?=[\w.-]{0,80}\d)[A-Za-z0-9][\w.-]{0,80}):(?: |$)"  # pdsh, clush, DeepSpeed
    r")"
)
_NCCL = re.compile(
    r"(?<![\w.-])(?P<host>[\w.-]{1,100}):(?P<pid>\d{1,8}):\d{1,8} \[-?\d{1,3}\] "
    r"(?:\S+:\d+ (?:\(\S+\) )?)?NCCL (?P<level>WARN|INFO) "
)
_MAX_PREFIXES = 8


@dataclass(slots=True)
class Line:
    """A line, split into its message and what is known of its writer."""

    text: str = ""  # all after the prefixes
    message: str = ""  # the same without NCCL's own header
    time: LogTime | None = None
    rank: int | None = None
    task: str | None = None  # the launcher's name for the writer, which stays on one host
    launcher_host: str | None = None  # a host, pod or address that the launcher names
    host: str | None = None  # as NCCL names it
    pid: int | None = None
    level: str | None = None  # NCCL's
    joined: bool = False  # unknown text came first, and may have run into the host's name


def parse_line(text: str, latest: float) -> Line:
    """Split a line. A time without a year gets the last year that puts it before `latest`."""
    text = _COLOUR.sub("", text)
    line, at = Line(), 0
    for _ in range(_MAX_PREFIXES):
        if not (prefix := _PREFIX.match(text, at)):
            break
        at, name = prefix.end(), prefix.lastgroup
        if name == "time":
            line.time = line.time or iso_time(prefix[name])
        elif name == "glog":
            line.time = line.time or _glog_time(prefix[name], latest)
        elif name == "rank":
            line.rank = int(prefix[name])
        elif name and not line.task:
            line.task = prefix[name]
            line.launcher_host = prefix[name] if name in ("pod", "ip", "host") else None
    line.message = line.text = text[at:].strip()
    if " NCCL " in line.message and (header := _NCCL.search(line.message)):
        line.host, line.pid, line.level = header["host"], int(header["pid"]), header["level"]
        line.joined, line.message = header.start() > 0, line.message[header.end() :]
        if line.joined:  # NCCL cuts its host's name at the first dot
            line.host = header["host"].rpartition(".")[2]
    return line


def iso_time(text: str) -> LogTime | None:
    """Read a time that matches `ISO_TIME`, or return None if there is no such time."""
    try:
        parsed = datetime.fromisoformat(text[:19] + text[19:].replace("UTC", "Z").replace(" ", ""))
    except ValueError:
        return None
    return LogTime(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp(), bool(parsed.tzinfo))


def _glog_time(text: str, latest: float) -> LogTime | None:
    """Read `302 02:10:00` as 2 March. PyTorch's fraction is left out: it is of another clock."""
    day, clock = text.split()
    last_year = datetime.fromtimestamp(latest, UTC).year
    for year in (last_year, last_year - 1):
        time = iso_time(f"{year}-{day[:-2]:0>2}-{day[-2:]} {clock}")
        if time and time.seconds <= latest:
            return time
    return None
