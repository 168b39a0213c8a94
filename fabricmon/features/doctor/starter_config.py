"""Write a first config file for the host that `doctor` has examined."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from fabricmon.fabric.reported_ports import join_ports
from fabricmon.fleet.settings import AgentConfig
from fabricmon.model.errors import InputError
from fabricmon.model.reading import PortReading, Reading

_INFINIBAND = """\
  # On one node only: every switch and adapter of the InfiniBand fabric.
  # ib_fabric: {}"""
_ETHERNET = """\
  # Only the switches can trace a pause storm to its source.
  # snmp:
  #   targets:
  #     - {name: leaf-01, address: leaf-01.example.org, community: {env: SNMP_COMMUNITY}}"""
_OUTPUTS = """\
# Where alerts are sent.
# notify:
#   alertmanager: [{url: "http://127.0.0.1:9093"}]

# Which jobs an alert touches.
# impact:
#   slurm: {}"""


def write_starter(path: Path, config: AgentConfig, readings: Sequence[Reading]) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in _lines(config, readings))
    except FileExistsError:
        raise InputError(f"{path} exists already, and is left as it is") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _lines(config: AgentConfig, readings: Sequence[Reading]) -> Iterator[str]:
    # Names are written as JSON, which is valid YAML and keeps any name on one line.
    ports = [end.port for end in join_ports(readings) if end.device == config.host]
    yield "# For `fabricmon run --config FILE`. docs/configuration.md lists every key."
    yield f"fabric: {json.dumps(config.fabric)}"
    yield f"interval: {config.interval:g}"
    yield 'listen: "127.0.0.1:9743"'
    if "sysfs_root" in config.model_fields_set:
        yield f"sysfs_root: {json.dumps(str(config.sysfs_root), ensure_ascii=False)}"
    yield from ("", "collectors:", "  rdma:")
    if unused := _devices_without_a_link(ports):
        yield f"    # These have no link now. If they are unused, list them: {json.dumps(unused)}"
    yield from ("    exclude: []", "  ethtool: {}", "  optics: {}")
    layers = {port.link_layer for port in ports}
    if "infiniband" in layers:
        yield _INFINIBAND
    if layers != {"infiniband"}:
        yield _ETHERNET
    yield from ("", _OUTPUTS)


def _devices_without_a_link(ports: Sequence[PortReading]) -> list[str]:
    rdma = [(port.name.partition("/")[0], port.state) for port in ports if "/" in port.name]
    linked = {device for device, state in rdma if state in ("up", "init")}
    return list(dict.fromkeys(device for device, _ in rdma if device not in linked))
