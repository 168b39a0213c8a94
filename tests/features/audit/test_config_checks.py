import msgspec
import pytest

from fabricmon.model.reading import PortReading
from tests.features.audit.rig import checked, count_up, places, ports, record, set_info, unplug

NIC = ("gpu-003", "mlx5_2/1")
LEAF_PORT = ("leaf-03", "swp3")  # its far end


class TestLinkSpeed:
    @pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
    def test_passes(self, link_layer):
        assert checked("link_speed", record(link_layer, storage=True)).verdict == "pass"

    @pytest.mark.parametrize(
        ("fault", "actual"),
        [
            ("link_slow", "200 Gb/s"),
            ("link_narrow", "200 Gb/s, 2 lanes"),
            ("pcie_narrow", "256 GT/s over all lanes"),
        ],
    )
    def test_a_slow_link_is_one_finding(self, fault, actual):
        last = record(steps=3, fault=(fault, *NIC))[-20:]
        check = checked("link_speed", last)
        assert (check.verdict, places(check), check.findings[0].actual) == ("fail", [NIC], actual)

    def test_a_whole_fabric_below_the_stated_speed(self):
        assert len(checked("link_speed", record(), nic_gbps=800).findings) == 32

    def test_a_nic_in_the_wrong_mode_though_it_has_no_link_and_another_name(self):
        readings = record("infiniband")
        unplug(readings, *NIC)
        [port] = ports(readings, *NIC)
        port.link_layer, port.name = "ethernet", "rocep50s0/1"
        [finding] = checked("link_speed", readings).findings
        assert (finding.port, finding.expected, finding.actual) == (
            port.name,
            "infiniband",
            "ethernet",
        )

    def test_a_nic_that_is_not_listed_at_all(self):
        readings = record()
        unplug(readings, *NIC)
        [host] = [reading for reading in readings if reading.device == NIC[0]]
        del host.ports[2]
        [finding] = checked("link_speed", readings).findings
        assert (
            finding.message
            == "gpu-003 has 3 NICs, where comparable hosts have 4; it lacks mlx5_2/1"
        )

    def test_a_nic_that_a_pod_has_taken_is_not_judged(self):
        readings = record()
        unplug(readings, *NIC)
        [host] = [reading for reading in readings if reading.device == NIC[0]]
        host.ports[2] = PortReading(name=NIC[1], info={"other_namespace": "device"})
        check = checked("link_speed", readings)
        assert (check.verdict, check.findings) == ("insufficient_data", [])

    def test_a_nic_away_from_its_gpu(self):
        readings = record()
        set_info(readings, *NIC, gpu_distance="numa")
        assert places(checked("link_speed", readings)) == [NIC]
        assert checked("link_speed", readings, gpu_distance="numa").verdict == "pass"

    @pytest.mark.parametrize(
        ("everywhere", "odd_one", "stated", "verdict", "findings"),
        [
            ("numa", "numa", None, "pass", 0),  # GB200 and GH200
            ("numa", "remote", None, "fail", 1),
            ("switch", "root", None, "pass", 0),
            ("remote", "remote", None, "warn", 32),
            ("remote", "remote", "remote", "pass", 0),
            ("numa", "numa", "root", "fail", 32),
        ],
    )
    def test_distance_is_judged_against_siblings(
        self, everywhere, odd_one, stated, verdict, findings
    ):
        readings = record()
        for port in ports(readings, "gpu"):
            port.info = port.info | {"gpu_distance": everywhere}
        set_info(readings, *NIC, gpu_distance=odd_one)
        check = checked("link_speed", readings, gpu_distance=stated)
        assert (check.verdict, len(check.findings)) == (verdict, findings)

    def test_a_host_whose_nics_are_all_farther_than_those_of_other_hosts(self):
        readings = record()
        for port in ports(readings, NIC[0]):
            port.info = port.info | {"gpu_distance": "numa"}
        assert [device for device, _ in places(checked("link_speed", readings))] == [NIC[0]] * 4

    def test_slots_that_are_too_slow_on_every_host(self):
        readings = record()
        for port in ports(readings, "gpu"):
            port.values["pcie_transfers_per_second"] = 16e9
        check = checked("link_speed", readings)
        assert (check.verdict, len(check.findings)) == ("warn", 32)

    def test_without_speeds(self):
        readings = record()
        for port in ports(readings):
            port.speed_bps = None
        assert checked("link_speed", readings).verdict == "insufficient_data"


