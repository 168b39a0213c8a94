"""A new signal needs a line in the catalogue and a collector that reports it, and nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_line_in_the_catalogue_reaches_metrics_charts_history_and_reports(tmp_path):
    # Modules read the catalogue when they are imported, so this takes a process of its own.
    command = [sys.executable, "-m", "tests.signals.with_new_signals", tmp_path]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "checked\n"), result.stderr
