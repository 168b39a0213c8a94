"""Store how far a fabric has been read, which changes even with a reading that shows nothing new.

That is when each source was heard, each port's current watch, and when each error counter was last
read. Every commit stores it, in the fabric's own row.
"""

from contextlib import suppress
from dataclasses import astuple

import msgspec
import numpy as np
import sqlalchemy as sa

from fabricmon.collect.packed_values import unpacked
from fabricmon.fabric.count.baselines import Baselines
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Totals
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import WATCH_COLUMNS, Duplicate, FormerName
from fabricmon.fabric.state import Fabric, SubnetState, WaitingReading
from fabricmon.fabric.table import NEVER, Array
from fabricmon.model.reading import Reading, Subnet, SubnetManager
from fabricmon.storage.checkpoints.columns import Tree, rows_by_id
from fabricmon.storage.checkpoints.devices import plain
from fabricmon.storage.packing import pack
from fabricmon.storage.sql import Step, storable, upsert
from fabricmon.storage.tables import fabrics


def drain_progress(fabric: Fabric, heard: float, now: float) -> Step:
    """Copy the fabric's progress, and return the step that stores it."""
    table = fabric.table
    watching = {name: getattr(table, name).copy() for name in ("id", "planned", *WATCH_COLUMNS)}
    data = {
        "name": fabric.name,
        "now": now,
        "hearing": _copy_sources(fabric),
        "read_times": _copy_read_times(fabric),
        "zeros": {
            source: _copy_zeros(each, table.capacity) for source, each in fabric.zeros.items()
        },
    }

    def write(connection: sa.Connection) -> None:
        row = {"fabric": storable(fabric.name), "heard": heard if heard > NEVER else None}
        packed = {"watching": pack(watching), "data": pack(data, plain)}
        upsert(connection, fabrics, [row | packed])

    return write


def restore_watches(fabric: Fabric, watching: Tree, data: Tree) -> None:
    """Restore each port's watch and read times. Call it after the devices and the columns."""
    rows = rows_by_id(fabric)[watching["id"]]
    for name in WATCH_COLUMNS:
        getattr(fabric.table, name)[rows[rows > 0]] = watching[name][rows > 0]
    _restore_read_times(fabric, data["read_times"], rows)
    for source, stored in data.get("zeros", {}).items():
        _restore_zeros(fabric.zeros[source], source, stored, rows)


def _copy_sources(fabric: Fabric) -> Tree:
    """Copy when each source was heard, with the subnets, names and readings that go with that."""
    sources = [
        (
            keys[0],
            source.name,
            heard := source.heard,
            (source.interval, source.regular, source.gives_state, source.gaps),
            [(name, feed.time) for name, feed in source.feeds.items() if feed.time != heard],
        )
        for device, keys in fabric.ports.devices.items()
        for source in device.sources.values()
    ]
    subnets = {name: dict(vars(state)) for name, state in fabric.subnets.items()}
    names = [
        (keys[0], list(map(astuple, device.duplicates)), list(map(astuple, device.former_names)))
        for device, keys in fabric.ports.devices.items()
        if device.duplicates or device.former_names
    ]
    # Their agents are told that these readings are stored, and will not send them again.
    waiting = [
        (key, msgspec.to_builtins(unpacked(each.reading), enc_hook=str), each.last_heard)
        for key, queue in fabric.waiting.items()
        for each in queue
    ]
    return {
        "origins": sources,
        "subnets": subnets,
        "last_port_id": fabric.ports.last_id,
        "names": names,
        "waiting": waiting,
    }


