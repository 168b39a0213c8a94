"""Put the routes together behind the guard, and describe them in OpenAPI."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute

from fabricmon.web.access import Public
from fabricmon.web.authentication import Authenticator
from fabricmon.web.errors import handle_errors
from fabricmon.web.guards import LIMIT_KEY, REFUSES_KEY, Guard, RouteSpec

_ERROR = {
    "title": "Error",
    "type": "object",
    "required": ["detail"],
    "properties": {"detail": {"type": "string", "description": "One line that names the cause"}},
}
_ERROR_CONTENT = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}


def build_app(routers: Iterable[APIRouter], auth: Authenticator) -> FastAPI:
    # FastAPI's own pages load their scripts from another site. Ours is at `/#/api`.
    app = FastAPI(
        title="fabricmon",
        version=version("fabricmon"),
        description="Times are RFC 3339, windows are half-open, and the next page is `?cursor=`.",
        openapi_url=None,
        redirect_slashes=False,
    )
    own, specs = APIRouter(), list[RouteSpec]()

    @own.get("/openapi.json", include_in_schema=False)
    def openapi(_: Public) -> dict[str, Any]:
        return _describe(app.openapi(), specs)

    for router in (*routers, own):
        app.include_router(router)
        for route in router.routes:
            if not isinstance(route, APIRoute):
                raise TypeError(f"the guard cannot see into {route!r}: give each router itself")
            specs.append(RouteSpec(route))
    app.add_middleware(Guard, auth=auth, specs=specs)
    app.state.specs = specs
    handle_errors(app)
    return app


def _describe(schema: dict[str, Any], specs: list[RouteSpec]) -> dict[str, Any]:
    """Add the guard's roles, limits and errors to the schema. A second call changes nothing."""
    components = schema.setdefault("components", {})
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    models = components.setdefault("schemas", {})
    models["Error"] = _ERROR
    for unused in ("HTTPValidationError", "ValidationError"):
        models.pop(unused, None)
    for each in (each for each in specs if each.route.include_in_schema):
        for method in each.route.methods or ():
            operation = schema["paths"][each.route.path_format][method.lower()]
            operation["x-role"] = each.need
            operation["x-confined-by"] = list(each.requires.keeps_to)
            operation["security"] = [] if each.need == "public" else [{"token": []}]
            if "requestBody" in operation:
                operation[LIMIT_KEY] = each.max_bytes
            operation.pop(REFUSES_KEY, None)
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "Refused", "content": _ERROR_CONTENT}
            responses.setdefault("503", {"description": "Try again", "content": _ERROR_CONTENT})
    return schema
