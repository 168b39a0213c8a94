"""Translates a device's counter names into signals, using a table.

A table maps a signal to the names that can supply it, best first. In a row:

- `{d}` stands for `rx` and `tx`, and `{n}` for each index of the signal;
- `{k}` is the index minus one, for lanes that the device counts from 0;
- `a + b` is a sum, used only if the device has every part.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fabricmon.model.reading import Values
from fabricmon.model.signals import INDEX_RANGES, SIGNALS

CounterTable = Mapping[str, Sequence[str]]

# Drivers count time in microseconds, and shares in percent.
_COUNTS_IN_UNIT = {"seconds": 1_000_000, "ratio": 100}


@dataclass(frozen=True)
class CounterSource:
    """Says where one signal is in the device's list of counters."""

    signal: str
    index: str | None
    positions: tuple[int, ...]
    divisor: int | None

    @property
    def is_plain(self) -> bool:
        """Whether the signal is one counter, just as the device gives it."""
        return len(self.positions) == 1 and self.index is None and self.divisor is None


def find_sources(names: Sequence[str], *tables: CounterTable) -> list[CounterSource]:
    """Pick each signal's counters by name, so that a failed read never changes the choice.

    If several tables can supply a signal, the first wins.
    """
    repeats = Counter(names)
    position = {name: at for at, name in enumerate(names) if repeats[name] == 1}
    sources: dict[tuple[str, str | None], CounterSource] = {}
    for table in tables:
        for signal, index, parts in _expand(table):
            if (signal, index) not in sources and all(part in position for part in parts):
                positions = tuple(position[part] for part in parts)
                divisor = _COUNTS_IN_UNIT.get(SIGNALS[signal].unit)
                sources[signal, index] = CounterSource(signal, index, positions, divisor)
    return list(sources.values())


def gather(sources: Sequence[CounterSource], counts: Sequence[int | None]) -> Values:
    """Return the signals. A sum with an unread part is left out: it would look like a reset."""
    values: Values = {}
    for source in sources:
        total = 0
        for position in source.positions:
            count = counts[position]
            if count is None:
                break
            total += count
        else:
            value = total / source.divisor if source.divisor else total
            if source.index is None:
                values[source.signal] = value
            else:
                values.setdefault(source.signal, {})[source.index] = value
    return values


def _expand(table: CounterTable) -> Iterator[tuple[str, str | None, Sequence[str]]]:
    for row, choices in table.items():
        for direction in ("rx", "tx") if "{d}" in row else ("",):
            signal = SIGNALS[row.format(d=direction)]
            for n in INDEX_RANGES[signal.index] if signal.index else (0,):
                for choice in choices:
                    parts = choice.format(d=direction, n=n, k=n - 1).split(" + ")
                    yield signal.name, str(n) if signal.index else None, parts
