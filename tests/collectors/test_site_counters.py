import pytest
from pydantic import TypeAdapter, ValidationError

from fabricmon_collectors.site_counters import SiteCounters, SiteLayout

read = TypeAdapter(SiteCounters).validate_python


def values(counts, **counters):
    return SiteLayout(list(counts), read(counters)).values(list(counts.values()).__getitem__)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [({"a": 1, "b": 2}, 3), ({"b": 2, "c": 4}, 2), ({"a": 1, "b": None}, None)],
)
def test_counters_of_one_signal_are_added_up_unless_one_is_unread(counts, expected):
    assert values(counts, a="crc_errors", b="crc_errors").get("crc_errors") == expected


def test_indexes_and_units():
    counts = {"p0_us": 0, "p3_us": 250_000, "xoff": 4, "words": 2**60 + 1}
    counters = {
        "p{n}_us": {"signal": "pfc_rx_seconds", "scale": "1e-6"},
        "xoff": {"signal": "pfc_tx_frames", "index": 3},
        "words": {"signal": "rx_bytes", "scale": 4},
    }
    assert values(counts, **counters) == {
        "pfc_rx_seconds": {"0": 0, "3": 0.25},
        "pfc_tx_frames": {"3": 4},
        "rx_bytes": 2**62 + 4,
    }


@pytest.mark.parametrize(
    ("name", "counter", "said"),
    [
        ("a", "crc_error", "did you mean 'crc_errors'"),
        ("a", "raw_ber", "no counter signal"),
        ("a", "pause_rx_seconds", "give the seconds in one count"),
        ("a", "pfc_rx_frames", "give its priority"),
        ("a", {"signal": "pfc_rx_frames", "index": 8}, "has no index 8"),
        ("a{n}", "crc_errors", "has no index"),
    ],
)
def test_a_mapping_that_cannot_be_right_is_refused(name, counter, said):
    with pytest.raises(ValidationError, match=said):
        read({name: counter})
