import hashlib

import pytest
import sqlalchemy as sa
from pydantic import ValidationError

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.fleet.hub.api import Api, Server
from fabricmon.model.errors import InputError
from fabricmon.storage.tables import log, tokens
from fabricmon.web.settings import ApiSettings
from tests.support.daemon import Rig
from tests.support.postgres import history_config, postgres  # noqa: F401
from tests.web.rig import TOKENS, WITH_TOKENS, bearer

SECRET = "a-long-enough-secret"


async def role(rig, token=None, **headers):
    """The caller's role, or the status of the refusal."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    response = await rig.http.get(
        "/api/v1/whoami", headers=headers | (bearer(token) if token else {})
    )
    return response.json().get("role", response.status_code)


def owner_of(rig):
    return rig.core.component(Api).auth.owner_token


async def make(rig, admin=None, **new):
    response = await rig.http.post("/api/v1/tokens", json=new, headers=admin and bearer(admin))
    assert response.status_code == 201, response.text
    return response.json()["token"]


@pytest.mark.slow
async def test_the_life_of_a_token(tmp_path, history_config):  # noqa: F811
    async with Rig(tmp_path, history=history_config, api={}) as rig:
        assert await role(rig) == await role(rig, "left over from another daemon") == "viewer"
        root = await make(rig, owner_of(rig), name="root", role="admin")
        assert (await role(rig), await role(rig, "wrong")) == (401, 401)
        ann = await make(rig, root, name="ann", role="auditor", expires_in="1h")
        await rig.crash()
        assert await role(rig, ann) == "auditor"

        rig.http.headers.update(bearer(root))
        again = await rig.http.post("/api/v1/tokens", json={"name": "ann", "role": "admin"})
        assert again.status_code == 409
        listed = (await rig.get("/api/v1/tokens"))["tokens"]
        assert [(t["name"], t["created_by"], t["expires_at"]) for t in listed] == [
            ("ann", "root", "2026-01-01T01:00:00Z"),
            ("root", "local:owner", None),
        ]
        rig.now += 3600
        assert await role(rig, ann) == 401

        assert (await rig.http.delete("/api/v1/tokens/ann")).status_code == 204
        assert (await rig.http.delete("/api/v1/tokens/ann")).status_code == 404
        second = await make(rig, name="ann", role="viewer")
        assert (await role(rig, ann), await role(rig, second)) == (401, "viewer")

        rows = await rig.core.query(
            lambda c: [*c.execute(sa.select(tokens)), *c.execute(sa.select(log))]
        )
        assert not any(token[3:] in str(rows) for token in (root, ann, second))
        told = [(row.actor, row.action) for row in rows if getattr(row, "subject", "") == "ann"]
        assert told == [("root", f"token.{what}") for what in ("created", "revoked", "created")]


@pytest.mark.slow
async def test_revoking_the_last_token_does_not_open_the_api(tmp_path):
    async with Rig(tmp_path, api={}) as rig:
        root = await make(rig, owner_of(rig), name="root", role="admin")
        await rig.http.delete("/api/v1/tokens/root", headers=bearer(root))
        assert (await role(rig), await role(rig, root)) == (401, 401)
        await rig.crash()
        assert await role(rig) == 401


@pytest.mark.slow
async def test_hubs_over_one_database_share_tokens(tmp_path):
    async with Rig(tmp_path) as one, Rig(tmp_path, api={}) as other:
        root = await make(one, name="root", role="admin")
        assert (await other.get("/healthz")) and await role(other, root) == "admin"
        assert await role(other) == 401
        await one.http.delete("/api/v1/tokens/root", headers=bearer(root))
        await other.core.component(Api).auth.refresh()
        assert await role(other, root) == 401


async def test_tokens_from_the_config_follow_a_reload(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_TOKEN", SECRET)
    async with Rig(
        tmp_path, api={"tokens": [{"name": "a", "role": "viewer", "token": {"env": "THE_TOKEN"}}]}
    ) as rig:
        assert await role(rig, SECRET) == "viewer"
        hashed = {
            "name": "b",
            "role": "operator",
            "sha256": hashlib.sha256(b"next").hexdigest().upper(),
        }
        main.reload(
            rig.core, lambda: Config.model_validate(rig.config | {"api": {"tokens": [hashed]}})
        )
        assert (await role(rig, SECRET), await role(rig, "next")) == (401, "operator")


@pytest.mark.parametrize(
    ("entries", "says"),
    [
        ([{"token": "too-short"}], "at least 16"),
        ([{}], "either token or sha256"),
        ([{"token": SECRET, "hosts": ["gpu-1"]}], "only the role ingest"),
        ([{"token": SECRET, "name": "fabricmon"}], "for its own use"),
        ([{"token": SECRET}, {"token": SECRET + "2"}], "two tokens are named a"),
        ([{"token": SECRET}, {"token": SECRET, "name": "b"}], "the same token"),
    ],
)
def test_bad_tokens_in_the_config(entries, says):
    with pytest.raises(ValidationError, match=says) as raised:
        ApiSettings(tokens=[{"name": "a", "role": "viewer"} | entry for entry in entries])
    assert SECRET not in str(raised.value)


@pytest.mark.slow
async def test_an_ingest_token_keeps_its_grant(tmp_path):
    async with Rig(tmp_path, api=WITH_TOKENS) as rig:
        token = await make(
            rig, TOKENS["admin"], name="rack", role="ingest", fabrics=["pod"], hosts=["gpu-0*"]
        )
        await rig.crash()
        key = rig.core.component(Api).auth._lookup(hashlib.sha256(token.encode()).hexdigest())
        assert key.caller.grant.model_dump() == {
            "fabrics": ("pod",),
            "tenants": None,
            "hosts": ("gpu-0*",),
            "poller": False,
        }
        assert await role(rig, token) == 403


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"host": "localhost:9743"}, "viewer"),
        ({"host": "[::1]:8000"}, "viewer"),
        ({"host": "noc.example.org", "origin": "https://noc.example.org"}, "viewer"),
        ({"origin": "https://noc.example.org"}, "viewer"),
        ({"origin": "http://127.0.0.1:9743", "sec_fetch_site": "same-origin"}, "viewer"),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}, "viewer"),
        ({"host": "rebound.example:9743", "origin": "http://rebound.example:9743"}, 403),
        ({"host": "127.0.0.1.rebound.example"}, 403),
        ({"host": "[broken"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "image"}, 403),
    ],
)
async def test_open_but_not_to_another_sites_page(tmp_path, headers, expected):
    async with Rig(tmp_path, api={"hosts": ["noc.example.org"]}) as rig:
        assert await role(rig, **headers) == expected


async def test_a_token_works_under_any_name(tmp_path):
    async with Rig(tmp_path, api=WITH_TOKENS) as rig:
        assert await role(rig, TOKENS["viewer"], host="hub.example.org") == "viewer"


async def test_anyone_may_be_given_a_role(tmp_path):
    async with Rig(
        tmp_path, listen="0.0.0.0:9743", api=WITH_TOKENS | {"anonymous": "viewer"}
    ) as rig:
        assert await role(rig, host="hub.example.org") == "viewer"
        assert await role(rig, origin="https://other.example") == 403
        assert (await rig.http.get("/api/v1/tokens")).status_code == 401
        assert await role(rig, "wrong") == 401


@pytest.mark.parametrize(("setting", "status"), [("token", 401), ("open", 200)])
async def test_metrics_have_their_own_setting(tmp_path, setting, status):
    async with Rig(tmp_path, api=WITH_TOKENS | {"metrics": setting}) as rig:
        assert (await rig.http.get("/metrics")).status_code == status
        assert await role(rig) == 401


@pytest.mark.slow
@pytest.mark.parametrize("listen", ["0.0.0.0:9743", ":9743", "[::]:9743"])
async def test_no_other_address_without_tokens(tmp_path, listen):
    async with Rig(tmp_path, listen=listen, api={}) as rig:
        assert await role(rig) == 401
        with pytest.raises(InputError, match="with no tokens: make one with `fabricmon token"):
            Server(rig.core)
        for api in (WITH_TOKENS, {"anonymous": "viewer"}):
            auth = rig.core.component(Api).auth
            auth.configure(ApiSettings.model_validate(api))
            auth.check_exposure()
