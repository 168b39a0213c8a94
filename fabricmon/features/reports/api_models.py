"""The queries and answers of the report routes. Each report defines its own rows."""

from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, create_model

from fabricmon.features.reports.definitions import REPORTS, definition_of
from fabricmon.features.reports.request import Bucket, Grouping, ReportRequest
from fabricmon.storage.confinement import Confinement
from fabricmon.web.params import MAX_ROWS, parse_window

R = TypeVar("R", bound=BaseModel)
if TYPE_CHECKING:
    Name = str
else:
    Name = Literal[tuple(REPORTS)]
Names = Annotated[list[str] | None, Field(description="May be repeated; `*` and `?` match any")]
OneOrMore = str | list[str] | None


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class _Window(_Model):
    from_: str | None = Field(None, alias="from")
    """RFC 3339; the window includes it. By default, when history begins"""
    to: str | None = None
    """RFC 3339; the window ends just before it. By default, and at the latest, now"""

    def request(self, report: str, within: Confinement) -> ReportRequest:
        own = self.model_dump(include={*ReportRequest.__dataclass_fields__} - {"report"})
        return ReportRequest(
            report, *parse_window(self.from_, self.to), **own, confined_to=within.fabrics
        )


class Scope(_Window):
    fabric: Names = None
    device: Names = None
    port: Names = None
    rail: Names = None
    serial: Names = None
    job: list[str] | None = None
    """Only the links of this job's hosts; by default, for as long as it ran"""
    tenant: list[str] | None = None
    """Only the links of the hosts on which this tenant ran a job in the window"""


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


class ReportQuery(Paging, Scope):
    pass


def query_model(name: str) -> type[ReportQuery]:
    """Build the model of a report's query from its definition. `settle` checks the values."""
    report = definition_of(name)
    fields: dict[str, Any] = {
        key: (list[str] | None, Field(None, description=f"Any of: {', '.join(values)}"))
        for key, values in report.filters.items()
    }
    fields |= {key: (bool, Field(False, description=text)) for key, text in report.flags.items()}
    bases: Any = (ReportQuery, Shape) if report.can_group else ReportQuery
    return cast(
        type[ReportQuery], create_model(f"{name.capitalize()}Query", __base__=bases, **fields)
    )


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


class ReportPage(Heading, Generic[R]):
    warnings: list[str] = []
    """On the first page: the filters that match nothing in the history"""
    rows: list[R]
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
    job: OneOrMore = None
    tenant: OneOrMore = None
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
