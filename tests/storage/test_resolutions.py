"""The resolved alerts of release 0.1 get their resolution when its database is opened."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from fabricmon.storage.database import FILE_NAME
from tests.released.freeze import CONFIG
from tests.support.daemon import Rig

RELEASED = Path(__file__).parents[1] / "released/0.1" / f"{FILE_NAME}.gz"
ENDINGS = {
    "mended": ("The fault has cleared", None),
    "expired": ("Its ports are no longer part of the fabric", None),
    "superseded": ("The same fault as alert A", "A"),
}


async def test_each_ending_of_the_release_gets_its_resolution(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress(RELEASED.read_bytes()))
    expected = {}
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        rows = database.execute("SELECT id, body FROM alerts").fetchall()
        for (key, body), (resolution, (text, survivor)) in zip(rows, ENDINGS.items(), strict=True):
            alert = json.loads(body)
            end = alert["updated_at"]
            alert["timeline"].append({"time": end, "event": "resolved", "text": text})
            alert |= {"state": "resolved", "resolved_at": end, "superseded_by": survivor}
            change = "UPDATE alerts SET state = 'resolved', resolved_at = ?, body = ? WHERE id = ?"
            database.execute(change, (end, json.dumps(alert), key))
            expected[key] = resolution
    async with Rig(tmp_path, **CONFIG) as rig:
        assert {alert["id"]: alert["resolution"] for alert in await rig.alerts()} == expected
