"""A real, small filesystem that a test can fill."""

import itertools
import subprocess
from contextlib import suppress

import pytest

from tests.support.needs import missing, need_root


class Disk:
    def __init__(self, path):
        self.path = path

    def fill(self, inodes=False):
        """Leave no free block, and with `inodes` no room for an empty file either."""
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**16))
        with suppress(OSError):
            for number in itertools.count() if inodes else ():
                (self.path / f"filler{number}").touch()

    def free(self):
        for path in self.path.glob("filler*"):
            path.unlink()


@pytest.fixture
def disk(tmp_path):
    need_root()
    path = tmp_path / "disk"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m,nr_inodes=100", "tmpfs", path]
    if subprocess.run(mount, check=False).returncode:
        missing("cannot mount a tmpfs")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)
