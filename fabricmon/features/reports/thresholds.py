"""Keep the rules' thresholds in the log, so that an auditor can tell which were in force."""

import json
from typing import Any

import sqlalchemy as sa

from fabricmon.detect.engine import EngineSettings
from fabricmon.model.settings import Settings
from fabricmon.storage import log
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.tables import log as entries
from fabricmon.util.times import rfc3339

ACTION = "thresholds.changed"
_ANY = sa.select(entries).filter_by(action=ACTION)


def flatten(config: EngineSettings) -> dict[str, Any]:
    """Return the thresholds as one dictionary, such as `{"link_flap.critical_drops": 3}`."""
    flat = _flatten(config.rules, "")
    for number, override in enumerate(config.overrides):
        flat[f"overrides[{number}].match"] = str(override.match)
        flat |= _flatten(override.rules, f"overrides[{number}].", only_given=True)
    return flat


def _flatten(rules: Settings, prefix: str, only_given: bool = False) -> dict[str, Any]:
    sections = rules.model_dump(mode="json", warnings=False, exclude_unset=only_given).items()
    return {f"{prefix}{rule}.{key}": value for rule, own in sections for key, value in own.items()}


def note(
    connection: sa.Connection, time: float, actor: str, fabrics: str, thresholds: dict[str, Any]
) -> None:
    """Log the thresholds, if they differ from the last that were logged for these fabrics."""
    latest = _ANY.filter_by(subject=fabrics).order_by(entries.c.id.desc()).limit(1)
    stored = connection.execute(latest).first()
    before = json.loads(stored.detail)["thresholds"] if stored else {}
    changes = {
        key: {"was": before.get(key), "now": thresholds.get(key)}
        for key in sorted({*before, *thresholds})
        if stored and before.get(key) != thresholds.get(key)
    }
    if changes or not stored:
        log.append(connection, time, actor, ACTION, fabrics, changes=changes, thresholds=thresholds)


def in_force(
    connection: sa.Connection, start: float, end: float, within: Confinement
) -> list[dict[str, Any]]:
    """Return each set of thresholds that held for some of the window, oldest first."""
    stored = connection.execute(_ANY.where(entries.c.time < end).order_by(entries.c.id)).all()
    stored = [
        each
        for each in stored
        if each.subject == "*" or any(map(within.has_fabric, each.subject.split(",")))
    ]
    at_start = {each.subject: each for each in stored if each.time <= start}
    found = [
        {"since": rfc3339(each.time), "by": each.actor, "fabrics": each.subject}
        | json.loads(each.detail)
        for each in (*at_start.values(), *(each for each in stored if each.time > start))
    ]
    return [_confined(each, within) for each in found] if within else found


def _confined(entry: dict[str, Any], within: Confinement) -> dict[str, Any]:
    """Leave out the other fabrics of a hub, and what an override matches, which may name them."""
    names = [name for name in entry["fabrics"].split(",") if name == "*" or within.has_fabric(name)]
    return (
        entry
        | {"fabrics": ",".join(names)}
        | {
            part: {key: value for key, value in entry[part].items() if not key.endswith("].match")}
            for part in ("thresholds", "changes")
        }
    )
