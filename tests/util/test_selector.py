import subprocess
import sys

import pytest

from fabricmon.util.selector import DeviceSelector, PatternError, PortSelector, Selector, escape


def chosen(selector, names):
    return " ".join(name for name in names.split() if selector.matches(name))


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("GPU-1", "gpu-1 Gpu-1", "gpu-10"),
        ("gpu-?0*", "gpu-10 gpu-205", "gpu-0 a-gpu-10"),
        ("gpu[001-064],login1", "gpu001 gpu064 login1", "gpu1 gpu065 gpu0 login10"),
        ("gpu[8-10,12], login*,", "gpu8 gpu10 gpu12 login-a", "gpu11 gpu08 gpu1"),
        ("r[1-2]n[01-10]", "r1n01 r2n10", "r3n01 r1n1"),
        ("gpu[007]", "gpu007", "gpu0 gpu7"),
        ("gpu[05]", "gpu05 gpu0 gpu5", "gpu005"),
        ("gpu[1-24]", "gpu3 gpu24", "gpu25"),
        ("*-[9-11]-*", "a-9-b a-11-b", "a-1-b"),
        ("mlx5_1[0-3]", "mlx5_10 mlx5_13", "mlx5_1 mlx5_14"),
        ("mlx5_[12]", "mlx5_1 mlx5_2", "mlx5_12"),
        ("mlx5_[13-5]", "mlx5_1 mlx5_4", "mlx5_2"),
        ("mlx5_[0-24-7]", "mlx5_2 mlx5_5", "mlx5_3 mlx5_24"),
        ("leaf-[a-c][!0]", "leaf-a1 LEAF-C2", "leaf-d1 leaf-a0"),
        ("n" + "[0-9]" * 8, "n12345678", "n1234567"),
        ("sw[1]", "sw[1] sw1", "sw2"),
        ("sw[[]1][,]a", "sw[1],a", "sw1 a"),
        ("sw[a", "sw[a", "swa"),
        ("a,b", "a b a,b", "ab"),
    ],
)
def test_what_a_pattern_matches(pattern, matching, others):
    assert chosen(Selector(pattern), f"{matching} {others}") == matching


def test_text_with_spaces_is_not_a_list():
    selector = Selector("Mellanox Technologies, *")
    assert selector.matches("Mellanox Technologies, Ltd") and not selector.matches("Arista")


def test_the_shell_wins_where_it_is_asked_to():
    names = "n0 n1 n2 n3 n4 n01 n10 n24 n[1-24]"
    assert chosen(Selector("n[1-24]", shell=True), names) == "n1 n2 n4"
    assert chosen(Selector("n[01]", shell=True), names) == "n0 n1"
    assert chosen(Selector("n[4-10],n01", shell=True), names) == "n4 n01 n10"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("gpu-1", "gpu-1 gpu-1.a.org GPU-1.b.org."),
        ("gpu-[1-2].a.org", "gpu-1 gpu-1.a.org"),
        ("*.a.org", "gpu-1.a.org"),
        ("*-1", "gpu-1 gpu-1.a.org GPU-1.b.org."),
        ("10", ""),
    ],
)
def test_short_and_full_names_match_but_two_domains_do_not(pattern, expected):
    names = "gpu-1 gpu-1.a.org GPU-1.b.org. gpu-10 10.0.0.1"
    assert chosen(DeviceSelector(pattern), names) == expected


def test_a_port_matches_by_its_abbreviation():
    assert chosen(PortSelector("Et[1-2]/1"), "Ethernet2/1 eth1/1 Eth3/1") == "Ethernet2/1 eth1/1"
    assert PortSelector("Port [7,9]").matches("7")


@pytest.mark.parametrize("name", ["a,b", "a*", "sw[1-4]", "sw[1-", "a?]"])
def test_an_escaped_name_matches_only_itself(name):
    assert chosen(Selector(escape(name), shell=True), f"{name} a b ab sw1 ax]") == name


def test_no_patterns_match_nothing_but_filter_nothing_out():
    assert not Selector(None).matches("a") and Selector(()).allows("a")
    assert not Selector("b").allows("a")


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        ("gpu[1-999999999999]", "too many"),
        ("n" + "[1-100]" * 30, "too many"),
        (["gpu[1-60000]", "cpu[1-60000]"], "too many"),
        ("gpu[1-2000]*", "too many"),
        ("x" * 300 + "[1-10]", "over 255"),
        ("gpu[064-001]", "not a rising range"),
        ("gpu[001-064", "not closed"),
    ],
)
def test_a_bad_host_list_is_refused(patterns, words):
    with pytest.raises(PatternError, match=words):
        Selector(patterns)


def test_it_loads_without_numpy():
    code = "import sys, fabricmon.util.selector; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
