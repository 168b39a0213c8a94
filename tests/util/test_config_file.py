from pathlib import Path

import pytest

from fabricmon.collect.settings import default_data_dir
from fabricmon.daemon.config import Config
from fabricmon.fleet.settings import AgentConfig
from fabricmon.model.errors import InputError
from fabricmon.model.settings import Settings
from fabricmon.util.config_file import load_config

TEXT = "fabric: pod-é\ninterval: 5s\nmqtt:\n  url: mqtt://127.0.0.1\n"
LOGIN = "mqtt:\n  url: mqtt://127.0.0.1\n  username: agent\n"


@pytest.fixture
def load(tmp_path):
    def load(content, model=AgentConfig, **flags):
        path = tmp_path / "site.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path, model, flags)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    def refusal(*arguments, **flags):
        with pytest.raises(InputError) as caught:
            load(*arguments, **flags)
        return str(caught.value).replace(f"{tmp_path}/", "")

    return refusal


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_alike_however_it_was_saved(load, encoding, newline):
    config = load(TEXT.replace("\n", newline).encode(encoding))
    assert (config.fabric, config.interval, config.mqtt.url) == ("pod-é", 5, "mqtt://127.0.0.1")


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "\ufeff", "agent:\n---\n"])
def test_an_empty_file_gives_the_defaults(load, text):
    assert load(text) == load_config(None, AgentConfig)


def test_flags_win_unless_they_were_not_given(load, refusal):
    config = load(TEXT, interval="1m", fabric=None, data_dir=Path("here"))
    assert (config.interval, config.fabric, config.data_dir) == (60, "pod-é", Path.cwd() / "here")
    assert refusal(TEXT, interval=0) == "--interval: should be greater than 0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fabric: a\nintervall: 5", "2: intervall: unknown key; did you mean 'interval'?"),
        ("notfy: {}", "1: notfy: unknown key; did you mean 'notify'?"),
        (LOGIN + "  pasword: x", "4: mqtt.pasword: unknown key; did you mean 'password'?"),
        ("collectors:\n  rmda:", "2: collectors.rmda: unknown collector; did you mean 'rdma'?"),
        (
            "collectors:\n  ethtool:\n    interface: [a]",
            "3: collectors.ethtool.interface: unknown key; did you mean 'interfaces'?",
        ),
        ("collectors: {rdma: {interval: -1}}", "1: collectors.rdma.interval: should be greater"),
        ("collectors: [rdma]", "1: collectors: expected keys and values"),
        ("\nmqtt:\n  username: a", "2: mqtt.url: this key is required"),
        ("mqtt: {url: 'http://a'}", "1: mqtt.url: expected mqtt://HOST[:PORT] or mqtts://"),
        ("hub: {url: 'http://a', ca_file: c}", "1: hub: certificates need a url that starts with"),
        ("agent: {listen: 9744}", "1: agent.listen: expected HOST:PORT"),
        ("interval: .nan", "1: interval: expected seconds"),
        ("host: a\n\nhost: b", "3: duplicate key 'host', first given on line 1"),
        ("host: a\n---\nhost: b", "3: a second YAML document"),
        ("collectors:\nrdma: {}", "2: rdma: unknown key; it belongs under collectors"),
        ("hub:\n  url: http://a\n  host: b", "3: hub.host: unknown key; it belongs beside hub,"),
        ("agent: {spool_max_mib: 1G}", "1: agent.spool_max_mib: expected a whole number"),
        ("fabric: \u201cpod-a\u201d", "1: replace the curly quotes"),
        (LOGIN + "  password: ${WORD}", "4: mqtt.password: a variable is not expanded in text"),
        ("- host", "1: expected keys and values"),
        ("host: !!python/name:os.getcwd", "1: put a value that starts with ! in quotes"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_key(refusal, text, message):
    assert refusal(text).startswith(f"site.yaml:{message}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mqtt:\n\turl: a", "not tabs"),
        ("```yaml\nhost: a\n```", "Markdown fence"),
        ("host:\xa0a\nfabric: b", "no-break space"),
        ("host: @a", "in quotes"),
        ("host:\n  - *0", "in quotes"),
        ("[collectors]\nrdma = true", "not `key = value`"),
        ("host: a\n  fabric: b", "indented under a key that has a value"),
    ],
)
def test_a_common_slip_in_the_syntax_is_named(refusal, text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rails: {optimised: maybe}", "rails.optimised: expected 'auto', or true or false"),
        ("topology: {plan: [a]}", "topology.plan: expected a path, or keys and values"),
        ("topology: {plan: {a: [b]}}", "topology.plan.a: expected a path"),
        (
            "notify: {slack: [{url: 'https://a', severities: [page]}]}",
            "notify.slack[0].severities[0]: expected 'info', 'warning' or 'critical'",
        ),
    ],
)
def test_one_mistake_gets_one_line_with_every_choice(refusal, text, message):
    assert refusal(text, Config) == f"site.yaml:1: {message}"


