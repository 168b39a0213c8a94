"""The daemon, for tests: in this process on a clock that the test moves, or as a real process."""

import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from fabricmon.cli.client import OwnerAuth
from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.features.notify.component import Notify
from fabricmon.fleet.hub.api import Api, make_app
from tests.support.needs import free_port, wait_for
from tests.support.process import Restartable

FABRICMON = Path(sys.executable).with_name("fabricmon")
START = 1_767_225_600.0  # 2026-01-01T00:00:00Z, where a `Simulation` starts too


class Rig:
    """async with Rig(tmp_path, notify={...}) as rig: await rig.play(simulation, 300)

    Keyword arguments are config keys. No part's `run` is started: a test starts those it needs.
    `http` calls as the daemon's owner, or with no token if the config has an `api` section.
    """

    demo = False

    def __init__(self, folder, **config):
        self.now = START
        self.config = {"data_dir": str(folder), "collectors": {}} | config

    async def __aenter__(self):
        self.core = main.build(Config.model_validate(self.config), lambda: self.now, self.demo)
        self.core.restore()
        self.core.active = self.core.ready = True
        self._http = None
        return self

    @property
    def http(self):
        """The routes are built at the first request, since that is most of the cost of a start."""
        if self._http is None:
            transport = httpx.ASGITransport(make_app(self.core))
            self._http = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:9743")
            if "api" not in self.config:
                token = self.core.component(Api).auth.owner_token
                self._http.headers["Authorization"] = f"Bearer {token}"
        return self._http

    async def __aexit__(self, *exception):
        if self._http:
            await self._http.aclose()
        await self.core.component(Notify).outage.close()
        self.core.database.dispose()

    async def crash(self):
        """As after `kill -9` and a new start: what was not committed is gone."""
        await self.__aexit__()
        await self.__aenter__()

    async def feed(self, readings, now=None):
        """Take readings in, run the rules and commit."""
        self.now = now or max([self.now, *(reading.time for reading in readings)])
        self.core.ingest(readings)
        self.core.evaluate(self.now)
        assert await self.core.commit(), self.core.store.error

    async def play(self, simulation, seconds):
        for _ in range(round(seconds / simulation.interval)):
            await self.feed(simulation.step())

    async def get(self, path, **params):
        """A trailing underscore is dropped from a parameter's name."""
        query = {key.rstrip("_"): value for key, value in params.items()}
        response = await self.http.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    async def alerts(self, **params):
        return (await self.get("/api/v1/alerts", **params))["alerts"]


class DaemonProcess(Restartable):
    """Keyword arguments are config keys. `prefix` goes before the command, as `ip netns exec`.

    `request` calls as the daemon's owner, or with no token if the config has an `api` section.
    """

    def __init__(self, folder, command="run", prefix=(), env=None, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file, self.log = self.folder / "fabricmon.yaml", self.folder / "log"
        self.config = {"listen": f"127.0.0.1:{free_port()}", "data_dir": "data", "collectors": {}}
        self.configure(**config)
        self.url = f"http://{self.config['listen']}"
        self._command = [*prefix, FABRICMON, command, "--config", self.config_file]
        self._command += ["--data-dir", self.folder / "data"] if command == "demo" else []
        self._env = env

    def configure(self, **config):
        self.config |= config
        self.config_file.write_text(yaml.safe_dump(self.config))

    def start(self, until="/readyz"):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stderr=log, env=self._env)
        try:
            wait_for(lambda: self._answers(until), f"the daemon's {until}", 120)
        except BaseException:
            self.kill()
            raise

    def _answers(self, path):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.request("GET", path).status_code == 200
        except httpx.TransportError:
            return False

    def request(self, method, path, **options):
        options.setdefault("auth", None if "api" in self.config else OwnerAuth())
        return httpx.request(method, self.url + path, trust_env=False, timeout=60, **options)

    def alerts(self, **params):
        return self.request("GET", "/api/v1/alerts", params=params).json()["alerts"]

    def stop(self):
        """Return its exit status after SIGTERM."""
        self.process.terminate()
        return self.process.wait(60)
