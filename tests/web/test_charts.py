from xml.etree import ElementTree

import pytest

from fabricmon.web import charts
from fabricmon.web.charts import Bar, Period

ODD = '"><script>\x1b'


def shapes(figure, path):
    return ElementTree.fromstring(figure).findall(f".//{path}")


@pytest.mark.parametrize(
    ("values", "top"), [([], 1), ([0, None], 1), ([7], 8), ([0.03], 0.04), ([1000, 3], 1000)]
)
def test_the_axis_ends_at_a_round_number(values, top):
    assert charts.axis_top(values) == pytest.approx(top)


def test_bars_are_to_scale_and_those_over_the_limit_stand_out():
    figure = charts.bar_chart("c", [Bar("a", 4, ""), Bar("b", 1, "")], 4, Bar("limit", 2, ""))
    drawn = [(each.get("class"), each.get("width")) for each in shapes(figure, "rect")]
    assert drawn == [("over", "270"), ("bar", "67.5")]


def test_the_strip_shows_when_nobody_watched():
    periods = [Period("a", 2, 1.0), Period("b", 0, 0.5), Period("c", None, 0.0)]
    drawn = [each.get("class") for each in shapes(charts.time_chart("c", periods), "rect")]
    assert drawn == ["amount", "watched", "partly", "unwatched"]


def test_a_rail_map_names_each_fault_and_joins_sound_cells():
    hosts = {f"gpu-{n}": "f" if n in (3, 4) else "." for n in range(130)}
    figure = charts.rail_map("c", ["0"], hosts)
    assert [each.text for each in shapes(figure, "title")] == [
        "gpu-3, rail 0: fail",
        "gpu-4, rail 0: fail",
    ]
    assert len(shapes(figure, "rect")) == 5


def test_names_stay_text_in_every_chart():
    for figure in (
        charts.bar_chart(ODD, [Bar(ODD, 1, ODD)], 1, Bar(ODD, 1, ODD)),
        charts.line_chart(ODD, [ODD], {ODD: [1]}, 1),
        charts.time_chart(ODD, [Period(ODD, 1, 1)]),
        charts.rail_map(ODD, [ODD], {ODD: "f"}),
    ):
        assert not shapes(figure, "script")
        assert shapes(figure, "svg")[0].get("aria-label") == '"><script>\\x1b'
