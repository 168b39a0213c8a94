import httpx

from fabricmon.daemon.config import Config
from fabricmon.daemon.main import build
from fabricmon.fleet.hub.api import Api, make_app
from tests.support.daemon import START

FAULTS = "/api/v1/demo/faults"


async def test_a_fault_is_listed_and_cleared_by_its_id(tmp_path):
    core = build(Config(data_dir=tmp_path), lambda: START, demo=True)
    core.ready = True
    await core.component(Api).auth.refresh()
    transport = httpx.ASGITransport(make_app(core))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        first, second = [
            (await http.post(FAULTS, json={"name": "link_down", "device": device})).json()
            for device in ("gpu-01", "gpu-02")
        ]
        assert first["culprit"]["device"] == "gpu-01"
        assert (await http.delete(f"{FAULTS}/{first['id']}")).status_code == 204
        assert (await http.delete(f"{FAULTS}/{first['id']}")).status_code == 404
        assert (await http.get(FAULTS)).json()["active"] == [second]
    core.database.dispose()
