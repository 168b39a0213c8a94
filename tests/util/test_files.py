import bz2

import pytest

from fabricmon.util.files import read_text


@pytest.mark.parametrize("text", ["", "BZh1-leaf,swp1\n"])
@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_only_a_real_archive_is_unpacked(tmp_path, text, pack):
    (tmp_path / "file").write_bytes(pack(text.encode()))
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("text", ["", "°C", "R7±", "ñ,ñ\n", "\x1b[32mmlx5_0\x1b[0m ü\n" * 20])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_even_short_or_coloured_text_reads_exactly(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes((text + "\r\n").encode(encoding))
    assert read_text(tmp_path / "file") == text + "\n"
