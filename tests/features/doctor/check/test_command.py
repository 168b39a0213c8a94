"""`fabricmon check` as a process. Each run names its daemon, or asks none."""

import json
import socket

import pytest

from fabricmon.cli import main
from fabricmon.features.doctor.check.answer import Answer, Format, format_answer
from fabricmon.util.name_keys import HostIndex
from fabricmon.util.selector import DeviceSelector
from tests.support.commands import fabricmon, write_config
from tests.support.daemon import DaemonProcess
from tests.support.needs import free_port, wait_for
from tests.support.sysfs import FakeSysfs
from tests.support.tls import Authority


@pytest.mark.parametrize(
    ("answer", "statuses"),
    [
        (Answer("ok", "x"), [0, 0, 0, 0, 0]),
        (Answer("warning", "x"), [1, 0, 0, 0, 1]),
        (Answer("critical", "x", drain=True), [2, 1, 1, 1, 2]),
        (Answer("critical", "x", drain=False), [2, 0, 0, 1, 2]),
        (Answer("unknown", "x"), [3, 0, 0, 2, 3]),
    ],
)
def test_each_caller_has_its_own_exit_status(answer, statuses):
    callers = ("nagios", "slurm", "nhc", "npd", "json")
    assert [format_answer(answer, Format(caller))[1] for caller in callers] == statuses


def test_a_device_s_words_stay_one_plain_line():
    answer = Answer("critical", "a|b=1\nOK \x1b[2J\ud800 " + "é" * 100)
    assert format_answer(answer, Format.nagios)[0].startswith(
        "FABRIC CRITICAL - a/b=1 OK \\x1b[2J\\ud800"
    )
    assert len(format_answer(answer, Format.npd)[0].encode()) == 80


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--format", "slurm", "--prots", "8"], 0, "--prots"),
        (["--ports", "many", "--format=NPD"], 2, "--ports"),
        (["--format", "zabbix"], 3, "zabbix"),
        (["--format", "nhc", "stray"], 0, "stray"),
        (["--config", "nowhere.yaml"], 3, "nowhere.yaml"),
    ],
)
def test_a_mistake_in_the_call_is_unknown(tmp_path, arguments, status, cause):
    result = fabricmon("check", "--local", *arguments, cwd=tmp_path)
    assert (result.returncode, cause in result.stdout, result.stderr) == (status, True, "")


@pytest.mark.slow
def test_it_asks_the_daemon_and_without_it_judges_alone(tmp_path):
    host = FakeSysfs(tmp_path / "sys", rails=2)
    config = {"collectors": {"rdma": {}}, "sysfs_root": str(host.root), "interval": 0.5}
    with DaemonProcess(tmp_path, host="gpu-1", **config) as daemon:

        def check(caller="json"):
            return fabricmon(
                "check", "--config", daemon.config_file, "--timeout=30", "--format", caller
            )

        shown = json.loads(check().stdout)
        assert (shown["status"], shown["source"], shown["host"]) == ("ok", "daemon", "gpu-1")
        host.set_counters("mlx5_1", link_downed=3)
        wait_for(daemon.alerts, "the alert")
        prolog = check("slurm")
        assert (prolog.returncode, "mlx5_1/1 dropped 3 times" in prolog.stdout) == (1, True)

        asking = ("check", "--url", daemon.url, "--timeout=30", "--host")
        stranger = fabricmon(*asking, "gpu-2")
        assert (stranger.returncode, "no host is called gpu-2" in stranger.stdout) == (3, True)
        imports = fabricmon(*asking, "gpu-1", env={"PYTHONPROFILEIMPORTTIME": "1"})
        loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
        assert imports.returncode == 2
        assert loaded & {"typer", "httpx", "numpy", "asyncio", "yaml"} == {"typer"}
    shown = json.loads(check().stdout)
    assert (shown["status"], shown["source"]) == ("ok", "local")
    assert "Connection refused" in shown["summary"]


@pytest.mark.slow
def test_a_hub_that_never_answers_is_not_waited_for(tmp_path):
    host = FakeSysfs(tmp_path / "sys", rails=1)
    host.set_state("mlx5_0", "down")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"127.0.0.1:{mute.getsockname()[1]}"
        result = fabricmon(
            "check", "--timeout=3", "--url", url, "--sysfs-root", host.root, "--data-dir", tmp_path
        )
    assert result.returncode == 2
    assert result.stdout.startswith("FABRIC CRITICAL - no port has a link (judged locally")
    assert "timed out" in result.stdout