class TestLosslessConfig:
    def test_passes(self):
        intent = {"pfc_priorities": 3, "trust": "dscp", "dscp_map": {26: 3}, "mtu": 9000}
        intent |= {"global_pause": "off", "fec": "rs", "dcqcn": {"rpg_ai_rate": 5}}
        for criteria in ({}, intent):
            assert checked("lossless_config", record(steps=3), **criteria).verdict == "pass"

    def test_an_intent_that_no_port_tells_is_not_a_pass(self):
        readings = record(steps=3)
        check = checked("lossless_config", readings, dcqcn={"ecn_min_bytes": 150000})
        assert check.verdict == "insufficient_data"
        set_info(readings, None, trust=None)
        assert checked("lossless_config", readings).verdict == "pass"
        assert checked("lossless_config", readings, trust="dscp").verdict == "insufficient_data"

    @pytest.mark.parametrize(
        ("setting", "value", "expected", "actual"),
        [
            ("pfc_priorities", "4", "3", "4"),
            ("trust", "pcp", "dscp", "pcp"),
            ("dscp_map", "26:0,48:6", "26:3", "26:0"),
            ("ecn_priorities", "none", "3", "none"),
            (
                "dcqcn",
                "rpg_ai_rate=5,rpg_min_rate=9,rpg_time_reset=300",
                "rpg_min_rate=1",
                "rpg_min_rate=9",
            ),
            ("global_pause", "on", "off", "on"),
            ("mtu", "1500", "9000", "1500"),
            ("fec", "none", "rs544", "none"),
        ],
    )
    def test_one_port_against_the_majority_is_one_finding(self, setting, value, expected, actual):
        readings = record()
        set_info(readings, *NIC, **{setting: value})
        check = checked("lossless_config", readings)
        told = [
            (f.device, f.port, f.expected, f.actual)
            for f in check.findings
            if setting != "pfc_priorities" or f.verdict == "fail"
        ]
        assert (check.verdict, told) == ("fail", [(*NIC, expected, actual)])

    def test_the_intent_outranks_the_majority(self):
        readings = record()
        set_info(readings, *NIC, trust="pcp")
        check = checked("lossless_config", readings, trust="pcp")
        assert len(check.findings) == 127
        assert NIC not in places(check)

    @pytest.mark.parametrize(
        "change",
        [{"mtu": "4200"}, {"pfc_priorities": "4", "ecn_priorities": "4"}, {"fec": "rs528"}],
    )
    def test_all_switches_against_all_nics(self, change):
        readings = record()
        for device in ("leaf", "spine"):
            set_info(readings, device, **change)
        check = checked("lossless_config", readings)
        assert len(check.findings) == 32
        assert all("the far end" in finding.message for finding in check.findings)

    def test_what_differs_by_design_passes(self):
        readings = record(storage=True)
        for device in ("leaf", "spine"):
            set_info(readings, device, mtu="9216", pfc_priorities="3,4", fec="rs")
        set_info(readings, "gpu", "mlx5_4/1", mtu="1500", pfc_priorities="none", trust="pcp")
        assert checked("lossless_config", readings).verdict == "pass"

    def test_drops_count_only_on_a_lossless_priority(self):
        readings = record(steps=3)
        count_up(readings, *LEAF_PORT, "rx_priority_discards", 7, index=3)
        count_up(readings, *NIC, "rx_priority_discards", 7, index=0)
        [finding] = checked("lossless_config", readings).findings
        assert (finding.device, finding.port, finding.actual) == (*LEAF_PORT, "14 packets")
        assert "headroom" in finding.fix

    def test_pauses_without_marks_unless_ecn_is_off_by_design(self):
        readings = record(steps=3)
        count_up(readings, *LEAF_PORT, "pfc_tx_seconds", 6, index=3)
        for port in ports(readings, "leaf-03"):
            port.values["ecn_marked_tx_packets"] = {"3": 55}
        assert places(checked("lossless_config", readings)) == [("leaf-03", None)]
        set_info(readings, "", ecn_priorities="none")
        assert checked("lossless_config", readings, ecn_priorities="none").verdict == "pass"

    def test_pauses_with_marks_are_the_loop_at_work(self):
        readings = record(steps=3)
        count_up(readings, *LEAF_PORT, "pfc_tx_seconds", 6, index=3)
        count_up(readings, "leaf-03", "swp5", "ecn_marked_tx_packets", 1000, index=3)
        assert checked("lossless_config", readings).verdict == "pass"

    def test_bulk_traffic_on_a_lossy_priority(self):
        readings = record(steps=3)
        count_up(readings, *NIC, "tx_priority_bytes", 10**12, index=0)
        count_up(readings, "gpu-004", "mlx5_0/1", "tx_priority_bytes", 10**6, index=0)
        check = checked("lossless_config", readings)
        assert (places(check), check.findings[0].actual) == ([NIC], "100%")

    def test_pfc_off_everywhere_is_one_warning(self):
        readings = record()
        set_info(readings, "", pfc_priorities="none")
        assert [f.verdict for f in checked("lossless_config", readings).findings] == ["warn"]

    def test_unwatched_switches_do_not_pass_unless_the_criteria_say_so(self):
        assert checked("lossless_config", record(devices="hosts")).verdict == "insufficient_data"
        assert (
            checked("lossless_config", record(devices="hosts"), watched="hosts").verdict == "pass"
        )

    def test_does_not_apply_to_infiniband(self):
        assert checked("lossless_config", record("infiniband")).verdict == "not_applicable"


