"""What the report routes take and give."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from fabricmon.features.reports.request import Bucket, Grouping, Name, Request
from fabricmon.web.params import MAX_ROWS, parse_window

R = TypeVar("R", bound=BaseModel)
V = TypeVar("V")
Repeatable = Annotated[list[V] | None, Field(description="May be repeated; any value may match")]
Names = Annotated[list[str] | None, Field(description="May be repeated; `*` and `?` match any")]
OneOrMore = str | list[str] | None


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class _Window(_Model):
    from_: str | None = Field(None, alias="from")
    """RFC 3339; the window includes it. By default, when history begins"""
    to: str | None = None
    """RFC 3339; the window ends just before it. By default, and at the latest, now"""

    def request(self, report: Name) -> Request:
        own = self.model_dump(include={*Request.__dataclass_fields__} - {"report"})
        return Request(report, *parse_window(self.from_, self.to), **own)


class Scope(_Window):
    fabric: Names = None
    device: Names = None
    port: Names = None
    rail: Names = None
    serial: Names = None


class Shape(_Window):
    group: Grouping | None = None
    """By default `port`, but alerts are listed one by one"""
    by: Bucket = "total"


class Paging(_Model):
    format: Literal["json", "csv", "html"] = "json"
    """CSV has all rows, and HTML the worst ones; `limit` and `cursor` are for JSON"""
    limit: int = Field(MAX_ROWS, ge=1, le=MAX_ROWS)
    """A page may have fewer rows, even when there is a `next`"""
    cursor: str | None = None
    """The `next` of the page before"""


class ReportQuery(Paging, Shape, Scope):
    pass


class ErrorQuery(ReportQuery):
    signal: list[str] | None = None
    """Error counters; repeat it, or put commas between them"""
    status: Repeatable[Literal["errors", "clean", "unknown"]] = None
    zeros: bool = False
    """Also list the counters that stood still. CSV always does"""


class FlapQuery(ReportQuery):
    status: Repeatable[Literal["flaps", "down", "degraded", "clean", "unused", "unknown"]] = None


class AlertQuery(ReportQuery):
    kind: Repeatable[str] = None
    severity: Repeatable[Literal["info", "warning", "critical"]] = None


class EventQuery(Paging, Scope):
    kind: Repeatable[str] = None


class Labels(_Model):
    """Which of these a row has depends on `group`."""

    fabric: str
    device: str | None = None
    port: str | None = None
    peer_device: str | None = None
    peer_port: str | None = None
    rail: str | None = None
    serial: str | None = None
    peer_serial: str | None = None
    description: str | None = None
    places: list[str] = []
    """Where a part has been"""


class ReportRow(Labels):
    from_: str | None = Field(None, alias="from")
    """With `by`"""
    to: str | None = None
    coverage: float = Field(ge=0, le=1)
    """The share of the time for which its ports were watched"""
    watched_seconds: float
    resets: int
    """Readings that found a port's counters cleared"""
    saturated: list[str]
    """Counters that stood at their ceiling; their figures are lower bounds"""


class ErrorRow(ReportRow):
    status: Literal["errors", "clean", "unknown"]
    errors: dict[str, int]
    across_gaps: dict[str, int]
    """The part of `errors` that rose at an unknown time within a gap"""
    by_index: dict[str, dict[str, int]]
    """By priority or queue"""
    cut_minute: bool
    """An end of the window lies between two increases of one minute, which count at the first"""


class FlapRow(ReportRow):
    status: Literal["flaps", "down", "degraded", "clean", "unused", "unknown"]
    availability: float | None
    """The share of the known time that the link was up; null if 100% would be a guess"""
    min_availability: float | None
    """The same, if the link was down whenever it was unwatched"""
    flaps: int
    flaps_across_gaps: int
    planned_flaps: int
    """Within a maintenance window"""
    excused_flaps: int
    """Caused by a shutdown of the port, a part swap, or an outage or restart of a device"""
    down_seconds: float
    planned_down_seconds: float
    shut_seconds: float
    degraded_seconds: float
    """Up, but slower than the plan, its own past or its siblings"""
    outage_seconds: float
    """The part of `down_seconds` for which the device at either end was down"""
    inferred_outage_seconds: float
    """The part of `outage_seconds` that is known only from a silence that ended in a restart"""
    backdated: bool
    """A maintenance window that was entered after the fact has changed this row"""
    backdated_flaps: int
    backdated_seconds: float