@pytest.mark.parametrize(
    "fleet",
    [
        lambda port: {"hub": {"url": f"http://127.0.0.1:{port}"}},
        lambda port: {"hub": {"url": f"http://127.0.0.1:{port}", "token_file": "missing"}},
        lambda port: {"listen": f"127.0.0.1:{port}"},
        lambda port: {"mqtt": {"url": f"mqtt://127.0.0.1:{port}"}},
    ],
    ids=["hub", "no token", "listen", "only a broker"],
)
def test_a_host_without_its_hubs_verdict_does_not_drain_itself(
    tmp_path, fleet, capsys, monkeypatch
):
    host = FakeSysfs(tmp_path / "sys", rails=1)
    host.set_state("mlx5_0", "down")
    port = free_port()
    monkeypatch.setattr("fabricmon.cli.check.DEFAULT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.delenv("FABRICMON_URL", raising=False)
    config = write_config(tmp_path, sysfs_root=str(host.root), data_dir="data", **fleet(port))

    def status(caller, *more):
        with pytest.raises(SystemExit) as exited:
            main(["check", "--config", str(config), "--timeout=30", "--format", caller, *more])
        assert "no port has a link" in capsys.readouterr().out
        return exited.value.code

    assert [status(caller) for caller in ("slurm", "nhc", "npd", "nagios")] == [0, 0, 2, 2]
    assert [status(caller, "--local") for caller in ("slurm", "npd")] == [1, 1]
    write_config(tmp_path, sysfs_root=str(host.root), data_dir="data")
    assert status("slurm") == 1  # it belongs to no fleet
    assert status("slurm", "--url", f"127.0.0.1:{port}") == 0


@pytest.mark.slow
def test_an_agent_s_host_asks_its_hub_over_tls_with_its_ingest_token(tmp_path):
    host, authority = FakeSysfs(tmp_path / "sys", rails=1), Authority(tmp_path)
    identity, token = authority.server("127.0.0.1"), "an-ingest-token-for-gpu-1"
    api = {
        "tls": {"cert_file": str(identity.cert), "key_file": str(identity.key)},
        "tokens": [{"name": "gpu", "role": "ingest", "token": token, "hosts": ["gpu-1"]}],
    }
    own = {"host": "gpu-1", "sysfs_root": str(host.root)}
    hub = DaemonProcess(tmp_path / "hub", api=api, collectors={"rdma": {}}, **own)
    url = hub.url.replace("http", "https")
    config = write_config(
        tmp_path,
        hub={"url": url, "token": token, "ca_file": str(authority.cert)},
        mqtt={"url": "mqtt://127.0.0.1", "username": "u", "password": {"env": "NOT_IN_A_PROLOG"}},
        data_dir="data",
        **own,
    )

    def check(*more):
        return fabricmon("check", "--config", config, "--timeout=30", *more).stdout

    hub._answers = lambda path: check() == "FABRIC OK - No fault on this host's links\n"
    with hub:
        assert "this token is for other hosts" in check("--host", "gpu-2")


@pytest.mark.parametrize(
    ("own", "asked", "same"),
    [
        ("gpu-1.a.org", "GPU-1", True),
        ("gpu-1", "gpu-1.a.org.", True),
        ("10.0.0.1", "10.0.0.1", True),
        ("gpu-1.a.org", "gpu-1.b.org", False),
        ("10.0.0.1", "10.0.0.2", False),
    ],
)
def test_local_ports_answer_only_for_this_host(tmp_path, capsys, own, asked, same):
    host = FakeSysfs(tmp_path / "sys", rails=1)
    config = write_config(tmp_path, host=own, sysfs_root=str(host.root), data_dir="data")
    flags = ["--config", str(config), "--url", f"127.0.0.1:{free_port()}", "--timeout=30"]
    with pytest.raises(SystemExit):
        main(["check", *flags, "--format=json", "--host", asked])
    assert json.loads(capsys.readouterr().out)["status"] == ("ok" if same else "unknown")
    index = HostIndex()
    index.add(own, 0)
    assert bool(index.find(asked)) == DeviceSelector([asked]).matches(own) == same


@pytest.mark.parametrize(
    ("caller", "config", "asked"),
    [("npd", {}, "node-7"), ("npd", {"host": "gpu-1"}, "gpu-1"), ("nhc", {}, socket.gethostname())],
    ids=["in its pod", "a stated host", "another caller"],
)
def test_node_problem_detector_asks_about_its_node(tmp_path, monkeypatch, caller, config, asked):
    hosts = []
    monkeypatch.setenv("NODE_NAME", "node-7")
    monkeypatch.setattr(
        "fabricmon.cli.check.ask", lambda _, host, __: hosts.append(host) or Answer("ok", "")
    )
    with pytest.raises(SystemExit):
        main(["check", "--format", caller, "--config", str(write_config(tmp_path, **config))])
    assert hosts == [asked]
