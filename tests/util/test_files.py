import bz2

import pytest

from fabricmon.util.files import read_text


@pytest.mark.parametrize("text", ["", "BZh1-leaf,swp1\n"])
@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_only_a_real_archive_is_unpacked(tmp_path, text, pack):
    (tmp_path / "file").write_bytes(pack(text.encode()))
    assert read_text(tmp_path / "file") == text
