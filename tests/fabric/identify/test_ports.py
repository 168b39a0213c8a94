"""One port, one identity, whatever its sources and neighbours call it."""

from fabricmon.model.reading import Peer
from tests.support.watch import Watch, port, reading

GUID = "0xa088c20300123456"


def test_either_end_may_name_the_link():
    watch = Watch()
    watch.feed(reading(0, port()), reading(0, port("1", peer=("h", "p")), device="leaf"))
    assert watch.port().peer is watch.port("leaf", "1")
    assert len(watch.fabric.ports) == 2


def test_the_far_end_is_remembered_while_the_link_is_down():
    watch = Watch()
    watch.feed(reading(0, port(peer=("leaf", "1"))))
    watch.feed(reading(10, port(state="down")))
    assert str(watch.port().peer) == "leaf port 1"


def test_short_and_full_host_names_match_in_either_order():
    for own, hearsay in (("h1", "H1.example.org."), ("h1.example.org", "h1")):
        watch = Watch()
        watch.feed(reading(0, port("1", peer=(hearsay, "p")), device="leaf"))
        watch.feed(reading(1, port(), device=own))
        assert str(watch.port("leaf", "1").peer) == f"{own} p"
        assert len(watch.fabric.ports) == 2


def test_two_domains_with_one_short_name_are_two_hosts():
    watch = Watch()
    watch.feed(reading(0, port(), device="h1.east"), reading(0, port(), device="h1.west"))
    assert len(watch.fabric.ports) == 2


def test_a_guid_joins_the_fabrics_name_for_an_adapter_with_its_hosts():
    watch = Watch()
    seen_afar = port("HCA-5/1", guid=GUID, symbol_errors=5)
    watch.feed(reading(0, seen_afar, source="ib_fabric"))
    first = watch.port("h", "HCA-5/1").id
    watch.feed(reading(1, port("mlx5_4/1", guid="a088:c203:0012:3456"), boot_id="a"))
    assert [(each.id, each.name) for each in watch.fabric.ports] == [(first, "mlx5_4/1")]


def test_two_ports_merge_when_a_late_guid_proves_them_one():
    watch = Watch()
    watch.feed(reading(0, port("HCA-5/1", guid=GUID), source="ib_fabric"))
    watch.feed(reading(1, port("mlx5_4/1"), boot_id="a"))
    watch.feed(reading(11, port("mlx5_4/1", guid=GUID), boot_id="a"))
    assert [each.name for each in watch.fabric.ports] == ["mlx5_4/1"]


def test_a_neighbour_may_name_an_rdma_port_by_its_netdev_or_mac():
    for named in (Peer(device="h", port="ens1"), Peer(device="x", port="0c:42:a1:00:00:01")):
        watch = Watch()
        watch.feed(reading(0, port("swp1", peer=named), device="leaf"))
        watch.feed(reading(1, port("mlx5_0/1", aliases=("ens1",), mac="0C:42:A1:00:00:01")))
        assert str(watch.port("leaf", "swp1").peer) == "h mlx5_0/1"
        assert len(watch.fabric.ports) == 2


def test_adapters_with_a_factory_name_stay_distinct():
    peers = [Peer(device="MT4129 ConnectX7", port="1", guid=f"0x{n}") for n in (1, 2)]
    watch = Watch()
    watch.feed(reading(0, port("1", peer=peers[0]), port("2", peer=peers[1]), device="leaf"))
    assert watch.port("leaf", "1").peer not in (None, watch.port("leaf", "2").peer)


def test_adapters_numbered_anew_at_a_restart_keep_their_identity():
    watch = Watch()
    watch.feed(reading(0, port("a/1", guid="0x1"), port("b/1", guid="0x2"), boot_id="1"))
    was_a = watch.port("h", "a/1").id
    watch.feed(reading(99, port("a/1", guid="0x2"), port("b/1", guid="0x1"), boot_id="2"))
    assert watch.port("h", "b/1").id == was_a
    assert len(watch.fabric.ports) == 2


def test_a_moved_cable_frees_its_old_far_end():
    watch = Watch()
    watch.feed(reading(0, port(peer=("leaf", "1"))))
    watch.feed(reading(10, port(peer=("leaf", "2"))))
    assert watch.port("leaf", "1").peer is None
    assert watch.port("leaf", "2").peer is watch.port()


def test_fabrics_share_no_device():
    watch = Watch()
    watch.feed(reading(0, port()), reading(0, port(), port("q"), fabric="storage"))
    assert [len(fabric.ports) for fabric in watch.engine.fabrics] == [1, 2]


def test_ports_and_fabrics_beyond_the_limits_are_counted_and_dropped():
    watch = Watch(limits={"ports": 2, "fabrics": 1})
    watch.feed(reading(0, *map(port, "abc")), reading(0, port(), fabric="other"))
    assert len(watch.fabric.ports) == 2
    assert (watch.fabric.refused["too_many_ports"], watch.engine.refused_readings) == (1, 1)


def test_far_ends_that_are_only_named_count_against_the_limit_too():
    watch = Watch(limits={"ports": 10})
    for n in range(50):
        watch.feed(reading(n, port(peer=(f"leaf-{n}", "1"))))
    assert len(watch.fabric.ports) <= 11


def test_a_port_that_nobody_reports_retires_and_its_row_starts_clean():
    watch = Watch(limits={"retire_after": "1h"})
    watch.feed(reading(0, port(), port("old", crc_errors=900)))
    for time in range(600, 8000, 600):
        watch.feed(reading(time, port(), interval=600))
    assert watch.port("h", "old") is None
    watch.feed(reading(8400, port(), port("new", crc_errors=2)))
    assert watch.total("crc_errors", name="new") == 2


def test_a_new_port_makes_its_neighbour_be_identified_again_only_if_they_disagree():
    watch = Watch()
    watch.feed(reading(0, port("a", peer=("s", "1")), port("b", peer=("s", "2"))))
    watch.feed(reading(1, port("1", peer=("h", "a")), port("2", peer=("h", "c")), device="s"))
    assert watch.port("s", "1").observed and watch.port("h", "a").peer is watch.port("s", "1")
    assert [watch.port("h", name).feeds[0].identified for name in "ab"] == [True, False]
