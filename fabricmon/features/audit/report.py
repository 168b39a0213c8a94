"""The JSON report of an audit. The page and the terminal's table are drawn from it alone."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import msgspec

from fabricmon.model.errors import InputError

REPORT_VERSION = 1

Verdict = Literal["fail", "insufficient_data", "warn", "pass", "not_applicable"]
Level = Literal["fail", "warn"]
Cell = str | int | float | None

WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(kw_only=True)
class AuditFinding:
    verdict: Level
    fabric: str = ""
    device: str | None
    port: str | None = None
    message: str
    expected: str
    actual: str
    fix: str


@dataclass(kw_only=True)
class Unjudged:
    """Something that a check could not judge, and so did not pass."""

    fabric: str = ""
    reason: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Figure:
    """A number that can be compared between two reports."""

    fabric: str = ""
    name: str
    value: float
    unit: str = ""
    better: Literal["higher", "lower"] | None = None


@dataclass(kw_only=True)
class AuditTable:
    """A table of details, with its worst rows first."""

    fabric: str = ""
    title: str
    columns: list[str]
    rows: list[list[Cell]]


@dataclass(kw_only=True)
class Chart:
    """Values by label, for each series. Bars have one series, whose worst value comes first."""

    fabric: str = ""
    kind: Literal["bars", "lines"]
    title: str
    unit: str
    labels: list[str]
    series: dict[str, list[float | None]]
    limit: float | None = None


@dataclass(kw_only=True)
class Check:
    check: str
    verdict: Verdict
    summary: str
    findings: list[AuditFinding] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[AuditTable] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)


@dataclass(kw_only=True)
class AuditRailMap:
    rails: list[str]
    # A letter for each rail: `.` no finding, `w` warn, `f` fail, `d` down, `-` no NIC.
    hosts: dict[str, str]


@dataclass(kw_only=True)
class AuditWindow:
    start: str
    end: str


@dataclass(kw_only=True)
class AuditedFabric:
    name: str
    link_layer: str | None
    hosts: int
    switches: int
    links: int
    window: AuditWindow | None
    rail_map: AuditRailMap | None


@dataclass(kw_only=True)
class Report:
    v: int = REPORT_VERSION
    verdict: Verdict
    title: str
    created_at: str
    fabricmon: str  # the version that wrote it
    sources: list[str]
    notes: list[str] = field(default_factory=list)
    checks: list[Check]
    fabrics: list[AuditedFabric]
    criteria: dict[str, Any]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="not_applicable")


def to_json(report: object, indent: int | None = None) -> str:
    """Encode a report as ASCII, so that no device's control character reaches a terminal."""
    return json.dumps(msgspec.to_builtins(report), indent=indent)


def _finite(text: str) -> float:
    if not (value := float(text)) or 1e-300 < abs(value) < 1e300:
        return value
    raise ValueError(f"{text[:40]} is no figure")


def decode_report(text: str, name: str) -> Report:
    try:
        data = json.loads(text, parse_float=_finite, parse_constant=_finite)
        if isinstance(data, dict) and data.get("v", REPORT_VERSION) != REPORT_VERSION:
            raise InputError(f"{name}: a report in a newer format; upgrade fabricmon")
        return msgspec.convert(data, Report)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"{name}: not a report from `fabricmon audit --format json`: {error}"
        ) from None
