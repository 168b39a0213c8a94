"""The checker fails on each kind of break, and passes each kind of addition.

Every case edits the source of a small product, as a later change would edit the real one.
"""

import importlib.util
import json
import sys

import pytest
import typer

from tests.released.breaks import breaks
from tests.released.schemas import TAKES, openapi_facts, schema_facts
from tests.released.signatures import command_facts, message_facts, module_facts
from tests.released.surfaces import metric_facts

API = """
from typing import Literal
from fastapi import FastAPI, Query
from pydantic import BaseModel, Field

class Alert(BaseModel):
    id: str
    count: int
    rail: str | None
    state: Literal["firing", "resolved"]
    causes: list["Alert"]

class Silence(BaseModel):
    device: str = Field(max_length=255)
    port: str | None = None

app = FastAPI()

@app.get("/alerts", openapi_extra={"x-role": "viewer"})
def alerts(limit: int = Query(100, ge=1, le=1000), kind: str | None = None) -> list[Alert]: ...

@app.post("/silences", status_code=201)
def silence(body: Silence) -> None: ...
"""
CONFIG = """
from typing import Annotated, Literal
from pydantic import Field
from fabricmon.model.settings import Seconds, Settings

class Target(Settings):
    address: str
    auth: Literal["md5", "sha1"] = "sha1"

class Config(Settings):
    interval: Annotated[Seconds, Field(le=60)] = 10
    retries: int | None = 1
    targets: list[Target] = []
"""
COMMAND = """
from typing import Annotated, Literal
import typer

app = typer.Typer(add_completion=False)

@app.command()
def replay(
    file: str,
    form: Annotated[Literal["table", "json"], typer.Option("--format", "-f")] = "table",
    limit: Annotated[int, typer.Option(min=1)] = 5,
    url: Annotated[str, typer.Option(envvar="URL")] = "",
): ...
"""
PYTHON = """
from abc import ABC, abstractmethod
from dataclasses import dataclass

LIMIT = 1

@dataclass
class Note:
    message: str
    fix: str = ""

class Collector(ABC):
    async def close(self) -> None: ...

def read(path: str, limit: int = 8) -> str: ...
"""
MESSAGE = """
from msgspec import Struct

class Ack(Struct, array_like=True):
    received: int
    committed: int
    busy: bool = False
"""
METRICS = '''
TEXT = """# TYPE fabricmon_drops_total counter
fabricmon_drops_total{port="1"} 0
# TYPE fabricmon_up gauge
fabricmon_up 1
"""
'''
FACTS = {
    API: lambda module: openapi_facts(module.app.openapi()),
    CONFIG: lambda module: schema_facts("config", module.Config.model_json_schema(), TAKES),
    COMMAND: lambda module: command_facts("replay", typer.main.get_command(module.app)),
    PYTHON: module_facts,
    MESSAGE: lambda module: message_facts(module.Ack),
    METRICS: lambda module: metric_facts(module.TEXT),
}

