"""`fabricmon alerts` and `fabricmon token`, against a real daemon that serves TLS."""

import json
import re
import signal
import ssl

import httpx
import pytest

from fabricmon.cli import main
from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.tls import Authority
from tests.web.rig import bearer

pytestmark = pytest.mark.slow


class SecureDemo(DaemonProcess):
    def __init__(self, folder):
        self.authority = Authority(folder)
        files = self.authority.server()
        tls = {"cert_file": str(files.cert), "key_file": str(files.key)}
        super().__init__(folder, "demo", api={"tls": tls})
        self.url = self.url.replace("http:", "https:")

    def request(self, method, path, **options):
        verify = ssl.create_default_context(cafile=self.authority.cert)
        return super().request(method, path, verify=verify, **options)


@pytest.fixture
def run(capsys):
    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert exited.value.code == status, err
        return err if status else out

    return command


def test_from_the_first_token_to_its_revocation(tmp_path, run, monkeypatch):
    daemon = SecureDemo(tmp_path)
    config = ("--config", daemon.config_file)
    token = run("token", "create", "ann", "--role", "operator", *config).strip()
    assert re.fullmatch(r"fm_[\w-]{43}", token)

    with daemon:
        url = ("--url", daemon.url)
        for name in ("FABRICMON_TOKEN", "FABRICMON_CA_FILE", "FABRICMON_URL"):
            monkeypatch.delenv(name, raising=False)
        assert "FABRICMON_CA_FILE" in run("alerts", *url, status=1)
        assert "https://" in run("alerts", "--url", daemon.config["listen"], status=1)
        monkeypatch.setenv("FABRICMON_CA_FILE", str(daemon.authority.cert))
        assert daemon.request("GET", "/api/v1/alerts").status_code == 401
        assert run("alerts", *url, "--to", "1d") == "No alerts.\n"  # as its owner
        monkeypatch.setenv("FABRICMON_TOKEN", "not-a-token")
        assert "set FABRICMON_TOKEN" in run("alerts", *url, status=1)
        monkeypatch.setenv("FABRICMON_TOKEN", token)

        wait_for(lambda: "pause_storm" in run("alerts", *url), "the demo's storm")
        listed = run("alerts", *url, "--device", "gpu-03", "--from", "1h", "--format", "json")
        [storm] = json.loads(listed)["alerts"]
        assert run("alerts", *url, "--to", "1d") == "No alerts.\n"
        assert "did you mean 'link_flap'" in run("alerts", *url, "--kind", "flap", status=2)
        assert "--from: expected" in run("alerts", *url, "--from", "soon", status=2)

        assert "by ann" in run("alerts", *url, "ack", storm["id"], "--comment", "On my way")
        run("alerts", "comment", storm["id"], "\x1b[2J cleared", *url)
        shown = run("alerts", "show", storm["id"].lower(), *url)
        for text in ("Next: ", "Evidence", "Acknowledged by ann", "ann: On my way", "\\x1b[2J"):
            assert text in shown

        run("token", "revoke", "ann", *config)
        wait_for(
            lambda: daemon.request("GET", "/metrics", headers=bearer(token)).status_code == 401,
            "the revocation",
        )
        daemon.configure(api=daemon.config["api"] | {"metrics": "open"})
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.request("GET", "/metrics").status_code == 200, "the reload")
        with httpx.Client(verify=False, trust_env=False) as idle:
            idle.get(f"{daemon.url}/healthz")
            assert daemon.stop() == 0

    assert "Traceback" not in daemon.log.read_text()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in files)
    assert "cannot reach fabricmon" in run("alerts", *url, status=1)


def test_tokens_need_no_daemon(tmp_path, run):
    data = ("--data-dir", tmp_path)
    assert run("token", "list", *data) == "No tokens.\n"
    run(
        "token",
        "create",
        "rack-1",
        "--role",
        "ingest",
        "--host",
        "gpu-0*",
        "--expires",
        "90d",
        *data,
    )
    assert re.search(r"rack-1 +ingest +local:\S+ +20\S+Z +\*/gpu-0\*", run("token", "list", *data))
    for arguments, says in [
        (("create", "rack-1", "--role", "viewer"), "already named rack-1"),
        (("create", "two words", "--role", "viewer"), "name: expected up to 64"),
        (("create", "a", "--role", "viewer", "--host", "gpu-1"), "only the role ingest"),
        (("create", "a", "--role", "viewer", "--expires", "soon"), "--expires: expected seconds"),
        (("create", "a", "--role", "viewer", "--expires", "90"), "--expires: give a unit"),
        (("revoke", "rack-2"), "no token is named 'rack-2'"),
        (("revoke", "\udcff"), "no token is named"),
    ]:
        assert says in run("token", *arguments, *data, status=2)


def test_a_mistaken_secret_is_not_repeated(run, monkeypatch):
    assert "hunter2" not in run("alerts", "--url", "http://ann:hunter2@127.0.0.1:1", status=2)
    monkeypatch.setenv("FABRICMON_TOKEN", "hunter2\nand more")
    assert "hunter2" not in run("alerts", "--url", "http://127.0.0.1:1", status=2)
