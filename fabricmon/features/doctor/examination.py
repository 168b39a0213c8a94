"""Run the checks of `fabricmon doctor`, and gather their notes by section."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fabricmon.collect.once import CollectionRound, collect_once
from fabricmon.features.doctor.blind_spots import rule_notes, saturation_notes
from fabricmon.features.doctor.resource_claims import resource_claim_notes
from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.schedulers import drained_lists, schedulers
from fabricmon.features.jobs.settings import JobsConfig
from fabricmon.model.collector import Context, Note
from fabricmon.model.reading import Reading
from fabricmon.util.plugins import collector_class

LIVE_ROOT = Path("/sys")


@dataclass
class Examination:
    sections: dict[str, list[Note]]
    readings: list[Reading]

    @property
    def failed(self) -> bool:
        return any(note.level == "error" for notes in self.sections.values() for note in notes)


def examine(config: JobsConfig, discover: bool | None, asks_hub: bool = False) -> Examination:
    """Examine this host. `discover` says whether to size up an unmonitored InfiniBand fabric."""
    look = collect_once(config, examine=True)
    sections = {f"Collector {name}": notes for name, notes in look.notes.items()}
    if "ib_fabric" not in look.notes:
        sections["Collector ib_fabric (off)"] = _preview_ib_fabric(config, look, discover)
    sections["Rules"] = list(_rules(config, look, asks_hub))
    sections["Counters"] = list(saturation_notes(look.readings)) if look.readings else []
    sections["Daemon"] = [_data_folder(config.data_dir), *asyncio.run(_ask_schedulers(config))]
    return Examination({title: notes for title, notes in sections.items() if notes}, look.readings)


def _rules(config: JobsConfig, look: CollectionRound, asks_hub: bool) -> Iterator[Note]:
    if (config.mqtt or config.collectors == {}) and not asks_hub:
        message = "This covers only this machine's collectors, and not what agents send"
        yield Note("info", message, "Give --url to examine a running hub's fleet too.")
    if config.collectors != {}:
        yield from rule_notes(look.readings, config)


def _preview_ib_fabric(
    config: JobsConfig, look: CollectionRound, discover: bool | None
) -> list[Note]:
    layers = {port.link_layer for reading in look.readings for port in reading.ports}
    if "infiniband" not in layers and not discover:
        return []
    off = Note(
        "info",
        "The switches and the other hosts are not watched from here",
        "Add `ib_fabric: {}` under `collectors` on one node of the fabric.",
    )
    # A captured tree says nothing of the fabric that this machine is on.
    if not (config.sysfs_root == LIVE_ROOT if discover is None else discover):
        return [off, Note("info", "Its load is not known", "Run `fabricmon doctor --discover`.")]
    notes = asyncio.run(_discover(config))
    # Its errors only warn, since nobody has turned it on.
    return [off, *(replace(n, level="warning") if n.level == "error" else n for n in notes)]


async def _discover(config: JobsConfig) -> list[Note]:
    kind = collector_class("ib_fabric")
    collector = kind(kind.settings_model(), Context(config.host, config.fabric, config.interval))
    try:
        return await collector.examine()
    finally:
        await collector.close()


def _data_folder(folder: Path) -> Note:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK):  # noqa: PTH112 - no raise
        return Note("ok", f"The data folder {folder} can be written")
    message = f"This user cannot write to the data folder {folder}"
    return Note("warning", message, "Run as the service's user, or set data_dir.")


async def _ask_schedulers(config: JobsConfig) -> list[Note]:
    notes = []
    for name, list_jobs in schedulers(config.impact).items():
        try:
            running = sum(run.ended_at is None for run in await list_jobs())
            notes.append(Note("ok", f"{name}: {running:,} running jobs"))
        except SchedulerError as error:
            notes.append(Note("error", f"{name}: {error}", f"Check impact.{name} in the config."))
            continue
        if name == "kubernetes":
            notes += await resource_claim_notes(config.impact)
        try:
            drained = await drained_lists(config.impact)[name]()
            notes.append(Note("ok", f"{name}: {len(drained):,} hosts drained on purpose"))
        except SchedulerError as error:
            advice = "Until this works, a drained host that is off gets a ticket."
            notes.append(Note("warning", f"{name}: {error}", advice))
    return notes
