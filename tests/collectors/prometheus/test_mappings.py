"""Each exporter's series give the readings that a collector would."""

import pytest
from pydantic import ValidationError

from fabricmon.model.reading import Peer
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from tests.collectors.prometheus.rig import ports_in

NIC = 'device="mlx5_0",port="1"'


@pytest.mark.parametrize("suffix", ["_total", ""])
def test_node_exporter_with_new_and_old_names(suffix):
    port = ports_in(f"""
        node_infiniband_port_data_transmitted_bytes{suffix}{{{NIC}}} 4000
        node_infiniband_link_downed_total{{{NIC}}} 255
        node_infiniband_port_transmit_wait_total{{{NIC}}} 7
        node_infiniband_packet_sequence_errors_total{{{NIC}}} 2
        node_infiniband_implied_nak_seq_errors_total{{{NIC}}} 3
        node_infiniband_state_id{{{NIC}}} 4
        node_infiniband_rate_bytes_per_second{{{NIC}}} 5e10
        node_infiniband_info{{device="mlx5_0",board_id="MT_1",firmware_version="28.1"}} 1
    """)["node_exporter", "host", "gpu-1", "mlx5_0/1"]
    values = {"tx_bytes": 4000, "link_downs": 255, "xmit_wait_ticks": 7, "sequence_naks": 5}
    assert (port.values, port.saturated) == (values, ("link_downs",))
    assert (port.state, port.speed_bps, port.link_layer) == ("up", 400e9, "infiniband")
    assert port.info == {"model": "MT_1", "firmware": "28.1"}


ETHTOOL = """
    node_ethtool_transmitted_bytes_phy{device="ens2"} 900
    node_ethtool_received_bytes_phy{device="ens2"} 800
    node_ethtool_received_prio3_pause_duration{device="ens2"} 250000
    node_ethtool_link_down_events_phy{device="ens2"} 2
    node_ethtool_rx0_packets{device="ens2"} 2
    node_ethtool_info{device="ens2",driver="mlx5_core",bus_info="0000:3b:00.0"} 1
    node_ethtool_info{device="ens9",driver="mlx5_core",bus_info="0000:1a:00.0"} 1
    node_network_up{device="ens2"} 1
    node_network_up{device="wlan0"} 1
    node_ethtool_transmitted_bytes_total{device="eno1"} 5
"""


@pytest.mark.parametrize(
    ("adapters", "name"),
    [
        (["mlx5_2", "mlx5_10"], "mlx5_10/1"),
        (["rocep59s0", "rocep26s0"], "rocep59s0/1"),
        (["mlx5_bond_0"], "ens2"),
        (["mlx5_0", "mlx5_1", "mlx5_2"], "ens2"),  # one has no netdev, so the order proves nothing
    ],
)
def test_a_netdev_joins_its_rdma_port_where_that_is_known(adapters, name):
    known = "".join(f'node_infiniband_info{{device="{each}"}} 1\n' for each in adapters)
    ((key, port),) = ports_in(ETHTOOL + known).items()
    assert (key, port.state) == (("node_exporter_ethtool", "host", "gpu-1", name), "up")
    values = {"rx_bytes": 800, "tx_bytes": 900, "link_downs": 2, "pfc_rx_seconds": {"3": 0.25}}
    assert port.values == values


def test_rdma_exporter():
    port = ports_in(f"""
        rdma_port_xmit_data_total{{{NIC}}} 10
        rdma_link_downed_total{{{NIC}}} 0
        rdma_vl15_dropped_total{{{NIC}}} 1
        rdma_req_transport_retries_exceeded_total{{{NIC}}} 4
        rdma_phy_link_down_events_total{{{NIC},netdev="ens1"}} 3
        rdma_phy_rx_err_lane_total{{{NIC},lane="0"}} 9
        rdma_roce_pfc_pause_duration_total{{{NIC},direction="tx",priority="3"}} 500000
        rdma_port_info{{{NIC},netdev="ens1",link_layer="Ethernet",state="ACTIVE",\
link_width="4X",link_speed="400 Gb/sec (4X NDR)",is_vf="false"}} 1
    """)["rdma_exporter", "host", "gpu-1", "mlx5_0/1"]
    assert port.values == {
        **{"tx_bytes": 40, "link_downs": 3, "vl15_drops": 1, "retries_exceeded": 4},
        **{"fec_lane_errors": {"1": 9}, "pfc_tx_seconds": {"3": 0.5}},
    }
    assert (port.state, port.speed_bps, port.width) == ("up", 400e9, 4)
    assert (port.link_layer, port.aliases) == ("ethernet", ("ens1", "HCA-1/1"))


