"""Jobs from `squeue` and `sacct`, and drained nodes from `sinfo`.

Their text is the same in every release; their JSON is not.
"""

import asyncio
import math
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from fabricmon.features.jobs.job_maps import SchedulerError, make_job
from fabricmon.features.jobs.settings import SlurmSettings
from fabricmon.storage.jobs import JobRun
from fabricmon.util.hostlist import expand
from fabricmon.util.times import rfc3339
from fabricmon.util.tools import ToolError, run_tool

FIELDS = (
    *("JobID", "Account", "UserName", "Partition", "StartTime", "EndTime", "State", "NodeList"),
    *("NumTasks", "tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "Name"),
)
# What `sacct` calls those of them that it has.
SACCT_FIELDS = {
    **{"JobID": "JobIDRaw", "Account": "Account", "UserName": "User", "Partition": "Partition"},
    **{"StartTime": "Start", "EndTime": "End", "State": "State", "NodeList": "NodeList"},
    **{"tres-alloc": "AllocTRES", "Name": "JobName"},
}
# Slurm lists a job for `MinJobAge` after its end. While it is COMPLETING, some nodes are missing.
_STATES = "RUNNING,COMPLETED,FAILED,CANCELLED,TIMEOUT,NODE_FAIL,PREEMPTED,OUT_OF_MEMORY,DEADLINE"
_JOB_ID = re.compile(r"[0-9]{1,10}(?:[_+][0-9]{1,10})?")  # also of an array's task, or a part
# As `gres/gpu=16`, `gres:gpu:h100:8`, or with no count `gres/gpu`.
_GPUS = re.compile(r"(?:gres[/:])?gpu(:[^:=]+?)??(?:[:=]([0-9]{1,9})(K?))?")
# A state ends in `~` or `%` if power saving has turned the node off, and `$` under maintenance.
_OUT_OF_SERVICE = re.compile(r"^(drain|down|maint)|[~%$]$")
# The reasons that Slurm or Node Health Check give when they find a fault. Nobody chose those.
_AUTOMATIC = re.compile(
    r"^(NHC:|Low |gres/|Not responding|Node unexpectedly rebooted|Kill task failed|Duplicate jobid"
    r"|(Pro|Epi)log (error|not responding)|batch job complete failure|SlurmdSpoolDir is full)"
    r"|ResumeTimeout reached|reboot timed out",
    re.IGNORECASE,
)


async def list_jobs(settings: SlurmSettings, *only: str) -> list[JobRun]:
    """Return the jobs that run, and those that have just ended."""
    separator = _separator()
    columns = ",".join(f"{field}:0{separator}" for field in FIELDS)
    flags = "--all", f"--states={_STATES}", f"--Format={columns}", *only
    text = await _run(settings, "squeue", *flags)
    return await asyncio.to_thread(parse_jobs, text, separator, settings.tenant)


async def find_job(settings: SlurmSettings, id: str) -> list[JobRun]:
    """Return the runs of one job, oldest first. `sacct` has those that `squeue` has forgotten."""
    if not _JOB_ID.fullmatch(id):
        return []
    with suppress(SchedulerError):  # as for an id that it no longer knows
        if runs := await list_jobs(settings, f"--jobs={id}"):
            return runs
    return await _accounted(settings, f"--jobs={id}")


async def list_accounted(settings: SlurmSettings, start: float, end: float) -> list[JobRun]:
    """Return the runs that `sacct` has for a window."""
    first, last = (rfc3339(time)[:19] for time in (start, end + 1))
    return await _accounted(settings, f"--starttime={first}", f"--endtime={last}")


async def _accounted(settings: SlurmSettings, *only: str) -> list[JobRun]:
    separator = _separator()
    flags = "--allusers", "--allocations", "--duplicates", *only
    form = "--parsable", f"--delimiter={separator}", f"--format={','.join(SACCT_FIELDS.values())}"
    text = await _run(settings, "sacct", *flags, *form)
    runs = await asyncio.to_thread(
        parse_jobs, text, separator, settings.tenant, tuple(SACCT_FIELDS)
    )
    return sorted(runs, key=lambda run: run.window)


async def list_drained(settings: SlurmSettings) -> list[str]:
    """Return the nodes that an administrator, or power saving, has taken out of service."""
    separator = _separator()
    columns = ",".join(f"{field}:0{separator}" for field in ("NodeList", "StateLong", "Reason"))
    text = await _run(settings, "sinfo", "--all", "--Node", f"--Format={columns}")
    return parse_drained(text, separator)


def parse_drained(text: str, separator: str) -> list[str]:
    *cells, rest = (cell.strip() for cell in text.split(separator))
    if rest or len(cells) % 3:
        raise SchedulerError("sinfo did not print the fields that it was asked for")
    rows = zip(cells[::3], cells[1::3], cells[2::3], strict=True)
    out = ((node, reason) for node, state, reason in rows if _OUT_OF_SERVICE.search(state))
    return sorted({node for node, reason in out if not _AUTOMATIC.search(reason)})


def _separator() -> str:
    """Return a separator that nobody can guess. A job's name may hold any other, or a newline."""
    return f"|{secrets.token_hex(8)}|"


def parse_jobs(
    text: str, separator: str, tenant_from: str, fields: tuple[str, ...] = FIELDS
) -> list[JobRun]:
    """Parse rows in which a separator follows each field. Jobs that never started are left out."""
    *cells, rest = (cell.strip() for cell in text.split(separator))
    if rest or len(cells) % len(fields):
        raise SchedulerError("Slurm did not print the fields that it was asked for")
    rows = (cells[at : at + len(fields)] for at in range(0, len(cells), len(fields)))
    named = (dict.fromkeys(FIELDS, "") | dict(zip(fields, row, strict=True)) for row in rows)
    started = (row for row in named if row["NodeList"] not in ("", "None assigned"))
    return [_job(row, tenant_from) for row in started]


def _job(row: dict[str, str], tenant_from: str) -> JobRun:
    try:
        hosts = expand(row["NodeList"])
    except ValueError as error:
        raise SchedulerError(f"job {row['JobID']}: {error}") from None
    # What was allocated includes GPUs only where AccountingStorageTRES names them.
    gpus = (
        _count_gpus(row["tres-alloc"])
        or _count_gpus(row["tres-per-job"])
        or _count_gpus(row["tres-per-node"]) * len(hosts)
        or _count_gpus(row["tres-per-task"]) * (_number(row["NumTasks"]) or 1)
    )
    tenant = row[{"account": "Account", "user": "UserName", "partition": "Partition"}[tenant_from]]
    tenant = row["UserName"] if tenant in ("", "(null)") else tenant
    job = make_job(row["JobID"], row["Name"], tenant, gpus)
    run = JobRun(job=job, hosts=hosts, started_at=_number(row["StartTime"]))
    state = row["State"].partition(" ")[0].lower()  # as `CANCELLED by 1000`
    if state not in ("running", "suspended"):  # until then, its end is only its time limit
        run.ended_at, run.outcome = _number(row["EndTime"]) or run.window[0], state
    return run


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,11}", text) else None


