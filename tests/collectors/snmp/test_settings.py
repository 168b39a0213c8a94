"""The config section and the targets file."""

import json

import pytest
import yaml
from pydantic import ValidationError

from fabricmon.model.collector import CollectorError
from fabricmon_collectors.snmp.settings import SnmpSettings, TargetsFile, split_address
from tests.support.snmp_switch import SwitchMib


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("leaf-01.example.net", ("leaf-01.example.net", 161)),
        ("127.0.0.1:16161", ("127.0.0.1", 16161)),
        ("udp://127.0.0.1:16161", ("127.0.0.1", 16161)),
        ("[::1]:16161", ("::1", 16161)),
        ("2001:db8::161", ("2001:db8::161", 161)),
    ],
)
def test_addresses(address, expected):
    assert split_address(address) == expected


def test_secrets_come_from_the_environment_or_a_file_and_never_print(monkeypatch, tmp_path):
    monkeypatch.setenv("COMMUNITY", "first-secret")
    (tmp_path / "password").write_text("second-secret\n")
    v3 = {"user": "noc", "auth": "SHA-512", "auth_password": {"file": str(tmp_path / "password")}}
    settings = SnmpSettings(
        community={"env": "COMMUNITY"}, targets=["a", {"address": "b", "v3": v3}]
    )
    shared, own = map(settings.login_for, settings.targets)
    assert shared.get_secret_value() == "first-secret"
    assert (own.auth, own.auth_password.get_secret_value()) == ("sha512", "second-secret")
    assert "-secret" not in repr(settings)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("targets: [a]", "a needs a community or a v3 user"),
        ("{community: c, targets: ['a:99999']}", "expected HOST, HOST:PORT"),
        ("{community: c, targets: [a, {address: b, name: a}]}", "2 targets are named a"),
        ("{community: c, targets: [{address: a, profile: eos}]}", "profile eos is not one of"),
        ("targets: [{address: a, credentials: x}]", "no credentials are named x"),
        ("{community: c, v3: {user: u}}", "either community or v3"),
        ("v3: {user: u, auth_password: hunter2}", "at least 8 characters"),
        ("v3: {user: u, privacy_password: hunter2hunter2}", "needs auth_password"),
        ("v3: {user: u, auth_password: hunter2hunter2, privacy: aes256}", "needs privacy_password"),
        ("profiles: {a: {file: /no/such/profile.yaml}}", "No such file"),
    ],
)
def test_an_unusable_section_names_its_fault(section, message):
    with pytest.raises(ValidationError, match=message) as error:
        SnmpSettings.model_validate(yaml.safe_load(section))
    assert "hunter2" not in str(error.value)


async def test_the_targets_file_is_read_again(serve, poller, tmp_path):
    first, second = serve(SwitchMib()), serve(SwitchMib(), community="other")
    path = tmp_path / "switches.json"
    polling = poller(
        targets_file=path, community="public", credentials={"spines": {"community": "other"}}
    )
    path.write_text(json.dumps([{"targets": [first.address]}], indent="\t"), encoding="utf-8-sig")
    assert (await polling.collect()).targets == {first.address: True}

    labels = {"device": "spine-1", "fabric": "storage", "credentials": "spines", "rack": "7"}
    groups = [{"targets": [second.address], "labels": labels}, {"targets": ["no spaces"]}]
    path.write_text(yaml.safe_dump(groups))
    assert (await polling.collect()).targets == {"spine-1": True}
    assert (polling.reading().device, polling.reading().fabric) == ("spine-1", "storage")
    assert polling.messages == [
        f"{path}: no spaces: address: expected HOST, HOST:PORT or [IPV6]:PORT"
    ]


@pytest.mark.parametrize(
    "content",
    ["", '[{"targets": [', "targets: [a]", "[" * 5000, "- targets: a", "x" * 5_000_000, None],
    ids=["empty", "cut", "no list", "deep", "no list of targets", "large", "missing"],
)
async def test_a_damaged_targets_file_keeps_the_last_targets(serve, poller, tmp_path, content):
    agent, path = serve(SwitchMib()), tmp_path / "switches.yaml"
    good = json.dumps([{"targets": [agent.address]}])
    path.write_text(good)
    polling = poller(targets_file=path, community="public")
    await polling.collect()
    path.unlink() if content is None else path.write_text(content)
    assert (await polling.collect()).targets == {agent.address: True}
    assert polling.messages[0].startswith(f"{path}:")
    path.write_text(good)
    assert (await polling.collect()).notes == []


def test_exploding_aliases_in_the_targets_file_are_refused(tmp_path):
    merges = "".join(f"- &m{n + 1} {{<<: [*m{n}, *m{n}, *m{n}, *m{n}]}}\n" for n in range(14))
    (path := tmp_path / "switches.yaml").write_text(f"- &m0 {{targets: []}}\n{merges}")
    file = TargetsFile(path, SnmpSettings(), [])
    file.refresh()
    assert "with its aliases expanded" in file.problems[0]


async def test_a_targets_file_that_never_gave_a_target_fails_the_collection(
    serve, poller, tmp_path
):
    path = tmp_path / "switches.json"
    polling = poller(targets_file=path, community="public")
    with pytest.raises(CollectorError, match="No such file"):
        await polling.collect()
    path.write_text(json.dumps([{"targets": [serve(SwitchMib()).address]}]))
    assert "Ethernet1" in await polling.ports()
