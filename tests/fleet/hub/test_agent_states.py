"""What the hub says of an agent whose readings it refuses."""

import pytest

from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.transport.wire import INGEST_PATH, Message, encode, pack
from tests.fabric.hosts import host, nic
from tests.support.daemon import START, Rig

ADMIN = {"name": "ann", "role": "admin", "token": "a" * 16}


class Fleet(Rig):
    def __init__(self, folder, **config):
        super().__init__(folder, api={"tokens": [ADMIN]}, **config)
        self.sent = {}

    async def __aenter__(self):
        await super().__aenter__()
        self.http.headers["Authorization"] = f"Bearer {ADMIN['token']}"
        return self

    async def token(self, name, **more):
        new = {"name": name, "role": "ingest", "hosts": [name]} | more
        return (await self.http.post("/api/v1/tokens", json=new)).json()["token"]

    async def send(self, reading, token=ADMIN["token"], epoch="a" * 16, data=None):
        self.now, key = reading.time, (reading.device, epoch)
        number = self.sent[key] = self.sent.get(key, 0) + 1
        records = [(number, data or next(pack([reading])).data)]
        head = "default", "host", reading.device, epoch, number - 1, 1, False, self.now, 0, 0
        headers = {"Authorization": f"Bearer {token}"}
        body = encode(Message(*head, {}, records))
        answer = await self.http.post(INGEST_PATH, content=body, headers=headers)
        self.core.inbox.flush()
        await self.feed([])
        return answer.status_code

    async def states(self, **filters):
        found = (await self.get("/api/v1/agents", **filters))["agents"]
        return {each["host"]: (each["status"], each["refusal"]) for each in found}


@pytest.fixture
async def fleet(tmp_path):
    async with Fleet(tmp_path, limits={"ports": 3}) as running:
        yield running


async def test_a_second_machine_with_one_name_is_refused_until_it_stops(fleet):
    for time in range(0, 40, 10):
        await fleet.send(host(time, "gpu-1", nic(1)))
        await fleet.send(host(time + 1, "gpu-1", nic(2), boot="b"), epoch="b" * 16)
        await fleet.send(host(time + 2, "gpu-2", nic(3)))
    states = await fleet.states()
    assert states["gpu-2"] == ("online", None)
    assert states["gpu-1"][0] == "refused" and "several machines" in states["gpu-1"][1]
    assert list(await fleet.states(status="refused")) == list(await fleet.states(host="GPU-[0-1]"))
    families = {each.name: each.samples for each in fleet.core.component(Hub).metrics()}
    (trouble,) = families["fabricmon_agent_trouble"]
    assert trouble.labels == {"fabric": "default", "host": "gpu-1", "trouble": "refused"}
    for time in range(40, 200, 20):
        await fleet.send(host(time, "gpu-1", nic(1)))
    assert (await fleet.states())["gpu-1"] == ("online", None)


async def test_a_host_past_the_limit_of_ports_is_refused(fleet):
    for number in range(1, 5):
        await fleet.send(host(0, f"gpu-{number}", nic(number)))
    (refused,) = (await fleet.states(status="refused")).items()
    assert refused[0] == "gpu-4" and "limits.ports" in refused[1][1]


async def test_an_agent_with_the_wrong_token_is_listed_though_it_was_never_admitted(fleet):
    assert await fleet.send(host(0, "gpu-1.a.org", nic(1)), await fleet.token("gpu-1")) == 403
    why = "the token does not cover default/host/gpu-1.a.org"
    assert await fleet.states() == {"gpu-1.a.org": ("refused", why)}
    fleet.now = START + 121
    assert await fleet.states() == {}


async def test_an_expired_token_is_told_from_a_dead_host(fleet):
    tokens = {name: await fleet.token(name, expires_in=60) for name in ("gpu-1", "gpu-2")}
    for number, (name, token) in enumerate(tokens.items(), 1):
        await fleet.send(host(0, name, nic(number)), token)
    assert await fleet.send(host(100, "gpu-1", nic(1)), tokens["gpu-1"]) == 401
    assert await fleet.states() == {
        "gpu-1": ("refused", "the token gpu-1 has expired"),
        "gpu-2": ("silent", None),
    }


async def test_a_revoked_token_shows_at_once_and_until_the_agent_has_a_new_one(fleet):
    token = await fleet.token("gpu-1")
    await fleet.send(host(0, "gpu-1", nic(1)), token)
    await fleet.http.delete("/api/v1/tokens/gpu-1")
    assert await fleet.send(host(10, "gpu-1", nic(1)), token) == 401
    assert await fleet.states() == {"gpu-1": ("refused", "the token gpu-1 has been revoked")}
    await fleet.send(host(20, "gpu-1", nic(1)))
    assert await fleet.states() == {"gpu-1": ("online", None)}


async def test_readings_that_cannot_be_decoded_are_refused(fleet):
    await fleet.send(host(0, "gpu-1", nic(1)), data=b"garbled")
    assert await fleet.states() == {"gpu-1": ("refused", "a record does not unpack")}
