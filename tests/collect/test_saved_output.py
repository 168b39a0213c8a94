import bz2
import contextlib
import gzip
import lzma
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.collect.saved_output import device_names, known_formats, read_saved
from fabricmon.features.doctor.inspect.port_table import table_lines
from fabricmon.model.errors import InputError
from fabricmon.util.files import MAX_COMMAS, MAX_LINE_LENGTH, MAX_LINES
from tests.support import saved
from tests.support.optics import mlxlink_json, module_text
from tests.support.saved import ports_of, read_pasted

SAMPLES = {
    "ibstat": saved.IBSTAT,
    "perfquery": saved.PERFQUERY,
    "iblinkinfo": saved.IBLINKINFO,
    "ibqueryerrors": saved.IBQUERYERRORS,
    "ethtool -S": saved.ETHTOOL_S,
    "ethtool -m": module_text("cmis-dr4"),
    "rdma statistic": saved.RDMA,
    "mlxlink": mlxlink_json(),
    "snmpwalk": saved.SNMPWALK,
}


def each_line(pattern):
    return lambda text: "".join(pattern.format(line) for line in text.splitlines())


MANGLERS = {
    "crlf": each_line("{}\r\n"),
    "putty": lambda text: f"=~=~= PuTTY log 2026.01.01 =~=~=\r\r\nLast login: Monday\n{text}\n$ ",
    "lost tabs": lambda text: text.replace("\t", ""),
    "html": lambda text: "\n".join("\u00a0".join(line.split()) for line in text.splitlines()),
    "colours": each_line("\x1b[1;32m{}\x1b[0m\x1b[K\n"),
    "pager": each_line("--More--" + "\b \b" * 8 + "{}\n"),
    "mail": each_line("> > {}\n"),
    "clock": each_line("[2026-01-01 10:00:00.123] {}\n"),
    "blank rows": each_line("{}  \n\n"),
    "fence": lambda text: f"See below:\n```\n{text}\n```\nThanks\n",
    "curly quotes": lambda text: text.replace('"', "\u201d").replace("'", "\u2019"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


@pytest.mark.parametrize("mangler", MANGLERS)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_mangled_file_reads_like_a_clean_one(tmp_path, name, mangler):
    clean = ports_of(read_pasted(tmp_path, SAMPLES[name]))
    assert clean
    assert ports_of(read_pasted(tmp_path, MANGLERS[mangler](SAMPLES[name]))) == clean
    assert read_saved(tmp_path / "paste.txt")[0] == name


@pytest.mark.parametrize("backwards", [False, True])
def test_a_log_of_every_tool_gives_what_each_gives_alone(tmp_path, backwards):
    def found(text):
        parsed = read_pasted(tmp_path, text)
        assert parsed.skipped == []
        return sorted(repr((r.device, r.ports)) for r in parsed.readings)

    texts = [text for name, text in SAMPLES.items() if name != "snmpwalk"][
        :: -1 if backwards else 1
    ]
    assert found("\n".join(texts)) == sorted(each for text in texts for each in found(text))


def test_a_file_that_names_no_device_or_time_gives_its_own(tmp_path):
    path = tmp_path / "gpu-007.txt.gz"
    path.write_bytes(gzip.compress(saved.IBSTAT.encode()))
    os.utime(path, (0, 1_700_000_000))
    [reading] = read_saved(path)[1].readings
    assert (reading.device, reading.time) == ("gpu-007", 1_700_000_000)


def test_files_of_one_name_stay_different_devices():
    paths = [Path("a/ibstat.txt"), Path("b/ibstat.txt"), Path("c/gpu1.log")]
    assert list(device_names(paths).values()) == ["a/ibstat.txt", "b/ibstat.txt", "gpu1"]


def test_prompts_name_hosts_and_commands_name_ports(tmp_path):
    log = (
        f"\x1b]0;title\x07root@gpu1:~# ethtool -S enx\bs1\n{saved.ETHTOOL_S}"
        f"[ops@gpu2 ~]$ ethtool -S ens1\n{saved.ETHTOOL_S}what now?\n"
    )
    parsed = read_pasted(tmp_path, log)
    assert list(ports_of(parsed)) == [("gpu1", "ens1"), ("gpu2", "ens1")]
    assert parsed.skipped == [(17, "what now?")]


def test_interleaved_lines_of_a_parallel_shell_go_to_their_hosts(tmp_path):
    log = each_line("gpu1: {0}\ngpu2: {0}\n")(saved.IBSTAT)
    log = log.replace("gpu2: \t\tRate: 400", "gpu2: \t\tRate: 100")
    ports = ports_of(read_pasted(tmp_path, log))
    assert [ports[host, "mlx5_0/1"].speed_bps for host in ("gpu1", "gpu2")] == [400e9, 100e9]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("hello\n", "not recognised"), (b"\x00\xff\x89PNG" * 99, "not recognised"), (" \n", "empty")],
    ids=["text", "binary", "empty"],
)
def test_an_unknown_format_lists_the_known_ones(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_pasted(tmp_path, content)
    assert all(each.name in str(refusal.value) for each in known_formats())


@pytest.mark.parametrize("text", ["NIC statistics:\n", "CA 'mlx5_0'\n", "1[ ] ==( cut\n"])
def test_a_file_cut_before_its_first_port_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="but holds no whole port"):
        read_pasted(tmp_path, text)


