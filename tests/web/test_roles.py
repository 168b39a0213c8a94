"""Every route of the daemon, with every role. A new route is covered as soon as it exists."""

import re

import httpx
import pytest

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.fleet.hub.api import make_app
from tests.support.daemon import START
from tests.web.rig import TOKENS, WITH_TOKENS, bearer

# Written out, so that it does not lean on the code that it checks. None is a caller with no token.
ALLOWED = {
    "public": {None, "viewer", "auditor", "operator", "admin", "ingest"},
    "scraper": {"viewer", "auditor", "operator", "admin"},
    "viewer": {"viewer", "auditor", "operator", "admin"},
    "viewer or ingest": {"viewer", "auditor", "operator", "admin", "ingest"},
    "auditor": {"auditor", "operator", "admin"},
    "operator": {"operator", "admin"},
    "admin": {"admin"},
    "ingest": {"ingest", "admin"},
}
PUBLIC = {"/", "/page/{name}", "/docs", "/runbooks/{kind}", "/openapi.json", "/healthz", "/readyz"}


@pytest.fixture
async def app(tmp_path):
    """The demo's, which has every route."""
    config = Config.model_validate({"data_dir": tmp_path, "api": WITH_TOKENS})
    core = main.build(config, lambda: START, demo=True)
    core.restore()
    core.active = core.ready = True
    yield make_app(core)
    core.database.dispose()


@pytest.fixture
async def http(app):
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="http://hub"
    ) as client:
        yield client


@pytest.fixture
async def operations(http):
    paths = (await http.get("/openapi.json")).json()["paths"]
    return {(method, path): each for path in paths for method, each in paths[path].items()}


async def test_every_route_names_its_role(app):
    needs = {(specs.route.path, specs.need) for specs in app.state.specs}
    assert [path for path, need in needs if need is None] == []
    assert {path for path, need in needs if need == "public"} == PUBLIC
    assert {t.route.path for t in app.state.specs if not t.route.include_in_schema} <= PUBLIC


@pytest.mark.slow
async def test_each_route_with_each_role(http, operations):
    assert len(operations) > 30
    for (method, path), operation in operations.items():
        for role in (None, *TOKENS):
            headers = bearer(TOKENS[role]) if role else {}
            response = await http.request(method, re.sub("{.*?}", "x", path), headers=headers)
            where = f"{method} {path} as {role}: {response.text[:200]}"
            if role in ALLOWED[operation["x-role"]]:
                assert response.status_code not in (401, 403), where
                assert response.status_code < 500, where
            else:
                assert response.status_code == (403 if role else 401), where


@pytest.mark.slow
async def test_a_viewer_changes_nothing(operations):
    changing = {key for key, each in operations.items() if "viewer" in ALLOWED[each["x-role"]]}
    assert [(method, path) for method, path in changing if method != "get"] == []


@pytest.mark.slow
async def test_every_route_refuses_an_unknown_parameter(http, operations):
    for method, path in operations:
        url = re.sub("{.*?}", "x", path) + "?nonesuch=1"
        response = await http.request(method, url, headers=bearer(TOKENS["admin"]))
        assert (response.status_code, response.text[11:19]) == (400, "nonesuch"), path


@pytest.mark.slow
async def test_every_route_is_described(operations):
    for key, operation in operations.items():
        assert operation.get("tags"), key
        assert operation.get("summary"), key
        for status, answer in operation["responses"].items():
            body = answer.get("content", {}).get("application/json")
            assert body is None or body["schema"], f"{key}: {status} has no model"