def test_only_the_first_few_of_many_mistakes_are_shown(refusal):
    lines = refusal("".join(f"key{n}: 1\n" for n in range(50))).splitlines()
    assert (len(lines), lines[-1]) == (6, "and more")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_secret_reads_alike_however_its_file_was_saved(load, tmp_path, encoding):
    (tmp_path / "word").write_bytes("BZh9-é\r\n".encode(encoding))
    assert load(LOGIN + "  password: {file: word}").mqtt.password.get_secret_value() == "BZh9-é"


def test_a_secret_in_a_code_page_is_not_guessed(refusal, tmp_path):
    (tmp_path / "word").write_bytes("sé\n".encode("cp1252"))
    assert refusal(LOGIN + "  password: {file: word}").endswith("is not UTF-8 or UTF-16 text")


def test_a_key_inside_a_list_is_found(refusal):
    class Target(Settings):
        address: str

    class Site(Settings):
        targets: list[Target] | None = None

    message = refusal("targets:\n  - address: a\n  - adress: b", Site).splitlines()[0]
    assert message == "site.yaml:3: targets[1].adress: unknown key; did you mean 'address'?"


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{LOGIN}  password: {value}"
            for value in (
                '"hunter2',
                "*hunter2",
                "!hunter2 a",
                "@hunter2",
                "[hunter2]",
                "{hunter2}",
            )
        ),
        LOGIN + "  password: hunter2: b",
        LOGIN + "  password:hunter2",
        LOGIN + "  pasword: hunter2",
        LOGIN + "  password: hunter2\x07",
        "mqtt: {url: 'mqtt://a', username: b, password: c,hunter2}",
        "mqtt: {url: 'mqtt://a', username: b, password:hunter2}",
        "mqtt: {url: 'mqtt://b:hunter2@a'}",
        "hub: {url: 'https://a', token: 'hunter2 b'}",
    ],
)
def test_no_error_shows_a_secret(refusal, text):
    assert "hunter" not in refusal(text)


@pytest.mark.parametrize("word", ["0123", "1.10", "no", "12:30", "0x1f", "1e3", "2026-01-01", "42"])
def test_text_that_looks_like_something_else_stays_as_typed(load, word):
    config = load(f"host: {word}\n{LOGIN}  password: {word}")
    assert config.host == config.mqtt.password.get_secret_value() == word


def test_anchors_and_merges_work(load):
    text = "collectors:\n  rdma: &a {interval: 5, fabric: x}\n  ethtool: {<<: *a, interval: 7}"
    ethtool = load(text).collectors["ethtool"]
    assert (ethtool.interval, ethtool.fabric) == (7, "x")


def exploding(first, reference):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n}: &a{n} {reference % ', '.join([f'*a{n - 1}'] * 9)}\n" for n in range(1, 12)
    )


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (exploding("x", "[%s]"), "aliases expanded"),
        (exploding("{k: v}", "{<<: [%s]}"), "aliases expanded"),
        (exploding("x" * 2**20, "[%s]"), "aliases expanded"),
        ("a: &a [*a]", "32 levels"),
        ("a: " + "[" * 100, "32 levels"),
        ("#" * (4 * 2**20 + 1), "4 MiB"),
    ],
    ids=["aliases", "merges", "long aliases", "a cycle", "nesting", "size"],
)
def test_input_past_a_limit_is_refused(refusal, text, limit):
    assert limit in refusal(text)


def test_relative_paths_start_from_the_files_folder(load, tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    config = load("data_dir: data\nhub: {url: 'https://a', ca_file: ca.pem, token: {file: token}}")
    assert (config.data_dir, config.hub.ca_file) == (tmp_path / "data", tmp_path / "ca.pem")
    assert config.hub.token.get_secret_value() == "s3cret"


def test_an_agent_skips_exactly_the_sections_that_only_the_daemon_reads(load, refusal):
    assert AgentConfig.hub_sections == Config.model_fields.keys() - AgentConfig.model_fields.keys()
    assert load("fabric: a\nrules: {anything: 1}\nnotify: {}").fabric == "a"
    assert "rules.anything: unknown key" in refusal("rules: {anything: 1}", Config)


def test_no_collectors_key_differs_from_an_empty_one(load):
    assert load("").collectors is None
    assert load("collectors: {}").collectors == load("collectors:").collectors == {}


def test_the_data_folder_follows_systemd_then_xdg(monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/a:/var/lib/b")
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    monkeypatch.setenv("HOME", "/home/noc")
    assert default_data_dir() == Path("/var/lib/a")
    monkeypatch.delenv("STATE_DIRECTORY")
    assert default_data_dir() == Path("/state/fabricmon")
    monkeypatch.delenv("XDG_STATE_HOME")
    assert default_data_dir() == Path("/home/noc/.local/state/fabricmon")
