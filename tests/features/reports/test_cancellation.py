"""Reports, seals and audits never starve alerts, and stop when their client leaves."""

import asyncio
import contextlib
import threading
import time

import pytest
import sqlalchemy as sa

from fabricmon.features.audit.checks.firmware import Firmware
from fabricmon.features.reports import reader
from fabricmon.fleet.hub.api import make_app
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.web import server
from tests.features.reports.rig import Bench
from tests.support.daemon import Rig

ENDLESS = sa.text(
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
)
SEAL = '{"report": "errors"}'


class Work:
    """Takes the place of a step of a report or an audit, and never ends unless it is stopped."""

    def __init__(self):
        self.started, self.running = 0, set()

    @contextlib.contextmanager
    def _noted(self):
        self.started += 1
        self.running.add(threading.get_ident())
        try:
            yield
        finally:
            self.running.remove(threading.get_ident())

    def in_sql(self, connection, *_):
        with self._noted():
            connection.execute(ENDLESS)

    def in_python(self, *_):
        with self._noted():
            while True:
                check_cancelled()
                time.sleep(0.005)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def serving(rig):
    """Yield a function that sends a request over a real socket, and returns its writer."""
    sockets = server.bind("127.0.0.1:0")
    address = sockets[0].getsockname()
    task = asyncio.create_task(server.serve(make_app(rig.core), sockets, None))

    async def send(target, body=""):
        _, writer = await asyncio.open_connection(*address)
        head = f"{'POST' if body else 'GET'} {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        head += "".join(f"{name}: {value}\r\n" for name, value in rig.http.headers.items())
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write((head + body).encode())
        return writer

    try:
        yield send
    finally:
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.slow
async def test_abandoned_reports_starve_nothing_and_their_statements_stop(
    tmp_path, history_config, monkeypatch, caplog
):
    work = Work()
    async with Rig(tmp_path, history=history_config) as rig, serving(rig) as send:
        await Bench().run(rig, 30)
        with monkeypatch.context() as patch:
            patch.setattr(reader, "fabric_names", work.in_sql)
            clients = [await send("/api/v1/reports/seals", SEAL)]
            for form in ("summary", "errors", "flaps?format=csv", "optics?format=html") * 3:
                clients.append(await send(f"/api/v1/reports/{form}"))
            await until(lambda: len(work.running) == 2)
            assert await rig.alerts() == []
            for client in clients:
                client.close()
            await until(lambda: not work.running)
            assert (await rig.get("/api/v1/log", action="report"))["entries"] == []
            assert (work.started, work.running) == (2, set())  # those that waited never began
        assert len((await rig.get("/api/v1/reports/errors"))["rows"]) == 4
        if history_config:
            active = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'WITH RECURSIVE%'"
            active += " AND state = 'active'"
            assert await rig.core.query(lambda c: c.scalar(sa.text(active))) == 0
    assert [record for record in caplog.records if record.levelname != "INFO"] == []


@pytest.mark.slow
@pytest.mark.parametrize("body", ["", "{}"])
async def test_an_abandoned_audit_stops(tmp_path, monkeypatch, body):
    work = Work()
    monkeypatch.setattr(Firmware, "run", work.in_python)
    async with Rig(tmp_path) as rig, serving(rig) as send:
        await Bench().run(rig, 30)
        client = await send("/api/v1/audit", body)
        await until(lambda: work.running)
        client.close()
        await until(lambda: not work.running)


async def test_a_csv_stream_stops_after_its_first_rows(tmp_path, monkeypatch):
    work, read = Work(), reader.Reader.read

    def only_the_first_page(self, connection, position, limit):
        return read(self, connection, position, 1) if not position.fabric else work.in_python()

    monkeypatch.setattr(reader.Reader, "read", only_the_first_page)
    async with Rig(tmp_path) as rig, serving(rig) as send:
        await Bench().run(rig, 30)
        client = await send("/api/v1/reports/errors?format=csv")
        await until(lambda: work.running)
        client.close()
        await until(lambda: not work.running)
