"""Lossless settings, written from the models and SONiC's schema, through to the audit's verdict."""

import pytest

from fabricmon_collectors.gnmi.store import GnmiStream
from tests.collectors.auditing import with_switch_settings
from tests.collectors.gnmi.leaves import MODULE, PLUGGED, UP, port, queue
from tests.collectors.gnmi.rig import Timeline, collect_once, interface, ports_of
from tests.features.audit.rig import checked, places, record
from tests.support.gnmi import notification
from tests.support.gnmi_captures import sonic

THRESHOLDS = "ecn_max_bytes=1500000,ecn_min_bytes=150000,ecn_probability_percent=100"
CORRECT = {"trust": "dscp", "dscp_map": "26:3,48:6", "ecn_priorities": "3", "dcqcn": THRESHOLDS}
WRED = {
    "ecn": "ecn_all",
    "green_min_threshold": "150000",
    "green_max_threshold": "1500000",
    "green_drop_probability": "100",
}
ROW = {"dscp_to_tc_map": "ROCE", "pfc_enable": "3"}


def config_db(names=("Ethernet0",), **changes):
    tables = {
        "PORT_QOS_MAP": dict.fromkeys(names, ROW),
        "DSCP_TO_TC_MAP": {"ROCE": {"48": "6", "26": "3"}, "ODD": {"26": "0", "48": "6"}},
        "QUEUE": {f"{name}|3": {"wred_profile": "ROCE", "scheduler": "s"} for name in names},
        "WRED_PROFILE": {
            "ROCE": WRED,
            "LATE": WRED | {"green_min_threshold": "900000"},
            "DROP": WRED | {"ecn": "ecn_yellow_red"},
        },
    }
    return [
        sonic("CONFIG_DB", table, rows | changes.get(table, {})) for table, rows in tables.items()
    ]


def openconfig(names=("e1",), lossless="roce", ecn=True):
    def term(name, dscps, group):
        conditions = {"ipv4": {"state": dscps}}
        return {"id": name, "conditions": conditions, "actions": {"state": {"target-group": group}}}

    terms = [term("a", {"dscp": 26, "dscp-set": []}, "g3"), term("b", {"dscp-set": [48]}, "g6")]
    wred = {"enable-ecn": ecn, "min-threshold": "150000", "max-threshold": "1500000"}
    wred["max-drop-probability-percent"] = 100
    shared = {
        "classifiers": {"classifier": [{"name": "in", "terms": {"term": terms}}]},
        "forwarding-groups/forwarding-group[name=g3]/state/output-queue": lossless,
        "forwarding-groups/forwarding-group[name=g6]/state/unicast-output-queue": "6",
        "queues/queue[name=roce]/state/queue-id": 3,
        "queue-management-profiles/queue-management-profile[name=p]/wred/uniform/state": wred,
    }
    own = {
        "input/classifiers/classifier[type=IPV4]/state/name": "in",
        f"output/queues/queue[name={lossless}]/state/queue-management-profile": "p",
        "output/pfc/config/priorities-no-drop": "08",
    }
    at = "/qos/interfaces/interface[interface-id={}]"
    return [notification("/qos", shared), *(notification(at.format(n), own) for n in names)]


def sonic_ports(**changes):
    timeline = Timeline("sonic")
    ports = timeline.at(0, *config_db(**changes))
    assert timeline.sampler.first_problem == ""
    return {name: one.info for name, one in ports.items()}


@pytest.mark.parametrize("profile", ["openconfig", "junos", "arista"])
async def test_openconfig_qos_over_grpc(profile):
    collection = await collect_once(openconfig(), profile=profile)
    pfc = {"pfc_priorities": "3"} if profile == "arista" else {}
    assert (ports_of(collection.readings)["e1"].info, collection.errors) == (CORRECT | pfc, 0)


def test_a_setting_that_refers_to_an_unknown_name_is_left_out():
    assert port(*openconfig(lossless="unnumbered")).info == {"trust": "dscp"}
    assert port(*openconfig()[1:]).info == {}
    assert port(UP, queue(3, dropped_pkts=1)).info == {}
    unknown = {"Ethernet0|4": {"wred_profile": "GONE"}}
    assert "ecn_priorities" not in sonic_ports(QUEUE=unknown)["Ethernet0"]


def test_a_profile_that_only_drops():
    assert port(*openconfig(ecn=False)).info["ecn_priorities"] == "none"
    info = sonic_ports(QUEUE={"Ethernet0|3": {"wred_profile": "DROP"}})["Ethernet0"]
    assert (info["ecn_priorities"], "dcqcn" in info) == ("none", False)


def test_older_sonic_has_lists_ranges_and_long_references():
    row = {"dscp_to_tc_map": "[DSCP_TO_TC_MAP|ROCE]", "pfc_enable": "3"}
    ports = sonic_ports(
        names=(),
        PORT_QOS_MAP={"Ethernet0,Ethernet4": row},
        QUEUE={"Ethernet0,Ethernet4|3-4": {"wred_profile": "[WRED_PROFILE|ROCE]"}},
    )
    expected = CORRECT | {"pfc_priorities": "3", "ecn_priorities": "3,4"}
    assert ports == {"Ethernet0": expected, "Ethernet4": expected}


