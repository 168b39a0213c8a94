"""What the commands that ask a daemon say when it, or a name, is not what was meant."""

import httpx
import pytest

from fabricmon.cli import main


@pytest.fixture
def run(capsys, monkeypatch):
    def command(line, answer, status):
        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda _, asked: answer(asked))
        with pytest.raises(SystemExit) as exited:
            main(line.split())
        err = capsys.readouterr().err
        assert exited.value.code == status, err
        return err

    return command


@pytest.mark.parametrize("body", [b'{"status": "success", "data": []}', b"[]", b"<html>"])
@pytest.mark.parametrize(
    "line",
    [
        "alerts",
        "alerts ack 1",
        "alerts comment 1 text",
        "silence list",
        "silence add --device a --for 1h --comment b",
        "repair verify a b",
        "notify test",
    ],
)
def test_another_program_at_the_url_is_named_as_such(run, line, body):
    assert "is not fabricmon" in run(line, lambda _: httpx.Response(200, content=body), 1)


@pytest.mark.parametrize(
    ("flags", "warned"),
    [
        ("--fabric pod", False),
        ("--fabric pdo", True),
        ("--device GPU-03", False),
        ("--device gpu-0", True),
    ],
)
def test_no_alerts_for_a_mistyped_name_comes_with_a_warning(run, flags, warned):
    devices = [{"name": "gpu-03.example.org", "fabric": "pod"}]
    rows = {"alerts": [], "fabrics": [{"name": "pod"}], "devices": devices}
    rows |= {"next": None, "active": True, "ready": True}
    err = run(f"alerts {flags}", lambda _: httpx.Response(200, json=rows), 0)
    assert ("check the name" in err) == warned


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("alerts --device gpu-* --device stor-*", "stor-*"),
        ("alerts --fabric p?d --fabric other", "other"),
        ("repair list --fabric x?d", "x?d"),
        ("notify log --fabric other", "other"),
    ],
)
def test_the_warning_names_each_value_that_matches_nothing(run, line, named):
    rows = {"fabrics": [{"name": "pod"}], "devices": [{"name": "gpu-03", "fabric": "pod"}]}
    rows |= {"alerts": [], "links": [], "notifications": []}
    rows |= {"next": None, "active": True, "ready": True}
    err = run(line, lambda _: httpx.Response(200, json=rows), 0)
    assert err == f"Warning: this hub watches nothing called {named}; check the name.\n"


@pytest.mark.parametrize("flag", ["--fabric", "--device"])
@pytest.mark.parametrize("active", [False, True])
def test_a_hub_that_knows_no_names_yet_does_not_call_one_mistyped(run, flag, active):
    rows = {"alerts": [], "fabrics": [], "devices": [], "next": None}
    rows |= {"active": active, "ready": False}
    err = run(f"alerts {flag} a1", lambda _: httpx.Response(200, json=rows), 0)
    assert err == "This hub is starting, or is a standby, so it can't say if a1 is watched.\n"


@pytest.mark.parametrize(
    "line", ["silence add --device a --comment b", "repair known --ticket a b c"]
)
def test_a_bare_number_is_not_taken_for_seconds(run, line):
    assert "--for: give a unit, as in 2m, 2h or 2d" in run(f"{line} --for 2", None, 2)


def test_a_missing_authority_is_named(run, monkeypatch):
    monkeypatch.setenv("FABRICMON_CA_FILE", "gone.pem")
    assert "FABRICMON_CA_FILE: ca_file gone.pem: No such file" in run("alerts", None, 2)
