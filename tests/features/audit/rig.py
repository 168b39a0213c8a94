"""Simulated fabrics to audit, and ways to spoil them."""

from functools import cache

import msgspec
import pytest

from fabricmon.cli import main
from fabricmon.detect.engine import EngineSettings
from fabricmon.fabric.plans.loader import parse_plan
from fabricmon.features.audit.files import Contents, subjects_of
from fabricmon.features.audit.runner import run_audit
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import SiteIntent
from fabricmon.features.demo.simulator.pod import Pod, Visibility
from fabricmon.features.demo.simulator.simulation import Simulation
from fabricmon.model.reading import Reading

SMALL = {"hosts": 8, "rails": 4, "hosts_per_leaf": 4, "spines": 4}


def simulation(link_layer="ethernet", view=None, interval=10, **shape):
    pod = Pod("default", link_layer, **SMALL | shape)
    return Simulation([pod], seed=1, interval=interval, view=view)


@cache
def _recorded(link_layer, steps, fault, devices, shape):
    running = simulation(link_layer, Visibility(devices=devices), interval=60, **dict(shape))
    readings = running.step()
    if fault:
        running.inject(fault[0], None, *fault[1:])
    readings += [reading for _ in range(steps - 1) for reading in running.step()]
    return msgspec.json.encode(readings)


def record(link_layer="ethernet", steps=1, fault=None, devices="both", **shape):
    """A reading a minute from each device. They are copies, for the test to change."""
    recorded = _recorded(link_layer, steps, fault, devices, tuple(shape.items()))
    return msgspec.json.decode(recorded, type=list[Reading])


def ports(readings, device=None, name=None):
    """Every reading of one port, or of all whose device starts with this text."""
    its = (r for r in readings if device is None or r.device.startswith(device))
    found = [port for reading in its for port in reading.ports if name in (None, port.name)]
    assert found
    return found


def set_info(readings, device, name=None, **info):
    for port in ports(readings, device, name):
        port.info = {k: v for k, v in (port.info | info).items() if v is not None}


def count_up(readings, device, name, signal, step, index=None):
    """Have a counter rise by `step` with each reading."""
    for n, port in enumerate(ports(readings, device, name)):
        port.values[signal] = n * step if index is None else {str(index): n * step}


def cross(readings, one, other):
    """Swap the cables at two ports, each given as (device, port)."""
    swap = {one: other, other: one}
    named = {(p.peer.device, p.peer.port): p.peer for r in readings for p in r.ports if p.peer}
    far = {end: ports(readings, *end)[0].peer for end in swap}
    for reading in readings:
        for port in reading.ports:
            if (reading.device, port.name) in swap:
                port.peer = far[swap[reading.device, port.name]]
            elif port.peer and (port.peer.device, port.peer.port) in swap:
                port.peer = named[swap[port.peer.device, port.peer.port]]


def unplug(readings, device, name):
    for reading in readings:
        for port in reading.ports:
            far = port.peer and (port.peer.device, port.peer.port)
            if (device, name) in ((reading.device, port.name), far):
                port.state, port.peer, port.speed_bps, port.width = "down", None, None, None


def plan_of(readings):
    """The cabling in some readings, as CSV rows from the switches' side."""
    rows = {
        f"{r.device},{p.name},{p.peer.device},{p.peer.port}": None
        for r in readings
        for p in r.ports
        if p.peer and r.device.startswith("leaf")
    }
    return "\n".join(["device_a,port_a,device_b,port_b", *rows]) + "\n"


def audit(readings=(), plan=None, runs=(), **criteria):
    settings = AuditSettings.model_validate(criteria)
    site = SiteIntent(settings, {"": parse_plan(plan, "plan.csv")} if plan else {})
    contents = Contents(recordings=[iter(readings)] if readings else [])
    subjects = subjects_of(contents, EngineSettings(), site)
    return run_audit(subjects, list(runs), settings, now=0, sources=["a test"])


def checked(name, readings=(), plan=None, runs=(), watched="both", **criteria):
    """One check's result. Other keyword arguments are its own criteria."""
    own = {name: criteria} if criteria else {}
    report = audit(readings, plan, runs, watched=watched, **own)
    return next(check for check in report.checks if check.check == name)


def places(check):
    return [(finding.device, finding.port) for finding in check.findings]


def write_recording(path, readings):
    path.write_bytes(msgspec.json.Encoder().encode_lines(readings))
    return path


def command(capsys, *args):
    """Run `fabricmon`, and return its status, output and errors."""
    with pytest.raises(SystemExit) as ended:
        main([str(arg) for arg in args])
    return ended.value.code, *capsys.readouterr()