class CongestionRow(ReportRow):
    tx_utilisation: float | None
    rx_utilisation: float | None
    paused_share: float | None
    pausing_share: float | None
    wait_share: float | None
    totals: dict[str, int | float]
    by_index: dict[str, dict[str, int | float]]


class OpticRow(ReportRow):
    samples: int
    rx_dbm_min: float | None
    rx_dbm_mean: float | None
    rx_dbm_max: float | None
    tx_dbm_min: float | None
    tx_dbm_mean: float | None
    tx_dbm_max: float | None
    bias_amperes_min: float | None
    bias_amperes_mean: float | None
    bias_amperes_max: float | None
    temperature_celsius_min: float | None
    temperature_celsius_mean: float | None
    temperature_celsius_max: float | None
    rx_margin_db: float | None
    """The least light above the module's own low alarm"""
    temperature_margin_celsius: float | None
    raw_ber: float | None
    """Corrected bits for each bit of the line, on the worst port"""
    fec_bit_errors: int | None
    fec_corrected_blocks: int | None
    fec_retried_blocks: int | None


class _ImpactRow(ReportRow):
    jobs: list[str]
    tenants: list[str]
    gpu_hours: float | None


class AlertRow(_ImpactRow):
    id: str
    kind: str
    severity: str
    state: str
    summary: str
    began_at: str
    opened_at: str
    acknowledged_at: str | None
    acknowledged_by: str | None
    resolved_at: str | None
    resolution: str | None
    superseded_by: str | None
    muted_by: str | None
    seconds_to_acknowledge: float | None
    seconds_to_resolve: float | None


class AlertGroupRow(_ImpactRow):
    alerts: int
    info: int
    warning: int
    critical: int
    kinds: dict[str, int]
    acknowledged: int
    resolved: int
    resolutions: dict[str, int]
    mean_seconds_to_acknowledge: float | None
    mean_seconds_to_resolve: float | None


class EventRow(Labels):
    time: str
    kind: str
    detail: dict[str, Any]


class Heading(_Model):
    report: Name
    from_: str = Field(alias="from")
    to: str
    counted_from: str
    """`from`; for congestion and optics, taken back to the whole hour"""
    counted_to: str
    """`to`; for congestion and optics, taken forward to the whole hour"""
    group: Grouping | None
    by: Bucket
    filters: dict[str, str]
    """A repeated filter has commas between its values"""


class _Page(Heading):
    warnings: list[str] = []
    """On the first page: the filters that match nothing in the history"""


class ReportPage(_Page, Generic[R]):
    rows: list[R]
    next: str | None


class AlertReportPage(_Page):
    rows: list[AlertRow | AlertGroupRow]
    next: str | None


class NewSeal(Shape):
    report: Name
    fabric: OneOrMore = None
    device: OneOrMore = None
    port: OneOrMore = None
    rail: OneOrMore = None
    serial: OneOrMore = None
    signal: OneOrMore = None
    status: OneOrMore = None
    kind: OneOrMore = None
    severity: OneOrMore = None
    zeros: bool = False


class _Sealed(_Model):
    sealed_at: str
    rows: int
    sha256: str
    """Of the content, byte for byte"""


class Amendment(_Sealed):
    number: int


class Seal(Heading, _Sealed):
    id: str
    sealed_by: str
    amendments: list[Amendment]


class SealedReport(Heading):
    format: int
    fabricmon: str
    """The release that made it"""
    seal: str
    amendment: int
    sealed_at: str
    sealed_by: str
    rows: list[dict[str, Any]]
    thresholds: list[dict[str, Any]] = []
    """Each set that was in force in the window; in the original only"""
    amends_sha256: str | None = None
    withdrawn_rows: list[dict[str, Any]] = []
    added_rows: list[dict[str, Any]] = []


class SealPage(_Model):
    seals: list[Seal]
    next: str | None


class SealCheck(_Model):
    id: str
    matches: bool
    """The stored content has the given hash"""
    amendment: int | None
    """Whose hash it is; 0 for the report as first sealed"""
    intact: bool
    """The report and each amendment still have the hashes that were stored with them"""
    amendments: int


class LogEntry(_Model):
    id: int
    time: str
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]


class LogPage(_Model):
    entries: list[LogEntry]
    next: str | None
