"""Asks lldpd for each interface's neighbour."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from fabricmon.model.reading import Peer
from fabricmon.util.tools import ToolError, run_tool

_MAX_NAME = 255


async def read_neighbours(socket: Path | None, deadline: float) -> dict[str, Peer]:
    output = await run_tool(
        ["lldpctl", "-f", "json", *(["-u", str(socket)] if socket else [])], deadline
    )
    if output.status:
        # Drop the timestamp, or the same error would make a new note each time.
        raise ToolError(f"lldpctl failed: {output.stderr.strip().rpartition('] ')[2]}")
    return parse_neighbours(output.stdout)


def parse_neighbours(text: str) -> dict[str, Peer]:
    """Parse `lldpctl -f json`. An interface that hears several switches is left out."""
    try:
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise ToolError("lldpctl did not print JSON") from None
    heard: defaultdict[tuple[str, str | None], set[tuple[str, str]]] = defaultdict(set)
    peers: dict[str, Peer] = {}
    for entry in _listed(_at(document, "lldp", "interface")):
        for interface, neighbour in entry.items():
            if peer := _peer(neighbour):
                if peer.kind or interface not in peers:
                    peers[interface] = peer
                heard[interface, peer.kind].add((peer.device, peer.port))
    return {name: peer for name, peer in peers.items() if len(heard[name, peer.kind]) == 1}


def _peer(neighbour: Any) -> Peer | None:
    chassis, name = _at(neighbour, "chassis"), ""
    # If the system has a name, the chassis is nested under that name.
    if isinstance(chassis, dict) and len(chassis) == 1 and not _text(chassis, "id", "value"):
        name, chassis = next(iter(chassis.items()))
    device = _text(name) or _text(chassis, "id", "value")
    port = _text(neighbour, "port", "id", "value")
    if not device or not port:
        return None
    id_type = _text(neighbour, "port", "id", "type")
    # Where the id is an address or an index, the port's name is usually its description.
    description = _text(neighbour, "port", "descr")
    nameless = id_type == "mac" or (id_type == "local" and port.isdecimal())
    forwards = any(
        each.get("type") in ("Bridge", "Router") and each.get("enabled")
        for each in _listed(_at(chassis, "capability"))
    )
    return Peer(
        device=device,
        port=description if nameless and len(description.split()) == 1 else port,
        kind="switch" if forwards else None,
        # Some switches send their chassis's address from every port.
        mac=port if id_type == "mac" and port != _text(chassis, "id", "value") else None,
    )


def _at(node: Any, *keys: str) -> Any:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _text(node: Any, *keys: str) -> str:
    """Return the string at `keys`. Lone surrogates are replaced, as they cannot be stored."""
    value = _at(node, *keys)
    text = value.strip()[:_MAX_NAME] if isinstance(value, str) else ""
    return text.encode(errors="replace").decode()


def _listed(node: Any) -> list[dict[str, Any]]:
    """Return a list, because lldpctl prints a single item without one."""
    return [each for each in (node if isinstance(node, list) else [node]) if isinstance(each, dict)]