class TestFirmware:
    def test_models_may_differ_from_each_other(self):
        readings = record(storage=True)
        set_info(readings, "gpu", "mlx5_4/1", firmware="22.1.1")
        assert checked("firmware", readings).verdict == "pass"

    def test_drift_of_a_nic_a_driver_and_a_switch(self):
        readings = record()
        set_info(readings, *NIC, firmware="28.36.1010")
        set_info(readings, "gpu-006", driver_version="5.8")
        next(r for r in readings if r.device == "spine-02").info["firmware"] = "5.4.0"
        check = checked("firmware", readings)
        assert [(f.device, f.port, f.expected, f.actual) for f in check.findings] == [
            (*NIC, "28.39.1002", "28.36.1010"),
            ("gpu-006", None, "24.10-1.1.4", "5.8"),
            ("spine-02", None, "5.9.1", "5.4.0"),
        ]

    def test_accepted_versions(self):
        readings = record()
        set_info(readings, *NIC, firmware="28.40.1000")
        assert (
            checked("firmware", readings, versions={"SIM-NIC": "28.39.*, 28.40.*"}).verdict
            == "pass"
        )
        assert len(checked("firmware", readings, versions={"sim-nic": "28.40.*"}).findings) == 8

    def test_silent_switches_may_be_waived(self):
        assert checked("firmware", record(devices="hosts")).verdict == "insufficient_data"
        assert checked("firmware", record(devices="hosts"), switches=False).verdict == "pass"

    def test_with_devices_that_tell_nothing(self):
        check = checked("firmware", record(devices="switches"))
        assert (check.verdict, check.unjudged[0].count) == ("insufficient_data", 8)


def with_managers(*states, partial=False):
    readings = record("infiniband")
    subnet = readings[0].subnet or next(r.subnet for r in readings if r.subnet)
    pairs = zip(subnet.managers, states, strict=False)
    subnet.managers = tuple(msgspec.structs.replace(each, state=state) for each, state in pairs)
    subnet.partial = partial
    return readings


class TestSubnet:
    def test_passes(self):
        assert checked("subnet", record("infiniband"), pkeys=["0x8001"]).verdict == "pass"

    @pytest.mark.parametrize(
        ("states", "told"),
        [((), "0 master"), (("master",), "no standby"), (("master", "master"), "2 master")],
    )
    def test_managers(self, states, told):
        check = checked("subnet", with_managers(*states))
        assert check.verdict == "fail"
        assert told in check.findings[0].message

    def test_a_standby_may_be_waived(self):
        assert checked("subnet", with_managers("master"), standby=False).verdict == "pass"

    def test_partition_keys(self):
        readings = record("infiniband")
        set_info(readings, *NIC, pkeys="0x7fff")
        set_info(readings, "gpu-005", pkeys="0x7fff,0x8002")
        set_info(readings, "gpu-006", "mlx5_0/1", pkeys="0x8001,0xffff")  # a manager's own port
        told = [(f.verdict, f.device, f.port) for f in checked("subnet", readings).findings]
        assert told == [("fail", *NIC), ("warn", "gpu-005", None)]

    def test_a_limited_member_lacks_a_full_key(self):
        readings = record("infiniband")
        set_info(readings, "gpu", pkeys="0x0001,0x7fff")
        assert checked("subnet", readings, pkeys=["0x8001"]).verdict == "fail"
        assert checked("subnet", readings, pkeys=["0x0001"]).verdict == "pass"

    def test_sharp_nodes(self):
        readings = record("infiniband")
        assert len(checked("subnet", readings, sharp=True).findings) == 12
        for reading in readings:
            if reading.kind == "switch" and reading.device != "leaf-04":
                reading.ports[-1].state, reading.ports[-1].info = "up", {"role": "aggregation"}
        assert places(checked("subnet", readings)) == [("leaf-04", None)]

    def test_too_little(self):
        assert checked("subnet", with_managers(partial=True)).verdict == "insufficient_data"
        assert (
            checked("subnet", record("infiniband", devices="switches")).verdict
            == "insufficient_data"
        )

    def test_does_not_apply_to_ethernet(self):
        assert checked("subnet", record()).verdict == "not_applicable"
