"""Write Prometheus's text format, fast enough for hundreds of thousands of series."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from fabricmon.fabric.table import Array

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SLICE = 4096  # series in one piece of work, which keeps each to about a millisecond
_DIGITS = 5

Sample = tuple[tuple[str, ...], float]  # label values, in the order of the family's labels


@dataclass(frozen=True)
class Family:
    name: str
    help: str
    labels: tuple[str, ...] = ()

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"

    @property
    def header(self) -> bytes:
        return f"# HELP {self.name} {self.help}\n# TYPE {self.name} {self.type}\n".encode()

    def text(self, samples: Iterable[Sample]) -> bytes:
        """Render a small family whole. With no samples there is no header either."""
        name = self.name.encode()
        lines = [
            b"%s{%s} %r\n" % (name, pairs(zip(self.labels, labels, strict=True)), value + 0)
            if labels
            else b"%s %r\n" % (name, value + 0)
            for labels, value in samples
        ]
        return self.header + b"".join(lines) if lines else b""


@dataclass(frozen=True)
class Run:
    """Series of one family that differ only in their port."""

    labels: Array  # by row
    rows: Array
    values: Array  # one for each of `rows`
    more_labels: str = ""


Runs = dict[Family, list[Run]]


def pairs(labels: Iterable[tuple[str, str]]) -> bytes:
    """Join labels as `name="value"`. Empty ones are left out, as Prometheus ignores them."""
    return ",".join([f'{name}="{_escape(value)}"' for name, value in labels if value]).encode()


def _escape(value: str) -> str:
    if not value.isascii():  # a lone surrogate is not UTF-8, and would fail the whole scrape
        value = value.encode(errors="backslashreplace").decode()
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def rounded(values: Array) -> Array:
    """Round to five digits, which saves Prometheus disk space. Whole numbers stay exact."""
    exponents = np.floor(np.log10(np.abs(values), out=np.zeros(len(values)), where=values != 0))
    scale = 10.0 ** np.clip(_DIGITS - 1 - exponents, 0, 22)
    result: Array = np.rint(values * scale) / scale
    return result


def render_runs(families: Sequence[Family], fabrics: Sequence[Runs]) -> Iterator[bytes]:
    """Render the runs of all fabrics family by family, since the format keeps families whole."""
    for family in families:
        runs = [run for each in fabrics for run in each.pop(family, ()) if len(run.rows)]
        if runs:
            yield family.header
        for run in runs:
            for start in range(0, len(run.rows), SLICE):
                part = slice(start, start + SLICE)
                labels = run.labels[run.rows[part]]
                yield _lines(family.name, labels, run.values[part], run.more_labels)


def _lines(name: str, labels: Array, values: Array, more_labels: str) -> bytes:
    """Render a line for each of `labels`, which come from `pairs`. No value may be infinite.

    No Python code runs for each series: msgspec writes the numbers, and writes integers exactly.
    """
    start = f"{name}{{".encode()
    parts = [b"", f"{more_labels}}} ".encode(), b"", b"\n" + start] * len(values)
    parts[0::4] = labels.tolist()
    parts[2::4] = msgspec.json.encode(values.tolist())[1:-1].split(b",")
    for unknown in np.flatnonzero(np.isnan(values)).tolist():
        parts[4 * unknown + 2] = b"NaN"
    parts[0], parts[-1] = start + parts[0], b"\n"
    return b"".join(parts)
