import pytest

from fabricmon.daemon.config_reference import _type_of, config_keys
from fabricmon.model.duration import format_duration, parse_duration


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.2, "200 ms"),
        (90, "90 s"),
        (840, "14 min"),
        (86400, "24 h"),
        (604800, "7 days"),
    ],
)
def test_what_is_written_reads_back(seconds, text):
    assert (format_duration(seconds), parse_duration(text)) == (text, seconds)


@pytest.mark.parametrize("value", [5400, "5400", "5400s", "90m", " 90 MIN ", "1.5h", "0.0625d"])
def test_spellings(value):
    assert parse_duration(value) == 5400


@pytest.mark.parametrize("value", ["", "soon", "-5s", "1h30m", True, None])
def test_anything_else_is_refused(value):
    with pytest.raises(ValueError, match="such as 90s"):
        parse_duration(value)


def test_the_config_reference_rounds_no_default():
    defaults = {key.get("default") for _, key, _ in config_keys() if _type_of(key) == "duration"}
    assert len(defaults := defaults - {None}) > 10
    assert {parse_duration(format_duration(each)) for each in defaults} == defaults
