"""Slurm's accounting fills in the jobs that the hub missed."""

from fabricmon.features.jobs.component import Jobs
from fabricmon.storage.job_lists import find_gaps
from fabricmon.storage.jobs import read_runs
from tests.support.daemon import START, Rig

HOUR = 3600
# Each prints the rows in its file, with the separator that it was asked for.
SEPARATOR = """s=$(echo "$*" | grep -o '|[0-9a-f]*|' | head -1)"""
SCRIPT = f"""#!/bin/sh\n{SEPARATOR}\necho "$TZ $*" >> "$0.asked"\nsed "s/;/$s/g" "$0.rows"\n"""


async def test_a_gap_is_filled_in_pieces_and_stays_a_gap_until_then(tmp_path):
    def answer(tool, *rows):
        (tmp_path / tool).write_text(SCRIPT)
        (tmp_path / tool).chmod(0o755)
        (tmp_path / f"{tool}.rows").write_text("".join(f"{row};\n" for row in rows))

    async def poll_at(seconds):
        rig.now = START + seconds
        await rig.core.component(Jobs).poll()
        gaps = await rig.core.query(lambda db: list(find_gaps(db, "slurm", START, rig.now)))
        return [(first - START, last - START) for first, last in gaps]

    start = int(START)
    answer("sinfo")
    answer("squeue", f"1;acme;ann;p;{start};N/A;RUNNING;gpu-1;1;cpu=1;gres/gpu:8;N/A;N/A;old")
    impact = {"slurm": {"squeue": str(tmp_path / "squeue")}, "interval": 1000, "timeout": 600}
    async with Rig(tmp_path, impact=impact) as rig:
        assert await poll_at(0) == []
        answer("squeue")
        assert await poll_at(10 * HOUR) == [(HOUR, 10 * HOUR)]
        assert await poll_at(10 * HOUR + 600) == [(HOUR, 10 * HOUR)]  # there is no sacct
        answer(
            "sacct",
            f"1;acme;ann;p;{start};{start + 5000};COMPLETED;gpu-1;cpu=1;old",
            f"2;acme;ann;p;{start + 6000};{start + 7000};FAILED;gpu-2;gres/gpu=4;missed",
            "3;acme;ann;p;Unknown;Unknown;PENDING;None assigned;;waits",
        )
        assert await poll_at(11 * HOUR + 600) == [(7 * HOUR, 10 * HOUR)]
        assert await poll_at(11 * HOUR + 700) == []
        runs = await rig.core.query(lambda connection: read_runs(connection, rig.now))
    found = [(run.job.id, run.job.gpus, run.ended_at - START, run.outcome) for run in runs]
    assert found == [("1", 8, 5000, "completed"), ("2", 4, 7000, "failed")]
    asked = (tmp_path / "sacct.asked").read_text()
    assert asked.startswith("UTC ")
    assert "--starttime=2026-01-01T00:00:00 --endtime=2026-01-01T07:00:01" in asked