def _count_gpus(tres: str) -> int:
    """Count the GPUs in a TRES list. `gres/gpu=16` is the total, and `gres/gpu:h100=16` a part."""
    matches = filter(None, map(_GPUS.fullmatch, tres.split(",")))
    counts = {match[1]: int(match[2] or 1) * (1024 if match[3] else 1) for match in matches}
    return counts.get(None, sum(counts.values()))


async def _run(settings: SlurmSettings, tool: str, *arguments: str) -> str:
    program = settings.squeue if tool == "squeue" else str(Path(settings.squeue).parent / tool)
    # The user's own defaults would hide jobs and nodes.
    env = {k: v for k, v in os.environ.items() if not k.startswith(f"{tool.upper()}_")}
    env |= {"SLURM_TIME_FORMAT": "%s", "TZ": "UTC"}  # it reads the times in flags as local
    if settings.conf:
        env["SLURM_CONF"] = str(settings.conf)
    try:  # whoever asks for the jobs sets the deadline
        output = await run_tool([program, "--noheader", *arguments], math.inf, env)
    except ToolError as error:
        raise SchedulerError(str(error)) from None
    if output.status:
        complaint = output.stderr.strip().rpartition("\n")[2][:200]
        raise SchedulerError(f"{tool} failed: {complaint or f'status {output.status}'}")
    return output.stdout
