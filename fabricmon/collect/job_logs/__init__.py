"""Read what a job's log says about the network: NCCL's, RCCL's, PyTorch's and launchers' lines.

`scan` finds the few lines that matter, `prefixes` says who wrote each and when, `inventory` and
`errors` collect what they say, and `diagnosis` picks the first real error and the causes.
"""

from fabricmon.collect.job_logs.reader import read_job_lines, read_job_logs
from fabricmon.collect.job_logs.result import Cause, Host, JobLog, LogError, LogTime, Nic, Peer

__all__ = [
    "Cause",
    "Host",
    "JobLog",
    "LogError",
    "LogTime",
    "Nic",
    "Peer",
    "read_job_lines",
    "read_job_logs",
]
