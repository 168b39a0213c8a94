import pytest

from tests.features.audit.rig import (
    checked,
    count_up,
    cross,
    places,
    plan_of,
    ports,
    record,
    unplug,
)

NIC_0, NIC_1 = ("gpu-002", "mlx5_0/1"), ("gpu-002", "mlx5_1/1")
GIGABIT_MINUTE = 60 * 10**9 // 8


class TestRailAlignment:
    def test_passes_with_storage_nics_and_mixed_adapter_names(self):
        readings = record(storage=True, nic_names="mixed", hosts=12)
        assert checked("rail_alignment", readings).verdict == "pass"

    def test_names_a_crossed_pair_and_where_each_belongs(self):
        readings = record()
        cross(readings, NIC_0, NIC_1)
        check = checked("rail_alignment", readings)
        assert (check.verdict, places(check)) == ("fail", [NIC_0, NIC_1])
        first = check.findings[0]
        assert (first.expected, first.actual) == ("leaf-01", "leaf-02 swp2")
        assert first.fix == "Swap the cables at gpu-002 mlx5_0/1 and gpu-002 mlx5_1/1."

    def test_does_not_apply_without_rails(self):
        check = checked("rail_alignment", record(rail_optimised=False))
        assert (check.verdict, check.findings) == ("not_applicable", [])

    @pytest.mark.parametrize(
        "shape", [{"hosts": 2}, {"link_layer": "infiniband", "devices": "hosts"}]
    )
    def test_too_little_cabling(self, shape):
        assert checked("rail_alignment", record(**shape)).verdict == "insufficient_data"


class TestCablingPlan:
    def test_passes(self):
        check = checked("cabling_plan", record(), plan_of(record()))
        assert check.verdict == "pass"
        assert check.summary == "64 planned links: 0 miswired, 0 missing, 0 unplanned"

    def test_miswired_missing_and_unplanned(self):
        readings, plan = record(), plan_of(record())
        cross(readings, NIC_0, NIC_1)
        unplug(readings, "gpu-005", "mlx5_3/1")
        check = checked("cabling_plan", readings, plan.replace("leaf-01,swp5,spine-01,swp1\n", ""))
        told = [(f.verdict, f.message.split(":")[0], f.device, f.port) for f in check.findings]
        assert told == [
            ("fail", "Miswired", *NIC_0),
            ("fail", "Miswired", *NIC_1),
            ("fail", "Missing", "gpu-005", "mlx5_3/1"),
            ("warn", "Unplanned", "leaf-01", "swp5"),
        ]
        assert "line 3 of the plan has leaf-01 swp2" in check.findings[0].message
        assert check.findings[1].fix == "Swap the cables at gpu-002 mlx5_0/1 and gpu-002 mlx5_1/1."

    def test_the_wrong_port_of_the_right_leaf(self):
        plan = plan_of(record()).replace("leaf-01,swp1,", "leaf-01,swp9,")
        [finding] = checked("cabling_plan", record(), plan).findings
        assert (
            finding.fix == "Move the cable of gpu-001 mlx5_0/1 from leaf-01 swp1 to leaf-01 swp9."
        )

    def test_a_port_that_a_switch_does_not_list_is_missing(self):
        check = checked(
            "cabling_plan", record(), plan_of(record()) + "leaf-01,swp40,gpu-099,mlx5_0\n"
        )
        assert (check.verdict, places(check)) == ("fail", [("leaf-01", "swp40")])

    def test_without_a_plan(self):
        assert checked("cabling_plan", record()).verdict == "insufficient_data"

    def test_links_out_of_sight_do_not_pass_unless_ignored(self):
        plan = plan_of(record()) + "mgmt-1,ge-0/0/1,gpu-001,bmc\n"
        check = checked("cabling_plan", record(), plan)
        assert (check.verdict, check.findings) == ("insufficient_data", [])
        assert check.unjudged[0].examples == ["line 66: no port of gpu-001 is known as bmc"]
        assert checked("cabling_plan", record(), plan, ignore="MGMT-*").verdict == "pass"

    def test_ports_that_tell_no_neighbour_are_not_missing(self):
        readings = record()
        for port in ports(readings):
            port.peer = None
        check = checked("cabling_plan", readings, plan_of(record()))
        assert (check.verdict, check.findings) == ("insufficient_data", [])

    def test_a_plan_for_one_leaf_leaves_the_others_alone(self):
        rows = [row for row in plan_of(record()).split("\n") if "leaf-01" in row and "gpu" in row]
        check = checked("cabling_plan", record(), "\n".join(["Device,Port,Peer,Peer port", *rows]))
        assert places(check) == [("leaf-01", f"swp{n}") for n in (5, 6, 7, 8)]


