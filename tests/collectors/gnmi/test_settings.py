"""The config section, and profiles that users write."""

import re
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from fabricmon_collectors.gnmi import GnmiSettings
from tests.collectors.gnmi.rig import collect_once, interface, ports_of
from tests.support.gnmi import notification

LEAF = {"name": "leaf-01", "address": "127.0.0.1"}
PROFILE = """\
extends: openconfig
detect: acme
subscriptions:
  lldp: null
  pause: {path: /acme/pause}
leaves:
  /acme/pause/port[id={port}]/class[id={index}]:
    stopped-ms: {to: pfc_rx_seconds, scale: 1e-3}
  /interfaces/interface[name={port}]/state/counters:
    good-octets: rx_bytes
"""


def refusal(**settings):
    with pytest.raises(ValidationError) as caught:
        GnmiSettings.model_validate(settings)
    return str(caught.value)


def test_no_targets_is_valid_and_the_schema_builds():
    assert GnmiSettings.model_validate({"targets": []}).targets == ()
    assert "profiles" in GnmiSettings.model_json_schema()["properties"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("leaf-01.test", "leaf-01.test:9339"),
        (" 127.0.0.1:6030 ", "127.0.0.1:6030"),
        ("::1", "[::1]:9339"),
        ("[::1]:6030", "[::1]:6030"),
    ],
)
def test_addresses(given, expected):
    assert GnmiSettings(targets=[{**LEAF, "address": given}]).targets[0].address == expected


def test_targets_inherit_what_they_leave_out_and_secrets_stay_hidden():
    settings = GnmiSettings(
        username="noc",
        password="hunter2",
        targets=[LEAF, {**LEAF, "name": "leaf-02", "username": None, "password": None}],
    )
    first, second = settings.complete_targets()
    assert (first.password.get_secret_value(), second.password) == ("hunter2", None)
    assert "hunter2" not in repr(settings) + repr(first) + settings.model_dump_json()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"address": "grpc://leaf:6030"}, "expected HOST, HOST:PORT"),
        ({"address": "leaf:70000"}, "expected HOST, HOST:PORT"),
        ({"profile": "eos"}, "'eos' is not one of auto, arista"),
        ({"password": "hunter2"}, "a password needs a username"),
        ({"username": "noc", "password": "hunter2é"}, "only printable ASCII"),
        ({"tls": {"cert_file": "client.pem"}}, "cert_file and key_file go together"),
    ],
)
def test_bad_targets(keys, expected):
    said = refusal(targets=[{**LEAF, **keys}])
    assert expected in said
    assert "hunter2" not in said


def test_the_examples_in_the_docs_are_valid(monkeypatch):
    monkeypatch.setenv("GNMI_PASSWORD", "hunter2")
    page = (Path(__file__).parents[3] / "docs/sources/gnmi.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    first, second = (GnmiSettings(**yaml.safe_load(one)["collectors"]["gnmi"]) for one in examples)
    assert (len(first.targets), list(second.profiles)) == (2, ["acme"])


def test_names_are_unique_within_a_fabric():
    assert "2 targets are named 'leaf-01'" in refusal(targets=[LEAF, LEAF])
    assert len(GnmiSettings(targets=[LEAF, {**LEAF, "fabric": "west"}]).targets) == 2


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
async def test_a_profile_file_extends_a_built_in_one(tmp_path, encoding, newline):
    file = tmp_path / "acme.yaml"
    file.write_text(PROFILE, encoding=encoding, newline=newline)
    state = [
        notification("/acme/pause/port[id=e1]/class[id=3]", {"stopped-ms": 1500}),
        notification(
            interface("e1", "state/counters"), {"good-octets": 8, "in-octets": 9, "in-errors": 1}
        ),
    ]
    switch = {
        "models": ["acme-pause"],
        "refuse": ["/lldp/interfaces/interface/neighbors/neighbor/state"],
    }
    collection = await collect_once(state, switch=switch, profiles={"acme": {"file": str(file)}})
    values = ports_of(collection.readings)["e1"].values
    assert values == {"pfc_rx_seconds": {"3": 1.5}, "rx_bytes": 8, "rx_errors": 1}
    assert collection.notes == []


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ({"leaves": {"/a/{port}": {"b": "rx_byte"}}}, "did you mean rx_bytes?"),
        ({"leaves": {"/a": {"b": "rx_bytes"}}}, "/a/b: rx_bytes needs one of {port}"),
        ({"leaves": {"/a/{port}": {"b": "pfc_rx_frames"}}}, "needs an {index}"),
        ({"leaves": {"/a/{port}": {"b{index}": "rx_bytes"}}}, "takes no {index}"),
        ({"leaves": {"/a/{qos}": {"b": "dscp_priority"}}}, "dscp_priority needs an {index}"),
        ({"leaves": {"/a/{prot}": {"b": "rx_bytes"}}}, "{prot} is not {port}"),
        ({"subscriptions": {"a": {"path": "/a[name"}}}, "is not a path"),
        ({"extends": "eos"}, "mine extends 'eos', not one of arista"),
        ({"extends": "mine"}, "mine -> mine"),
        ({"ignore": "("}, "valid regular expression"),
        ({}, "needs subscriptions and leaves"),
    ],
)
def test_bad_profiles(profile, expected):
    assert expected in refusal(profiles={"mine": profile})


def test_profile_names_are_read_in_any_case():
    settings = GnmiSettings(
        targets=[{**LEAF, "profile": "MINE"}], profiles={"Mine": {"extends": "SONiC"}}
    )
    assert (settings.targets[0].profile, settings.profiles["mine"].extends) == ("mine", "sonic")


def test_a_built_in_name_cannot_be_taken():
    assert "'sonic' is taken" in refusal(profiles={"sonic": {"extends": "openconfig"}})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "No such file"),
        ("", "such as extends"),
        ("extends: [", "mine.yaml:2: not valid YAML"),
        ("extends: junos\nlag: x", "mine.yaml:2: lag: unknown key"),
        ("[" * 5000, "nest"),
        ("#" * 2**23, "larger than the limit"),
    ],
    ids=["absent", "empty", "broken", "misspelt", "deep", "large"],
)
def test_bad_profile_files(tmp_path, content, expected):
    file = tmp_path / "mine.yaml"
    if content is not None:
        file.write_text(content)
    assert expected in refusal(profiles={"mine": {"file": str(file)}})
