"""Against public captures of real fabrics."""

import json
import re

import pytest

from fabricmon.util.files import read_text
from tests.features.audit.rig import command
from tests.support.needs import need_shared

SELENE = "corpus/ibnetdiscover/selene-compute-hdr.txt.xz"


def checks(capsys, *args):
    status, out, err = command(capsys, "audit", *args, "--format", "json")
    assert status in (0, 1), err
    return {check["check"]: check for check in json.loads(out)["checks"]}


def places(check):
    return [(finding["device"], finding["port"]) for finding in check["findings"]]


@pytest.mark.slow
def test_selene_is_aligned_and_lacks_a_few_uplinks(capsys):
    found = checks(capsys, need_shared(SELENE))
    assert [found[name]["verdict"] for name in ("rail_alignment", "link_speed")] == ["pass"] * 2
    assert "458 hosts with 8 rails" in found["rail_alignment"]["summary"]
    leaves = [f for f in found["oversubscription"]["findings"] if f["device"].startswith("LG")]
    assert (len(leaves), {f["actual"][:10] for f in leaves}) == (13, {"19 uplinks"})
    assert found["link_health"]["verdict"] == "insufficient_data"


def crossed(text, one, other):
    """Two adapters trade their names and GUIDs, as they do when their cables are swapped."""
    guids = [re.search(rf'"H-(\w+)"\s+# "{name}"', text)[1] for name in (one, other)]
    swap = {f'"{one}"': f'"{other}"', f"H-{guids[0]}": f"H-{guids[1]}"}
    swap[guids[0].lstrip("0")] = guids[1].lstrip("0")
    swap |= {new: old for old, new in swap.items()}
    return re.sub("|".join(swap), lambda match: swap[match[0]], text)


@pytest.mark.slow
def test_selene_with_crossed_cables_names_exactly_those(capsys, tmp_path):
    text = crossed(read_text(need_shared(SELENE)), "luna-0541 mlx5_1", "luna-0541 mlx5_7")
    (tmp_path / "now.txt").write_text(crossed(text, "luna-0100 mlx5_0", "luna-0102 mlx5_9"))
    found = checks(capsys, tmp_path / "now.txt", "--plan", need_shared(SELENE))
    wrong = [("luna-0100", "mlx5_0/1"), ("luna-0102", "mlx5_9/1")]
    wrong += [("luna-0541", "mlx5_1/1"), ("luna-0541", "mlx5_7/1")]
    assert places(found["rail_alignment"]) == places(found["cabling_plan"]) == wrong


@pytest.mark.slow
def test_the_fabric_without_rails_gets_no_false_finding(capsys):
    found = checks(capsys, need_shared("corpus/ibnetdiscover/ufm-director-putty.txt.xz"))
    assert found["rail_alignment"]["verdict"] == "not_applicable"
    # The dump has 631 adapters with no LID, and three hosts with 7 of their 8 NICs.
    lost = [(f["verdict"], f["actual"]) for f in found.pop("link_speed")["findings"]]
    assert lost == [("fail", "init"), *[("warn", "7 NICs")] * 3]
    told = [(f["expected"], f["actual"]) for check in found.values() for f in check["findings"]]
    assert told == [("20 uplinks", "19 uplinks")] * 5  # as the dump has it


@pytest.mark.slow
def test_speeds_that_are_mixed_by_design(capsys):
    found = checks(capsys, need_shared("corpus/ibnetdiscover/selene-storage-hdr.txt"))
    assert found["link_speed"]["findings"] == found["rail_alignment"]["findings"] == []


def test_one_narrow_link_among_three_hosts(capsys):
    found = checks(capsys, need_shared("corpus/ibsim/ibnetdiscover.txt"))
    assert places(found["link_speed"]) == [("gpu03", "mlx5_1/1")]


@pytest.mark.parametrize(
    ("path", "check"),
    [
        ("ibstat/gpud-ibstat.47.0.a100.all.active.0.txt", "firmware"),  # two chips under one name
        ("ibstat/gpud-ibstatus.39.0.a100.all.active.0.txt", "link_speed"),  # a storage NIC
        ("snmp/junos-mx960-16.1.snmprec", "lossless_config"),  # a router's neighbours differ
        ("snmp/nxos-n5000-6.0.snmprec", "link_speed"),  # a management port
    ],
)
def test_what_differs_by_design(capsys, path, check):
    assert checks(capsys, need_shared(f"corpus/{path}"))[check]["findings"] == []


def test_benchmark_logs_give_their_values(capsys):
    [table] = checks(capsys, *need_shared("corpus/benchmarks").iterdir())["collectives"]["tables"]
    results = {(test, size): (value, unit) for _, test, _, size, value, _, unit, _ in table["rows"]}
    assert results["all_reduce", 8589934592] == (235.26, "GB/s")
    assert results["alltoall", 8589934592] == (224.31, "GB/s")
    assert results["ib_write_bw", 8388608] == (23240.68, "MB/s")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("ecmp-rebalance", [("leaf8", "HundredGigE0/0/0/18")]),
        ("ifdown", []),
        ("ifup", []),
        # Two of its three drops are shutdowns. The third shows in no sampled state.
        ("leaf7-3h", [("leaf7", "HundredGigE0/0/0/10")]),
    ],
)
def test_recordings_fail_only_the_link_that_flapped(capsys, name, bad):
    found = checks(capsys, need_shared(f"corpus/recordings/cisco-{name}.jsonl.gz"))["link_health"]
    assert [(f["device"], f["port"]) for f in found["findings"] if f["verdict"] == "fail"] == bad
