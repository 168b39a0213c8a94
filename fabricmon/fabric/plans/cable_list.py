"""Read and write a plan as CSV: fabricmon's own, NetBox's cable lists, and UFM's NDT."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable

from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.csv_file import Row, read_rows
from fabricmon.fabric.plans.plan import Location, Plan, Problems
from fabricmon.util.quantities import parse_speed
from fabricmon.util.spreadsheet import escape_formulas

_SIDES = {
    "a": {"a", "1", "source", "src", "from", "start", "local", "near", "host"},
    "b": {"b", "z", "2", "destination", "dest", "dst", "to", "end", "remote", "far", "peer"}
    | {"target", "neighbor", "neighbour", "switch"},
}
_PARTS = {
    "port": {"port", "interface", "intf", "termination", "nic", "hca"},
    "rack": {"rack"},
    "unit": {"unit", "u", "ru"},
    "kind": {"type"},
    "device": {"device", "node", "hostname", "host", "switch", "system"},
}
_IGNORED_WORDS = {"side", "name", "number", "no", "fields"}  # UFM has `#Fields:StartDevice`
_CABLE_COLUMNS = {
    "label": {"label", "cable", "cable label", "cable id"},
    "speed": {"speed", "speed gbps", "speed gb s", "gbps", "rate", "link speed"},
    "status": {"status"},
    "fabric": {"fabric"},
}
_ENDS = ("device_a", "port_a", "device_b", "port_b")
_NOT_IN_USE = ("planned", "decommissioning")
_NOT_A_NETWORK = re.compile(r"power|console|^psu", re.IGNORECASE)
_PANEL = re.compile(r"^(dcim\W+)?(front|rear)\W*(port|\d)|circuit", re.IGNORECASE)
_PANEL_NAME = re.compile(r"patch|panel", re.IGNORECASE)


def read_table(text: str, problems: Problems) -> Plan:
    plan, left_out = Plan(problems.name), Counter[str]()
    for line, row in read_rows(text, _columns, ", ".join(_ENDS), problems):
        if reason := _reason_to_skip(row):
            left_out[reason] += 1
        elif missing := [column for column in _ENDS if column not in row]:
            problems.add(line, f"{' and '.join(missing)} left empty")
        elif "," in row["port_a"] + row["port_b"]:
            problems.add(line, "several ports in one cell; give each branch of a breakout a row")
        else:
            _add(plan, row, line, problems)
    plan.notes += [
        f"{count:,} of the plan's rows left out: {why}" for why, count in left_out.items()
    ]
    return plan


def _reason_to_skip(row: Row) -> str | None:
    sides = {column[-1] for column in _ENDS if column in row}
    if row.get("status", "").casefold() in _NOT_IN_USE:
        return f"status {row['status'].casefold()}"
    if any(_NOT_A_NETWORK.search(row.get(f"{c}_{s}", "")) for c in ("kind", "port") for s in "ab"):
        return "power or console cables"
    if len(sides) < 2:
        return "no far end"
    return "cables between patch panels" if _on_panel(row, "a") and _on_panel(row, "b") else None


def _on_panel(row: Row, side: str) -> bool:
    kind = row.get(f"kind_{side}")
    if kind:
        return bool(_PANEL.search(kind))
    port, device = row.get(f"port_{side}", ""), row.get(f"device_{side}", "")
    return bool(_PANEL.search(port) or _PANEL_NAME.search(device))


def _add(plan: Plan, row: Row, line: int, problems: Problems) -> None:
    speed = parse_speed(row["speed"]) if "speed" in row else None
    if "speed" in row and speed is None and row["speed"].casefold() != "auto":
        problems.add(line, f"the speed {row['speed'][:40]!r} is unclear; write it like 400G")
    label, fabric = row.get("label", ""), row.get("fabric", "")
    places = {s: Place(row[f"device_{s}"], row[f"port_{s}"]) for s in "ab" if not _on_panel(row, s)}
    a, *b = places.values()
    plan.links.append(PlannedLink(a, b[0] if b else None, line, speed, label, fabric))
    for side, place in places.items():
        facts = {key: row[f"{key}_{side}"] for key in ("rack", "unit") if f"{key}_{side}" in row}
        if facts := facts | ({"cable": label} if label else {}):
            plan.locations.append(Location(place, facts, fabric))


def _columns(cells: list[str]) -> list[str | None]:
    columns = [_column(cell) for cell in cells]
    # `device, port, peer device, peer port`, or `device, port, device, port`
    for part in ("device", "port", "rack", "unit"):
        for side in "ab":
            if part in columns and f"{part}_{side}" not in columns:
                columns[columns.index(part)] = f"{part}_{side}"
    known = [column if column and column not in _PARTS else None for column in columns]
    return known if set(_ENDS) <= set(known) else []


def _column(cell: str) -> str | None:
    if whole := next((column for column, names in _CABLE_COLUMNS.items() if cell in names), None):
        return whole
    spaced = re.sub(r"\b(device|port|node|rack)([abz12])\b", r"\1 \2", _split_joined(cell))
    words = [word for word in spaced.split() if word not in _IGNORED_WORDS]
    if cell in ("side a name", "side b name"):  # NetBox's name for the port
        return f"port_{words[0]}"
    sides = [(word, side) for word in words for side, names in _SIDES.items() if word in names]
    # In `source host` and `a end`, the first word tells the side.
    sides.sort(key=lambda found: found[0] in ("host", "switch", "end"))
    rest = [word for word in words if word != "end" and not (sides and word == sides[0][0])]
    parts = [next((p for p, names in _PARTS.items() if w in names), None) for w in rest]
    if (
        None in parts or not (parts or sides) or cell.isdigit()
    ):  # UFM's spare columns are `_2`, `_3`
        return None
    part = next((each for each in _PARTS if each in parts), "device")
    return f"{part}_{sides[0][1]}" if sides else part


def _split_joined(cell: str) -> str:
    return re.sub(r"\b(start|end|src|dst|peer|a|b|z)(device|port)\b", r"\1 \2", cell)


def write_table(links: Iterable[PlannedLink]) -> str:
    links = list(links)
    several = len({link.fabric for link in links}) > 1
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*_ENDS, "speed", "label", *["fabric"] * several])
    for link in links:
        b = link.b or Place("patch panel", "front port")
        speed = f"{link.speed_bps / 1e9:.6g}G" if link.speed_bps else ""
        cells = [link.a.device, link.a.port, b.device, b.port, speed, link.label]
        writer.writerow(_as_text(cell or "") for cell in [*cells, *[link.fabric] * several])
    return stream.getvalue()


def _as_text(cell: str) -> str:
    """Escape a cell, so that a device's name cannot become a formula or a comment."""
    return escape_formulas(f"'{cell}" if cell.startswith(tuple("#'\t\r")) else cell)
