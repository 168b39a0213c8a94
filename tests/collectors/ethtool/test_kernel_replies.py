"""Replies that a veth never gives, laid out as the kernel's headers lay them out."""

import errno
import struct

import pytest

from fabricmon_collectors.ethtool import links, queries, selection
from fabricmon_collectors.host import netlink
from fabricmon_collectors.host.netlink import attribute
from tests.support.sysfs import write_files


def dcb_reply(pfc=None, apps=(), trust=b""):
    table = b"".join(attribute(1, struct.pack("=BBH", *app)) for app in apps)
    ieee = attribute(3, table) + trust
    if pfc is not None:
        ieee += attribute(2, bytes([8, pfc]).ljust(136, b"\0"))
    return bytes(4) + attribute(1, b"ens1\0") + attribute(13, ieee)


def test_pfc_priorities_and_the_dscp_map():
    reply = dcb_reply(0b11000, apps=[(5, 6, 48), (5, 3, 26), (3, 4, 4791)])
    assert queries.parse_dcb(reply, "bnxt_en") == {
        "pfc_priorities": "3,4",
        "dscp_map": "26:3,48:6",
        "trust": "dscp",
    }


def test_trust_is_given_only_where_it_is_known():
    assert queries.parse_dcb(dcb_reply(0), "mlx5_core") == {
        "pfc_priorities": "none",
        "trust": "pcp",
    }
    assert queries.parse_dcb(dcb_reply(), "other") == {}
    pcp_first = attribute(11 | netlink.NESTED, attribute(2, b"\xff") + attribute(1, b"\x05"))
    assert (
        queries.parse_dcb(dcb_reply(apps=[(5, 3, 26)], trust=pcp_first), "other")["trust"] == "pcp"
    )


def test_fec_totals_come_first_and_an_empty_array_is_not_zero(monkeypatch):
    stats = attribute(2, b"") + attribute(3, struct.pack("=3Q", 7, 5, 2))
    monkeypatch.setattr(queries, "_family", lambda: 20)
    monkeypatch.setattr(netlink, "request", lambda *_: [bytes(4) + attribute(5 | 0x8000, stats)])
    assert queries.fec_counters(1) == {"fec_uncorrectable_blocks": 7}


def test_the_kernels_refusal_is_an_oserror():
    with pytest.raises(OSError) as caught:
        queries.read_dcb("lo", "")
    assert caught.value.errno == errno.EOPNOTSUPP


def test_a_list_that_changed_while_it_was_sent_is_asked_for_again(monkeypatch):
    real, failures = netlink.request, [InterruptedError(), InterruptedError()]

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return real(*arguments)

    monkeypatch.setattr(netlink, "request", flaky)
    assert "lo" in [link.name for link in links.list_links()]


def new_link(index, name, *attributes, hardware=links.ETHERNET):
    header = struct.pack("=BxHiII", 0, hardware, index, 0x10001, 0)
    shared = attribute(3, name.encode() + b"\0") + attribute(1, bytes([2, 0, 0, 0, 0, 1]))
    return links.parse_link(header + shared + b"".join(attributes))


def test_a_bonds_members_are_watched_under_their_own_names_and_addresses(tmp_path):
    member = attribute(10, struct.pack("=I", 1)) + attribute(18, attribute(4, b"bond\0"))
    found = [
        new_link(1, "bond0", attribute(18, attribute(1, b"bond\0"))),
        new_link(2, "ens1", member, attribute(54, bytes([2, 0, 0, 0, 0, 1]))),
        new_link(3, "ens2", member, attribute(54, bytes([2, 0, 0, 0, 0, 2]))),
        new_link(4, "eno1"),
    ]
    write_files(tmp_path / "class/net/bond0", {"address": found[0].address})
    described = selection.describe(found, {"bond0": selection.RdmaPort("mlx5_0/1", None)}, tmp_path)
    chosen = [
        (target.name, target.bond) for target in selection.select(described, None, True, tmp_path)
    ]
    assert chosen == [("mlx5_0/1", ""), ("ens1", "bond0"), ("ens2", "bond0")]
    assert [link.own_mac for link in found[:3]] == [None, "02:00:00:00:00:01", "02:00:00:00:00:02"]


def test_an_ipoib_child_is_not_a_port(tmp_path):
    described = selection.describe(
        [new_link(1, "ib0.8001", hardware=links.INFINIBAND)], {}, tmp_path
    )
    assert selection.select(described, ["*"], True, tmp_path) == []
