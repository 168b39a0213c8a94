"""Choosing a profile, and the profiles that users write."""

import re
from pathlib import Path

import pytest

from fabricmon.daemon.config import Config
from fabricmon.model.errors import InputError
from fabricmon.util.config_file import load_config
from fabricmon_collectors.snmp.profile import choose_profile, resolve_profiles
from tests.support.snmp_switch import VENDORS, E, SwitchMib

BUILT_IN = resolve_profiles({})
ACME = """
extends: Arista
object_ids: [.1.3.6.1.4.1.99999]
signals:
  pfc_rx_seconds: {oid: 1.3.6.1.4.1.99999.5.1, row: index.port, index_offset: -1, scale: 1e-3}
  rx_discards: []
"""


def load(folder, config):
    (folder / "config.yaml").write_text(config)
    return load_config(folder / "config.yaml", Config).collectors["snmp"]


def with_file(folder, name, content):
    """The file's path starts from the config's folder, which is not the working one."""
    (folder / "own.yaml").write_text(content)
    settings = load(folder, f"collectors: {{snmp: {{profiles: {{{name}: {{file: own.yaml}}}}}}}}")
    return settings.profiles


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_profile_is_chosen_by_description_or_object_id(vendor):
    description, object_id = VENDORS[vendor]
    assert choose_profile(BUILT_IN, "", description) == vendor
    assert choose_profile(BUILT_IN, object_id, "") == ("standard" if vendor == "sonic" else vendor)


def test_an_object_id_matches_only_in_whole_numbers():
    assert choose_profile(BUILT_IN, f"{E}.300651", "") == "standard"


async def test_a_users_profile_adds_and_removes_signals(serve, poller, tmp_path):
    own = with_file(tmp_path, "acme", ACME)
    mib = SwitchMib()
    mib.counter(f"{E}.99999.5.1.4.2", 1500)
    mib.counter(f"{E}.30065.3.11.1.1.1.4.2.3", 12)
    values = (await poller(serve(mib), profiles=own).ports())["Ethernet2"].values
    assert (values["pfc_rx_seconds"], values["pfc_rx_frames"]) == ({"3": 1.5}, {"3": 12})
    assert "rx_discards" not in values
    assert choose_profile(resolve_profiles(own), *reversed(VENDORS["arista"])) == "arista"


def test_a_profile_with_a_built_in_name_changes_that_one(tmp_path):
    profiles = resolve_profiles(with_file(tmp_path, "Onyx", "signals: {pfc_rx_seconds: []}"))
    profile = profiles[choose_profile(profiles, "", "Onyx,SN2700,SWv3")]
    assert profile.signals["pfc_tx_seconds"]
    assert not profile.signals["pfc_rx_seconds"]
    assert resolve_profiles({})["onyx"].signals["pfc_rx_seconds"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("signals: {rx_byte: ifHCInOctets}", "rx_byte is not a signal"),
        ("signals:\n  rx_bytes: ifOctets", "own.yaml:2: signals.rx_bytes.0.oid.0: 'ifOctets' is"),
        ("signals: {pfc_rx_frames: 1.3.6.1.4}", "needs its priority"),
        ("signals: {rx_bytes: {oid: 1.3.6, row: port.index}}", "has no index"),
        ("signals: {rx_bytes: {oid: 1.3.6, row: '*'}}", "needs `port` once"),
        ("extends: eos", "x extends 'eos', not one of standard, arista"),
        ("description: '('", "description: Input should be a valid regular"),
        ("sensors: none\nsignal: {}", "own.yaml:2: signal: unknown key"),
        ("sensors: none\nsensors: cisco", "own.yaml:2: duplicate key 'sensors'"),
        ("model: x\n  y: z", "own.yaml:2: not valid YAML"),
        ("- extends: x", "expected a profile's keys"),
    ],
)
def test_an_unusable_profile_is_refused_with_the_config(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        with_file(tmp_path, "x", content)


def test_the_error_for_a_bare_path_shows_how_to_name_a_file(tmp_path):
    with pytest.raises(InputError, match=re.escape("{file: PATH}")):
        load(tmp_path, "collectors: {snmp: {profiles: {x: own.yaml}}}")


def test_the_manuals_examples_are_usable(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/sources/snmp.md").read_text()
    for name in re.findall(r"env: (\w+)", page):
        monkeypatch.setenv(name, "long-enough")
    first, second = (load(tmp_path, each) for each in re.findall(r"```yaml\n(.*?)```", page, re.S))
    assert (len(first.targets), list(second.profiles)) == (2, ["acme"])
