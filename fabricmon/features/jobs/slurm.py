"""Running jobs from `squeue`, and drained nodes from `sinfo`.

Their text is the same in every release; their JSON is not.
"""

import asyncio
import math
import os
import re
import secrets

from fabricmon.features.jobs.job_maps import RunningJob, SchedulerError, make_job
from fabricmon.features.jobs.settings import SlurmSettings
from fabricmon.util.hostlist import expand
from fabricmon.util.tools import ToolError, run_tool

FIELDS = (
    *("JobID", "Account", "UserName", "Partition", "StartTime", "NodeList", "NumTasks"),
    *("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "Name"),
)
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


async def list_jobs(settings: SlurmSettings) -> list[RunningJob]:
    # A job's name may hold any separator that its owner can guess, and line breaks too.
    separator = f"|{secrets.token_hex(8)}|"
    columns = ",".join(f"{field}:0{separator}" for field in FIELDS)
    text = await _run(settings, "squeue", "--states=RUNNING", f"--Format={columns}")
    return await asyncio.to_thread(parse_jobs, text, separator, settings.tenant)


async def list_drained(settings: SlurmSettings) -> list[str]:
    """Return the nodes that an administrator, or power saving, has taken out of service."""
    separator = f"|{secrets.token_hex(8)}|"
    columns = ",".join(f"{field}:0{separator}" for field in ("NodeList", "StateLong", "Reason"))
    text = await _run(settings, "sinfo", "--Node", f"--Format={columns}")
    return parse_drained(text, separator)


def parse_drained(text: str, separator: str) -> list[str]:
    *cells, rest = (cell.strip() for cell in text.split(separator))
    if rest or len(cells) % 3:
        raise SchedulerError("sinfo did not print the fields that it was asked for")
    rows = zip(cells[::3], cells[1::3], cells[2::3], strict=True)
    out = ((node, reason) for node, state, reason in rows if _OUT_OF_SERVICE.search(state))
    return sorted({node for node, reason in out if not _AUTOMATIC.search(reason)})


def parse_jobs(text: str, separator: str, tenant_from: str) -> list[RunningJob]:
    *cells, rest = (cell.strip() for cell in text.split(separator))
    if rest or len(cells) % len(FIELDS):
        raise SchedulerError("squeue did not print the fields that it was asked for")
    rows = (cells[at : at + len(FIELDS)] for at in range(0, len(cells), len(FIELDS)))
    return [_job(dict(zip(FIELDS, row, strict=True)), tenant_from) for row in rows]


def _job(row: dict[str, str], tenant_from: str) -> RunningJob:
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
    return RunningJob(job=job, hosts=hosts, started_at=_number(row["StartTime"]))


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,11}", text) else None


def _count_gpus(tres: str) -> int:
    """Count the GPUs in a TRES list. `gres/gpu=16` is the total, and `gres/gpu:h100=16` a part."""
    matches = filter(None, map(_GPUS.fullmatch, tres.split(",")))
    counts = {match[1]: int(match[2] or 1) * (1024 if match[3] else 1) for match in matches}
    return counts.get(None, sum(counts.values()))


async def _run(settings: SlurmSettings, tool: str, *arguments: str) -> str:
    program = settings.squeue if tool == "squeue" else settings.sinfo_program
    # The user's own defaults would hide jobs and nodes.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_"))}
    env["SLURM_TIME_FORMAT"] = "%s"
    if settings.conf:
        env["SLURM_CONF"] = str(settings.conf)
    try:  # whoever asks for the jobs sets the deadline
        output = await run_tool([program, "--noheader", "--all", *arguments], math.inf, env)
    except ToolError as error:
        raise SchedulerError(str(error)) from None
    if output.status:
        complaint = output.stderr.strip().rpartition("\n")[2][:200]
        raise SchedulerError(f"{tool} failed: {complaint or f'status {output.status}'}")
    return output.stdout
