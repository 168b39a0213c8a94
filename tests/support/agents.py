"""Real agent processes, and a hub of nothing but the transport for them to talk to."""

import asyncio
import os
import subprocess
import sys
import threading
from collections import defaultdict
from pathlib import Path

import httpx
import uvicorn
import yaml
from fastapi import Response
from prometheus_client.parser import text_string_to_metric_families

from fabricmon.fleet.hub.routes import handle_ingest
from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport.mqtt_hub import MqttIngest
from fabricmon.fleet.transport.wire import INGEST_PATH
from fabricmon.util.tasks import stop_tasks
from fabricmon.web.settings import Grant
from tests.support import counting
from tests.support.needs import free_port, wait_for
from tests.support.process import Restartable
from tests.support.receiving import receiver_for

FABRICMON = Path(sys.executable).with_name("fabricmon")
ROOT = Path(__file__).parents[2]


def environment(folder):
    """For a process that may use the `counting` collector."""
    counting.install(folder / "site")
    return os.environ | {"PYTHONPATH": f"{folder / 'site'}:{ROOT}:{ROOT / 'collectors'}"}


class AgentProcess(Restartable):
    """Keyword arguments are keys of its config. By default it runs the `counting` collector."""

    def __init__(self, folder, host="gpu-001", env=None, **config):
        self.folder = Path(folder) / host
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{free_port()}"
        self.config_file = self.folder / "agent.yaml"
        self._env = environment(self.folder) | (env or {})
        self._config = {"host": host, "interval": 0.1, "data_dir": "data"}
        self._config |= {"collectors": {"counting": {}}, "agent": {"listen": self.address}}
        self.configure(**config)

    def configure(self, **config):
        self._config |= config
        self.config_file.write_text(yaml.safe_dump(self._config))

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = [FABRICMON, "agent", "--config", self.config_file]
            self.process = subprocess.Popen(command, stderr=log, env=self._env)

    def get(self, path):
        assert self.process.poll() is None, self.log
        try:
            return httpx.get(f"http://{self.address}{path}", trust_env=False, verify=False)
        except httpx.TransportError:
            return None

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        text = wait_for(lambda: self.get("/metrics"), "the agent to listen").text
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class BareHub:
    """`readings` and `positions` stand for its database, and outlive `stop` and `start`."""

    def __init__(self, mqtt=None, tokens=(), identity=None, fabrics=()):
        self.readings, self.positions = [], {}
        self.batches, self.statuses = [], {}
        self.committing = self.has_room = True
        self.port = free_port()
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.port}"
        self._mqtt = mqtt and MqttSettings.model_validate(mqtt)
        self._tokens = {f"Bearer {token}": Grant(**grant) for token, grant in dict(tokens).items()}
        self._tls = {"ssl_certfile": identity.cert, "ssl_keyfile": identity.key} if identity else {}
        self._fabrics = fabrics

    def start(self):
        self.receiver = receiver_for(
            self._deliver, self.positions, self._fabrics, has_room=lambda: self.has_room
        )
        self._stopping = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping = True
        self._thread.join()

    def numbers(self, device="gpu-001"):
        """What the `counting` collector counted, for each agent process in turn."""
        runs = defaultdict(list)
        for reading in list(self.readings):
            if reading.device == device:
                runs[reading.boot_id].append(reading)
        return [counting.numbers(run) for run in runs.values()]

    def wait_for_more(self, count=5, device="gpu-001"):
        def total():
            return sum(map(len, self.numbers(device)))

        wanted = total() + count
        wait_for(lambda: total() >= wanted, f"{count} more readings of {device}")

    def _deliver(self, batch):
        self.batches.append(batch)
        if self.committing:
            self.readings += batch.readings
            self.positions[batch.stream] = batch.seq
            self.receiver.committed({batch.stream: batch.seq})

    async def _run(self):
        if self._mqtt:
            ingest = MqttIngest(self._mqtt, self.receiver, self._on_status, lambda: None)
            task = asyncio.create_task(ingest.run())
        else:
            options = {"interface": "asgi3", "lifespan": "off", "log_config": None} | self._tls
            config = uvicorn.Config(self._app, port=self.port, timeout_keep_alive=75, **options)
            server = uvicorn.Server(config)
            task = asyncio.create_task(server.serve())
        while not self._stopping:
            await asyncio.sleep(0.05)
        if not self._mqtt:
            server.should_exit = server.force_exit = True
            await task
            for connection in list(server.server_state.connections):
                connection.transport.abort()
        await stop_tasks(task)

    def _on_status(self, fabric, host, status):
        self.statuses[fabric, host] = status

    async def _app(self, scope, receive, send):
        assert (scope["method"], scope["path"]) == ("POST", INGEST_PATH)
        body, more = b"", True
        while more:
            part = await receive()
            body, more = body + part.get("body", b""), part.get("more_body")
        grant = self._tokens.get(dict(scope["headers"]).get(b"authorization", b"").decode())
        response = handle_ingest(self.receiver, grant, body) if grant else Response(b"", 401)
        await send({"type": "http.response.start", "status": response.status_code})
        await send({"type": "http.response.body", "body": response.body})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
