import pytest

from fabricmon.fabric.plans.device_list import read_devices
from fabricmon.model.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "gpu-1\ngpu-2\ngpu-7\ngpu-1",
        "\ufeffgpu-1\r\n\r\n  gpu-2  # the loud one\r\ngpu-7\r\n",
        "gpu-[1-2,7]\n",
        "gpu-[1,2]\ngpu-[7,1]\n",
        "gpu-1, gpu-2 gpu-7",
        "gpu-1 gpu-2\ngpu-7",
        "gpu-1 slots=8\ngpu-2 slots=8\ngpu-7 slots=8\n",
        'Hosts for CHG-1042\n\n"gpu-1";\n"gpu-2";\n"gpu-7";\n',
        "Hostname\ngpu-1\ngpu-2\ngpu-7\n",
        "Moves in March\nRack;Host;Switch\nR1;gpu-[1-2];leaf-1\n;;\nR2;gpu-7;leaf-2\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    assert read_devices(tmp_path / "hosts") == ["gpu-1", "gpu-2", "gpu-7"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# none yet\n", "names no device"),
        ("host\n", "names no device"),
        ("gpu-1;leaf-1\ngpu-2;leaf-1\n", "line 1: this looks like a table"),
        ("rack,owner\nR1,ann\n", "line 1: this looks like a table"),
        ("host\ngpu-1 and more\n", "line 2: 'gpu-1 and more' has a space"),
        ("gpu-1\ngpu-[2-\n", "line 2: unbalanced brackets"),
        ("gpu-[1-999999]\n", "too many hosts"),
    ],
)
def test_a_bad_list_names_its_fault(tmp_path, text, said):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(InputError, match=said):
        read_devices(tmp_path / "hosts")
