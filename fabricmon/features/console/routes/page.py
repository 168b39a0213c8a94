"""The page's files and the runbooks. They hold nothing of the fabric, so they need no token."""

import hashlib
from functools import cache
from importlib import resources

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from fabricmon.detect.registry import KINDS
from fabricmon.util.text import suggest
from fabricmon.web.access import Public
from fabricmon.web.pages import render_page

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
# A served runbook has the commands in place of this link, so that on-call needs no second page.
COMMANDS_LINK = "[Commands to look at a port and to shut it](port_commands.md)"
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


def page_routes() -> APIRouter:
    router = APIRouter()

    @router.get("/", include_in_schema=False)
    async def index(_: Public, request: Request) -> Response:
        return _answer(request, _files()["index.html"], "html")

    @router.get("/page/{name}", include_in_schema=False)
    async def asset(_: Public, request: Request, name: str) -> Response:
        if name not in _files() or name.endswith(".html"):
            raise HTTPException(404)
        return _answer(request, _files()[name], name.rpartition(".")[2])

    @router.get("/docs", include_in_schema=False)
    async def docs(_: Public) -> Response:
        return RedirectResponse("./#/api")

    @router.get("/runbooks/{kind}", include_in_schema=False)
    async def runbook(_: Public, request: Request, kind: str) -> Response:
        kind = kind.removesuffix(".md")  # as one runbook links to another
        if kind not in KINDS:
            raise HTTPException(
                404, f"no kind of alert is called {kind[:64]}{suggest(kind, KINDS)}"
            )
        return _answer(request, _runbook(kind), "html")

    return router


@cache
def _files() -> dict[str, bytes]:
    folder = resources.files("fabricmon.features.console") / "page"
    return {
        file.name: file.read_bytes()
        for file in folder.iterdir()
        if file.name.rpartition(".")[2] in _MEDIA_TYPES
    }


@cache
def _runbook(kind: str) -> bytes:
    from markdown_it import MarkdownIt

    folder = resources.files("fabricmon.detect") / "runbooks"
    file = folder / f"{kind}.md"
    if not file.is_file():
        raise HTTPException(404, f"{kind} has no runbook")
    renderer = MarkdownIt("commonmark", {"html": False}).enable("table")
    commands = (folder / "port_commands.md").read_text(encoding="utf-8")
    body = renderer.render(file.read_text(encoding="utf-8").replace(COMMANDS_LINK, commands))
    return render_page("features/console/page/runbook.html", kind=kind, body=Markup(body)).encode()


def _answer(request: Request, content: bytes, suffix: str) -> Response:
    tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
    headers = {"Content-Security-Policy": POLICY, "Cache-Control": "no-cache", "ETag": tag}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[suffix])
