import os
import stat
from contextlib import closing

from fabricmon.storage.outage_file import RESERVED_BYTES, OutageFile
from tests.support.disk import disk  # noqa: F401


def test_the_next_process_reads_the_latest_value_whatever_its_size(tmp_path):
    for value in (b"one", os.urandom(RESERVED_BYTES + 1000), b"three", b""):
        with closing(OutageFile(tmp_path)) as file:
            file.reserve()
            file.write(value)
        with closing(OutageFile(tmp_path)) as file:
            assert file.read() == value
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


def test_a_write_that_is_cut_short_leaves_the_one_before(tmp_path):
    with closing(OutageFile(tmp_path)) as file:
        file.write(b"before")
        file.write(os.urandom(5000))
    os.truncate(max(tmp_path.iterdir(), key=lambda path: path.stat().st_size), 4096)
    with closing(OutageFile(tmp_path)) as file:
        assert file.read() == b"before"
        file.write(b"after")
        assert file.read() == b"after"


def test_two_hubs_in_one_folder_have_a_file_each(tmp_path):
    with closing(OutageFile(tmp_path)) as one, closing(OutageFile(tmp_path)) as other:
        one.write(b"one")
        other.write(b"other")
        assert (one.read(), other.read()) == (b"one", b"other")


def test_it_can_be_written_on_a_full_disk(disk):  # noqa: F811
    value = os.urandom(RESERVED_BYTES - 1000)
    with closing(OutageFile(disk.path)) as file:
        file.reserve()
    disk.fill(inodes=True)
    for _ in range(2):
        with closing(OutageFile(disk.path)) as file:
            file.reserve()
            file.write(value)
            assert file.read() == value
