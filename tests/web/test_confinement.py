"""Every route of the daemon, with confined tokens. A route that is not listed here fails.

Each name that a token must not learn begins with a mark, which no answer may hold.
"""

import itertools
import re
import subprocess

import pytest

from fabricmon.detect.alert import Alert, Job, Member, OwnFault
from fabricmon.fabric.names import Place
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.fleet.transport.wire import encode
from fabricmon.storage.jobs import JobRun, Placements
from fabricmon.util.times import rfc3339
from fabricmon.web.settings import TokenSettings
from fabricmon.web.tenant_alerts import for_tenant
from tests.fleet.transport.rig import message_of
from tests.support.daemon import FABRICMON, START
from tests.support.oncall import Hub
from tests.web.rig import bearer

GRANTS = {
    "all": {"role": "admin"},
    "east": {"role": "operator", "fabrics": ["east"]},
    "acme": {"role": "viewer", "tenants": ["acme"]},
    "agent": {"role": "ingest", "fabrics": ["east"]},
}
FAR, RIVAL, STAFF = "zzfar", "zzrival", "zzstaff"  # another fabric, another tenant, on-call's words
MARKS = {"east": (FAR,), "agent": (FAR,), "acme": (FAR, RIVAL, STAFF)}

FOR_TENANTS = {
    "get /healthz", "get /readyz", "get /metrics", "get whoami", "get status", "get fabrics",
    "get alerts", "get alerts/{id}", "get search", "get explain", "get jobs",
    "get reports/tenant",
}  # fmt: skip
FOR_FABRICS = FOR_TENANTS | {
    "get map", "get topology", "get devices", "get device", "get port", "get history",
    "get agents", "get blind-spots", "get retirements", "get hosts/{name}/verdict", "post ingest",
    "get alerts/{id}/on-call", "post alerts/{id}/acknowledge", "post alerts/{id}/comments",
    "post alerts/{id}/close", "get silences", "post silences", "get silences/{id}",
    "delete silences/{id}", "delete silences/{id}/plan", "get repairs", "get known-links",
    "post known-links", "delete known-links/{id}", "get verifications", "post verifications",
    "get verifications/{id}", "get reports/errors", "get reports/flaps", "get reports/congestion",
    "get reports/optics", "get reports/alerts", "get reports/events", "get reports/summary",
    "get reports/seals", "post reports/seals", "get reports/seals/{id}",
    "get reports/seals/{id}/content", "get reports/seals/{id}/verify", "get reports/rma",
    "get repairs/work-order",
}  # fmt: skip
FOR_NEITHER = {
    "get tokens", "post tokens", "delete tokens/{name}", "get log", "post jobs", "get drain",
    "get receivers", "get notifications", "post notifications/test", "post retirements",
    "post retirements/undo", "get audit", "post audit", "get cabling", "get burn-ins",
    "post burn-ins", "get burn-ins/{id}", "delete burn-ins/{id}", "post burn-ins/{id}/end",
    "get burn-ins/{id}/report", "get demo/faults", "post demo/faults", "delete demo/faults/{id}",
}  # fmt: skip

NIC = "mlx5_2/1"
# For each parameter: a value that east may see, one in the other fabric, and one that is nowhere.
VALUES = {
    "fabric": ("east", FAR, "qqqqq"),
    "device": ("gpu-003", f"{FAR}-003", "qqqqq-003"),
    "job": ("acme-1", f"{FAR}-job", "qqqqq-job"),
    "tenant": ("acme", f"{FAR}-tenant", "qqqqq-tenant"),
    "serial": ("east-part", f"{FAR}-part", "qqqqq-part"),
}
VALUES |= dict.fromkeys(("host", "hosts", "name", "first", "search", "q"), VALUES["device"])
OTHERS = {"port": NIC, "sha256": "0" * 64, "month": "2026-01"}
LINK = {"fabric": "{fabric}", "device": "{device}", "port": NIC}
BODIES = {
    "post alerts/{id}/comments": {"text": "seen"},
    "post alerts/{id}/close": {"reason": "done"},
    "post silences": {"fabric": "{fabric}", "device": "{device}", "duration": 60, "comment": "x"},
    "post known-links": {"links": [LINK], "ticket": "T-1", "duration": 60},
    "post verifications": LINK,
    "post reports/seals": {"report": "errors", "fabric": "{fabric}", "device": "{device}"},
}


