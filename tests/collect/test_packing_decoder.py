"""A line reads the same whether or not it has the shape that the decoder expects."""

import json

import msgspec
import pytest

from fabricmon.collect.packed_values import PackedReading, unpacked
from fabricmon.collect.packing_decoder import MAX_LINE_BYTES, PackingDecoder
from fabricmon.collect.salvage import BrokenReadingError, decode_reading

USUAL = {"rx_bytes": 2**63 + 1, "pfc_rx_seconds": {"3": 0.25}, "raw_ber": 1e-9, "link_downs": 0}


def line(values=USUAL, port=(), **keys):
    ports = [{"name": "a", "values": USUAL}, {"name": "b", "values": values, **dict(port)}]
    reading = {"v": 1, "time": 5, "source": "s", "device": "d", "kind": "host", "ports": ports}
    return json.dumps(reading | keys).encode()


def outcome(decode, text):
    problems = []
    try:
        reading = decode(text, problems.append)
    except BrokenReadingError as error:
        return str(error)
    return {"ports": []} | msgspec.to_builtins(unpacked(reading)), problems


def test_later_lines_of_a_source_are_packed():
    decode = PackingDecoder()
    first, second = (decode(line(), pytest.fail) for _ in range(2))
    assert [isinstance(each, PackedReading) for each in (first, second)] == [False, True]
    assert second.unpacked() == first


def test_a_huge_line_is_read_but_enters_no_cache():
    decode, info = PackingDecoder(), {"description": "x" * MAX_LINE_BYTES}
    _, second = (decode(line(port={"info": info}), pytest.fail) for _ in range(2))
    assert second.ports[1].info == info
    assert not isinstance(second, PackedReading)


ODD_VALUES = [None, -1, 2**64, 1.5, "7", True, [], {}, {"3": 1}, {"3": None}, {"9": 1}, 1e400]
ODD_LINES = [
    *(line(USUAL | {name: value}) for name in USUAL for value in ODD_VALUES),
    *(line(values) for values in ({}, None, USUAL | {"made up": 1}, USUAL | {"tx_bytes": 1})),
    line(dict(reversed(USUAL.items()))),
    *(line(port=port) for port in ({"state": "UP"}, {"name": 7}, {"info": {"mtu": "9000"}})),
    *(
        line(port={key: odd})
        for key in ("info", "wraps")
        for odd in (None, 5, [5], ["a"], {"a": 1})
    ),
    *(line(**keys) for keys in ({"v": 2}, {"time": 2e12}, {"ports": []}, {"fabric": ""})),
    *(
        line(ports=[{"name": "a", "values": {"pfc_rx_seconds": {key: 1}}}])
        for key in ("²", "", "a")
    ),
    line()[:-9],
]


def test_any_other_line_reads_as_it_does_alone():
    for text in ODD_LINES:
        decode = PackingDecoder()
        for each in (line(), text, text, line(), line()):
            assert outcome(decode, each) == outcome(decode_reading, each), text
