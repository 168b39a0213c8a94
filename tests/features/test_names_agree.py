"""Every filter, silence, route and config key gives the same answer to "does this name match?"."""

import json

import pytest
import sqlalchemy as sa

from fabricmon.fabric.tiers import find_tiers
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.model.reading import FORMAT_VERSION, PortReading, Reading
from fabricmon.storage.database import FILE_NAME, sqlite_engine, upgrade, writing
from fabricmon.storage.tables import silences, tokens
from fabricmon.web.settings import Grant
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from tests.support.daemon import START
from tests.support.oncall import Hub

HOSTS = ("gpu-1.example.org", "gpu-2", "gpu-12.example.org", "login1")


async def watch(hub, devices, kind="host", fabric="a"):
    port = PortReading(name="mlx5_0/1", state="up", values={"crc_errors": 0})
    for _ in range(3):
        hub.now += 30
        common = {"v": FORMAT_VERSION, "time": hub.now, "source": "test", "fabric": fabric}
        await hub.feed([Reading(**common, device=d, kind=kind, ports=[port]) for d in devices])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("GPU-2.example.org", {"gpu-2"}),
        ("gpu-1", {"gpu-1.example.org"}),
        ("gpu-1.example.com", set()),
        ("gpu-*2", {"gpu-2", "gpu-12.example.org"}),
        ("gpu-[2-12],login1", {"gpu-2", "gpu-12.example.org", "login1"}),
    ],
)
async def test_all_select_the_same_hosts(tmp_path, pattern, expected):
    config = {
        "rails": {"ports": {f"{pattern}:mlx5_0": "7"}},
        "metrics": {"detail": "summary", "full_devices": [pattern]},
        "notify": {
            "shadow": True,
            "webhook": [{"url": "http://127.0.0.1:1", "devices": [pattern]}],
        },
    }
    async with Hub(tmp_path, **config) as hub:
        await watch(hub, HOSTS)
        await watch(hub, HOSTS, kind="switch", fabric="b")
        fabrics = {each.name: each for each in hub.core.engine.fabrics}
        metrics = (await hub.http.get("/metrics")).text
        hosts = {hub.open(host): host for host in HOSTS}
        await hub.deliver()
        rails, leaves = hub.core.config.rails, AuditSettings(leaves=pattern).leaves
        skipped = IbFabricSettings(skip_switches=[pattern]).skipped_names
        report = await hub.get("/api/v1/reports/errors", device=pattern, fabric="A")
        answers = {
            "rails.ports": {p.device.name for p in fabrics["a"].ports if rails.rail_of(p)},
            "audit.leaves": {each.name for each in find_tiers(fabrics["b"], leaves).number},
            "metrics": {h for h in HOSTS if f'_up{{fabric="a",device="{h}"' in metrics},
            "skip_switches": set(filter(skipped.matches, HOSTS)),
            "route": {hosts[each["alert_id"]] for each in await hub.sent(fabric="[A-B]")},
            "alerts": {hosts[each["id"]] for each in await hub.alerts(device=pattern)},
            "report": {row["device"] for row in report["rows"]},
        }
        await hub.silence(device=pattern)
        answers["silence"] = {hosts[each["id"]] for each in await hub.alerts() if each["muted_by"]}
        assert answers == dict.fromkeys(answers, expected)


@pytest.mark.slow
async def test_every_list_takes_a_pattern_for_its_fabric(tmp_path):
    async with Hub(tmp_path, notify={"shadow": True}) as hub:
        for fabric in ("pod1", "pod2", "pod3"):
            await watch(hub, ["gpu-1"], fabric=fabric)
        for fabric in ("pod1", "pod2", "pod3"):
            hub.open(fabric=fabric)
        await hub.deliver()
        lists = {name: name for name in ("alerts", "devices", "notifications")}
        for path, key in (lists | {"repairs": "links", "reports/errors": "rows"}).items():
            rows = (await hub.get(f"/api/v1/{path}", fabric="POD[1,3]"))[key]
            assert {row["fabric"] for row in rows} == {"pod1", "pod3"}, path
            refused = await hub.http.get(f"/api/v1/{path}", params={"fabric": "p[1-9999999]"})
            assert refused.is_client_error and "too many names" in refused.text, path
        found = await hub.get("/api/v1/devices", search="gpu-[1-3]", fabric="pod1")
        assert [each["name"] for each in found["devices"]] == ["gpu-1"]
        await hub.post("silences", 422, device="gpu[9-1]", duration="1h", comment="work")


def test_a_grant_takes_host_lists_but_never_covers_a_namesake():
    grant = Grant(fabrics=["a"], hosts=["gpu-[001-064]", "login1.a.org"])
    assert all(grant.covers("a", host, False) for host in ("gpu-064", "GPU-001", "login1.a.org"))
    assert not any(map(grant.covers_host, ("gpu-065", "gpu-001.b.org", "login1", "login1.b.org")))
    assert not grant.covers("A", "gpu-001", False)


async def test_stored_patterns_match_what_they_did_before_host_lists(tmp_path):
    database = sqlite_engine(tmp_path / FILE_NAME)
    with writing(database) as connection:
        upgrade(connection, "0008")
        made = {"created_at": START, "created_by": "ann"}
        span = {"starts_at": START, "ends_at": START + 3600, "maintenance": False, "comment": ""}
        for device in ("sw[1]*", "a,b", "c[9-1]"):
            connection.execute(silences.insert(), made | span | {"id": device, "device": device})
        grant = {"fabrics": ["*"], "hosts": ["n[10-12]", "a,b", "x[a-c]*"], "poller": False}
        row = {"sha256": "0", "name": "t", "role": "ingest", "ingest_grant": json.dumps(grant)}
        connection.execute(tokens.insert(), made | row)
    database.dispose()
    async with Hub(tmp_path) as hub:
        devices = ("sw[1]x", "sw1x", "a,b", "a", "c[9-1]")
        await watch(hub, devices)
        names = {hub.open(device): device for device in devices}
        await hub.deliver()
        muted = {names[each["id"]] for each in await hub.alerts() if each["muted_by"]}
        assert muted == {"sw[1]x", "a,b", "c[9-1]"}
        stored = await hub.core.query(lambda c: c.scalar(sa.select(tokens.c.ingest_grant)))
    covers = Grant.model_validate_json(stored).covers_host
    assert [*filter(covers, ("n0", "n2", "n11", "a", "a,b", "xb1"))] == ["n0", "n2", "a,b", "xb1"]
