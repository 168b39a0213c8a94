"""Prometheus's text format."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from fabricmon.fabric.table import Array

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SLICE = 4096  # series in one piece of work, which keeps each to about a millisecond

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
        """The whole family, where it is small. With no samples there is no header either."""
        name = self.name.encode()
        lines = [
            b"%s{%s} %r\n" % (name, pairs(zip(self.labels, labels, strict=True)), value + 0)
            if labels
            else b"%s %r\n" % (name, value + 0)
            for labels, value in samples
        ]
        return self.header + b"".join(lines) if lines else b""


def pairs(labels: Iterable[tuple[str, str]]) -> bytes:
    """`name="value"` between commas. To Prometheus, an empty label is the same as none."""
    return ",".join([f'{name}="{_escape(value)}"' for name, value in labels if value]).encode()


def _escape(value: str) -> str:
    if not value.isascii():  # a lone surrogate is not UTF-8, and would fail the whole scrape
        value = value.encode(errors="backslashreplace").decode()
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def lines(name: str, labels: Array, values: Array, more_labels: str = "") -> bytes:
    """A line for each of `labels`, which are `pairs`, and of `values`, which must be finite.

    No Python code runs for each series: msgspec writes the numbers, and writes integers exactly.
    """
    if not len(values):
        return b""
    start = f"{name}{{".encode()
    parts = [b"", f"{more_labels}}} ".encode(), b"", b"\n" + start] * len(values)
    parts[0::4] = labels.tolist()
    parts[2::4] = msgspec.json.encode(values.tolist())[1:-1].split(b",")
    parts[0], parts[-1] = start + parts[0], b"\n"
    return b"".join(parts)
