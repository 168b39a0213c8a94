"""The server on real sockets, on loopback."""

import asyncio
import json
import shutil
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from itertools import repeat

import httpx
import pytest
from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.features.metrics import routes as metrics
from fabricmon.features.metrics.component import Exporting
from fabricmon.fleet.hub.api import Server
from fabricmon.fleet.hub.core import Component
from fabricmon.model.errors import InputError
from fabricmon.util.tasks import stop_tasks
from fabricmon.web import server
from fabricmon.web.access import Viewer
from tests.support.daemon import Rig
from tests.support.tls import Authority

HALF_A_HEAD = b"GET /healthz HTTP/1.1\r\nHost: loc"
HALF_A_BODY = b"POST /api/v1/tokens HTTP/1.1\r\nHost: localhost\r\nContent-Length: 90\r\n\r\n{"
NEVER_READ = b"GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Endless(Component):
    label = "Endless"

    def routers(self):
        router = APIRouter()
        self.begun, self.ended = asyncio.Event(), asyncio.Event()

        async def chunks():
            self.begun.set()
            while True:
                yield b"x" * 2**20
                await asyncio.sleep(0)

        class Noted(StreamingResponse):
            async def __call__(response, *arguments):
                try:
                    await super().__call__(*arguments)
                finally:
                    self.ended.set()

        @router.get("/endless")
        async def endless(_: Viewer):
            return Noted(chunks())

        return [router]


@asynccontextmanager
async def serving(folder, listen="127.0.0.1:0", api=None):
    async with Rig(folder, listen=listen, api={"anonymous": "admin"} | (api or {})) as rig:
        rig.core.add(Endless(rig.core))
        running = Server(rig.core)
        rig.url, rig.port = running.url, httpx.URL(running.url).port
        rig.serving = asyncio.create_task(running.serve())
        await asyncio.sleep(0)
        try:
            yield rig
        finally:
            await stop_tasks(rig.serving)


async def status(url, authority=None):
    verify = ssl.create_default_context(cafile=authority.cert) if authority else False
    async with httpx.AsyncClient(verify=verify, trust_env=False, timeout=60) as client:
        return (await client.get(f"{url}/api/v1/status")).status_code


async def stall(rig, sent):
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    writer.write(sent)
    return reader, writer


async def is_hung_up_on(reader, writer):
    with suppress(ConnectionError):
        while await asyncio.wait_for(reader.read(2**20), 60):
            pass
    writer.close()
    return True


async def test_a_port_in_use_is_one_line(tmp_path):
    async with serving(tmp_path) as rig:
        with pytest.raises(InputError) as raised:
            server.bind(f"127.0.0.1:{rig.port}")
    why = "Address already in use; choose another with --listen"
    assert str(raised.value) == f"cannot listen on 127.0.0.1:{rig.port}: {why}"


@pytest.mark.slow
async def test_ipv6(tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    async with serving(tmp_path, "[::1]:0") as rig:
        assert rig.url.startswith("http://[::1]:")
        assert await status(rig.url) == 200


@pytest.mark.slow
async def test_a_reload_takes_up_a_new_certificate_and_keeps_the_old_for_a_bad_one(
    tmp_path, caplog
):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    files, renewed = old.server(), new.server()
    async with serving(
        tmp_path, api={"tls": {"cert_file": files.cert, "key_file": files.key}}
    ) as rig:
        assert await status(rig.url, old) == 200

        shutil.copy(renewed.cert, files.cert)
        main.reload(rig.core, lambda: Config.model_validate(rig.config))
        assert "expected a certificate in PEM, and its own key" in caplog.text
        assert await status(rig.url, old) == 200

        shutil.copy(renewed.key, files.key)
        main.reload(rig.core, lambda: Config.model_validate(rig.config))
        assert await status(rig.url, new) == 200
        assert await status(f"https://localhost:{rig.port}", new) == 200
        with pytest.raises(httpx.ConnectError):
            await status(rig.url, old)


async def test_a_missing_certificate_stops_the_start(tmp_path):
    with pytest.raises(InputError, match=r"api\.tls: .*gone\.pem: No such file"):
        await Rig(tmp_path, api={"tls": {"cert_file": tmp_path / "gone.pem"}}).__aenter__()


@pytest.mark.slow
async def test_stalled_clients_delay_neither_others_nor_the_shutdown(tmp_path, caplog):
    async with serving(tmp_path) as rig:
        stalled = [await stall(rig, sent) for sent in (b"", HALF_A_HEAD, HALF_A_BODY, NEVER_READ)]
        await rig.core.component(Endless).begun.wait()
        assert await status(rig.url) == 200
        await stop_tasks(rig.serving)
        await rig.core.component(Endless).ended.wait()
        assert all([await is_hung_up_on(*each) for each in stalled])
        server.bind(f"127.0.0.1:{rig.port}")[0].close()  # a deposed hub listens again at once
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.slow
async def test_a_client_that_stops_is_dropped(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.5)
    async with serving(tmp_path) as rig:
        sent = (b"", HALF_A_HEAD, HALF_A_HEAD + b"alhost\r\n\r\n" + HALF_A_HEAD, NEVER_READ)
        stalled = [await stall(rig, each) for each in sent]
        await asyncio.wait_for(rig.core.component(Endless).ended.wait(), 60)
        assert all([await is_hung_up_on(*each) for each in stalled])
    assert caplog.text.count("Hung up on 127.0.0.1, which had stopped reading") == 1


@pytest.mark.slow
@pytest.mark.parametrize("sent", [HALF_A_HEAD, HALF_A_BODY])
async def test_half_a_request_is_told_that_it_was_too_slow(tmp_path, monkeypatch, sent):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.2)
    async with serving(tmp_path) as rig:
        reader, writer = await stall(rig, sent)
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
        writer.close()
    assert head.startswith(b"HTTP/1.1 408 ") and "too slowly" in json.loads(body)["detail"]


@pytest.mark.slow
async def test_scrapes_that_nobody_reads_give_way_to_one_that_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_AT_ONCE", 2)
    monkeypatch.setattr(metrics, "STALLED_SECONDS", 0)
    pages = [repeat(b"#" * 2**20), repeat(b"#" * 2**20), iter([b"up 1\n"])]
    monkeypatch.setattr(Exporting, "render", lambda part, within: pages.pop(0))
    async with serving(tmp_path) as rig, httpx.AsyncClient(trust_env=False, timeout=60) as client:
        stalled = [await stall(rig, NEVER_READ.replace(b"endless", b"metrics")) for _ in range(2)]
        while sum(each.flow.write_paused for each in server._Connection.waiting) < 2:
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.05)  # for each to come back with its next chunk
        answer = await client.get(f"{rig.url}/metrics")
        assert (answer.status_code, answer.text) == (200, "up 1\n")
        for _, writer in stalled:
            writer.close()


@pytest.mark.slow
@pytest.mark.parametrize("sent", [HALF_A_HEAD, HALF_A_BODY])
async def test_stalled_connections_make_room_for_new_ones(tmp_path, monkeypatch, sent):
    monkeypatch.setattr(server, "_raise_file_limit", lambda: 8)
    async with serving(tmp_path) as rig:
        stalled = []
        for _ in range(6):
            stalled.append(await stall(rig, sent))
            await asyncio.sleep(0.02)  # so that the server has read each before the next
        assert await status(rig.url) == 200
        assert await is_hung_up_on(*stalled[0])
        assert not stalled[-1][0].at_eof()
        for _, writer in stalled:
            writer.close()