FAR = Peer(device="gpu-7", port="mlx5_1/1", kind="host", guid="0x00000000000000b2")


def test_the_exporter_that_runs_perfquery():
    own = 'guid="0xa1",port="9"'
    ports = ports_in(f"""
        infiniband_switch_info{{guid="0xa1",switch="MF0;leaf-1:MQM9700/U1"}} 1
        infiniband_switch_port_transmit_data_bytes_total{{{own}}} 400
        infiniband_switch_port_receive_errors_total{{{own}}} 1
        infiniband_switch_port_transmit_discards_total{{{own}}} 2
        infiniband_switch_port_transmit_wait_total{{{own}}} 3
        infiniband_switch_port_link_downed_total{{{own}}} 4
        infiniband_switch_port_receive_packets_total{{{own}}} 5
        infiniband_switch_port_rate_bytes_per_second{{{own}}} 2.5e10
        infiniband_switch_uplink_info{{{own},uplink="gpu-7 mlx5_1",uplink_guid="0xb2",\
uplink_port="1",uplink_type="CA"}} 1
        infiniband_hca_info{{guid="0xb2",hca="gpu-7 mlx5_1"}} 1
        infiniband_hca_port_symbol_error_total{{guid="0xb2",port="1"}} 6
    """)
    port = ports["infiniband_exporter", "switch", "leaf-1", "9"]
    assert port.values == {
        **{"tx_bytes": 400, "rx_errors": 1, "tx_discards": 2, "xmit_wait_ticks": 3},
        **{"link_downs": 4, "rx_packets": 5},
    }
    assert (port.peer, port.speed_bps, port.state) == (FAR, 200e9, None)
    assert ports["infiniband_exporter", "host", "gpu-7", "mlx5_1/1"].values == {"symbol_errors": 6}


def test_the_exporter_that_runs_ibqueryerrors_leaves_out_zeros():
    own = (
        'component="switch",local_name="leaf-1",local_guid="0xa1",remote_guid="0xb2",'
        'remote_port="1",remote_name="gpu-7 mlx5_1",local_port='
    )
    ports = ports_in(f"""
        infiniband_portxmitdata_total{{{own}"1"}} 10
        infiniband_speed{{{own}"1"}} 53.125
        infiniband_width{{{own}"1"}} 4
        infiniband_linkdownedcounter_total{{{own}"2"}} 255
    """)
    port = ports["ibqueryerrors_exporter", "switch", "leaf-1", "1"]
    assert port.values == {"tx_bytes": 40, "link_downs": 0}
    assert (port.peer, port.speed_bps, port.width) == (FAR, 200e9, 4)
    assert ports["ibqueryerrors_exporter", "switch", "leaf-1", "2"].saturated == ("link_downs",)


def test_ufm():
    own = 'source="0x00000000000000a1",node_guid="a1",port_guid="a1",port_num='
    ports = ports_in(f"""
        PortXmitDataExtended{{{own}"1"}} 10
        LinkDownedCounterExtended{{{own}"1"}} 255
        Total_Raw_BER{{{own}"1"}} 1e-7
        PortXmitDataExtended{{{own}"33"}} 10
        PortXmitDataExtended{{{own}"0"}} 10
    """)
    switch = "ufm_prometheus", "switch", "0x00000000000000a1"
    assert list(ports) == [(*switch, "1"), (*switch, "33")]
    assert ports[*switch, "1"].values == {"tx_bytes": 40, "link_downs": 255, "raw_ber": 1e-7}
    assert not ports[*switch, "1"].saturated