class TestOversubscription:
    def test_passes_at_one_to_one(self):
        check = checked("oversubscription", record(), leaf="1:1")
        assert (check.verdict, check.summary) == ("pass", "Leaves 1:1, at worst 1:1")

    def test_a_missing_uplink_fails_the_stated_ratio_and_is_named(self):
        readings = record()
        unplug(readings, "leaf-03", "swp6")
        check = checked("oversubscription", readings, leaf="1:1")
        [finding] = check.findings
        assert (check.verdict, finding.device) == ("fail", "leaf-03")
        assert (finding.expected, finding.actual) == ("4 uplinks, 1:1", "3 uplinks, 1.33:1")
        assert "spine-02" in finding.fix

    @pytest.mark.parametrize("criteria", [{}, {"leaf": "3:2"}])
    def test_it_only_warns_within_the_ratio_or_with_none_stated(self, criteria):
        readings = record()
        unplug(readings, "leaf-03", "swp6")
        assert checked("oversubscription", readings, **criteria).verdict == "warn"

    def test_the_ratio_is_of_capacity(self):
        readings = record()
        for port in ports(readings):
            if port.peer and "gpu" not in port.peer.device and "netdev" not in port.info:
                port.speed_bps = 200e9
        check = checked("oversubscription", readings, leaf=1)
        assert (len(check.findings), check.figures[0].value) == (8, 2)

    def test_a_leaf_without_hosts_is_no_further_tier(self):
        readings = record()
        for host in range(1, 5):
            unplug(readings, f"gpu-00{host}", "mlx5_0/1")
        check = checked("oversubscription", readings)
        assert (check.verdict, [table.title for table in check.tables]) == ("pass", ["Leaves"])

    def test_with_hosts_only(self):
        assert checked("oversubscription", record(devices="hosts")).verdict == "insufficient_data"


def loaded(*gbps, **shape):
    readings = record(steps=3, **shape)
    prefix = "" if shape else "swp"
    for leaf in range(1, 9):
        for port, rate in enumerate(gbps if leaf == 2 else [200] * 4, 5):
            count_up(
                readings, f"leaf-0{leaf}", f"{prefix}{port}", "tx_bytes", rate * GIGABIT_MINUTE
            )
    return readings


class TestPathBalance:
    def test_the_spread_of_a_sound_hash_passes(self):
        assert checked("path_balance", loaded(198, 92, 92, 108)).verdict == "pass"

    def test_a_polarised_hash_fails(self):
        check = checked("path_balance", loaded(32, 80, 356, 32))
        assert (check.verdict, places(check)) == ("fail", [("leaf-02", "swp7")])
        assert check.findings[0].actual == "2.85 times"

    def test_an_unused_uplink_fails(self):
        assert places(checked("path_balance", loaded(200, 0, 200, 200))) == [("leaf-02", "swp6")]

    def test_adaptive_routing_is_held_to_more(self):
        check = checked("path_balance", loaded(198, 92, 92, 108, link_layer="infiniband"))
        assert places(check) == [("leaf-02", "5")]

    def test_an_idle_leaf_or_no_traffic(self):
        idle = checked("path_balance", loaded(8, 0, 0, 0))
        assert (idle.verdict, idle.unjudged[0].examples) == (
            "insufficient_data",
            ["leaf-02 uplinks"],
        )
        assert checked("path_balance", record()).verdict == "insufficient_data"
