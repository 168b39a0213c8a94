"""The `ufm` collector, against a loopback server. No public capture of the CSV itself is known."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from fabricmon.model.collector import CollectorError, Context
from fabricmon.model.reading import Reading
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.ufm import UfmCollector
from fabricmon_collectors.ufm import collector as collector_module
from fabricmon_collectors.ufm.collector import UfmSettings
from fabricmon_collectors.ufm.data_unit import find_data_unit
from fabricmon_collectors.ufm.readings import to_readings
from fabricmon_collectors.ufm.table import read_table
from tests.support.needs import free_port, need_shared
from tests.support.tls import Authority

NOW = 1767225600
SWITCH = {
    "timestamp": NOW * 10**6,
    "Node_GUID": "0x00000000000000a0",
    "port_guid": "a0",
    "Port_Number": 33,
    "node_description": "MF0;leaf-1:MQM9700/U1",
    "logical_state": "Active",
    "Link_speed_active": "IB-NDR",
    "Link_width_active": "4x",
    "Active_FEC": '"Standard_RS-FEC - (544,514) + PLR"',
    "link_partner_node_guid": "0xb0",
    "link_partner_port_num": 1,
    "PortXmitDataExtended": 1000,
    "LinkDownedCounter": 255,
    "Effective_Errors": 2,
    "Total_Raw_BER": "5E-10",
    "Symbol_BER": "15E-255",
    **{f"Raw_Errors_Lane_{lane}": lane + 1 for lane in range(4)},
    "hist1": 65,
    "Module_Temperature": "61C",
    "Module_Voltage": 3250,
    "Cable_SN": "SN-1",
    "cable_type": "Optical Module (separated)",
    **{f"rx_power_lane_{lane}": mw for lane, mw in enumerate((1, 0.5, 0, 2, 0, 0, 0, 0))},
}
HOST = dict.fromkeys(SWITCH, "N/A") | {
    "timestamp": NOW * 10**6,
    "Node_GUID": "0xb0",
    "port_guid": "0xb1",
    "Port_Number": 1,
    "node_description": "node-1 HCA-5",
    "Module_Temperature": "0C",
}


def csv_of(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in (rows[0], *(r.values() for r in rows)))


def ports_of(readings):
    return {(each.device, port.name): port for each in readings for port in each.ports}


def parse(text, dbm=False):
    return to_readings(read_table(text), {}, dbm, NOW)


def test_counters_ber_and_cable_fields():
    readings = parse(csv_of(SWITCH, HOST))
    assert [(r.device, r.kind, r.time) for r in readings] == [
        ("leaf-1", "switch", NOW),
        ("node-1", "host", NOW),
    ]
    port, far = ports_of(readings).values()
    assert port.values == {
        "tx_bytes": 1000,
        "link_downs": 255,
        "fec_retried_blocks": 2,
        "fec_codewords": {"1": 65},
        "fec_lane_errors": {"1": 1, "2": 2, "3": 3, "4": 4},
        "fec_bit_errors": 10,
        "raw_ber": 5e-10,
        "symbol_ber": 0,
        "optic_rx_dbm": {"1": 0, "2": -3.01, "3": -40, "4": 3.01},
        "optic_temperature_celsius": 61,
        "optic_supply_volts": 3.25,
    }
    assert (port.name, port.state, port.speed_bps) == ("33", "up", 400e9)
    assert port.saturated == ("link_downs",)
    assert port.info == {"medium": "optical", "fec": "rs544", "module_serial": "SN-1"}
    assert (port.peer.device, port.peer.port, port.peer.guid) == ("node-1", "HCA-5/1", far.guid)
    assert (far.guid, far.state, far.values) == ("0x00000000000000b1", None, {})


@pytest.mark.parametrize(
    ("cell", "volts"), [(3.25, 3.25), (3250, 3.25), (32500, 3.25), (3250000, 3.25), (0, None)]
)
def test_the_supply_is_in_volts_whichever_unit_the_release_uses(cell, volts):
    (reading,) = parse(csv_of(SWITCH | {"Module_Voltage": cell}))
    assert reading.ports[0].values.get("optic_supply_volts") == volts


def test_bias_is_in_milliamperes_and_lanes_count_from_0():
    (reading,) = parse("guid,port,tx_bias_lane_0,tx_bias_lane1\na0,3,7.5,8000uA\n")
    assert reading.ports[0].values["optic_bias_amperes"] == {"1": 0.0075, "2": 0.008}


def test_failed_blocks_are_lost_only_where_the_link_does_not_send_them_again():
    (reading,) = parse(csv_of(SWITCH | {"Active_FEC": "Standard_RS-FEC"}))
    assert reading.ports[0].values["fec_uncorrectable_blocks"] == 2


@pytest.mark.parametrize(
    ("speed", "width", "gbps", "lanes"),
    [
        (128, 4, 400, 4),
        (128, 2, 200, 2),
        ("64.0", "4.0", 200, 4),
        ("0x20", "0x4", 100, 4),
        (256, 1, 200, 1),
        (1, "4X", 10, 4),
        (96, 4, None, 4),  # two speeds at once
        (0, 0, None, None),
    ],
)
def test_speed_and_width_as_numbers(speed, width, gbps, lanes):
    (reading,) = parse(csv_of(SWITCH | {"Link_speed_active": speed, "Link_width_active": width}))
    assert (reading.ports[0].speed_bps, reading.ports[0].width) == (gbps and gbps * 1e9, lanes)


@pytest.mark.parametrize(
    ("cell", "state", "fec", "signal"),
    [
        (2, "Active", "rs528", "fec_uncorrectable_blocks"),
        (7, "Active", "rs544", "fec_uncorrectable_blocks"),
        (12, "Active", "rs544", "fec_retried_blocks"),
        ("14.0", "Active", "rs272", "fec_retried_blocks"),
        (13, "Active", "rs", "fec_retried_blocks"),
        ('"LL-FEC - (271,257) + PLR"', "Active", "rs", "fec_retried_blocks"),
        (99, "Active", None, "fec_retried_blocks"),
        (0, "Active", "none", "fec_uncorrectable_blocks"),
        (0, "Down", None, "fec_retried_blocks"),
        ("No FEC", "Down", None, "fec_retried_blocks"),
    ],
)
def test_the_fec_mode_says_whether_failed_blocks_are_lost(cell, state, fec, signal):
    (reading,) = parse(csv_of(SWITCH | {"Active_FEC": cell, "logical_state": state}))
    assert (reading.ports[0].info.get("fec"), reading.ports[0].values[signal]) == (fec, 2)


def sizes(*means, packets=10**6):
    return [(round(mean * packets), packets) for mean in means]


@pytest.mark.parametrize(
    ("counts", "unit"),
    [
        (sizes(288, 288), "bytes"),
        (sizes(72, 72), "words"),
        (sizes(4122.5, 2011.3, 72.4), "bytes"),
        (sizes(1030.6, 502.8, 288.4), "words"),
        (sizes(72, 72, 3000), "words"),
        (sizes(*[900] * 200, 3000), "words"),
        (sizes(288, packets=5) + sizes(0, 10**9), None),
    ],
)
def test_the_unit_of_data_follows_from_the_sizes_of_packets(counts, unit):
    assert find_data_unit(counts) == unit


def test_the_wide_counter_wins_and_rows_of_one_port_are_joined():
    text = "guid,port,SymbolErrorCounter,SymbolErrorCounterExtended,cable_sn\n"
    (reading,) = parse(text + "a0,3,65535,70000,\na0,3,,,SN-2\n")
    (port,) = reading.ports
    assert (port.values, port.saturated) == ({"symbol_errors": 70000}, ())
    assert port.info == {"module_serial": "SN-2"}


def test_a_sharp_node_is_no_host():
    sharp = HOST | {"node_description": "Mellanox Technologies Aggregation Node"}
    (port,) = ports_of(parse(csv_of(SWITCH, sharp))).values()
    assert (port.info["role"], port.peer) == ("aggregation", None)


def test_a_file_as_people_save_it_reads_like_a_clean_one():
    clean = csv_of(SWITCH | {"Active_FEC": "RS", "node_description": "leaf-1"}, HOST)
    header, _, rows = clean.partition("\n")
    messy = f"\ufeffExport\n\n{header.upper()}\n,,\n{rows}".replace(",", ";").replace("\n", "\r\n")
    assert parse(messy) == parse(clean)


def test_a_row_that_is_cut_or_shifted_is_counted_and_not_read():
    text = csv_of(HOST | {"node_description": "a,b"}, HOST | {"Node_GUID": "?"}, SWITCH)
    table = read_table(text + f"{NOW},0xc0,0xc0,1,x")
    assert (list(table.rows), table.skipped) == ([(0xA0, 33)], 3)


@given(st.sampled_from(list(SWITCH)), st.text(max_size=12) | st.floats() | st.integers())
def test_no_cell_makes_an_invalid_reading(column, cell):
    readings = parse(csv_of(SWITCH | {column: cell}, HOST))
    assert msgspec.json.decode(msgspec.json.encode(readings), type=list[Reading]) == readings
    assert all(port.values.keys() <= SIGNALS.keys() for port in ports_of(readings).values())


def test_the_columns_and_values_of_a_real_ufm():
    rows = json.loads(need_shared("corpus/ufm/small-telemetry.json").read_text())["values"]
    readings = parse(csv_of(*rows))
    first, second = list(ports_of(readings).values())[:2]
    assert len(ports_of(readings)) == 6 and readings[0].time == 1709652347.161873
    assert [each.kind for each in readings[:2]] == ["host", "switch"]
    assert first.values["tx_bytes"] == second.values["rx_bytes"] == 4086720
    counts = [(p.values["tx_bytes"], p.values["tx_packets"]) for p in ports_of(readings).values()]
    assert find_data_unit(counts) == "bytes"
    assert (first.values["tx_packets"], second.values["link_downs"]) == (14190, 1)


class Endpoint(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorization = self.headers["Authorization"]
        body = self.server.body.encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(body) + self.server.withheld)
        self.end_headers()
        self.wfile.write(body)
        self.server.release.wait(30)

    def log_message(self, *_):
        pass


@pytest.fixture
async def ufm():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Endpoint)
    server.body, server.status, server.withheld = csv_of(SWITCH, HOST), 200, 0
    server.now, server.release, collectors = NOW + 1, threading.Event(), []
    server.release.set()

    def collector(scheme="http", **settings):
        url = f"{scheme}://127.0.0.1:{server.server_port}/csv/metrics"
        context = Context("h", fabric="pod", clock=lambda: server.now)
        collectors.append(UfmCollector(UfmSettings(**({"url": url} | settings)), context))
        return collectors[-1]

    server.collector = collector
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    yield server
    for each in collectors:
        await each.close()
    server.release.set()
    server.shutdown()
    server.server_close()


async def test_a_sample_is_handed_over_once_and_its_interval_is_learned(ufm):
    collector = ufm.collector()
    first = await collector.collect()
    assert [(r.source, r.fabric, r.time) for r in first.readings] == [("ufm", "pod", NOW)] * 2
    assert (await collector.collect()).readings == []
    ufm.now, ufm.body = NOW + 31, csv_of(SWITCH | {"timestamp": (NOW + 30) * 1000})
    assert (await collector.collect()).readings[0].interval == 30
    ufm.now += 100
    frozen = await collector.collect()
    assert list(frozen.targets.values()) == [False] and "old sample" in frozen.notes[0].message


async def test_a_wrong_clock_is_corrected_and_keeps_the_sample_spacing(ufm):
    collector = ufm.collector()
    ufm.now = NOW + 7200
    assert (await collector.collect()).readings[0].time == NOW + 7200
    ufm.now, ufm.body = NOW + 7237, csv_of(SWITCH | {"timestamp": NOW + 30})
    later = await collector.collect()
    assert later.readings[0].time == NOW + 7230 and "clocks" in later.notes[0].fix


async def traffic(ufm, collector, data, packets):
    ufm.now += 30
    ufm.body = (
        f"guid,port,PortRcvDataExtended,PortRcvPktsExtended,PortXmitData\na0,3,{data},{packets},5"
    )
    values = (await collector.collect()).readings[0].ports[0].values
    assert values["tx_bytes"] == 20  # the 32-bit counter is always in words
    return values["rx_bytes"]


async def test_the_unit_of_data_is_found_and_kept(ufm):
    in_words, in_bytes = ufm.collector(), ufm.collector()
    assert await traffic(ufm, in_words, 1_030_000, 1000) == 4_120_000
    assert await traffic(ufm, in_words, 720, 10) == 2880  # after the counters were cleared
    assert await traffic(ufm, in_bytes, 4_120_000, 1000) == 4_120_000
    assert await traffic(ufm, in_bytes, 9_000_000, 90_000) == 9_000_000
    assert "data_unit" not in str(await in_words.examine() + await in_bytes.examine())


async def test_without_packet_counts_doctor_says_that_bytes_are_assumed(ufm):
    collector = ufm.collector()
    assert await traffic(ufm, collector, 1000, "N/A") == 1000
    assert "data_unit" in (await collector.examine())[-1].fix
    assert await traffic(ufm, ufm.collector(data_unit="words"), 1000, "N/A") == 4000


async def test_one_negative_level_shows_that_all_are_in_dbm(ufm):
    ufm.body = "guid,port,rx_power_lane_0\na0,3,2.0\na0,4,-1.5\n"
    ports = (await ufm.collector().collect()).readings[0].ports
    assert [port.values["optic_rx_dbm"] for port in ports] == [{"1": 2.0}, {"1": -1.5}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": 302}, "HTTP status 302"),
        ({"body": 'PortXmitData{node_guid="a0",port_num="1"} 5\n'}, "not CSV"),
        ({"body": "node_guid,port_num\n"}, "lists no port"),
        ({"body": "x" * 5000}, "larger than"),
        ({"withheld": 10}, "without sending complete"),
    ],
)
async def test_a_bad_reply_names_its_cause(ufm, monkeypatch, change, message):
    monkeypatch.setattr(collector_module, "MAX_BYTES", 4000)
    vars(ufm).update(change)
    with pytest.raises(CollectorError, match=message):
        await ufm.collector().collect()


async def test_an_endpoint_that_stalls_or_is_gone(ufm):
    ufm.withheld = 10
    ufm.release.clear()
    with pytest.raises(CollectorError, match="no complete reply"):
        await ufm.collector(timeout=0.2).collect()
    with pytest.raises(CollectorError, match=r"UFM at 127\.0\.0\.1") as caught:
        await ufm.collector(url=f"http://127.0.0.1:{free_port()}/csv?token=hush").collect()
    assert "hush" not in str(caught.value)


async def test_tls_and_credentials(ufm, tmp_path):
    authority = Authority(tmp_path)
    identity, tls = authority.server(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.cert, identity.key)
    ufm.socket = tls.wrap_socket(ufm.socket, server_side=True)
    with pytest.raises(CollectorError, match="CERTIFICATE_VERIFY_FAILED"):
        await ufm.collector("https").collect()
    collector = ufm.collector("https", ca_file=authority.cert, username="me", password="pw")
    assert len((await collector.collect()).readings) == 2
    assert ufm.authorization == f"Basic {base64.b64encode(b'me:pw').decode()}"


async def test_doctor_says_what_the_endpoint_lacks(ufm):
    ufm.body = "node_guid,port_num,LinkDownedCounter\na0,3,0\n"
    collector = ufm.collector()
    await collector.collect()
    assert (await collector.examine())[1].message.endswith("has no BER, light levels")


@pytest.mark.parametrize("url", ["ufm:9001", "file:///csv", "http://me:hush@ufm/csv"])
def test_a_url_that_cannot_be_used_is_refused(url):
    with pytest.raises(ValidationError) as caught:
        UfmSettings(url=url)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("number", [33, "N/A"])
def test_a_row_that_sums_xdr_planes_is_neither_a_plane_nor_an_error(number):
    whole = SWITCH | {"port_type": 4, "Port_Number": number, "PortXmitDataExtended": 4000}
    text = csv_of(whole, SWITCH | {"port_type": 2})
    assert [port.values["tx_bytes"] for port in ports_of(parse(text)).values()] == [1000]
    assert read_table(text).skipped == 0


def test_a_column_that_the_site_names_is_read():
    site = UfmSettings(url="http://ufm/csv", counters={"Acme": "rx_discards"}).counters
    (reading,) = to_readings(read_table(csv_of(SWITCH | {"Acme": 300}), site), {}, False, NOW)
    assert reading.ports[0].values["rx_discards"] == 300
