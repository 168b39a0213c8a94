import re
import sys

import pytest

from fabricmon.web.terminal import Line, Styled, print_lines, table

WORDS = " ".join(f"word{n}" for n in range(40))


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"COLUMNS": "50", "TERM": "xterm", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def on_terminal(narrow, capsys, monkeypatch):
    def show(lines):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        print_lines(lines)
        return capsys.readouterr().out

    return show


def test_a_pipe_gets_whole_plain_lines_whatever_the_environment_says(narrow, capsys):
    print_lines(table(("Name", "Text"), [(Styled("a", "red"), WORDS)], [[WORDS]]))
    assert capsys.readouterr().out == f"NAME  TEXT\na     {WORDS}\n  {WORDS}\n"


def test_wide_characters_keep_the_columns_aligned():
    lines = table(("A", "B"), [("交换机", "1"), ("leaf", "2")])
    assert list(map(str, lines)) == ["A       B", "交换机  1", "leaf    2"]


def test_one_long_cell_widens_no_other_row():
    _, long, short = map(str, table(("A", "B"), [("x" * 5000, "1"), ("leaf", "2")]))
    assert long == "x" * 5000 + "  1" and len(short) < 130


@pytest.mark.parametrize("indent", [(), ("    ",)])
def test_a_terminal_wraps_long_text_under_itself(on_terminal, indent):
    lines = on_terminal([Line(*indent, WORDS)]).splitlines()
    assert all(len(line) <= 50 and line.startswith("".join(indent) + "word") for line in lines)
    assert " ".join(lines).split() == WORDS.split()


def test_a_terminal_never_splits_an_id_at_the_end_of_a_wide_row(on_terminal):
    assert "0" * 26 in on_terminal(table(("A", "ID"), [("x" * 40, "0" * 26)]))


def test_only_our_own_styles_reach_a_terminal(on_terminal):
    shown = on_terminal([Line(Styled("fail", "red"), " [bold]:smile:\x1b[2J\n")])
    assert re.fullmatch(r"\x1b\[31mfail\x1b\[0m \[bold\]:smile:\\x1b\[2J\\n\n", shown)
