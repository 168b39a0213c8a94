"""`overrides`: other thresholds for some links and devices."""

import pytest

from fabricmon.daemon.config import Config
from fabricmon.detect.rules import link_errors
from fabricmon.features.reports.thresholds import flatten
from fabricmon.fleet.settings import AgentConfig
from fabricmon.model.errors import InputError
from fabricmon.util.config_file import load_config
from tests.support.watch import Simulated, Watch, port, reading

OFF = {"enabled": False}
HOSTS = ("h1", "h2", "hstor01.example.org")


def override(match, **rules):
    return {"match": match, "rules": rules}


def flapping(drops, *overrides, **rules):
    """Return the NICs that get an alert when each drops so often."""
    watch = Watch(overrides=overrides, rules=rules)
    for time in range(0, 400 * drops + 100, 50):
        readings = [
            reading(
                time,
                *(
                    port(
                        f"mlx5_{rail}/1",
                        peer=(f"leaf{rail}", f"Ethernet1/{number}"),
                        aliases=(f"ens{rail}",),
                        rail=rail,
                        # Each at its own time, so that no two share a cause.
                        link_downs=drops if time >= 100 + 200 * rail else 0,
                    )
                    for rail in range(2)
                ),
                device=name,
                interval=50,
            )
            for number, name in enumerate(HOSTS)
        ]
        watch.feed(*readings)
    found = watch.engine.watched["default"].findings
    findings = [each for rule in found if rule.name == "link_flap" for each in found[rule]]
    return {f"{each.culprit.device.name[:2]}:{each.culprit.name[5]}" for each in findings}


ALL = {"h1:0", "h1:1", "h2:0", "h2:1", "hs:0", "hs:1"}


@pytest.mark.parametrize(
    ("match", "spared"),
    [
        ({"device": "HSTOR[01-16]"}, {"hs:0", "hs:1"}),
        ({"device": ["h1", "h2"], "port": "mlx5_1"}, {"h1:1", "h2:1"}),
        ({"port": "ens0"}, {"h1:0", "h2:0", "hs:0"}),
        ({"device": "leaf1"}, {"h1:1", "h2:1", "hs:1"}),
        ({"device": "leaf0", "port": "Eth1/1"}, {"h2:0"}),
        ({"device": "leaf0", "port": "mlx5_0"}, set()),
        ({"rail": 1, "device": "h?"}, {"h1:1", "h2:1"}),
        ({"fabric": "default"}, ALL),
        ({"fabric": "other", "device": "h1"}, set()),
    ],
)
def test_an_override_applies_to_the_links_that_it_matches(match, spared):
    assert flapping(2, override(match, link_flap={"warning_drops": 5})) == ALL - spared


def test_the_last_match_that_sets_a_key_wins():
    lenient = override({"device": "h*"}, link_flap={"warning_drops": 5})
    strict = override({"device": "h1"}, link_flap={"warning_drops": 2})
    other_key = override({"device": "h2"}, link_flap={"critical_hold": "1h"})
    assert flapping(2, lenient, strict, other_key) == {"h1:0", "h1:1"}
    assert flapping(2, strict, lenient) == set()


def test_other_keys_come_from_rules_and_a_rule_can_be_on_for_only_some():
    on = override({"device": "h2"}, link_flap={"enabled": True})
    assert flapping(1, on, link_flap=OFF | {"warning_drops": 1}) == {"h2:0", "h2:1"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "rule", "nic"),
    [
        ("link_down", "link_down", "mlx5_1/1"),
        ("pause_storm", "pause_storm", "mlx5_1/1"),
    ],
)
@pytest.mark.parametrize("spared", ["gpu-002", "gpu-00[3-8]"])
def test_a_rule_is_off_only_for_the_culprits_that_match(fault, rule, nic, spared):
    watch = Simulated(config={"overrides": [override({"device": spared}, **{rule: OFF})]})
    watch.inject(fault, "gpu-002", nic)
    culprits = [each.culprit.device for each in watch.run(120).alerts if each.kind == rule]
    assert culprits == ([] if spared == "gpu-002" else ["gpu-002"])


@pytest.mark.slow
@pytest.mark.parametrize(("match", "down_for"), [({}, 600), ({"port": "swp1"}, 60)])
def test_a_device_has_the_thresholds_of_an_override_that_names_no_port(match, down_for):
    patient = override({"device": "leaf-01"} | match, device_down={"down_for": 600})
    watch = Simulated(config={"overrides": [patient]})
    watch.inject("switch_down", "leaf-01")
    assert [each.kind for each in watch.run(120).pages] == ["device_down"] * (down_for < 120)


def test_a_strict_limit_for_one_host_costs_nothing_on_the_others(monkeypatch):
    described, finding = [], link_errors.Finding
    monkeypatch.setattr(
        link_errors, "Finding", lambda **f: described.append(f["culprit"]) or finding(**f)
    )
    watch = Watch(overrides=[override({"device": "h7"}, link_errors={"raw_ber_warning": 1e-6})])
    for time in range(0, 100, 10):
        watch.feed(*(reading(time, port(raw_ber=1e-8), device=f"h{n}") for n in range(20)))
    assert {each.device.name for each in described} == {watch.alert.culprit.device} == {"h7"}


def test_a_new_host_and_a_reload_take_effect_at_once():
    watch = Watch(overrides=[override({"device": "h2"}, link_down={"down_for": 5})])

    def down_for(name):
        limits = watch.engine.settings.limits_for(watch.fabric)
        return limits.of(watch.port(name)).link_down.down_for

    watch.feed(reading(0, port(), device="h1"))
    watch.engine.ingest([reading(1, port(), device="h2")])
    assert (down_for("h1"), down_for("h2")) == (60, 5)
    watch.engine.configure(Config())
    assert down_for("h2") == 60


def test_the_auditors_log_has_the_overrides():
    config = Config(overrides=[override({"device": "h[1-2]", "rail": 0}, link_flap=OFF)])
    own = {key: value for key, value in flatten(config).items() if key.startswith("overrides")}
    assert own == {
        "overrides[0].match": "device=h[1-2] rail=0",
        "overrides[0].link_flap.enabled": False,
    }


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("match: {}\n  rules: {}", r":2: overrides\[0\].match: give a pattern"),
        ("match: {device: , port: a}\n  rules: {}", "give a pattern"),
        ("match: {device: []}\n  rules: {}", "match.device"),
        ("match: {devices: a}\n  rules: {}", "did you mean 'device'"),
        ("match: {device: 'a[1-'}\n  rules: {}", "a bracket is not closed"),
        ("match: {device: a}\n  rules: {link_flaps: {}}", ":3: .*did you mean 'link_flap'"),
        ("match: {device: a}\n  rules: {link_flap: {warning_drops: 0}}", "warning_drops: should"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, entry, said):
    (path := tmp_path / "config.yaml").write_text(f"overrides:\n- {entry}\n")
    with pytest.raises(InputError, match=said):
        load_config(path, Config)
    load_config(path, AgentConfig)  # an agent leaves the section to its hub
