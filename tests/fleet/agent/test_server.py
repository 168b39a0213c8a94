"""The agent's HTTP server."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from fabricmon.fleet.agent import server
from fabricmon.util.metrics import metric_family


class Source:
    ready = False

    def metrics(self, with_ports):
        return [
            metric_family("drops_total", "Drops", [({"port": "caf\udce9"}, 2)]),
            metric_family("up", "Up", [({}, True)]),
            metric_family("absent", "Has no samples", []),
        ]


@asynccontextmanager
async def listening():
    async with await server.start_server("127.0.0.1:0", Source()) as running:
        yield running.sockets[0].getsockname()


async def exchange(address, request):
    reader, writer = await asyncio.open_connection(*address)
    writer.write(request)
    try:
        with suppress(ConnectionError):
            return await reader.read()
        return b""
    finally:
        writer.close()


async def test_a_scrape_gets_the_format_and_the_families_that_it_asks_for():
    async with listening() as (host, port), httpx.AsyncClient(trust_env=False) as http:
        url = f"http://{host}:{port}/metrics"
        plain = await http.get(url)
        only_up = await http.get(url, params={"name[]": "up"})
        open_metrics = await http.get(url, headers={"Accept": "application/openmetrics-text"})
    assert 'drops_total{port="caf?"} 2.0\n' in plain.text and "absent" not in plain.text
    assert only_up.text == "# HELP up Up\n# TYPE up gauge\nup 1.0\n"
    families = text_string_to_metric_families(open_metrics.text)
    assert {each.name: each.type for each in families} == {"drops": "counter", "up": "gauge"}


@pytest.mark.parametrize(
    ("line", "status", "end"),
    [
        (b"GET /healthz", b"200", b"ok\n"),
        (b"GET /readyz", b"503", b"has not ended\n"),
        (b"HEAD /metrics", b"200", b"\r\n\r\n"),
        (b"GET /", b"404", b"try /metrics\n"),
        (b"POST /metrics", b"501", b""),
    ],
)
async def test_probes_and_other_methods(line, status, end):
    async with listening() as address:
        answer = await exchange(address, line + b" HTTP/1.1\r\n\r\n")
    assert answer.split()[1] == status and answer.endswith(end)


async def test_a_request_that_is_too_slow_or_too_large_is_cut_off(monkeypatch):
    large = b"GET /healthz HTTP/1.1\r\nX: " + b"x" * server.MAX_REQUEST_BYTES + b"\r\n\r\n"
    async with listening() as address:
        assert await exchange(address, large) == b""
        monkeypatch.setattr(server, "REQUEST_TIMEOUT", 0.01)
        assert await exchange(address, b"GET /healthz") == b""
