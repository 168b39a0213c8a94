import gzip
import hashlib

import pytest
import sqlalchemy as sa

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.features.reports.component import Reporting
from fabricmon.storage.tables import seals
from tests.features.reports.rig import NIC, Bench, at
from tests.support.daemon import START, Rig

SEALS = "/api/v1/reports/seals"


async def seal(rig, **asked):
    response = await rig.http.post(SEALS, json={"report": "errors", "from": at(0)} | asked)
    assert response.status_code == 201, response.text
    return response.json()


async def test_late_data_amends_a_seal_and_never_changes_it(tmp_path, history_config):
    async with Rig(tmp_path, history=history_config) as rig:
        bench, backlog = Bench(), []
        await bench.run(rig, 70, crc_errors=1)
        while bench.time < 200:
            bench.add(NIC, crc_errors=1)
            host, leaf = bench.read()
            backlog.append(host)
            await rig.feed([leaf])
        made = await seal(rig, to=at(120))
        path = f"{SEALS}/{made['id']}"
        original = (await rig.http.get(f"{path}/content")).content
        assert hashlib.sha256(original).hexdigest() == made["sha256"]
        document = await rig.get(f"{path}/content")
        assert document["rows"][0]["errors"] == {"crc_errors": 6}
        assert document["thresholds"][0]["thresholds"]["link_flap.critical_drops"] == 3

        bench.ports["new-host", "p"] = {"state": "up", "values": {}}
        await rig.feed(bench.read()[1:])
        assert (await rig.get(path))["amendments"] == []
        await rig.feed(backlog)
        await rig.core.component(Reporting).upkeep()
        (listed,) = (await rig.get(SEALS))["seals"]
        assert listed == await rig.get(path) == made | {"amendments": listed["amendments"]}
        assert (await rig.http.get(f"{path}/content")).content == original
        amended = await rig.get(f"{path}/content", amendment=1)
        assert amended["amends_sha256"] == made["sha256"]
        assert [row["coverage"] for row in amended["withdrawn_rows"]] == [0.5, 0.5]
        assert amended["added_rows"][0]["errors"] == {"crc_errors": 11}

        (amendment,) = listed["amendments"]
        for sha256, which in (
            (made["sha256"].upper(), 0),
            (amendment["sha256"], 1),
            ("0" * 64, None),
        ):
            check = await rig.get(f"{path}/verify", sha256=sha256)
            assert (check["matches"], check["amendment"], check["intact"]) == (
                which is not None,
                which,
                True,
            )
        logged = (await rig.get("/api/v1/log", action="report"))["entries"]
        assert [(each["action"], each["detail"]["sha256"]) for each in logged] == [
            ("report.sealed", made["sha256"]),
            ("report.amended", amendment["sha256"]),
        ]


@pytest.mark.slow
@pytest.mark.parametrize("report", ["errors", "flaps", "congestion", "optics", "alerts", "events"])
async def test_later_readings_and_restarts_amend_nothing(tmp_path, report):
    async with Rig(tmp_path) as rig:
        bench = Bench(interval=600)
        await bench.run(rig, 4000, crc_errors=1, tx_bytes=10**9)
        made = await seal(rig, report=report, to=at(3600))
        await rig.crash()
        bench.time += 9000
        await bench.run(rig, 20_000, crc_errors=1, tx_bytes=10**9, link_downs=1)
        assert (await rig.get(f"{SEALS}/{made['id']}"))["amendments"] == []


async def test_a_change_behind_the_database_s_back_shows(tmp_path):
    async with Rig(tmp_path) as rig:
        await Bench().run(rig, 70, crc_errors=1)
        made = await seal(rig, to=at(60))
        forged = {"content": gzip.compress(b"{}"), "sha256": hashlib.sha256(b"{}").hexdigest()}
        for values, intact in (({"content": b"junk"}, False), (forged, True)):
            with rig.core.database.begin() as connection:
                connection.execute(sa.text("DROP TRIGGER IF EXISTS seals_guards_update"))
                connection.execute(seals.update().values(values))
            check = await rig.get(f"{SEALS}/{made['id']}/verify", sha256=made["sha256"])
            assert (check["matches"], check["intact"]) == (False, intact)


@pytest.mark.slow
async def test_refusals(tmp_path):
    async with Rig(tmp_path) as rig:
        for asked, words in (
            ({"report": "errors", "to": at(3600)}, "only once it has ended"),
            ({"report": "optics", "signal": "crc_errors"}, "signal: the optics report has no such"),
            ({"report": "errors", "form": at(0)}, "form: unknown key"),
        ):
            assert words in (await rig.http.post(SEALS, json=asked)).json()["detail"]
        for path in ("X", "X/content", "X/verify?sha256=" + "a" * 64):
            assert (await rig.http.get(f"{SEALS}/{path}")).status_code == 404


@pytest.mark.slow
async def test_thresholds_are_logged_when_they_change(tmp_path, history_config):
    async with Rig(tmp_path, history=history_config) as rig:
        await rig.core.commit()
        await rig.crash()
        rig.now = START + 60
        changed = rig.config | {"rules": {"link_flap": {"critical_drops": 5}}}
        for _ in range(2):
            main.reload(rig.core, lambda: Config.model_validate(changed))
        await rig.core.commit()
        rig.now = START + 120
        await rig.crash()
        page = await rig.get("/api/v1/log", action="thresholds.changed", limit=2)
        entries = page["entries"] + (await rig.get("/api/v1/log", cursor=page["next"]))["entries"]
        told = [(e["time"], e["actor"].split("@")[0], e["detail"]["changes"]) for e in entries]
        assert told == [
            (at(0), "config:start", {}),
            (at(60), "config:reload", {"link_flap.critical_drops": {"was": 3, "now": 5}}),
            (at(120), "config:start", {"link_flap.critical_drops": {"was": 5, "now": 3}}),
        ]
        text = (await rig.http.get("/api/v1/log", params={"format": "csv", "from": at(60)})).text
        assert len(text.splitlines()) == 3
