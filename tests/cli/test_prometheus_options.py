import pytest

from fabricmon.cli.prometheus_options import server_settings
from fabricmon.collect.settings import CollectConfig
from fabricmon.model.errors import InputError

SECTION = {"url": "http://a:9090", "token": "t", "headers": {"X-Key": "k"}, "host_label": "box"}
CONFIG = CollectConfig(collectors={"prometheus": SECTION})


@pytest.mark.parametrize("url", [None, "a:9090/"])
def test_the_config_s_server_gets_the_config_s_login(url):
    settings = server_settings(CONFIG, url, headers=["X-Scope-OrgID: a=b"])
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    assert (settings.token.get_secret_value(), headers) == (
        "t",
        {"X-Key": "k", "X-Scope-OrgID": "a=b"},
    )


def test_another_server_does_not():
    settings = server_settings(CONFIG, "http://b:9090")
    assert (settings.token, settings.headers, settings.host_label) == (None, {}, "box")


def test_a_secret_comes_from_a_file_or_the_environment(tmp_path, monkeypatch):
    (file := tmp_path / "token").write_bytes(b"\xef\xbb\xbfabc\r\n")
    assert server_settings(CONFIG, None, token_file=file).token.get_secret_value() == "abc"
    monkeypatch.setenv("PROMETHEUS_PASSWORD", "p")
    settings = server_settings(CONFIG, None, username="me")
    assert (settings.token, settings.password.get_secret_value()) == (None, "p")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"url": None}, "--prometheus URL"),
        ({"url": "ftp://a"}, "--prometheus: expected a URL"),
        ({"url": "a", "selector": "up"}, "--selector: expected label matchers"),
        ({"url": "a", "headers": ["tenant"]}, "--header: expected"),
        ({"url": "a", "token_file": "absent"}, "--token-file: cannot read absent"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    with pytest.raises(InputError, match=message):
        server_settings(CollectConfig(), **flags)