def restore_sources(fabric: Fabric, record: Tree) -> None:
    fabric.ports.last_id = max(fabric.ports.last_id, record["last_port_id"])
    for key, source_name, heard, pace, lagging in record["origins"]:
        device = fabric.ports.find_device(key)
        if device and (source := device.sources.get(source_name)):
            source.heard, device.heard = heard, max(device.heard, heard)
            source.interval, source.regular, source.gives_state, source.gaps = pace
            times = dict(lagging)
            for name, feed in source.feeds.items():
                feed.time = times.get(name, heard)
    for key, duplicates, former_names in record.get("names", ()):
        if device := fabric.ports.find_device(key):
            device.duplicates = [Duplicate(*each) for each in duplicates]
            device.former_names = [FormerName(*each) for each in former_names]
    for key, reading, last_heard in record.get("waiting", ()):
        with suppress(msgspec.ValidationError):  # a collector's reading has never been validated
            waiting = WaitingReading(msgspec.convert(reading, Reading), last_heard)
            fabric.waiting.setdefault(key, []).append(waiting)
    for name, stored in record["subnets"].items():
        managers = tuple(SubnetManager(**each) for each in stored["latest"]["managers"])
        stored["latest"] = Subnet(**stored["latest"] | {"managers": managers})
        for role in ("master", "former_master"):
            stored[role] = stored[role] and SubnetManager(**stored[role])
        fabric.subnets[name] = SubnetState(**stored)


def _copy_zeros(zeros: Totals, rows: int) -> Tree:
    """Copy when a source last read the idle counters of each port, and at what pace and rank."""
    slots = zeros.slot_map(rows)
    return {name: getattr(zeros, name)[slots] for name in ("until", "interval", "rank")}


def _restore_zeros(zeros: Totals, source: str, stored: Tree, rows: Array) -> None:
    known = (rows > 0) & (stored["until"] > NEVER)
    slots, baselines = zeros.claim(rows[known]), zeros.baselines(source)
    for name, values in stored.items():
        getattr(zeros, name)[slots] = values[known]
    zeros.owner[slots] = 0
    zeros.fresh_until[slots] = zeros.until[slots] + stale_after(zeros.interval[slots].astype(float))
    own = baselines.claim(rows[known])
    baselines.time[own] = zeros.until[slots]


def _copy_read_times(fabric: Fabric) -> Tree:
    """Copy when each source last read each error counter: mostly one time for a whole port."""
    size = fabric.table.capacity
    by_source: dict[str, list[tuple[Column, Baselines]]] = {}
    for column, counter in fabric.counters.items():
        for source, baselines in counter.totals.sources.items() if column.is_error else ():
            if baselines.used > 1:
                by_source.setdefault(source, []).append((column, baselines))
    tree = {}
    for source, tables in by_source.items():
        times = [baselines.time[baselines.slot_map(size)] for _, baselines in tables]
        latest = np.full(size, NEVER)
        for each in times:
            np.maximum(latest, each, out=latest)
        lagging = []
        for (column, _), each in zip(tables, times, strict=True):
            if len(rows := np.flatnonzero((each < latest) & (each > NEVER))):
                lagging.append((*column, rows, each[rows]))
        tree[source] = {"latest": latest, "lagging": lagging}
    return tree


def _restore_read_times(fabric: Fabric, tree: Tree, rows: Array) -> None:
    """Restore the read times. `rows` maps each stored row to its present row, or to 0."""
    for source, stored in tree.items():
        lagging = {Column(name, index): rest for name, index, *rest in stored["lagging"]}
        for column, counter in fabric.counters.items():
            if column.is_error and source in counter.totals.sources:
                times = stored["latest"].copy()
                if column in lagging:
                    times[lagging[column][0]] = lagging[column][1]
                _read_at(counter.totals, source, rows, times)


def _read_at(totals: Totals, source: str, rows: Array, times: Array) -> None:
    """Move the counter on to later readings that showed no change."""
    baselines = totals.sources[source]
    slots = baselines.slots(rows)
    known = baselines.time[slots] > NEVER
    baselines.time[slots[known]] = times[known]
    slots, times = totals.slots(rows[known]), times[known]
    owned = totals.owner[slots] == totals.number_of(source)
    owned &= ~totals.saturated[slots] & (times > totals.until[slots])
    owned &= totals.until[slots] > NEVER
    slots, times = slots[owned], times[owned]
    totals.fresh_until[slots] += times - totals.until[slots]
    totals.until[slots] = times
