"""Of several sources of a link's speed, the best one counts."""

import pytest

from fabricmon.fabric.observer import Observer
from tests.support.watch import Watch, port, reading


class Link(Watch, Observer):
    def __init__(self):
        super().__init__()
        self.changes = []
        self.fabric.observer = self

    def happened(self, event):
        if event.kind == "speed":
            self.changes.append(event.detail.get("now_bps"))

    def read(self, time, source, rank, speed, **fields):
        self.feed(reading(time, port(speed_bps=speed, **fields), source=source, rank=rank))

    @property
    def speed(self):
        return self.fabric.table.speed_bps[self.port().row]


@pytest.mark.parametrize("wrong", [100e9, 800e9])
@pytest.mark.parametrize("best_first", [True, False])
def test_the_higher_rank_wins_in_either_order_and_nothing_has_changed(wrong, best_first):
    link, sources = Link(), [("ethtool", 1, 400e9), ("rdma", 0, wrong)]
    for time in range(0, 300, 10):
        for delay, source in enumerate(sources if best_first else sources[::-1]):
            link.read(time + delay, *source, info={"firmware": str(time // 100)})
    assert (link.speed, link.changes, link.alerts) == (400e9, [], [])


def test_a_source_that_always_disagreed_does_not_take_over_when_the_better_one_stops():
    link = Link()
    link.read(0, "ethtool", 1, 400e9)
    for time in range(1, 300, 10):
        link.read(time, "rdma", 0, 100e9, info={"firmware": str(time)})
    assert (link.speed, link.changes) == (400e9, [])


def test_a_worse_source_reports_a_change_once_the_better_one_has_stopped():
    link = Link()
    link.read(0, "ethtool", 1, 400e9)
    for time in range(1, 300, 10):
        link.read(time, "rdma", 0, 400e9 if time < 100 else 200e9)
    assert (link.changes, link.alert.kind) == ([200e9], "link_degraded")


def test_a_worse_source_supplies_the_width_that_the_better_one_lacks():
    link = Link()
    link.read(0, "ethtool", 1, 400e9)
    link.read(1, "rdma", 0, 100e9, width=4)
    assert (link.speed, link.fabric.table.width[link.port().row]) == (400e9, 4)


def test_of_two_equal_sources_the_one_that_sees_a_change_counts():
    link = Link()
    for time, source, speed in (
        (0, "a", 400e9),
        (1, "b", 100e9),
        (10, "a", 400e9),
        (11, "b", 5e10),
    ):
        link.read(time, source, 0, speed)
    assert link.changes == [5e10]
