"""A signal that fabricmon does not know is ignored, and the log says so."""

import pytest

from fabricmon.fabric.count import columns
from tests.support.watch import Watch, port, reading


@pytest.fixture(autouse=True)
def nothing_logged_yet(monkeypatch):
    monkeypatch.setattr(columns, "unknown_signals", columns.UnknownSignals())


def test_each_is_named_once_and_the_known_signals_still_count(caplog):
    watch = Watch()
    for n in range(3):
        ports = port(link_downed=n, crc_errors=n), port("q", link_downed=n, port_xmit_data=n)
        watch.feed(reading(10 * n, *ports), reading(10 * n, *ports, fabric="other"))
    assert sorted(caplog.messages) == [
        "Ignoring the unknown signal 'link_downed'",
        "Ignoring the unknown signal 'port_xmit_data'",
    ]
    assert watch.total("crc_errors") == 2


def test_a_name_stays_one_short_line(caplog):
    Watch().feed(reading(0, port(values={"a\n\x1b[2J" + "b" * 10_000: 1, 7: 1})))
    assert [(m.isprintable(), len(m) < 150) for m in caplog.messages] == [(True, True)] * 2


def test_endless_names_do_not_fill_the_log(caplog):
    watch = Watch()
    for n in range(3):
        watch.feed(reading(10 * n, port(values={f"queue_{n}_{m}": 1 for m in range(600)})))
    assert len(caplog.messages) == 1001
    assert caplog.messages[-1] == "More than 1000 signals are unknown; no more are named"
