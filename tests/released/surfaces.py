"""Everything that a program may have been written against, as it is in this tree."""

import gc
import importlib
import queue
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import msgspec
import typer
from paho.mqtt import client as mqtt
from prometheus_client.parser import text_string_to_metric_families

from fabricmon.cli import make_app
from fabricmon.daemon.config_reference import config_schema
from fabricmon.detect.registry import KINDS
from fabricmon.features.demo.simulator import Simulation
from fabricmon.features.metrics.text_format import Family
from fabricmon.features.reports.definitions import REPORTS
from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport import wire
from fabricmon.model.info import DEVICE_INFO, PORT_INFO
from fabricmon.model.reading import Reading
from fabricmon.model.signals import SIGNALS
from fabricmon.util.metrics import metric_family, render
from tests.fleet.transport.rig import message_of
from tests.released.schemas import BOTH, TAKES, openapi_facts, schema_facts
from tests.released.signatures import command_facts, message_facts, module_facts
from tests.support.agents import AgentProcess, BareHub
from tests.support.counting import numbered
from tests.support.daemon import Rig
from tests.support.mosquitto import Mosquitto
from tests.support.needs import wait_for
from tests.support.oncall import Hub as OnCallHub
from tests.support.receivers import Webhook
from tests.support.watch import SMALL

PLUGIN_PAGE = Path(__file__).parents[2] / "docs/writing-a-collector.md"
SHADOW = {"shadow": True, "webhook": [{"name": "noc", "url": "http://127.0.0.1:9/hook"}]}


def simulation():
    """A small fabric with three faults that never end."""
    fabric = Simulation([SMALL], seed=7)
    for name in ("link_errors", "link_flap", "dirty_connector"):
        fabric.inject(name)
    return fabric


async def api(scratch):
    async with Rig(scratch) as rig:
        return openapi_facts(await rig.get("/openapi.json"))


async def config(scratch):
    """The daemon's keys include those of every installed collector."""
    agent = schema_facts("agent", AgentConfig.model_json_schema(), TAKES)
    agent |= {f"agent skips:{key}": {} for key in AgentConfig.hub_sections}
    return agent | schema_facts("daemon", config_schema(), TAKES)


async def commands(scratch):
    return command_facts("fabricmon", typer.main.get_command(make_app()))


async def python(scratch):
    """The names that the manual shows to the authors of plugins."""
    shown = re.findall(r"`(fabricmon\.model\.\w+)\.(\w+)`", PLUGIN_PAGE.read_text())
    found = {}
    for module in dict(shown):
        found |= module_facts(importlib.import_module(module))
    return {name: facts for name, facts in found.items() if tuple(name.split()[:2]) in shown}


async def messages(scratch):
    found = message_facts(wire.Message) | message_facts(wire.Ack)
    found |= schema_facts("Reading", msgspec.json.schema(Reading), BOTH)
    found |= {f"kind {name}": {} for name in KINDS}
    found |= {f"port-info {key}": {} for key in PORT_INFO}
    found |= {f"device-info {key}": {} for key in DEVICE_INFO}
    return found | {
        f"signal {name}": {"kind": each.kind, "unit": each.unit, "index": each.index}
        for name, each in SIGNALS.items()
    }


def metric_facts(text):
    found = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found[sample.name] = {"type": family.type}
            found |= {f"{sample.name} {label}": {} for label in sample.labels}
    return {name: facts for name, facts in found.items() if name.startswith("fabricmon_")}


async def metrics(scratch):
    """A scrape leaves out a family with no samples, so families are also taken as declared."""
    declared = []

    def noting(name, text, samples):
        declared.append(render([metric_family(name, text, [({}, 0)])]).decode())
        return metric_family(name, text, samples)

    async with Rig(scratch, notify=SHADOW, impact={"slurm": {}}) as rig:
        await rig.play(simulation(), 200)
        stray = message_of(numbered(1, fabric="other"), fabric="other", sent_at=rig.now + 3600)
        rig.core.component(Hub).ingester.receiver.receive(stray)
        with ExitStack() as patches:
            for name, module in list(sys.modules.items()):
                if name.startswith("fabricmon.") and hasattr(module, "metric_family"):
                    patches.enter_context(patch.object(module, "metric_family", noting))
            scraped = (await rig.http.get("/metrics")).text
    gc.unfreeze()  # an audit in an earlier test hides every object from the next line
    for family in (each for each in gc.get_objects() if type(each) is Family):
        declared.append(family.text([(family.labels, 0)]).decode())
    return metric_facts("".join(declared) + scraped)


async def agent(scratch):
    """What a real agent and a hub say on a broker, and the agent's own metrics."""
    heard = queue.SimpleQueue()
    with Mosquitto(scratch) as broker, ExitStack() as stack:
        listener = _listen(broker, heard)
        stack.callback(listener.loop_stop)
        stack.callback(listener.disconnect)
        login = {"url": broker.url}
        hub = stack.enter_context(BareHub(login))
        collectors = {"counting": {"switches": ["leaf-01"]}}
        with AgentProcess(scratch, mqtt=login, fabric="pod a", collectors=collectors) as process:
            hub.wait_for_more(2, "leaf-01")
            wait_for(lambda: process.metric("fabricmon_agent_hub_silence_seconds"), "an answer")
            found = metric_facts(process.get("/metrics").text)
            process.stop()
            process.start()
            wait_for(lambda: process.metric("fabricmon_agent_connected"), "a new connection")
        while "fabricmon/pod%20a/status/gpu-001 lost" not in found:
            message = heard.get(timeout=60)
            word = "wire" if message.payload.startswith(b"FM") else message.payload.decode()
            found[f"{message.topic} {word}"] = {"qos": message.qos, "retained": message.retain}
    return found


def _listen(broker, heard):
    """MQTT 5 can pass on a message's retain flag as it was published."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    subscribed = []
    client.on_subscribe = lambda *answer: subscribed.append(answer)
    client.on_message = lambda client, data, message: heard.put(message)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", options=mqtt.SubscribeOptions(qos=2, retainAsPublished=True))
    client.loop_start()
    wait_for(lambda: subscribed, "the subscription")
    return client


def value_facts(name, value):
    """For JSON that has no schema: each key of a real sample."""
    found = {name: {}}
    for each in value if isinstance(value, list) else [value]:
        for key, inner in each.items() if isinstance(each, dict) else ():
            found |= value_facts(f"{name} {key}", inner)
    return found


async def outputs(scratch):
    """The columns of each CSV report, and what a webhook and Alertmanager are sent."""
    found = {}
    async with OnCallHub(scratch) as hub:
        with Webhook(hub.clock) as hook, Recorder(hub.clock) as manager:
            hub.notify(webhook=[hook.config], alertmanager=[{"url": manager.origin}])
            await hub.run(simulation(), 200)
        for name in REPORTS:
            text = (await hub.http.get(f"/api/v1/reports/{name}?format=csv")).text
            found |= {f"csv {name} {column}": {} for column in text.split()[0].split(",")}
    assert hook.bodies and manager.bodies
    found |= value_facts("webhook", hook.bodies)
    return found | value_facts("alertmanager", [each for body in manager.bodies for each in body])


class Recorder(Webhook):
    path = "/api/v2/alerts"


SURFACES = {
    each.__name__: each
    for each in (api, config, commands, python, messages, metrics, agent, outputs)
}
