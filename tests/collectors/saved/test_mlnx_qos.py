from fabricmon.collect.saved_output import read_saved
from tests.support.needs import need_shared
from tests.support.saved import MLNX_QOS, ports_of, read_pasted


def test_each_interface_has_its_own_settings(tmp_path):
    plain = "Priority trust state: pcp\nPFC configuration:\n enabled" + " 0" * 8
    text = f"root@gpu1:~# mlnx_qos -i ens1\n{MLNX_QOS}root@gpu1:~# mlnx_qos -i ens2\n{plain}\n"
    parsed = read_pasted(tmp_path, text)
    assert parsed.skipped == []
    assert {key: port.info for key, port in ports_of(parsed).items()} == {
        ("gpu1", "ens1"): {"trust": "dscp", "dscp_map": "9:6,26:3,48:6", "pfc_priorities": "3,4"},
        ("gpu1", "ens2"): {"trust": "pcp", "pfc_priorities": "none"},
    }


def test_a_capture():
    name, parsed = read_saved(need_shared("corpus/mlnx_qos/cx-dscp-pfc3.txt"))
    (port,) = ports_of(parsed).values()
    assert (name, parsed.skipped) == ("mlnx_qos", [])
    assert (port.info["trust"], port.info["pfc_priorities"]) == ("dscp", "3")
    assert port.info["dscp_map"] == ",".join(f"{dscp}:{dscp // 8}" for dscp in range(64))
