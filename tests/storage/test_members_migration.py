"""Alerts that release 0.1 stored get members, by what its verdicts said of them."""

import importlib
import json

import msgspec
import pytest

from fabricmon.detect.active import Tracking

migration = importlib.import_module("fabricmon.storage.migrations.versions.0011_members")


def place(text):
    device, _, port = text.partition(" ")
    return {"device": device, "port": port or None}


def link(culprit, far=None, severity="critical", kind="link_down"):
    ends = {"culprit": place(culprit), "far_end": far and place(far)}
    told = {"kind": kind, "severity": severity, "summary": "It is bad", "action": "Mend it"}
    return ends | told | {"began_at": 0, "evidence": [], "rests_on": [], "clear_after": 60}


WAITS = [{"type": "measure", "text": "", "signal": "pfc_rx_seconds"} | place("h1 a")]
TWINS = [link("h1 a", "leaf 1"), link("h2 a", "leaf 2")]


@pytest.mark.parametrize(
    ("alert", "parts", "causes", "victims"),
    [
        (TWINS[0], TWINS, ["h1 a", "leaf 1", "h2 a", "leaf 2"], []),
        (link("leaf"), TWINS, ["leaf", "leaf 1", "leaf 2"], ["h1 a", "h2 a"]),
        (link("h1 a"), [link(f"h{n} a") for n in (1, 2, 3)], [], ["h1 a", "h2 a", "h3 a"]),
        (link("h1 a", kind="pause_storm") | {"evidence": WAITS}, [], [], ["h1 a"]),
        (
            link("h1 a", "leaf 1", kind="pause_storm")
            | {"affected": [place("h2 a")], "hosts": ["h1", "h2", "h3"]},
            [],
            ["h1 a"],
            ["leaf 1", "h2 a", "h3"],
        ),
    ],
    ids=["twin-port module", "one switch", "unseen switch", "unseen source", "storm"],
)
def test_roles(alert, parts, causes, victims):
    alert = {"current_severity": "critical", "affected": [], "hosts": []} | alert
    tracking = {"parts": parts, "devices": [], "keys": [], "rests_on": [], "clear_after": 0}
    body = migration._migrated("id", json.dumps(alert), json.dumps(tracking))["body"]
    assert json.loads(body)["members"] == [
        *(place(each) | {"role": "cause"} for each in causes),
        *(place(each) | {"role": "victim"} for each in victims),
    ]


def test_each_link_of_a_shared_alert_keeps_its_own_state():
    parts = [each | {"rests_on": [[number, None]]} for number, each in enumerate(TWINS, 1)]
    alert = {"current_severity": "critical", "affected": [], "hosts": []} | TWINS[0]
    old = {"parts": parts, "keys": ["link: port 1", "link: port 2"], "yields_to": ["device_down"]}
    stored = migration._migrated("id", json.dumps(alert), json.dumps(old))["tracking"]
    tracking = msgspec.json.decode(stored, type=Tracking)
    assert tracking.inhibited_by == ["device_down"]
    assert [(each.keys, each.inputs, each.culprit.device) for each in tracking.subjects] == [
        (["link: port 1"], [(1, None)], "h1"),
        (["link: port 2"], [(2, None)], "h2"),
    ]
