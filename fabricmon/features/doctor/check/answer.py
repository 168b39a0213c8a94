"""Format a verdict for each kind of caller."""

import json
from enum import StrEnum
from typing import Any, NamedTuple

NPD_BYTES = 80  # node-problem-detector cuts a message here
NAGIOS = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}
NPD = {"ok": 0, "warning": 0, "critical": 1, "unknown": 2}


class Format(StrEnum):
    nagios = "nagios"
    slurm = "slurm"
    nhc = "nhc"
    npd = "npd"
    json = "json"


class Answer(NamedTuple):
    """A verdict on a host. `details` holds the rest of what the daemon said."""

    status: str
    summary: str
    drain: bool = False
    source: str = "none"  # `daemon` or `local`
    details: dict[str, Any] | None = None


def format_answer(answer: Answer, caller: Format) -> tuple[str, int]:
    """Return one line of ASCII, and the exit status."""
    if caller is Format.json:
        shown = answer._asdict()
        return json.dumps((shown.pop("details") or {}) | shown), NAGIOS[answer.status]
    # To Nagios, what follows a bar is performance data.
    text = " ".join(answer.summary.replace("|", "/").split()).encode("unicode_escape").decode()
    if caller is Format.npd:
        # A node's condition may get it drained, and this fault may be a dead switch's.
        unconfirmed = answer.status == "critical" and answer.source == "local" and not answer.drain
        return text[:NPD_BYTES], NPD["unknown" if unconfirmed else answer.status]
    if caller is Format.nagios:
        return f"FABRIC {answer.status.upper()} - {text}", NAGIOS[answer.status]
    # Any other status drains the node, so a monitor that can't tell must not fail.
    return f"fabricmon: {answer.status}: {text}", int(answer.drain)
