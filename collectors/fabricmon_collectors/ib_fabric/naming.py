"""Gives each node a unique name, from its description or from a node-name-map."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from fabricmon.model.collector import Note
from fabricmon.model.errors import InputError
from fabricmon.util.files import read_text
from fabricmon_collectors.ib_fabric.topology import IbNode, guid_text

# These are the default descriptions of firmware, and of hosts that have no name yet.
_FACTORY = re.compile(
    r"^$|Mellanox Technologies|NVIDIA (Corporation|Technologies)|^MT\d+ |Infiniband HCA"
    r"|^(localhost(\.localdomain)?|\(none\)|@)( |$)|^(HCA-\d+|mlx\d_\d+)$",
    re.IGNORECASE,
)
_MANAGED_SWITCH = re.compile(r"MF\d+;(?P<name>[^:]+):(?P<model>[^/]+)(?P<slot>/.*)?")
_ADAPTER = re.compile(r"HCA-\d+|(mlx\d|hfi1)_\w+|q?ib\w*\d")

_MAX_MAP_BYTES = 16 * 2**20
_MAP_ENTRY = re.compile(
    r"""["']?0x([0-9a-f]{1,16})["']?[\s,;|]+"""
    r"""(?:["“']([^"”]{1,200}?)["”']|([^\s"#,;|][^"#]{0,199}?))[\s,;|]*(?:#.*)?""",
    re.IGNORECASE,
)


def is_factory_name(description: str) -> bool:
    return _FACTORY.search(description) is not None


def name_nodes(nodes: Collection[IbNode], names: Mapping[int, str] | None = None) -> None:
    """Set each node's `device`, `adapter` and `model`. `names` overrides descriptions."""
    before = [node.device for node in nodes]
    for node in nodes:
        description = " ".join(_mapped(node, names or {}).split())
        if node.kind == "switch":
            _name_switch(node, description)
        else:
            _name_adapter(node, description)
    _separate_duplicates(nodes)
    for node, name in zip(nodes, before, strict=True):
        if name and name == _with_guid(node.device, node):  # keep the name if the duplicate is gone
            node.device = name


def _mapped(node: IbNode, names: Mapping[int, str]) -> str:
    guids = (node.guid, *(port.guid for port in node.ports.values())) if names else ()
    return next((names[guid] for guid in guids if guid in names), node.description)


def _name_switch(node: IbNode, description: str) -> None:
    if factory := _MANAGED_SWITCH.fullmatch(node.description):
        node.model = factory["model"]
    if managed := _MANAGED_SWITCH.fullmatch(description):
        # A director switch has many chips under one name, so add the slot.
        slot = managed["slot"] or ""
        node.device = managed["name"] + ("" if slot == "/U1" else slot)
    else:
        node.device = _with_guid(description, node) if is_factory_name(description) else description


def _name_adapter(node: IbNode, description: str) -> None:
    words = description.split()
    if is_factory_name(description):
        node.device, node.adapter = _with_guid(description, node), "hca"
    elif len(words) == 1:
        node.device, node.adapter = description, guid_text(node.guid)
    elif len(words) == 2 or _ADAPTER.fullmatch(words[1]):
        node.device, node.adapter = words[:2]
    else:
        node.device, node.adapter = description, "hca"


def _separate_duplicates(nodes: Collection[IbNode]) -> None:
    switches = Counter(node.device for node in nodes if node.kind == "switch")
    adapters = [node for node in nodes if node.kind != "switch"]
    hosts = {node.device for node in adapters}
    places = Counter((node.device, port.name) for node in adapters for port in node.ports.values())
    for node in nodes:
        if node.kind == "switch":
            shared = switches[node.device] > 1 or node.device in hosts
        else:
            shared = any(places[node.device, port.name] > 1 for port in node.ports.values())
        if shared:
            node.device = _with_guid(node.device, node)


def _with_guid(name: str, node: IbNode) -> str:
    return f"{name} {guid_text(node.guid)}".lstrip()


def read_name_map(path: Path) -> tuple[dict[int, str], list[Note]]:
    """Read a node-name-map, the InfiniBand tools' file of names by GUID.

    A missing file or a bad line gives a warning, not an error, so that the sweep goes on.
    """
    try:
        text = read_text(path, _MAX_MAP_BYTES)
    except InputError as error:
        return {}, [Note("warning", f"node_name_map: {error}")]
    names: dict[int, str] = {}
    bad = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if len(line) < 1000 and (entry := _MAP_ENTRY.fullmatch(line)):
            # as in those tools, the first wins
            names.setdefault(int(entry[1], 16), entry[2] or entry[3])
        elif line.strip(",;| \t") and not line.startswith("#"):
            bad.append(number)
    if not bad:
        return names, []
    message = f"{path}: lines skipped: {len(bad)}, starting at line {bad[0]}"
    return names, [Note("warning", message, 'Write each as 0xGUID "name".')]
