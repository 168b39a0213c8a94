"""Undo what terminals, tickets and parallel shells do to a tool's output."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

_ESCAPE = re.compile(
    r"\x1b(?:\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\[[0-?]{0,40}[ -/]{0,4}[@-~]|[()][0-~]|[=>78M])"
)
_PAGER = re.compile(r"--More--(?:\(\d{1,3}%\))?")
_CONTROL = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\ufeff\u2028\u2029]")
_TYPESET = str.maketrans("\u00a0\u201c\u201d\u2018\u2019\u2212", " \"\"''-")
# A mail's quote marks, or a logger's clock.
_MARGIN = re.compile(
    r"(?:> ?){1,9}|\[?(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?Z?\]?(?: |$)"
)
_PROMPT = re.compile(
    r"(?:\([\w.-]{1,40}\) )?\[?[\w.-]{1,64}@(?P<host>[\w.-]{1,200})"
    r"(?:[: ][^#$\n]{0,200})?[#$](?: |$)"
)
_SSH = re.compile(
    r"(?:sudo )?ssh(?: -[ilopFJ] ?\S{1,200}| -[46AnqtT]{1,9}){0,9} (?:[\w.-]{1,64}@)?"
    r"(?P<host>\w[\w.-]{0,199}) \S"
)
# `dshbak` and `clush -b` put the host between two rules.
_RULE = "-" * 15
_HEADING = re.compile(r"([A-Za-z][\w.,\[\]-]{0,199})(?: \(\d+\))?")
# `pdsh` and `clush` put the host before each line. A counter's name has only a number after it.
_HOST_PREFIX = re.compile(r"(?P<host>[A-Za-z][\w.-]{0,199}):(?: (?! *\d+ *$)|$)")
_ANSIBLE = re.compile(r"(?P<host>\w[\w.-]{0,199}) \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)\b")
# How tools, shells and `ssh` say that they failed. A counter's name, as `rx_errors`, is no match.
_FAILURE = re.compile(
    r"\b(failed|failure|ibwarn|ibpanic|iberror|timed out|not found|no such \w+|permission denied"
    r"|not permitted|connection (refused|closed|reset)|no route to host|could not|couldn't|cannot"
    r"|can't|unable to|unreachable|exited with|killed|no ib devices|ucx +error)\b|^-E- |\berror:",
    re.IGNORECASE,
)
_PREFIXED_SHARE = 0.8
_MIN_LINES_PER_HOST = 3


@dataclass
class Passage:
    """The lines that came from one host, or from no named one."""

    host: str = ""
    lines: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # where each line stands in the file


def split_passages(text: str) -> list[Passage]:
    """Split a log by host. Commands stay, without prompts, as they may hold a port's name."""
    lines = [_without_margin(line) for line in _plain(text).split("\n")]
    prefixed = _has_host_prefixes(lines)
    passages: dict[str, Passage] = {}
    current = ""
    for number, line in enumerate(lines, 1):
        if "@" in line and (prompt := _PROMPT.match(line)):
            line = line[prompt.end() :]
            host = current = (_SSH.match(line) or prompt)["host"]
        elif heading := _heading(lines, number - 1):
            host = current = heading
        elif " | " in line and (result := _ANSIBLE.match(line)):
            host = current = result["host"]
        elif prefixed and (prefix := _HOST_PREFIX.match(line)):
            host, line = prefix["host"], line[prefix.end() :]
        else:
            host = current
        if (passage := passages.get(host)) is None:
            passage = passages[host] = Passage(host)
        passage.lines.append(line)
        passage.numbers.append(number)
    return list(passages.values())


def reports_failure(line: str) -> bool:
    return bool(_FAILURE.search(line[:1000]))


def typed_command(line: str) -> str:
    """Return the command after a prompt or the `+` of a shell's trace, or "" for any other line."""
    if "@" in line and (prompt := _PROMPT.match(line)):
        return line[prompt.end() :]
    return line[2:] if line.startswith(("$ ", "+ ")) else ""


def _heading(lines: Sequence[str], at: int) -> str:
    if 0 < at < len(lines) - 1 and lines[at - 1].startswith(_RULE):
        heading = _HEADING.fullmatch(lines[at].strip())
        return heading[1] if heading and lines[at + 1] == lines[at - 1] else ""
    return ""


def _plain(text: str) -> str:
    text = _CONTROL.sub("", _PAGER.sub("", _ESCAPE.sub("", text)))
    return text if text.isascii() else text.translate(_TYPESET)


def _without_margin(line: str) -> str:
    if "\b" in line:
        line = _apply_backspaces(line)
    margin = _MARGIN.match(line)
    return line[margin.end() :] if margin else line


def _apply_backspaces(line: str) -> str:
    kept: list[str] = []
    for char in line:
        if char != "\b":
            kept.append(char)
        elif kept:
            kept.pop()
    return "".join(kept)


def _has_host_prefixes(lines: Iterable[str]) -> bool:
    written = [line for line in lines if line.strip()]
    hosts = [prefix["host"] for line in written if (prefix := _HOST_PREFIX.match(line))]
    return len(hosts) >= max(_PREFIXED_SHARE * len(written), _MIN_LINES_PER_HOST * len(set(hosts)))
