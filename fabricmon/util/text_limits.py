"""Refuse text that would take minutes or gigabytes to find senseless."""

from pathlib import Path

from fabricmon.model.errors import InputError
from fabricmon.util.files import read_text

MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 8 * 2**20
MAX_COMMAS = 4_000_000  # as JSON, each value between two becomes an object of up to 100 bytes


def read_output(path: Path) -> str:
    """What a tool printed."""
    text = read_text(path)
    check_lines(text, str(path))
    check_values(text, str(path))
    return text


def check_lines(text: str, name: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{name}: longer than the limit of {MAX_LINES:,} lines")
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        if not (start := text.rfind("\n", start, start + MAX_LINE_LENGTH + 1) + 1):
            raise InputError(f"{name}: a line is past the limit of {MAX_LINE_LENGTH >> 20} MiB")


def check_values(text: str, name: str) -> None:
    if text.count(",") > MAX_COMMAS:
        raise InputError(f"{name}: past the limit of {MAX_COMMAS:,} values between commas")