@pytest.mark.parametrize(
    ("piece", "count", "limit"),
    [
        (b"\n", MAX_LINES + 1, "2,000,000 lines"),
        (b"x", MAX_LINE_LENGTH + 1, "8 MiB"),
        (b"[],[],[],[],\n", MAX_COMMAS // 4 + 1, "4,000,000 values"),
    ],
)
def test_a_small_archive_of_too_much_is_refused(tmp_path, piece, count, limit):
    with pytest.raises(InputError, match=f"limit of {limit}"):
        read_pasted(tmp_path, gzip.compress(piece * count, 1))


def test_a_large_file_must_show_its_format_early(tmp_path, monkeypatch):
    monkeypatch.setattr("fabricmon.collect.saved_output.PROBE_LENGTH", 1000)
    link, chatter = "link mlx5_0/1 state ACTIVE netdev eth0\n", "chatter\n" * 200
    assert read_pasted(tmp_path, link + chatter).readings
    with pytest.raises(InputError, match="not recognised"):
        read_pasted(tmp_path, chatter + link)


def test_a_name_too_long_for_a_recording_is_refused_with_its_cause(tmp_path):
    with pytest.raises(InputError, match="length <= 255"):
        read_pasted(tmp_path, f"link mlx5_0/1 state ACTIVE netdev {'e' * 300}")


@given(
    st.sampled_from(list(SAMPLES.values())),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 40), st.text('09\n :"{[x-\u0663', max_size=25)),
        min_size=1,
        max_size=4,
    ),
)
def test_damage_is_skipped_or_refused_and_never_a_crash(tmp_path_factory, text, edits):
    for place, length, inserted in edits:
        at = int(place * len(text))
        text = text[:at] + inserted + text[at + length :]
    with contextlib.suppress(InputError):
        parsed = read_pasted(tmp_path_factory.getbasetemp(), text)
        assert all(str(line).isprintable() for line in table_lines(parsed.readings))


@pytest.mark.parametrize(
    "opening",
    ["ops@login:~$ ssh -i key -t root@{} ibstat\n", f"{'-' * 16}\n{{}}\n{'-' * 16}\n"],
    ids=["ssh", "dshbak"],
)
def test_output_fetched_from_other_hosts_goes_to_them(tmp_path, opening):
    log = "".join(opening.format(host) + saved.IBSTAT for host in ("gpu1", "gpu2"))
    assert [reading.device for reading in read_pasted(tmp_path, log).readings] == ["gpu1", "gpu2"]


def test_a_walk_with_no_name_is_not_the_host_that_took_it_and_its_community_is_hidden(tmp_path):
    command = "ops@login:~$ snmpwalk -v2c -c s3cret 192.0.2.1 .1\n"
    parsed = read_pasted(tmp_path, command + saved.SNMPWALK, "leaf-7.snmpwalk")
    assert ports_of(parsed)["leaf-7", "swp1"].values["rx_bytes"] == 123
    assert parsed.skipped == [(1, "snmpwalk (hidden)")]
