"""Reads sysfs, and treats a missing or unreadable file as empty."""

import os
from pathlib import Path

LIVE_ROOT = Path("/sys")
_PAGE = 4096  # a text attribute is never longer


def read_attr(path: Path, name: str = "") -> str:
    """Read the file `name` in a folder, or else the file at `path`."""
    try:
        # Joining a Path would take longer than reading the file.
        descriptor = os.open(f"{path}/{name}" if name else path, os.O_RDONLY)
        try:
            return os.read(descriptor, _PAGE).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def exists(path: str) -> bool:
    return os.access(path, os.F_OK)


def list_names(folder: Path | str) -> list[str]:
    """Return the folder's entries, shortest first, so that 2 comes before 10."""
    try:
        return sorted(os.listdir(folder), key=natural_key)  # noqa: PTH208 - no Path for each entry
    except OSError:
        return []


def natural_key(name: str) -> tuple[int, str]:
    return len(name), name


def link_name(path: Path) -> str:
    """Return the last part of a symlink's target, or "" if it is not a symlink."""
    try:
        return path.readlink().name
    except OSError:
        return ""


def pci_id(device: Path) -> str:
    parts = [read_attr(device, name).removeprefix("0x") for name in ("vendor", "device")]
    return ":".join(parts) if all(parts) else ""


def non_empty(**facts: str) -> dict[str, str]:
    return {key: text for key, text in facts.items() if text}