BREAKS = [
    (API, '"/alerts"', '"/faults"', "GET /alerts: is gone"),
    (API, "count: int", "total: int", "[] count: is gone"),
    (API, "count: int", "count: str", "count: may now give string"),
    (API, "count: int", "count: float", "count: may now give number"),
    (API, "id: str", "id: str | None", "id: may now give null"),
    (API, "count: int", "count: int = 0", "count: may now be absent"),
    (API, '"firing", "resolved"', '"firing", "over"', 'no longer gives ="resolved"'),
    (API, "kind: str | None = None", "kind: str = Query()", "query:kind: is now required"),
    (API, "kind: str | None = None", "kind: int | None = None", "no longer takes string"),
    (API, "def alerts(", "def alerts(fabric: str, ", "query:fabric: is new and required"),
    (API, "le=1000", "le=999", "maximum was 1000, and is 999"),
    (API, "ge=1", "ge=2", "minimum was 1, and is 2"),
    (API, "Query(100", "Query(50", "default was 100, and is 50"),
    (API, "max_length=255", "max_length=64", "maxLength was 255, and is 64"),
    (API, "max_length=255", "max_length=255, pattern='a'", "pattern was None"),
    (API, "port: str | None = None", "port: str | None", "port: is now required"),
    (API, "Silence(BaseModel)", "Silence(BaseModel, extra='forbid')", "closed was None"),
    (API, "status_code=201", "status_code=202", "201: is gone"),
    (API, '"viewer"', '"admin"', "role was 'viewer', and is 'admin'"),
    (CONFIG, "retries", "tries", "retries: is gone"),
    (CONFIG, "int | None", "int", "retries: no longer takes null"),
    (CONFIG, '"md5", "sha1"', '"sha1"', 'auth: no longer takes ="md5"'),
    (CONFIG, "address: str", "address: str\n    name: str", "[] name: is new and required"),
    (CONFIG, "le=60", "le=30", "interval: maximum was 60, and is 30"),
    (CONFIG, "= 10", "= 15", "interval: default was 10, and is 15"),
    (COMMAND, ', "-f"', "", "-f: is gone"),
    (COMMAND, '"table", "json"', '"table", "jsonl"', 'no longer takes ="json"'),
    (COMMAND, '= "table"', '= "json"', "default was 'table', and is 'json'"),
    (COMMAND, "min=1)] = 5", "min=1)] = ...", "--limit: is now required"),
    (COMMAND, "min=1", "min=1, max=9", "maximum was None, and is 9"),
    (COMMAND, "file: str,", "file: int,", "argument:1: no longer takes string"),
    (COMMAND, "file: str,", "file: str, plan: str,", "argument:2: is new and required"),
    (COMMAND, '"URL"', '"HUB"', "variable was 'URL'"),
    (PYTHON, "LIMIT", "MOST", "LIMIT: is gone"),
    (PYTHON, "path: str", "file: str", "read (path): is gone"),
    (PYTHON, "path: str, ", "path: str, *, ", "(limit): position was 1"),
    (PYTHON, "limit: int = 8", "limit: int", "(limit): is now required"),
    (PYTHON, "limit: int = 8", "limit: int = 9", "default was '8', and is '9'"),
    (PYTHON, "-> str", "-> str | None", "read: may now give null"),
    (PYTHON, "message: str", "level: int\n    message: str", "(level): is new and required"),
    (PYTHON, "async def", "def", "async was True"),
    (PYTHON, "    async def", "    @abstractmethod\n    async def", ".close: is now required"),
    (MESSAGE, "received: int\n    committed", "committed: int\n    received", "position was 0"),
    (MESSAGE, "committed: int", "committed: int | None", "committed: may now give null"),
    (MESSAGE, "committed: int", "committed: int\n    more: int", "more: is new and required"),
    (METRICS, "fabricmon_up", "fabricmon_alive", "fabricmon_up: is gone"),
    (METRICS, "port=", "name=", "fabricmon_drops_total port: is gone"),
    (METRICS, "counter", "gauge", "type was 'counter', and is 'gauge'"),
]
ADDITIONS = [
    (API, "app = FastAPI()", "app = FastAPI()\n@app.get('/new')\ndef new(a: int): ..."),
    (API, "count: int", "count: int\n    hosts: list[str] | None"),
    (API, "rail: str | None", "rail: str"),
    (API, '"resolved"', '"resolved", "muted"'),
    (API, "kind: str | None = None", "kind: str | None = None, fabric: str = ''"),
    (API, "ge=1, le=1000", "le=5000"),
    (API, "Field(max_length=255)", "''"),
    (API, "Alert", "Fault"),
    (CONFIG, '"md5", ', '"md5", "sha256", '),
    (CONFIG, 'Literal["md5", "sha1"]', "str"),
    (CONFIG, "retries: int", "retries: float"),
    (CONFIG, "retries: int", "retries: Target | int"),
    (CONFIG, "= []", "= []\n    spare: Target | None = None"),
    (COMMAND, '"json"', '"json", "html"'),
    (COMMAND, "file: str,", "recording: str, strict: bool = False,"),
    (PYTHON, "limit: int = 8", "limit: int | None = 8, *, strict: bool = False"),
    (PYTHON, 'fix: str = ""', 'fix: str = ""\n    level: int = 0'),
    (PYTHON, "LIMIT = 1", "LIMIT = 2\ndef write(path: str) -> None: ..."),
    (MESSAGE, "= False", "= False\n    resend: bool = False"),
    (METRICS, 'port="1"', 'port="1",rail="0"'),
]


@pytest.fixture
def after(tmp_path, monkeypatch):
    def facts(folder, text, of):
        (folder := tmp_path / folder).mkdir()
        (folder / "product.py").write_text(text)
        spec = importlib.util.spec_from_file_location("product", folder / "product.py")
        monkeypatch.setitem(sys.modules, "product", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["product"])
        return of(sys.modules["product"])

    def after(source, old, new):
        assert old in source
        released = json.loads(json.dumps(facts("old", source, FACTS[source])))
        return breaks(released, facts("new", source.replace(old, new), FACTS[source]))

    return after


@pytest.mark.parametrize(("source", "old", "new", "told"), BREAKS, ids=[row[3] for row in BREAKS])
def test_a_break_is_named(after, source, old, new, told):
    assert told in "\n".join(after(source, old, new))


@pytest.mark.parametrize(("source", "old", "new"), ADDITIONS, ids=[row[2] for row in ADDITIONS])
def test_an_addition_passes(after, source, old, new):
    assert after(source, old, new) == []
