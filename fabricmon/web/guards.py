"""Check every request before its route runs: first the caller, then the query, then the body."""

import asyncio
import json
import math
from collections.abc import Iterable, Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import parse_qsl, urlencode

from fastapi import HTTPException, Request
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fabricmon.storage.sql import UNSTORABLE
from fabricmon.util.text import suggest
from fabricmon.web.access import RequiredRole, Requires
from fabricmon.web.authentication import Authenticator
from fabricmon.web.errors import error_response

MAX_BODY_BYTES = 64 * 1024
MAX_URL_BYTES = 8 * 1024
MAX_NESTING = 32
BODY_SECONDS = 60.0
LIMIT_KEY, REFUSES_KEY = "x-max-body-bytes", "x-route-refuses"

# A route may set its own. The default lets a printable report have styles, and nothing else.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def body_limit(max_bytes: int, route_refuses: bool = False) -> dict[str, Any]:
    """Return the `openapi_extra` for a route that takes a larger body than the others.

    With `route_refuses`, the route itself must refuse a larger body, which is cut to one byte over.
    """
    return {LIMIT_KEY: max_bytes} | ({REFUSES_KEY: True} if route_refuses else {})


class RouteSpec:
    """The role, query parameters and body size that a route accepts."""

    def __init__(self, route: APIRoute) -> None:
        dependants, extra = list(_walk(route.dependant)), route.openapi_extra or {}
        needs = {each.call for each in dependants if isinstance(each.call, Requires)}
        if len(needs) > 1:
            raise TypeError(f"{route.path} asks for more than one role")
        self.route = route
        self.requires = next(iter(needs), Requires("admin"))
        self.need: RequiredRole | None = self.requires.need if needs else None
        # By name, with whether each may be repeated.
        self.parameters = dict(pair for each in dependants for pair in _parameters(each))
        self.max_bytes: int = extra.get(LIMIT_KEY, MAX_BODY_BYTES)
        self.route_refuses = REFUSES_KEY in extra


class Guard:
    def __init__(self, app: ASGIApp, auth: Authenticator, specs: Iterable[RouteSpec]) -> None:
        self.app, self.auth, self.specs = app, auth, list(specs)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if scope["method"] == "HEAD":  # the server sees its own scope, and leaves the body out
            scope = {**scope, "method": "GET"}
        send = _adding_headers(send)
        spec = next((t for t in self.specs if t.route.matches(scope)[0] is Match.FULL), None)
        try:
            if spec:
                receive = await self._check(Request(scope, receive), spec)
        except HTTPException as refusal:
            return await error_response(refusal)(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self.app(scope, receive, send)

    async def _check(self, request: Request, spec: RouteSpec) -> Receive:
        scope = request.scope
        request.state.caller = await self.auth.admit(request, spec.requires.need)
        spec.requires.check_confinement(request.state.caller)
        if len(scope["path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
            raise HTTPException(414, f"the URL is longer than {MAX_URL_BYTES} bytes")
        _check_text("the path", scope["path"])
        if spec.route.include_in_schema:  # mail and chat programs add their own to a page's link
            scope["query_string"] = _checked_query(scope["query_string"], spec.parameters)
        body = await _read_body(request, spec)
        if body and spec.route.body_field:
            await _check_json(request, body)
        return _replaying(body, request.receive)


def _walk(dependant: Dependant) -> Iterator[Dependant]:
    yield dependant
    for each in dependant.dependencies:
        yield from _walk(each)


def _parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    for parameter in dependant.query_params:
        kind = parameter.field_info.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            for name, field in kind.model_fields.items():
                yield field.alias or name, _is_list(field.annotation)
        else:
            yield parameter.alias, _is_list(kind)


def _is_list(kind: Any) -> bool:
    if get_origin(kind) in (Union, UnionType, Annotated):
        return any(map(_is_list, get_args(kind)))
    return get_origin(kind) in (list, tuple, set, frozenset)


def _checked_query(query: bytes, known: dict[str, bool]) -> bytes:
    """Check a query, and remove its empty values, which a form sends for blank fields."""
    pairs = parse_qsl(query.decode(errors="surrogateescape"), True, errors="surrogateescape")
    seen = set()
    for name, value in pairs:
        if name not in known:
            hint = suggest(name[:64], known) if known else "; this route takes none"
            raise HTTPException(400, f"{name[:64]}: unknown query parameter{hint}")
        if value and name in seen and not known[name]:
            raise HTTPException(400, f"{name}: given more than once")
        if value:
            seen.add(name)
        _check_text(name, value)
    return urlencode([pair for pair in pairs if pair[1]]).encode()


def _check_text(where: str, text: str) -> None:
    if UNSTORABLE.search(text):
        raise HTTPException(400, f"{where}: holds a NUL, or is not valid Unicode")


async def _read_body(request: Request, spec: RouteSpec) -> bytes:
    limit = spec.max_bytes
    too_large = HTTPException(413, f"the body is larger than {limit} bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > limit and not spec.route_refuses:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    if spec.route_refuses:
                        return bytes(body[: limit + 1])
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, "the body came too slowly", {"Connection": "close"}) from None
    return bytes(body)


async def _check_json(request: Request, body: bytes) -> None:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json" and not kind.endswith("+json"):
        raise HTTPException(415, "Content-Type: expected application/json")
    if len(body) > MAX_BODY_BYTES:
        await asyncio.to_thread(_check_document, body)
    else:
        _check_document(body)


def _check_document(body: bytes) -> None:
    try:
        _check_value("the body", json.loads(body), 0)
    except RecursionError:
        raise HTTPException(400, f"the body: nested more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None


def _check_value(where: str, value: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, str):
        _check_text(where, value)
    elif isinstance(value, float) and not math.isfinite(value):
        raise HTTPException(400, f"{where}: expected a finite number")
    elif isinstance(value, list):
        for item in value:
            _check_value(where, item, depth + 1)
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_text(where, key)
            _check_value(key[:64], item, depth + 1)


def _replaying(body: bytes, receive: Receive) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


def _adding_headers(send: Send) -> Send:
    async def add(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return add
