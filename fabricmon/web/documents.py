"""Short documents of figures and tables, each as JSON, CSV, a printable page or terminal lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, ConfigDict

from fabricmon.util import spreadsheet
from fabricmon.web.pages import render_page
from fabricmon.web.params import warning_headers
from fabricmon.web.terminal import Line, table

Format = Literal["json", "csv", "html"]
OTHER_FORMATS: dict[int | str, Any] = {200: {"content": {"text/csv": {}, "text/html": {}}}}


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, populate_by_name=True)


@dataclass(frozen=True)
class Section:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | list[str]]]  # a list is a cell of several lines
    empty: str = "None."


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How people see a document."""

    title: str
    lead: str
    tiles: dict[str, str] = field(default_factory=dict)
    sections: list[Section]
    footer: str


class Document(Model):
    made_at: str
    warnings: list[str] = []

    def layout(self) -> Layout:
        raise NotImplementedError

    def csv(self) -> bytes:
        raise NotImplementedError

    def html(self) -> str:
        return render_page(
            "web/templates/document.html",
            layout=self.layout(),
            warnings=self.warnings,
            made_at=when(self.made_at),
            version=version("fabricmon"),
        )

    def lines(self) -> Iterator[Line]:
        layout = self.layout()
        yield from map(Line, (layout.title, layout.lead))
        yield from (Line(f"  {name}: {value}") for name, value in layout.tiles.items())
        for section in layout.sections:
            yield from map(Line, ("", section.title))
            rows = [[c if isinstance(c, str) else "; ".join(c) for c in r] for r in section.rows]
            yield from table(section.columns, rows) if rows else [Line(section.empty)]

    def encode(self, form: Format) -> bytes:
        if form == "json":
            return self.model_dump_json(by_alias=True).encode() + b"\n"
        return self.csv() if form == "csv" else self.html().encode()

    def response(self, form: Format, name: str) -> Response:
        headers = warning_headers(self.warnings)
        if form == "csv":
            headers["Content-Disposition"] = f'attachment; filename="fabricmon-{name}.csv"'
        kind = "application/json" if form == "json" else f"text/{form}"
        return Response(self.encode(form), headers=headers, media_type=kind)


def as_csv(model: type[BaseModel], rows: Sequence[BaseModel]) -> bytes:
    """Write rows of a model, with a column for each of its fields."""
    columns = [each.alias or name for name, each in model.model_fields.items()]
    values = (row.model_dump(by_alias=True) for row in rows)
    return spreadsheet.header(columns) + spreadsheet.lines(columns, values)


def when(time: str) -> str:
    """Shorten a time in RFC 3339 to the second, for people to read."""
    return time[:19].replace("T", " ")
