import asyncio
from typing import Annotated

import httpx
import pytest
from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, ConfigDict

from fabricmon.web import guards
from fabricmon.web.access import Operator, Viewer
from fabricmon.web.app import build_app
from fabricmon.web.authentication import Authenticator
from fabricmon.web.settings import ApiSettings
from tests.web.rig import TOKENS, WITH_TOKENS, bearer

JSON = {"Content-Type": "application/json"}


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: str
    number: int = 0


class Filters(BaseModel):
    rail: list[str] | None = None


def window(since: str = ""):
    return since


@pytest.fixture
async def http():
    router = APIRouter(prefix="/v")

    @router.get("/things/{name}")
    def things(_: Viewer, filters: Annotated[Filters, Query()]):
        return filters.rail

    @router.get("/report")
    def report(_: Viewer, since: Annotated[str, Depends(window)], limit: int = 5):
        return [since, 1 // (limit - 13)]

    @router.post("/notes")
    def notes(caller: Operator, note: Note):
        return [caller.name, note.text]

    @router.post("/bulk", openapi_extra=guards.body_limit(100_000))
    async def bulk(_: Operator, request: Request):
        return len(await request.body())

    @router.post("/counted", openapi_extra=guards.body_limit(10, route_refuses=True))
    async def counted(_: Operator, request: Request):
        return len(await request.body())

    @router.get("/forgotten")
    def forgotten():
        return "no role"

    auth = Authenticator(
        ApiSettings.model_validate(WITH_TOKENS), "127.0.0.1:9743", None, lambda: 0.0
    )
    transport = httpx.ASGITransport(build_app([router], auth), raise_app_exceptions=False)
    async with httpx.AsyncClient(
        transport=transport, base_url="http://127.0.0.1/v", headers=bearer(TOKENS["operator"])
    ) as client:
        yield client


def refusal(response):
    return response.status_code, response.json()["detail"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/report?sinse=1", (400, "sinse: unknown query parameter; did you mean 'since'?")),
        ("/report?x%0Ay=", (400, "x\\ny: unknown query parameter; expected one of limit, since")),
        ("/report?since=1&since=2", (400, "since: given more than once")),
        ("/report?since=a%00", (400, "since: holds a NUL, or is not valid Unicode")),
        ("/report?since=%ED%A0%80", (400, "since: holds a NUL, or is not valid Unicode")),
        ("/things/%00", (400, "the path: holds a NUL, or is not valid Unicode")),
        ("/report?since=" + "x" * 9000, (414, "the URL is longer than 8192 bytes")),
        ("/report?limit=13", (500, "a fault in fabricmon; its log has the details")),
        ("/nowhere", (404, "Not Found")),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_bad_queries(http, path, expected):
    assert refusal(await http.get(path)) == expected


async def test_good_queries_arrive_as_they_were_sent(http):
    rails = ["a b+c&d=%", "é/1"]
    assert (await http.get("/things/x", params={"rail": rails})).json() == rails
    assert (await http.get("/report?since=now&limit=")).json() == ["now", -1]


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b'{"text": "hunter2", ', 400, "the body is not JSON"),
        (b'{"text": "\xff"}', 400, "the body is not JSON"),
        (b'{"text": "hunter2\\u0000"}', 400, "text: holds a NUL"),
        (b'{"text": "\\ud800"}', 400, "text: holds a NUL, or is not valid Unicode"),
        (b'{"text": "a", "number": 1e999}', 400, "number: expected a finite number"),
        (b"[" * 40 + b"]" * 40, 400, "nested more than 32 deep"),
        (b"[" * 60_000, 400, "nested more than 32 deep"),
        (b'{"txt": "hunter2", "number": "hunter2"}', 422, "text: required; number: input should"),
        (b'{"text": "a", "password": "hunter2"}', 422, "password: unknown key"),
        (b"", 422, "body: required"),
        (b" " * 70_000, 413, "larger than 65536 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_bad_bodies(http, body, status, says):
    response = await http.post("/notes", content=body, headers=JSON)
    assert response.status_code == status
    assert says in response.json()["detail"]
    assert "hunter2" not in response.text


async def test_a_body_must_say_that_it_is_json(http):
    assert (await http.post("/notes", json={"text": "🙂"})).json() == ["operator", "🙂"]
    assert (await http.post("/notes", data={"text": "a"})).status_code == 415


async def test_a_route_may_have_its_own_limit(http):
    assert (await http.post("/bulk", content=b"\0" * 100_000)).json() == 100_000
    assert (await http.post("/bulk", content=b"\0" * 100_001)).status_code == 413
    assert (await http.post("/counted", content=b"\0" * 500)).json() == 11


async def test_reading_stops_at_the_limit_and_never_starts_without_the_role(http):
    sent = []

    async def endless():
        while True:
            sent.append(True)
            yield b" " * 30_000

    viewer = bearer(TOKENS["viewer"])
    assert (await http.post("/bulk", content=endless(), headers=viewer)).status_code == 403
    assert not sent
    assert (await http.post("/bulk", content=endless())).status_code == 413
    assert len(sent) == 4


async def test_a_body_that_stalls_is_given_up(http, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(guards, "BODY_SECONDS", 0.01)
    assert (await http.post("/notes", content=stalling(), headers=JSON)).status_code == 408


async def test_a_route_with_no_role_is_for_admins(http):
    assert (await http.get("/forgotten")).status_code == 403
    assert (await http.get("/forgotten", headers=bearer(TOKENS["admin"]))).status_code == 200


async def test_no_answer_can_be_framed_sniffed_or_cached(http):
    for path in ("/report", "/forgotten", "/nowhere"):
        headers = (await http.head(path)).headers
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert (headers["x-content-type-options"], headers["cache-control"]) == (
            "nosniff",
            "no-store",
        )