def test_snmp_exporter():
    ports = ports_in(
        """
        sysName{sysName="leaf-1"} 1
        ifHCOutOctets{ifIndex="1",ifName="Ethernet1"} 10
        ifInErrors{ifIndex="1",ifName="Ethernet1"} 3
        ifOperStatus{ifIndex="1",ifName="Ethernet1",ifAlias="to gpu-1"} 1
        ifHighSpeed{ifIndex="1",ifName="Ethernet1"} 400000
        ifType{ifIndex="1",ifName="Ethernet1"} 6
        ifOperStatus{ifIndex="2",ifName="Ethernet2"} 2
        ifAdminStatus{ifIndex="2",ifName="Ethernet2"} 2
        ifOperStatus{ifIndex="3",ifName="Vlan10"} 2
        ifOperStatus{ifIndex="4",ifName="br0"} 2
        ifType_info{ifIndex="4",ifName="br0",ifType="bridge"} 1
        """,
        {"instance": "192.0.2.1", "node": "where-the-exporter-runs"},
    )
    assert [key[1:] for key in ports] == [("switch", "leaf-1", f"Ethernet{n}") for n in (1, 2)]
    up, shut = ports.values()
    assert (up.values, up.wraps) == ({"tx_bytes": 10, "rx_errors": 3}, ("rx_errors",))
    assert (up.state, up.speed_bps, up.link_layer) == ("up", 400e9, "ethernet")
    assert (up.info, shut.state) == ({"description": "to gpu-1"}, "admin_down")


@pytest.mark.parametrize("start", ["", "gnmic_sub1_openconfig_interfaces_"])
def test_gnmic(start):
    own, path = 'source="leaf-1:6030",interface_name="Ethernet1"', f"{start}interfaces_interface"
    ((key, port),) = ports_in(f"""
        {path}_state_counters_out_octets{{{own}}} 10
        {path}_state_counters_carrier_transitions{{{own}}} 7
        {path}_subinterfaces_subinterface_state_counters_in_octets{{{own}}} 99
        {path}_state_oper_status{{{own},oper_status="UP"}} 1
        {path}_ethernet_state_port_speed{{{own},port_speed="openconfig-if-ethernet:SPEED_400GB"}} 1
        {path}_ethernet_pfc_priorities_priority_state_in_frames{{{own},priority_index="3"}} 5
        lldp_interfaces_interface_neighbors_neighbor_state_system_name{{{own},system_name="gpu"}} 1
        lldp_interfaces_interface_neighbors_neighbor_state_port_id{{{own},port_id="ens1"}} 1
    """).items()
    assert key == ("gnmic", "switch", "leaf-1", "Ethernet1")
    assert port.values == {"tx_bytes": 10, "link_downs": 3, "pfc_rx_frames": {"3": 5}}
    assert (port.state, port.speed_bps) == ("up", 400e9)
    assert port.peer == Peer(device="gpu", port="ens1")


def test_fabricmon_itself():
    own = 'fabric="a",device="leaf-1",port="7"'
    port = ports_in(f"""
        fabricmon_port_up{{{own}}} 1
        fabricmon_port_link_downs_total{{{own}}} 255
        fabricmon_port_saturated{{{own},signal="link_downs"}} 1
        fabricmon_port_optic_rx_dbm{{{own},lane="2"}} -3.5
        fabricmon_port_info{{{own},device_kind="switch",peer_device="gpu-1",peer_port="mlx5_0/1"}} 1
    """)["fabricmon", "switch", "leaf-1", "7"]
    assert port.values == {"link_downs": 255, "optic_rx_dbm": {"2": -3.5}}
    assert (port.state, port.saturated, port.peer.device) == ("up", ("link_downs",), "gpu-1")


def test_a_user_adds_a_mapping_and_adds_to_one():
    mappings = {
        "optics": {"port": "{nic}/1", "metrics": {"light": {"to": "optic_rx_dbm", "index": "ch"}}},
        "node_exporter": {"metrics": {"site_crc_total": "crc_errors"}},
    }
    text = f"""
        light{{nic="mlx5_0",ch="1"}} -2
        site_crc_total{{{NIC}}} 1
        node_infiniband_state_id{{{NIC}}} 4
    """
    found = {key[0]: port.values for key, port in ports_in(text, mappings=mappings).items()}
    assert found == {"node_exporter": {"crc_errors": 1}, "optics": {"optic_rx_dbm": {"1": -2}}}


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"port": "{p}", "metrics": {"m": "link_down"}}, "did you mean 'link_downs'"),
        ({"port": "{p}", "metrics": {"m": "optic_rx_dbm"}}, "needs the label of its lane"),
        ({"port": "{p}", "metrics": {"m": {"counter": "link_downed"}}}, "needs a `table`"),
        ({"metrics": {"m": "link_downs"}}, "needs `port`"),
    ],
)
def test_a_wrong_mapping_is_refused(mapping, message):
    with pytest.raises(ValidationError, match=message):
        PrometheusSettings(url="http://127.0.0.1:1", mappings={"mine": mapping})
