"""Render HTML from Jinja2 templates, which escape every value.

A template is named by its path in the package, as `features/audit/templates/report.html`. A
printable page extends `web/templates/printable.html`: it needs no other file and runs no script.
"""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fabricmon.util.text import printable


def _as_text(value: object) -> str:
    """Prepare a value for escaping. Control characters are spelled out, as on a terminal."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):  # a coordinate in a chart
        return f"{value:.5g}"
    return "" if value is None else printable(value)


templates = Environment(
    loader=PackageLoader("fabricmon", "."),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_page(template: str, **values: Any) -> str:
    """Return the page as ASCII, so that it survives a pipe in any locale."""
    page = templates.get_template(template).render(values)
    return page.encode("ascii", "xmlcharrefreplace").decode()
