"""The daemon's owner needs no set-up, and nobody else gets hold of the owner's token."""

import json
import os
import re
import socket
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from fabricmon.cli.client import Client
from fabricmon.features.doctor.check.remote import Daemon, ask
from fabricmon.util.errors import RunError
from fabricmon.web import owner
from tests.support.commands import fabricmon
from tests.support.daemon import DaemonProcess, Rig
from tests.support.needs import need_root
from tests.web.rig import bearer

TOKEN = "the-owners-token"


@pytest.mark.slow
async def test_a_caller_with_no_token_changes_nothing(tmp_path):
    async with Rig(tmp_path, api={}) as rig:
        paths = (await rig.get("/openapi.json"))["paths"]
        changes = [(method, path) for path in paths for method in paths[path] if method != "get"]
        assert {("post", "/api/v1/ingest"), ("post", "/api/v1/tokens")} < set(changes)
        for method, path in changes:
            response = await rig.http.request(method, re.sub("{.*?}", "x", path))
            assert response.status_code == 401, path
        assert await rig.alerts() == []


@pytest.mark.slow
def test_the_owner_needs_no_token_from_start_to_stop(tmp_path):
    with DaemonProcess(tmp_path, api={}) as daemon:
        env = {"FABRICMON_URL": daemon.url.replace("127.0.0.1", "localhost"), "HOME": "/nowhere"}
        silence = ("silence", "add", "--device", "a", "--for", "1h", "--comment", "b")
        made = fabricmon(*silence, "--format=json", env=env)
        assert json.loads(made.stdout)["created_by"] == "local:owner"

        page, token = fabricmon("sign-in", env=env).stdout.strip().split("#/sign-in?token=")
        assert page == f"{daemon.url}/"
        new = {"name": "ann", "role": "viewer"}
        created = daemon.request("POST", "/api/v1/tokens", json=new, headers=bearer(token))
        assert created.status_code == 201
        assert daemon.request("GET", "/api/v1/alerts").status_code == 401
        assert Client(daemon.url).get("/api/v1/whoami")["role"] == "admin"
        assert "no host is called" in ask(Daemon(daemon.url), "gpu-1", 60).summary

        [file] = (tmp_path / "data").glob("owner-*")
        assert file.stat().st_mode & 0o777 == 0o600
        daemon.kill()
        daemon.start()
        assert not file.exists()
        assert daemon.request("GET", "/api/v1/alerts", headers=bearer(token)).status_code == 401
        assert daemon.stop() == 0
    assert not list((tmp_path / "data").glob("owner-*"))
    assert "fabricmon sign-in" in daemon.log.read_text()
    assert "fm_" not in daemon.log.read_text()


@contextmanager
def refusing_server(host="127.0.0.1", port=0):
    """Answers 401 with `server.header`, and notes what each request's Authorization was."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            server.seen.append((self.headers["Authorization"], self.client_address))
            self.send_response(401)
            self.send_header(owner.HEADER, server.header)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer((host, port), Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tokens_given_to(server, header):
    """What both kinds of client send to a server that names this file."""
    server.header, url = header, "http://{}:{}".format(*server.server_address)
    with pytest.raises(RunError, match="set FABRICMON_TOKEN"):
        Client(url).get("/api/v1/alerts")
    answer = ask(Daemon(url), "gpu-1", 60)
    assert answer.status == "unknown" and "401" in answer.summary
    return [token for token, _ in server.seen if token]


def test_the_holder_of_the_address_gets_the_token_over_a_new_connection(tmp_path):
    with (
        refusing_server() as server,
        owner.publish_token(TOKEN, tmp_path / "é %41", [server.socket]) as header,
    ):
        assert tokens_given_to(server, header) == [f"Bearer {TOKEN}"] * 2
        assert len({client for _, client in server.seen}) == 4


def test_another_user_cannot_read_the_token():
    need_root()
    with tempfile.TemporaryDirectory() as folder, refusing_server() as server:
        Path(folder).chmod(0o755)
        with owner.publish_token(TOKEN, Path(folder), [server.socket]) as header:
            asked = (header, "127.0.0.1", *server.server_address)
            assert owner.find_token(*asked) == TOKEN
            os.seteuid(65534)
            try:
                assert owner.find_token(*asked) is None
            finally:
                os.seteuid(0)


def test_a_server_on_another_port_or_address_does_not(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as own,
        owner.publish_token(TOKEN, tmp_path, [own]) as header,
    ):
        for address in (("127.0.0.1", 0), ("127.0.0.2", own.getsockname()[1])):
            with refusing_server(*address) as server:
                assert tokens_given_to(server, header) == []


def test_a_server_on_the_port_of_a_killed_daemon_does_not(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own, owner.publish_token(TOKEN, tmp_path, [own]):
        [file], address = tmp_path.iterdir(), own.getsockname()
        left = file.read_bytes()
    file.write_bytes(left)
    with refusing_server(*address) as server:
        assert tokens_given_to(server, str(file)) == []


def test_a_daemon_on_another_machine_that_shares_the_folder_is_not_this_one(tmp_path, monkeypatch):
    with refusing_server() as server, owner.publish_token(TOKEN, tmp_path, [server.socket]) as file:
        monkeypatch.setattr(owner, "_network_id", lambda: "another machine")
        assert tokens_given_to(server, file) == []


@pytest.mark.parametrize(
    ("client", "server", "token"),
    [
        ("127.0.0.1", "127.0.0.1", TOKEN),
        ("192.0.2.1", "192.0.2.1", TOKEN),
        ("192.0.2.1", "192.0.2.2", None),
        ("::1", "::1", None),
    ],
)
def test_a_daemon_on_every_ipv4_address_holds_only_this_machines(tmp_path, client, server, token):
    with socket.socket() as own:
        own.bind(("0.0.0.0", 0))  # it never listens
        with owner.publish_token(TOKEN, tmp_path, [own]) as header:
            assert owner.find_token(header, client, server, own.getsockname()[1]) == token


@pytest.mark.parametrize("name", ["owner-pipe.token", "owner-gone.token", "owner-%00.token", ""])
def test_a_header_that_names_no_token_file_is_ignored(tmp_path, name):
    os.mkfifo(tmp_path / "owner-pipe.token")
    with refusing_server() as server:
        assert tokens_given_to(server, f"{tmp_path}/{name}") == []


@pytest.mark.slow
def test_the_demo_is_open(tmp_path):
    daemon = DaemonProcess(tmp_path, "demo", api={})
    daemon.start(until="/healthz")
    try:
        assert daemon.request("GET", "/api/v1/whoami").json()["role"] == "admin"
        assert httpx.URL(Client(daemon.url).sign_in_link()) == f"{daemon.url}/"
    finally:
        daemon.kill()
