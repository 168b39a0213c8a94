"""A wheel built from the sdist holds everything, and works away from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.saved import IBSTAT

ROOT = Path(__file__).parents[1]
PACKAGES = ("fabricmon", "collectors/fabricmon_collectors", "dashboards/fabricmon_dashboards")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


@pytest.mark.slow
def test_it_holds_every_file_of_the_packages(unpacked):
    for package in (ROOT / each for each in PACKAGES):
        files = (f for f in package.rglob("*") if f.is_file() and "__pycache__" not in f.parts)
        assert not [f for f in files if not (unpacked / f.relative_to(package.parent)).exists()]


def test_its_commands_work_away_from_the_checkout(unpacked, tmp_path):
    def fabricmon(*arguments):
        # -S keeps the editable install out of the path; the dependencies are named instead.
        path = os.pathsep.join([str(unpacked), sysconfig.get_path("purelib")])
        command = [sys.executable, "-S", "-m", "fabricmon", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": path}, text=True)

    assert all(name in fabricmon("--help") for name in ("run", "agent", "burn-in"))
    (tmp_path / "gpu1.txt").write_text(IBSTAT)
    assert "<h1>Fabric audit" in fabricmon("audit", "gpu1.txt", "--format", "html")
    fabricmon("export", "out")
    assert len([json.loads(f.read_text()) for f in (tmp_path / "out/dashboards").iterdir()]) == 9
