"""Agents' service account tokens over time. `tests/live/test_helm.py` has the real API server."""

import base64
import json

import httpx
import pytest

from fabricmon.fleet.hub.api import Api
from fabricmon.fleet.settings import HubSettings
from fabricmon.web import node_tokens
from tests.support.daemon import START, Rig
from tests.web.rig import bearer

ACCOUNT = "system:serviceaccount:net:agent"
SETTINGS = {"url": "http://127.0.0.1:1", "service_account": "net/agent", "pollers": ["mgmt-*"]}


def jwt(**changes):
    claims = {"sub": ACCOUNT, "aud": ["fabricmon"], "exp": START + 3600} | changes
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


def accepted(node="gpu-1", username=ACCOUNT, audiences=("fabricmon",)):
    user = {"username": username, "extra": {node_tokens.NODE_KEY: [node]}}
    status = {"authenticated": True, "audiences": audiences, "user": user}
    return httpx.Response(201, json={"status": status})


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    async def review(_, request):
        hub.reviews += 1
        return hub.answer

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", review)
    async with Rig(tmp_path, api={"kubernetes": SETTINGS}) as hub:
        hub.reviews, hub.answer = 0, accepted()
        yield hub


async def is_let_in(rig, token):
    """True, or the status of the refusal. The hub knows no host, so a good token gets 404."""
    response = await rig.http.get("/api/v1/hosts/gpu-1/verdict", headers=bearer(token))
    return response.status_code == 404 or response.status_code


async def test_a_token_is_reviewed_every_five_minutes_and_ends_with_its_pod(rig):
    assert [await is_let_in(rig, jwt()) for _ in range(3)] == [True] * 3
    assert rig.reviews == 1
    rig.answer = httpx.Response(201, json={"status": {"user": {}, "error": "invalid"}})
    rig.now += 300
    assert [await is_let_in(rig, jwt()) for _ in range(2)] == [401, 401]


@pytest.mark.parametrize("answer", [httpx.Response(403), httpx.Response(200, text="<html>")])
async def test_known_tokens_work_until_they_expire_while_kubernetes_is_away(rig, answer, caplog):
    await is_let_in(rig, jwt())
    rig.answer, rig.now = answer, START + 3000
    assert await is_let_in(rig, jwt()) is True
    assert await is_let_in(rig, jwt(exp=START + 9000)) == 503
    rig.now = START + 3600
    assert await is_let_in(rig, jwt()) == 401
    assert caplog.text.count("Cannot check agents' tokens") == 1


@pytest.mark.parametrize(
    "answer", [accepted(username="system:serviceaccount:net:other"), accepted(audiences=[])]
)
async def test_the_review_counts_and_not_what_the_token_says_of_itself(rig, answer):
    rig.answer = answer
    assert await is_let_in(rig, jwt()) == 401


@pytest.mark.parametrize("token", ["fm_mistyped", "a.b.c", jwt(sub="ann"), jwt(aud="other")])
async def test_no_other_token_is_passed_on_to_kubernetes(rig, token):
    assert (await is_let_in(rig, token), rig.reviews) == (401, 0)


@pytest.mark.parametrize(("node", "poller"), [("gpu-1", False), ("mgmt-1", True)])
async def test_a_node_may_send_only_as_itself(rig, node, poller):
    rig.answer = accepted(node)
    caller = await rig.core.component(Api).auth._node(jwt())
    assert (caller.role, caller.grant.hosts, caller.grant.poller) == ("ingest", (node,), poller)


def test_an_agent_reads_its_token_file_anew_and_never_quotes_it(tmp_path):
    hub = HubSettings(url="https://127.0.0.1", token_file=tmp_path / "token")
    with pytest.raises(OSError, match="token_file: cannot read"):
        hub.current_token()
    for token in ("first", "second"):
        hub.token_file.write_text(f"{token}\n")
        assert hub.current_token() == token
    hub.token_file.write_text("hunter2 and more")
    with pytest.raises(
        OSError, match=r"^hub.token_file: a token is printable ASCII, with no spaces$"
    ):
        hub.current_token()
