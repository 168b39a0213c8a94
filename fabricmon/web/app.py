"""Put the routes together behind the guard, and describe them in OpenAPI."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute

from fabricmon.web.access import Public
from fabricmon.web.errors import handle_errors
from fabricmon.web.gate import Gate
from fabricmon.web.guards import LIMIT_KEY, REFUSES_KEY, Guard, Terms

_ERROR = {
    "title": "Error",
    "type": "object",
    "required": ["detail"],
    "properties": {"detail": {"type": "string", "description": "One line that names the cause"}},
}
_ERROR_CONTENT = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}


def build_app(routers: Iterable[APIRouter], gate: Gate) -> FastAPI:
    # FastAPI's own pages load their scripts from another site. Ours is at `/#/api`.
    app = FastAPI(
        title="fabricmon",
        version=version("fabricmon"),
        description="Times are RFC 3339, windows are half-open, and the next page is `?cursor=`.",
        openapi_url=None,
        redirect_slashes=False,
    )
    own, terms = APIRouter(), list[Terms]()

    @own.get("/openapi.json", include_in_schema=False)
    def openapi(_: Public) -> dict[str, Any]:
        return _describe(app.openapi(), terms)

    for router in (*routers, own):
        app.include_router(router)
        for route in router.routes:
            if not isinstance(route, APIRoute):
                raise TypeError(f"the guard cannot see into {route!r}: give each router itself")
            terms.append(Terms.of(route))
    app.add_middleware(Guard, gate=gate, terms=terms)
    app.state.terms = terms
    handle_errors(app)
    return app


def _describe(schema: dict[str, Any], terms: list[Terms]) -> dict[str, Any]:
    """Add what the guard does. Doing so twice changes nothing."""
    components = schema.setdefault("components", {})
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    models = components.setdefault("schemas", {})
    models["Error"] = _ERROR
    for unused in ("HTTPValidationError", "ValidationError"):
        models.pop(unused, None)
    for each in (each for each in terms if each.route.include_in_schema):
        for method in each.route.methods or ():
            operation = schema["paths"][each.route.path_format][method.lower()]
            operation["x-role"] = each.need
            operation["security"] = [] if each.need == "public" else [{"token": []}]
            if "requestBody" in operation:
                operation[LIMIT_KEY] = each.most_bytes
            operation.pop(REFUSES_KEY, None)
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "Refused", "content": _ERROR_CONTENT}
            responses.setdefault("503", {"description": "Try again", "content": _ERROR_CONTENT})
    return schema