def test_sonics_switch_wide_map_is_for_ports_without_one():
    rows = {
        "global": {"dscp_to_tc_map": "ODD"},
        "Ethernet4": {"pfc_enable": ""},
        "Ethernet8": {"dot1p_to_tc_map": "ANY"},
    }
    ports = sonic_ports(PORT_QOS_MAP=rows, QUEUE={"card|asic0|Ethernet0|3": {"scheduler": "s"}})
    off = {"pfc_priorities": "none", "ecn_priorities": "none"}
    assert ports == {
        "Ethernet0": CORRECT | {"pfc_priorities": "3"},
        "Ethernet4": off | {"trust": "dscp", "dscp_map": "26:0,48:6"},
        "Ethernet8": off | {"trust": "pcp"},
    }


@pytest.mark.parametrize(("pfc", "minimum"), [("3", "150000"), ("3,4", "150000/900000")])
def test_thresholds_are_those_of_the_lossless_queues(pfc, minimum):
    ports = sonic_ports(
        PORT_QOS_MAP={"Ethernet0": ROW | {"pfc_enable": pfc}},
        QUEUE={"Ethernet0|4": {"wred_profile": "LATE"}},
    )
    assert ports["Ethernet0"]["dcqcn"] == THRESHOLDS.replace("=150000,", f"={minimum},")


def test_a_field_that_sonics_next_sample_lacks_is_gone():
    timeline, whole = Timeline("sonic"), GnmiStream(60, whole=True)
    rows, maps, queues, profiles = config_db()
    timeline.feed(0, rows, maps, profiles)
    assert timeline.at(0, queues, stream=whole)["Ethernet0"].info["ecn_priorities"] == "3"
    assert timeline.at(60, queues, stream=whole)["Ethernet0"].info["ecn_priorities"] == "3"
    without = sonic("CONFIG_DB", "QUEUE", {"Ethernet0|3": {"scheduler": "s"}})
    assert timeline.at(120, without, stream=whole)["Ethernet0"].info["ecn_priorities"] == "none"


def test_values_out_of_range_cost_only_themselves():
    timeline = Timeline("arista")
    bad = {
        "interfaces/interface[interface-id=e2]/output/pfc/config/priorities-no-drop": "108",
        "classifiers/classifier[name=in]/terms/term[id=c]/conditions/ipv4/state/dscp": 64,
    }
    ports = timeline.at(0, *openconfig(), notification("/qos", bad))
    assert (timeline.sampler.problems, ports["e1"].info["dscp_map"]) == (2, "26:3,48:6")


@pytest.mark.parametrize(
    ("leaf", "fec"), [("disabled", "none"), ("reed-solomon544", "rs544"), ("neither", None)]
)
async def test_aristas_configured_fec(leaf, fec):
    flags = dict.fromkeys(("disabled", "fire-code", "reed-solomon", "reed-solomon544"), False)
    state = [
        UP,
        notification(interface("e1", "ethernet/config/fec-encoding"), flags | {leaf: True}),
    ]
    collection = await collect_once(state, profile="arista")
    assert ports_of(collection.readings)["e1"].info.get("fec") == fec


def test_cumulus_has_its_own_name_for_a_modules_serial():
    module = notification(f"{MODULE}/transceiver/state", {"serial-number": "S1"})
    assert port(PLUGGED, module, profile="cumulus").info == {"module_serial": "S1"}


async def verdict(profile, sound, odd, **criteria):
    """Audit a simulated fabric whose switches' settings all come over gRPC. One leaf is `odd`."""
    readings = record()
    names = sorted({p.name for r in readings if r.kind == "switch" for p in r.ports})
    usual, other = [(await collect_once(s(names), profile=profile)).readings for s in (sound, odd)]
    with_switch_settings(readings, ports_of(usual), {"leaf-03": ports_of(other)})
    return checked("lossless_config", readings, **criteria)


@pytest.mark.parametrize(("profile", "state"), [("sonic", config_db), ("arista", openconfig)])
async def test_a_correct_fabric_passes(profile, state):
    intent = {"trust": "dscp", "dscp_map": {26: 3}, "dcqcn": {"ecn_min_bytes": 150000}}
    for criteria in ({}, intent | {"pfc_priorities": 3, "ecn_priorities": 3}):
        assert (await verdict(profile, state, state, **criteria)).verdict == "pass"


@pytest.mark.parametrize(
    ("table", "key", "row", "actual"),
    [
        ("PORT_QOS_MAP", "swp3", {"dot1p_to_tc_map": "ANY", "pfc_enable": "3"}, "pcp"),
        ("PORT_QOS_MAP", "swp3", ROW | {"dscp_to_tc_map": "ODD"}, "26:0"),
        ("PORT_QOS_MAP", "swp3", {"dscp_to_tc_map": "ROCE"}, "none"),
        ("QUEUE", "swp3|3", {"scheduler": "s"}, "none"),
        ("QUEUE", "swp3|3", {"wred_profile": "LATE"}, "ecn_min_bytes=900000"),
    ],
)
async def test_the_audit_names_the_one_wrong_port(table, key, row, actual):
    check = await verdict("sonic", config_db, lambda names: config_db(names, **{table: {key: row}}))
    assert (check.verdict, places(check)) == ("fail", [("leaf-03", "swp3")])
    assert check.findings[0].actual == actual


async def test_a_leaf_without_ecn_fails_the_intent():
    check = await verdict(
        "arista", openconfig, lambda names: openconfig(names, ecn=False), ecn_priorities=3
    )
    assert (check.verdict, {device for device, _ in places(check)}) == ("fail", {"leaf-03"})


async def test_a_model_without_pfc_gives_too_little_to_audit():
    assert (await verdict("openconfig", openconfig, openconfig)).verdict == "insufficient_data"
