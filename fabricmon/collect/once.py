"""Run the collectors once, for commands such as `snapshot` and `doctor`."""

import asyncio
from dataclasses import dataclass, field

from fabricmon.collect.runner import CollectorRunner
from fabricmon.collect.settings import CollectConfig
from fabricmon.model.collector import Note
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading


@dataclass
class CollectionRound:
    readings: list[Reading] = field(default_factory=list)
    notes: dict[str, list[Note]] = field(default_factory=dict)  # by collector, if it was examined
    failed: list[str] = field(default_factory=list)  # collectors that failed as a whole
    silent: list[str] = field(default_factory=list)  # devices that did not answer


def collect_once(config: CollectConfig, examine: bool = False) -> CollectionRound:
    """Run each collector once. With `examine`, their notes are returned instead of logged."""
    if not config.sysfs_root.is_dir():
        raise InputError(f"the sysfs root {config.sysfs_root} is not a folder")
    return asyncio.run(_collect(config, examine))


async def _collect(config: CollectConfig, examine: bool) -> CollectionRound:
    result = CollectionRound()
    runner = CollectorRunner(config, result.readings.extend)
    try:
        if examine:
            result.notes = await runner.examine()
        else:
            await runner.collect_once()
    finally:
        await runner.close()
    for name, health in runner.health.items():
        result.failed += [] if health.success else [name]
        result.silent += [target for target, answered in health.targets.items() if not answered]
    return result
