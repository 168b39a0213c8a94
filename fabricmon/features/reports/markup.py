"""Build HTML in which text is always escaped."""

import html
from collections.abc import Iterable

from fabricmon.util.text import printable

POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Html(str):
    """Text that is already markup."""


Content = str | Iterable["Content"] | None


def join(*contents: Content) -> Html:
    parts = []
    for content in contents:
        if isinstance(content, str):
            parts.append(content if isinstance(content, Html) else html.escape(printable(content)))
        elif content is not None:
            parts.append(join(*content))
    return Html("".join(parts))


def tag(name: str, /, *contents: Content, **attributes: str | float | None) -> Html:
    """`class_` is `class`, and `text_anchor` is `text-anchor`. None leaves an attribute out."""
    told = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(printable(_plain(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{told}>{join(*contents)}</{name}>")


def document(title: str, style: str, *body: Content) -> str:
    """A page that needs no other file, and may run no script."""
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"{tag('title', title)}<style>{style}</style></head>{tag('body', *body)}</html>\n"
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()  # whatever the locale of a pipe


def _plain(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.5g}"