class Site(Hub):
    """Two fabrics with a storm each. Two tenants share the hosts that east's storm holds back."""

    demo = True

    def __init__(self, folder):
        tokens = [{"name": n, "token": f"token-of-{n}-" * 2} | each for n, each in GRANTS.items()]
        override = {"match": {"fabric": FAR}, "rules": {"link_flap": {"critical_drops": 9}}}
        super().__init__(folder, api={"tokens": tokens}, overrides=[override])

    async def ask(self, token, method, path, **options):
        url = path if path.startswith("/") else f"/api/v1/{path}"
        headers = bearer(f"token-of-{token}-" * 2)
        return await self.http.request(method, url, headers=headers, **options)

    async def see(self, token, path, **params):
        response = await self.ask(token, "get", path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    async def fill(self):
        self.http.headers.update(bearer("token-of-all-" * 2))
        jobs = [
            ("acme-1", "acme", "gpu-[001-004]"),
            (f"{RIVAL}-job", f"{RIVAL}-tenant", "gpu-[003-008]"),
            (f"{FAR}-job", f"{FAR}-tenant", f"{FAR}-[001-008]"),
        ]
        posted = [
            {"id": id, "name": f"{id}-name", "tenant": tenant, "hosts": [hosts], "gpus": 36}
            for id, tenant, hosts in jobs
        ]
        await self.post("jobs", 200, jobs=posted)
        simulation = Simulation([Pod(name, hosts=8, rails=4, spines=2) for name in ("east", FAR)])
        await self._play(simulation, 6)
        for fabric in ("east", FAR):
            simulation.inject("pause_storm", fabric, "gpu-003", NIC)
        await self._play(simulation, 9)
        self.ids = {}
        for fabric, device in zip(VALUES["fabric"][:2], VALUES["device"], strict=False):
            link = {"fabric": fabric, "device": device, "port": NIC}
            (alert,) = await self.alerts(fabric=fabric, kind="pause_storm")
            await self.post(f"alerts/{alert['id']}/acknowledge", 200, comment=STAFF)
            known = await self.post("known-links", links=[link], ticket=STAFF, duration=600)
            seal = {"report": "alerts", "fabric": fabric}
            sealer = "east" if fabric == "east" else "all"
            made = {
                "alerts": alert,
                "silences": await self.post("silences", **link, duration=600, comment=STAFF),
                "known-links": known["known_links"][0],
                "verifications": await self.post("verifications", **link),
                "reports": (await self.ask(sealer, "post", "reports/seals", json=seal)).json(),
            }
            self.ids[fabric] = {name: each["id"] for name, each in made.items()}
        await self.silence(fabric=f"east,{FAR}")
        await self.post("retirements", 200, fabric=FAR, device=f"{FAR}-008", comment=STAFF)
        self.open(f"{FAR}-002", fabric=FAR)  # for the repair list
        await self._play(simulation, 1)

    async def _play(self, simulation, steps):
        for _ in range(steps):
            readings = simulation.step()
            for reading in (each for each in readings if each.fabric == FAR):
                reading.device = reading.device.replace("gpu", FAR)
                for port in (each for each in reading.ports if each.peer and each.peer.device):
                    port.peer.device = port.peer.device.replace("gpu", FAR)
            for reading in (each for each in readings if each.device.endswith("-001")):
                for port in reading.ports:
                    port.info = port.info | {"module_serial": f"{reading.fabric}-part"}
            await self.feed(readings)


@pytest.fixture
async def site(tmp_path):
    async with Site(tmp_path) as site:
        await site.fill()
        yield site


async def operations_of(site):
    paths = (await site.get("/openapi.json"))["paths"]
    return {
        f"{method} {path.removeprefix('/api/v1/')}": operation
        for path in paths
        for method, operation in paths[path].items()
    }


def requests_for(site, key, operation, which):
    """Yield a route's requests, in which each name in turn is `VALUES[name][which]`."""
    method, path = key.split()
    parameters = {each["name"]: each for each in operation.get("parameters", ())}
    own = {name: values[0] for name, values in VALUES.items()} | OTHERS
    ids = site.ids.get(VALUES["fabric"][which], {})
    varied = [
        name for name in VALUES if name in parameters or f"{{{name}}}" in str(BODIES.get(key))
    ]
    formats = parameters.get("format", {}).get("schema", {}).get("enum", [None])
    for name, form in itertools.product([None, *varied], formats):
        values = own | ({name: VALUES[name][which]} if name else {})
        values["id"] = ids.get(path.split("/")[0], "0" * 26)
        sent = [
            n
            for n, p in parameters.items()
            if p["in"] == "query" and (p["required"] or n in (name, "month"))
        ]
        query = {n: values[n] for n in sent} | ({"format": form} if form else {})
        body = _filled(BODIES.get(key), values)
        hidden = [values["id"], *([values[name]] if name else [])]
        yield method, path.format(**values), {"params": query, "json": body}, hidden


def _filled(template, values):
    if isinstance(template, dict):
        return {key: _filled(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    return template.format(**values) if isinstance(template, str) else template


def told(response, asked=()):
    """Return all that an answer says, without the names that it was asked about, and new ids."""
    text = f"{response.status_code} {response.headers.get('fabricmon-warnings')} {response.text}"
    for name in asked:
        text = text.replace(name, "ASKED")
    return re.sub(r"\b([0-7][0-9A-Z]{25}|[0-9a-f]{64})\b", "ID", text)


@pytest.mark.slow
async def test_each_route_keeps_to_a_confinement_or_refuses_it(site):
    operations = await operations_of(site)
    assert set(operations) == FOR_FABRICS | FOR_NEITHER, "say here how each route is confined"
    # Those that end something come last, so that the others have it to show.
    for key in sorted(operations, key=lambda key: ("get", "post", "delete").index(key.split()[0])):
        operation = operations[key]
        declared = ["fabrics"] * (key in FOR_FABRICS) + ["tenants"] * (key in FOR_TENANTS)
        assert operation["x-confined-by"] == declared, key
        for token, is_open in (("east", key in FOR_FABRICS), ("acme", key in FOR_TENANTS)):
            if is_open and key != "post ingest":
                await check_route(site, token, key, operation)
            else:
                method, path = re.sub("{.*?}", "x", key).split()
                assert (await site.ask(token, method, path)).status_code == 403, (key, token)
    await check_route(site, "agent", verdict := "get hosts/{name}/verdict", operations[verdict])


async def check_route(site, token, key, operation):
    own, others, nowhere = (list(requests_for(site, key, operation, n)) for n in range(3))
    statuses, marks = set(), (*MARKS[token], *site.ids[FAR].values())
    for method, path, options, _ in own:
        response = await site.ask(token, method, path, **options)
        statuses.add(response.status_code)
        said = f"{response.headers} {response.text}"
        assert not [mark for mark in marks if mark in said], (token, path, options)
    # This silence has no plan to take back.
    assert min(statuses) < 300 or key == "delete silences/{id}/plan", (token, key, statuses)
    for pair in zip(others, nowhere, strict=True):
        if pair[0][1:3] in [each[1:3] for each in own]:
            continue
        answers = [told(await site.ask(token, m, p, **o), asked) for m, p, o, asked in pair]
        assert answers[0] == answers[1], (token, pair[0])


@pytest.mark.slow
async def test_what_each_token_does_see(site):
    everything = (await site.ask("all", "get", "/metrics")).text + str(await site.alerts())
    assert all(mark in everything for mark in (FAR, RIVAL, STAFF))

    (whole,) = (await site.see("east", "alerts"))["alerts"]
    assert whole["impact"]["tenants"] == ["acme", f"{RIVAL}-tenant"]
    assert "gpu-008" in whole["hosts"]
    (own,) = (await site.see("acme", "alerts"))["alerts"]
    assert (own["id"], own["summary"], own["evidence"]) == (whole["id"], whole["summary"], [])
    assert own["hosts"] == [host for host in whole["hosts"] if host <= "gpu-004"]
    assert {member["device"] for member in own["members"]} == set(own["hosts"])
    (storm,) = (each for each in site.core.engine.firing if each.id == own["id"])
    assert own["impact"] == {
        "jobs": [{"id": "acme-1", "name": "acme-1-name", "tenant": "acme", "gpus": 36}],
        "tenants": ["acme"],
        "gpu_hours": pytest.approx((site.now - storm.began_at) / 100, abs=1e-5),
    }
    jobs = (await site.see("acme", "jobs", host="gpu-003"))["jobs"]
    assert [job["id"] for job in jobs] == ["acme-1"]

    east, acme = [(await site.ask(token, "get", "/metrics")).text for token in ("east", "acme")]
    assert 'fabricmon_port_up{fabric="east",device="gpu-003"' in east
    assert "process_cpu_seconds_total" not in east
    assert acme.count("fabricmon_job_host{") == 4
    assert f'fabricmon_alert_job{{fabric="east",alert_id="{own["id"]}",job_id="acme-1"' in acme
    assert "fabricmon_port_" not in acme and "gpu-008" not in acme

    for path, name in itertools.product(("alerts", "explain", "search"), ("job", "tenant")):
        if name == "job" or path == "alerts":
            asked = [f"{mark}-{name}" for mark in (RIVAL, "qqqqqqq")]
            key = "q" if path == "search" else name
            rival, none = [
                told(await site.ask("acme", "get", path, params={key: a}), [a]) for a in asked
            ]
            assert rival == none, path

    await site.post("jobs", 200, jobs=[])
    ended, site.now = site.now, site.now + 600
    times = {"from": rfc3339(START - 3600), "to": rfc3339(site.now)}
    explained = await site.see("acme", "explain", job="acme-1", **times)
    assert explained["verdict"] == "implicated"
    assert (explained["from"], explained["to"]) == (rfc3339(START), rfc3339(ended))


@pytest.mark.slow
async def test_a_silence_cannot_reach_beyond_the_tokens_fabrics(site):
    site.core.engine.watch("EAST")
    for selectors in ({"device": "*"}, {"fabric": "*"}, {"fabric": "e*"}, {"fabric": "east"}):
        body = selectors | {"duration": 60, "comment": "x"}
        assert (await site.ask("east", "post", "silences", json=body)).status_code == 403


@pytest.mark.slow
async def test_readings_and_plans_cannot_reach_beyond_the_tokens_fabrics(site):
    async def send(fabric):
        body = encode(message_of(fabric=fabric))
        return (await site.ask("agent", "post", "ingest", content=body)).status_code

    async def bring(fabric):
        text = f"device_a,port_a,device_b,port_b,fabric\ngpu-001,mlx5_0,leaf-01,swp1,{fabric}"
        window = {"fabric": "east", "duration": 60, "comment": "x", "maintenance": True}
        body = window | {"plan": {"name": "new.csv", "text": text}}
        return await site.ask("east", "post", "silences", json=body)

    assert (await send("east") < 300, await send(FAR)) == (True, 403)
    far, nowhere = [told(await bring(name), [name]) for name in (FAR, "qqqqq")]
    assert far == nowhere and far.startswith("400")
    window = (await bring("east")).json()
    assert (await site.ask("east", "delete", f"silences/{window['id']}/plan")).status_code == 200


def test_a_tenant_does_not_get_the_next_step_of_one_link_of_a_shared_alert():
    fault = OwnFault("link_errors", "warning", "It has errors", f"Go to rack {STAFF}")
    alert = Alert(
        **dict.fromkeys(("id", "kind", "fabric", "summary", "action"), ""),
        **dict.fromkeys(("began_at", "opened_at", "updated_at"), START),
        **dict.fromkeys(("severity", "current_severity"), "critical"),
        culprit=Place("leaf", "swp1"),
        members=[Member("gpu-1", NIC, "cause", fault=fault)],
        hosts=["gpu-1"],
    )
    own = Placements([JobRun(job=Job(id="1"), hosts=["gpu-1"])])
    shown = str(for_tenant(alert, own, START))
    assert fault.summary in shown and STAFF not in shown


def test_a_token_for_a_tenant_that_is_not_known_comes_with_a_warning(tmp_path):
    create = ["token", "create", "ann", "--role", "viewer", "--data-dir", tmp_path]
    made = subprocess.run([FABRICMON, *create, "--tenant", "a,b"], capture_output=True, text=True)
    assert made.stdout.startswith("fm_") and "no job of the tenant 'a,b'" in made.stderr


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"role": "admin", "fabrics": ["a"]}, "an admin cannot be confined"),
        ({"role": "operator", "tenants": ["a"]}, "only the role viewer"),
        ({"role": "viewer", "hosts": ["a"]}, "only the role ingest"),
        ({"role": "viewer", "tenants": []}, "at least 1 item"),
        ({"role": "viewer", "tenants": [""]}, "at least 1 character"),
    ],
)
def test_a_confinement_that_would_not_hold_is_refused(given, error):
    with pytest.raises(ValueError, match=error):
        TokenSettings(name="ann", token="x" * 16, **given)


async def test_a_stored_token_keeps_its_confinement(tmp_path):
    async with Hub(tmp_path) as hub:
        confined = {"fabrics": ["a"], "tenants": ["acme"]}
        made = await hub.post("tokens", name="ann", role="viewer", **confined)
        await hub.crash()
        response = await hub.http.get("/api/v1/whoami", headers=bearer(made["token"]))
        assert response.json() == {"name": "ann", "role": "viewer"} | confined
