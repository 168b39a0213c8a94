import bz2
import gzip
import json
import lzma
import signal
import subprocess
import zlib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.collect.recorder import RecordingWriter
from fabricmon.collect.recording import read_recording
from fabricmon.collect.salvage import BrokenReadingError, salvage
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Peer, PortReading, Reading
from fabricmon.util.errors import RunError
from tests.support.agents import FABRICMON, environment
from tests.support.counting import numbered, numbers
from tests.support.needs import need_shared, wait_for

READINGS = [numbered(number, "gpü-001") for number in (1, 2, 3)]
LINES = [msgspec.json.encode(reading).decode() for reading in READINGS]
TEXT = "\n".join(LINES) + "\n"


def read_path(path):
    problems = {}
    return list(read_recording(path, problems.__setitem__)), problems


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "recording"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_path(path)

    return read


def line_with(**keys):
    return json.dumps(json.loads(LINES[0]) | keys)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n \n"])
def test_a_recording_reads_alike_however_it_was_saved(read, pack, encoding, newline):
    assert read(pack(newline.join(LINES).encode(encoding))) == (READINGS, {})


def test_a_broken_line_is_reported_by_number(read):
    text = "\r\n".join(["title", LINES[0], "", LINES[1][:40], "[1]", line_with(v=2), LINES[2]])
    readings, problems = read(text)
    assert (numbers(readings), list(problems)) == ([1, 3], [1, 4, 5, 6])


def test_an_odd_port_or_key_costs_only_itself(read):
    ports = [
        {"state": "up"},
        {"name": 7, "state": "UP", "peer": {"device": "leaf", "port": 3}, "aliases": None},
        {"name": "b", "state": "dormant", "values": {"rx_bytes": 5}},
        "junk",
    ]
    [reading], problems = read(line_with(ports=ports, interval=-1))
    assert reading.ports == [
        PortReading(name="7", state="up", peer=Peer(device="leaf", port="3")),
        PortReading(name="b", values={"rx_bytes": 5}),
    ]
    assert "port 1" in problems[1] and "2 more" in problems[1]


def test_an_odd_fabric_does_not_become_the_default(read):
    readings, problems = read(line_with(fabric="") + "\n" + LINES[1])
    assert numbers(readings) == [2] and "fabric" in problems[1]


@pytest.mark.parametrize("nothing", ["null", "NaN", "-Infinity", "1e999"])
def test_a_value_that_is_no_number_is_absent(read, nothing):
    values = {"rx_bytes": "?", "tx_bytes": 2**64 - 1, "optic_rx_dbm": {"1": "?", "2": -3.5}}
    line = line_with(ports=[{"name": "a", "values": values}]).replace('"?"', nothing)
    [reading], problems = read(line)
    assert reading.ports[0].values == {"tx_bytes": 2**64 - 1, "optic_rx_dbm": {"2": -3.5}}
    assert problems == {}


def test_a_cut_archive_gives_every_line_that_it_holds(read):
    cut = gzip.compress(msgspec.json.Encoder().encode_lines(map(numbered, range(40))))[:-60]
    whole_lines = zlib.decompressobj(31).decompress(cut).count(b"\n")
    readings, problems = read(cut)
    assert numbers(readings) == list(range(whole_lines))
    assert "cut or damaged" in problems[whole_lines + 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no reading"),
        ("a,b\n1,2\n", "holds no reading"),
        (b"\x1f\x8bnot really", "holds no reading"),
        ("[" * 100_000, "holds no reading"),
        (line_with(time=1767225600000), "line 1: `time` must be in seconds"),
        (line_with(v=2) + "\n" + TEXT, ":1: unknown format version 2"),
        ('\n{"v": 2, "other": "shape"}\n' + TEXT, ":2: unknown format version 2"),
    ],
    ids=["empty", "csv", "gzip", "nested", "milliseconds", "version", "shape"],
)
def test_unusable_input_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.slow
@pytest.mark.parametrize("filling", ["x", "\n", "x\n", TEXT, " " * 2**20 + "\n"], ids=range(5))
def test_an_endless_line_or_a_bomb_is_refused(read, filling):
    member = gzip.compress((filling * (2**22 // len(filling))).encode())
    with pytest.raises(InputError, match="limit"):
        read(gzip.compress(TEXT.encode()) + member * 256)


@given(st.integers(0, len(LINES[0])), st.integers(0, 6), st.text('{}[]",:\\ud80-1eN', max_size=6))
def test_whatever_is_salvaged_can_be_written_again(at, cut, junk):
    try:
        reading = salvage((LINES[0][:at] + junk + LINES[0][at + cut :]).encode(), print)
    except BrokenReadingError:
        return
    assert salvage(msgspec.json.encode(reading), pytest.fail) == reading


def test_the_public_recordings_read_whole():
    paths = list(need_shared("corpus/recordings").glob("*.jsonl.gz"))
    assert paths
    for path in paths:
        readings, problems = read_path(path)
        assert (len(readings), problems) == (gzip.decompress(path.read_bytes()).count(b"\n"), {})


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_the_file_is_whole_after_every_write(tmp_path, name):
    with RecordingWriter(tmp_path / name) as writer:
        writer.write(READINGS[:2])
        writer.write(READINGS[2:])
        assert read_path(tmp_path / name) == (READINGS, {})
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")


def test_a_full_disk_is_named():
    with pytest.raises(RunError, match="No space left"), RecordingWriter(Path("/dev/full")) as full:
        full.write(READINGS)


def start_recording(folder, collectors, *flags):
    (folder / "site.yaml").write_text(f"interval: 0.1\ncollectors: {collectors}")
    command = [FABRICMON, "record", folder / "out.gz", "--config", folder / "site.yaml", *flags]
    return subprocess.Popen(command, env=environment(folder))


def test_record_ends_cleanly_on_ctrl_c(tmp_path):
    out = tmp_path / "out.gz"
    with start_recording(tmp_path, "{counting: {}}") as process:
        try:
            wait_for(lambda: out.exists() and out.stat().st_size > 400, "some readings")
        finally:
            process.send_signal(signal.SIGINT)
    readings, problems = read_path(out)
    assert (process.returncode, numbers(readings)[:2], problems) == (0, [1, 2], {})


@pytest.mark.slow
@pytest.mark.parametrize(("collectors", "status"), [("{counting: {}}", 0), ("{}", 1)])
def test_record_ends_in_time_and_fails_if_it_got_nothing(tmp_path, collectors, status):
    assert start_recording(tmp_path, collectors, "--duration", "0.2").wait(60) == status


def test_an_old_recording_is_replaced_only_once_there_is_a_reading(tmp_path):
    path = tmp_path / "old.jsonl"
    path.write_text("old\n")
    with RecordingWriter(path) as writer:
        writer.write([])
        assert path.read_text() == "old\n"
        writer.write([Reading(v=1, time=1, source="s", device="d", kind="host")])
    assert [each.device for each in read_recording(path, pytest.fail)] == ["d"]


@pytest.mark.parametrize(("lines", "rest"), [(500, "and 497 more$"), (60_000, "more\n.*limit")])
def test_a_file_that_is_no_recording_gets_a_few_lines_and_a_count(tmp_path, lines, rest):
    path = tmp_path / "ports.csv"
    path.write_text("a,b\n" * lines)
    with pytest.raises(InputError, match=rest) as refusal:
        list(read_recording(path, lambda number, problem: pytest.fail(problem)))
    assert "holds no reading" in str(refusal.value)
    assert str(refusal.value).count("not JSON") == 3
