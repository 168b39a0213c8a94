"""Nothing that fabricmon stores is open to other users, and no shared folder is closed to them."""

import os
import stat

import pytest

from fabricmon.features.doctor.check.memory import Memory, save_memory
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.storage.backup import back_up, restore, salvage
from fabricmon.storage.database import FILE_NAME, LOCK_NAME, hold_folder, open_database
from fabricmon.storage.settings import HistorySettings
from tests.support.daemon import Rig
from tests.support.needs import need_root

SOMEBODY = 10001


@pytest.fixture(autouse=True)
def careless_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def exposed(folder):
    return [path.name for path in (folder, *folder.rglob("*")) if mode(path) & 0o077]


def spool_a_reading(folder):
    outbox = SendQueue(AgentConfig(data_dir=folder, host="gpu-1"))
    outbox.add([Reading(v=1, time=1, source="rdma", device="gpu-1", kind="host", ports=[])])
    outbox.close()


def open_history(folder):
    open_database(folder, HistorySettings()).dispose()


@pytest.mark.slow
async def test_all_that_is_stored_is_private_and_so_is_what_was_there(tmp_path):
    folder = tmp_path / "new/data"
    spool_a_reading(folder)
    save_memory(folder, Memory())
    open_history(folder)
    back_up(folder, None, tmp_path / "new/backup.db")
    restore(folder, None, tmp_path / "new/backup.db")
    salvage(folder, "me", {})
    async with Rig(folder) as rig:
        await rig.feed([])
        assert (folder / f"{FILE_NAME}-wal").exists() and list(folder.rglob("*.seg"))
        assert exposed(tmp_path / "new") == []

        for path in (folder, *folder.rglob("*")):
            path.chmod(0o775 if path.is_dir() else 0o664)
        open_history(folder)
        assert mode(folder) == mode(folder / "spool") == 0o700
        spool_a_reading(folder)
        assert exposed(folder) == []


@pytest.mark.parametrize("shared", ["sticky", "other files", "other owner", "group's volume"])
async def test_a_shared_folder_keeps_its_mode_and_our_files_in_it_are_private(tmp_path, shared):
    folder = tmp_path / "shared"
    folder.mkdir()
    folder.chmod(before := 0o1777 if shared == "sticky" else 0o2775)
    if shared == "other files":
        (folder / "notes.txt").touch()
    elif shared == "other owner":
        need_root()
        os.chown(folder, SOMEBODY, SOMEBODY)
    elif shared == "group's volume":
        need_root()
        (folder / FILE_NAME).touch()
        os.chown(folder / FILE_NAME, SOMEBODY, SOMEBODY)
    with hold_folder(folder):
        open_history(folder)
    spool_a_reading(folder)
    assert mode(folder) == before
    assert exposed(folder) == ["shared"] + ["notes.txt"] * (shared == "other files")


async def test_what_another_user_has_put_in_an_open_folder_is_not_used(tmp_path):
    need_root()
    folder, precious = tmp_path / "tmp", tmp_path / "precious"
    (folder / "spool").mkdir(parents=True)
    folder.chmod(0o1777)
    precious.touch()
    (folder / FILE_NAME).symlink_to(precious)
    for name in (FILE_NAME, "spool"):
        os.lchown(folder / name, SOMEBODY, SOMEBODY)
    with pytest.raises(InputError, match="belongs to another user"), hold_folder(folder):
        pass
    with pytest.raises(InputError, match="belongs to another user"):
        spool_a_reading(folder)
    assert mode(precious) == 0o666


def test_what_root_restores_belongs_to_the_daemons_user(tmp_path):
    need_root()
    folder = tmp_path / "volume"
    open_history(folder)
    back_up(folder, None, tmp_path / "backup.db")
    os.chown(folder / FILE_NAME, SOMEBODY, SOMEBODY)
    restore(folder, None, tmp_path / "backup.db")
    assert {(folder / name).stat().st_uid for name in (FILE_NAME, LOCK_NAME)} == {SOMEBODY}
