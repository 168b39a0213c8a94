"""Slurm's host lists: `gpu-[001-003,007],rack[1-2]n[1-4]`."""

import itertools
import math
import re
from collections.abc import Iterable

MAX_HOSTS = 100_000
LONGEST_HOST = 255

# `|(?!)` never matches. Without it, Debian 12's Python keeps a part of a failed possessive repeat.
_ENTRY = re.compile(r"(?:[^,\[\]\s]|\[[^\[\]]*\]|(?!))++")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def expand(text: str, most: int = MAX_HOSTS) -> list[str]:
    """Raise `ValueError` if it is no host list, or before making more than `most` names."""
    if _ENTRY.sub("", text).replace(",", "").strip():
        raise ValueError(f"unbalanced brackets in the host list {text[:80]!r}")
    hosts: list[str] = []
    for entry in _ENTRY.findall(text):
        parts = _BRACKETS.split(entry)
        literals, groups = parts[::2], [parse_ranges(inside) for inside in parts[1::2]]
        if sum(map(len, literals)) + len(groups) > LONGEST_HOST:
            raise ValueError(f"a host's name is longer than {LONGEST_HOST} characters")
        if len(hosts) + math.prod(sum(len(r) for r, _ in group) for group in groups) > most:
            raise ValueError(f"the host list {text[:80]!r} names too many hosts")
        numbers = [[str(n).zfill(width) for r, width in group for n in r] for group in groups]
        for chosen in itertools.product(*numbers):
            hosts.append("".join(map(str.__add__, literals, (*chosen, ""))))
    return hosts


def parse_ranges(inside: str) -> list[tuple[range, int]]:
    """Parse `001-003,7` into ranges, each with the width of its first number."""
    ranges = []
    for piece in inside.split(","):
        match = _RANGE.fullmatch(piece.strip())
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not match or not numbers:
            raise ValueError(f"{piece[:80]!r} in a host list is not a rising range of numbers")
        ranges.append((numbers, len(match[1])))
    return ranges


def compress(hosts: Iterable[str]) -> str:
    """Write names as a host list. Only a name's last number is folded, as Slurm does."""
    parts = [_LAST_NUMBER.fullmatch(host) or host for host in hosts]
    numbered = [part.groups() for part in parts if not isinstance(part, str)]
    padded = {(head, tail): len(digits) for head, digits, tail in numbered if digits[0] == "0"}
    groups = {(part, 0, ""): set[int]() for part in parts if isinstance(part, str)}
    for head, digits, tail in numbered:
        width = padded.get((head, tail), 1)
        width = width if str(int(digits)).zfill(width) == digits else len(digits)
        groups.setdefault((head, width, tail), set()).add(int(digits))
    entries = []
    for (prefix, width, suffix), numbers in sorted(groups.items()):
        runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
        texts = [[str(number).zfill(width) for _, number in run] for _, run in runs]
        inside = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in texts)
        entries.append(prefix + (f"[{inside}]" if len(numbers) > 1 else inside) + suffix)
    return ",".join(entries)
