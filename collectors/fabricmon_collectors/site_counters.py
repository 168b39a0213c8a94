"""Turns the counters that a site names in its config into signals."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from fabricmon.model.collector import Note
from fabricmon.model.reading import Values
from fabricmon.model.settings import Settings
from fabricmon.model.signals import INDEX_RANGES, SIGNALS
from fabricmon.util.text import suggest

INDEX_MARK = "{n}"


class SiteCounter(Settings):
    signal: str
    """The signal that it counts. `COUNTER: SIGNAL` is short for this key alone."""
    index: int | None = None
    """Its priority, queue, lane or bin, if the signal has one and the name has no `{n}`."""
    scale: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """One count in the signal's unit, such as `1.0e-6` for microseconds. A time needs it."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, value: Any) -> Any:
        return {"signal": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_signal(self) -> Self:
        counters = [name for name, signal in SIGNALS.items() if signal.kind == "counter"]
        if self.signal not in counters:
            raise ValueError(f"no counter signal is called this{suggest(self.signal, counters)}")
        signal = SIGNALS[self.signal]
        if signal.unit == "seconds" and self.scale is None:
            raise ValueError("give the seconds in one count as `scale`, such as 1.0e-6")
        if self.index is not None and not (
            signal.index and self.index in INDEX_RANGES[signal.index]
        ):
            raise ValueError(f"{self.signal} has no index {self.index}")
        return self


def _check_indexes(counters: dict[str, SiteCounter]) -> dict[str, SiteCounter]:
    for name, counter in counters.items():
        index, given = (
            SIGNALS[counter.signal].index,
            (INDEX_MARK in name) + (counter.index is not None),
        )
        if index and given != 1:
            raise ValueError(f"{name}: give its {index}, either as {{n}} in the name or as `index`")
        if given and not index:
            raise ValueError(f"{name}: {counter.signal} has no index for {{n}}")
    return counters


SiteCounters = Annotated[dict[str, SiteCounter], AfterValidator(_check_indexes)]
"""By the device's name for each counter."""


class SiteLayout:
    """Finds the site's counters among those of a device. Several for one signal are added up."""

    def __init__(self, names: Sequence[str], counters: Mapping[str, SiteCounter]) -> None:
        position = {name: at for at, name in enumerate(names)} if counters else {}
        self.found: set[str] = set()  # keys of `counters`
        self._parts: dict[tuple[str, int | None], list[tuple[int, float]]] = defaultdict(list)
        for key, counter in counters.items():
            for name, index in _expand(key, counter):
                if name in position:
                    self.found.add(key)
                    self._parts[counter.signal, index].append((position[name], counter.scale or 1))
        self.positions = {at for parts in self._parts.values() for at, _ in parts}

    def values(self, count_at: Callable[[int], int | None]) -> Values:
        """Return the signals. A sum with an unread part is left out: it would look like a reset."""
        values: Values = {}
        for (signal, index), parts in self._parts.items():
            counts = [(count_at(position), scale) for position, scale in parts]
            scaled = [_scaled(count, scale) for count, scale in counts if count is not None]
            if len(scaled) < len(parts):
                continue
            total = sum(scaled) if SIGNALS[signal].unit == "seconds" else int(sum(scaled))
            if index is None:
                values[signal] = total
            else:
                values.setdefault(signal, {})[str(index)] = total
        return values


def site_source(collector: str, counters: Mapping[str, SiteCounter]) -> str:
    """Name the source of the site's counters.

    Each mapping is a source with its own baselines, so that a change to it is no jump in a count.
    """
    text = repr(sorted((name, c.signal, c.index, c.scale) for name, c in counters.items()))
    return f"{collector}-site-{zlib.crc32(text.encode()):08x}"


def _scaled(count: int, scale: float) -> float:
    """Multiply without rounding, where the scale is whole. A float has only 53 bits."""
    return count * (int(scale) if scale % 1 == 0 else scale)


def _expand(name: str, counter: SiteCounter) -> Iterator[tuple[str, int | None]]:
    index = SIGNALS[counter.signal].index
    if index and INDEX_MARK in name:
        yield from ((name.replace(INDEX_MARK, str(n)), n) for n in INDEX_RANGES[index])
    else:
        yield name, counter.index


def site_notes(counters: Mapping[str, SiteCounter], layouts: Iterable[SiteLayout]) -> list[Note]:
    """Tell `doctor` which of the site's counters were found."""
    found = {key for layout in layouts for key in layout.found}
    return [
        Note("ok", f"{name} is read as {counter.signal}")
        if name in found
        else Note("warning", f"No port has the counter {name}", "Check its name under `counters`.")
        for name, counter in counters.items()
    ]
