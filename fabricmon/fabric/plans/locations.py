"""Read and apply the CSV that tells a technician where each port is."""

from pathlib import Path

from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.csv_file import read_rows
from fabricmon.fabric.plans.plan import MAX_BYTES, MAX_NAME_LENGTH, Location, Problems, is_usable
from fabricmon.fabric.plans.spelling import LooseFinder, plain_key
from fabricmon.fabric.state import Fabric
from fabricmon.model.errors import InputError
from fabricmon.util.files import read_text

FACTS = ("rack", "unit", "panel", "cable")
DEVICE_HEADINGS = {
    "device",
    "device name",
    "host",
    "hostname",
    "host name",
    "node",
    "switch",
    "name",
}
_COLUMNS = {
    "device": DEVICE_HEADINGS,
    "port": {"port", "port name", "interface"},
    "rack": {"rack", "rack name", "cabinet"},
    "unit": {"unit", "u", "ru", "rack unit", "position"},
    "panel": {"panel", "front panel", "front panel name", "panel name", "front panel port"},
    "cable": {"cable", "label", "cable label", "cable id"},
    "fabric": {"fabric"},
}


def read_locations(path: Path) -> list[Location]:
    problems = Problems(str(path))
    wanted = f"device and any of port, {', '.join(FACTS)}"
    locations = []
    given: dict[object, tuple[str, int]] = {}
    for line, row in read_rows(read_text(path, MAX_BYTES), _columns, wanted, problems):
        facts = {key: row[key][:MAX_NAME_LENGTH] for key in FACTS if key in row}
        place, fabric = Place(row.get("device", ""), row.get("port")), row.get("fabric", "")
        if facts and not place.device:
            problems.add(line, "device left empty")
        elif not place.port and facts.keys() & {"panel", "cable"}:
            problems.add(line, "a front-panel name or cable label needs its port")
        elif facts and is_usable(place, line, problems):
            locations.append(Location(place, facts, fabric))
            for key, value in facts.items():
                was, at = given.setdefault((fabric, plain_key(place), key), (value, line))
                if was.casefold() != value.casefold():
                    problems.add(line, f"{place} has {key} {value}, but {was} on line {at}")
    problems.stop_if_any()
    if not locations:
        raise InputError(f"{path}: holds no location")
    return locations


def _columns(cells: list[str]) -> list[str | None]:
    columns = [next((c for c, names in _COLUMNS.items() if cell in names), None) for cell in cells]
    return columns if "device" in columns and set(FACTS) & set(columns) else []


def apply_locations(fabric: Fabric, finder: LooseFinder, locations: list[Location]) -> list[Place]:
    """Give ports their locations, and return the places that the fabric does not know.

    A port's own row wins over its device's, and a later row over an earlier one.
    """
    unknown = []
    for port in fabric.ports:
        if port.location:
            port.location = {}
    for each in sorted(locations, key=lambda each: each.place.port is not None):
        if each.fabric not in ("", fabric.name):
            continue
        if each.place.port is None:
            device = finder.device(each.place.device)
            ports = device.ports if device else []
        else:
            found = finder.find(each.place).ports
            ports = [*found] if len(found) == 1 else []
        for port in ports:
            port.location = port.location | each.facts
        if not ports:
            unknown.append(each.place)
    return unknown
