"""Keep what a release promises: `python -m tests.released.freeze VERSION`. It needs Mosquitto."""

import asyncio
import gzip
import json
import sys
import tempfile
from pathlib import Path

from fabricmon.storage.database import FILE_NAME
from tests.fleet.transport import freeze as transport
from tests.released.surfaces import SHADOW, SURFACES, simulation
from tests.support.daemon import Rig

SECONDS = 610
CONFIG = {"host": "hub", "notify": SHADOW, "api": {"anonymous": "admin"}}
WINDOW = "?from=2026-01-01T00:00:00Z&to=2026-01-01T00:10:00Z"
QUESTIONS = [
    *(f"/api/v1/reports/{name}{WINDOW}" for name in ("errors", "flaps", "events", "alerts")),
    *(f"/api/v1/reports/{name}{WINDOW}&group=device" for name in ("congestion", "optics")),
    *(f"/api/v1/{name}" for name in ("alerts", "silences", "known-links", "verifications")),
    *(
        f"/api/v1/{name}"
        for name in ("burn-ins", "notifications", "reports/seals", "tokens", "jobs")
    ),
    "/api/v1/log?action=alert",
    f"/api/v1/history{WINDOW}&fabric=default",
]


async def make_history(scratch):
    """Leave a database in `scratch`, and return what the daemon answers from it."""
    async with Rig(scratch, **CONFIG) as rig:
        window = {"device": "spine-02", "duration": "2m", "comment": "Swap", "maintenance": True}
        (await rig.http.post("/api/v1/silences", json=window)).raise_for_status()
        await rig.play(simulation(), SECONDS)
        first, second, _ = await rig.alerts()
        for path, body in (
            (f"alerts/{first['id']}/acknowledge", {"comment": "Looking"}),
            (f"alerts/{first['id']}/comments", {"text": "Reseated"}),
            ("silences", {"device": "spine-01", "duration": "1h", "comment": "Upgrade"}),
            ("known-links", {"links": [second["culprit"]], "ticket": "T-1", "duration": "7d"}),
            ("verifications", first["culprit"]),
            ("jobs", {"jobs": [{"id": "7", "hosts": ["gpu-001"]}]}),
            ("tokens", {"name": "noc", "role": "viewer"}),  # only its hash is kept
            ("burn-ins", {"name": "acceptance"}),
            ("reports/seals", {"report": "errors", "to": "2026-01-01T00:10:00Z"}),
        ):
            answer = await rig.http.post(f"/api/v1/{path}", json=body)
            assert answer.is_success, answer.text
        rig.core.history.prepare_last_commit()
        await rig.core.commit()
        return {question: await answer_to(question, rig) for question in QUESTIONS}


async def answer_to(question, rig):
    return (await rig.http.get(question)).raise_for_status().json()


def one_name_a_line(facts):
    lines = (f"{json.dumps(name)}: {json.dumps(facts[name], sort_keys=True)}" for name in facts)
    return "{\n" + ",\n".join(sorted(lines)) + "\n}\n"


async def freeze(folder, scratch):
    files = {}
    for name, surface in SURFACES.items():
        files[f"{name}.json"] = one_name_a_line(await surface(scratch / name)).encode()
    files["answers.json.gz"] = gzip.compress(json.dumps(await make_history(scratch)).encode())
    files[f"{FILE_NAME}.gz"] = gzip.compress((scratch / FILE_NAME).read_bytes())
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    await transport.freeze(folder.name, scratch / "transport")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(freeze(Path(__file__).parent / sys.argv[1], Path(scratch)))
