"""Targets from a Prometheus `file_sd` file."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fabricmon.model.document import Document
from fabricmon.model.errors import InputError
from fabricmon.model.files import read_text
from fabricmon_collectors.profile_files import first_problem
from fabricmon_collectors.snmp.settings import SnmpSettings, Target

MAX_FILE_BYTES = 4 * 2**20
MAX_TARGETS = 10_000
_LABELS = {"device": "name", "fabric": "fabric", "credentials": "credentials", "profile": "profile"}


class TargetsFile:
    """A file that cannot be read, as while it is being written, leaves the last targets in use."""

    def __init__(self, path: Path, settings: SnmpSettings, profiles: list[str]) -> None:
        self.targets: list[Target] = []
        self.problems: list[str] = []
        self._path = path
        self._settings = settings
        self._profiles = profiles
        self._content: str | None = None

    def refresh(self) -> None:
        previous, self._content = self._content, None
        try:
            content = read_text(self._path, MAX_FILE_BYTES)
            if content != previous:
                self._parse(content)
            self._content = content
        except InputError as error:
            self.problems = [str(error)]
        except ValueError as error:
            self.problems = [f"{self._path}: {error}"]

    def _parse(self, content: str) -> None:
        targets, problems = [], []
        for fields in _entries(_load(content, self._path)):
            try:
                target = Target.model_validate(fields)
                self._settings.check_target(target, self._profiles)
                targets.append(target)
            except ValidationError as error:
                problems.append(f"{self._path}: {fields['address']}: {first_problem(error)}")
            except ValueError as error:
                problems.append(f"{self._path}: {error}")
        self.targets, self.problems = targets, problems


def _load(content: str, path: Path) -> Any:
    try:
        return json.loads(content)  # first, as YAML refuses JSON that is indented with tabs
    except (ValueError, RecursionError):
        return Document(path).data


def _entries(groups: Any) -> list[dict[str, Any]]:
    if not isinstance(groups, list):
        raise ValueError("expected a list of groups, each with targets and labels; [] for none")
    entries: list[dict[str, Any]] = []
    for number, group in enumerate(groups, 1):
        if not isinstance(group, dict) or "targets" not in group:
            raise ValueError(f"group {number} has no targets")
        addresses, labels = group["targets"] or [], group.get("labels") or {}
        if not isinstance(addresses, list) or not isinstance(labels, dict):
            raise ValueError(f"group {number}: targets must be a list, and labels a mapping")
        if len(entries) + len(addresses) > MAX_TARGETS:
            raise ValueError(f"more than the limit of {MAX_TARGETS} targets")
        if any(isinstance(address, list | dict) for address in addresses):
            raise ValueError(f"group {number}: each target must be an address")
        fields = {key: labels[label] for label, key in _LABELS.items() if labels.get(label)}
        if len(addresses) == 1 and labels.get("name"):
            fields.setdefault("name", labels["name"])
        entries += [{"address": address, **fields} for address in addresses]
    return entries
