"""Parses `ibstat` and the older `ibstatus`."""

import re

from fabricmon.model.info import physical_link_info
from fabricmon.model.reading import LinkLayer, PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.topology import guid_text, is_unicast
from fabricmon_collectors.saved.iblinkinfo import link_state
from fabricmon_collectors.saved.lines import undated, walk

_ADAPTER = re.compile(r"^[ \t]*(?:CA|Switch|Router|iWARP RNIC):? '([^'\n]{1,64})'[ \t]*$", re.M)
_PORT = re.compile(r"Port (\d{1,3}):")
_STATUS = re.compile(r"Infiniband device '([^'\n]{1,64})' port (\d{1,3}) status:")
_RATE = re.compile(r"(\d{1,5}(?:\.\d{1,3})?)\b(?: Gb/sec \((1|2|4|8|12)X)?")
_ADAPTER_ROWS = {
    "ca type",
    "number of ports",
    "firmware version",
    "hardware version",
    "node guid",
    "system image guid",
}
_PORT_ROWS = {
    "state",
    "physical state",
    "rate",
    "effective speed",
    "base lid",
    "lmc",
    "sm lid",
    "capability mask",
    "port guid",
    "default gid",
    "link layer",
}
_STATUS_LABELS = {"phys state": "physical state", "link_layer": "link layer"}
_LAYERS: dict[str, LinkLayer] = {"infiniband": "infiniband", "ethernet": "ethernet"}


def recognise(text: str) -> bool:
    return bool(_ADAPTER.search(text) or _STATUS.search(text))


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk(text, parser.take)
    ports = [_describe(name, rows) for name, rows in parser.ports]
    parsed = Parsed(undated("ibstat", ports), skipped)
    if any(line.startswith("ibpanic") for _, line in skipped):
        parsed.unread.append("ibstat stopped at an adapter that it could not read")
    if len(parsed.readings) > 1:
        parsed.warnings.append("a port is listed more than once: its last state is kept")
    return parsed


class _Parser:
    def __init__(self) -> None:
        self.ports: list[tuple[str, dict[str, str]]] = []
        self._adapter = ""
        self._adapter_rows: dict[str, str] = {}
        self._port_rows: dict[str, str] | None = None

    def take(self, line: str) -> bool:
        if adapter := _ADAPTER.match(line):
            self._adapter, self._adapter_rows, self._port_rows = adapter[1], {}, None
        elif status := _STATUS.fullmatch(line):
            self._adapter, self._adapter_rows = "", {}
            self._start(f"{status[1]}/{status[2]}")
        elif self._adapter and (port := _PORT.fullmatch(line)):
            self._start(f"{self._adapter}/{port[1]}")
        else:
            return self._take_row(line)
        return True

    def _start(self, name: str) -> None:
        self._port_rows = dict(self._adapter_rows)
        self.ports.append((name, self._port_rows))

    def _take_row(self, line: str) -> bool:
        label, _, value = line.partition(":")
        label = _STATUS_LABELS.get(label.lower(), label.lower())
        if label in _ADAPTER_ROWS and self._port_rows is not None:
            self._adapter, self._port_rows = "", None  # the next adapter's name has been lost
        if label in _ADAPTER_ROWS and self._adapter:
            self._adapter_rows[label] = value.strip()
        elif label in _PORT_ROWS and self._port_rows is not None and label not in self._port_rows:
            self._port_rows[label] = value.strip()
        else:
            return False
        return True


def _describe(name: str, rows: dict[str, str]) -> PortReading:
    layer = _LAYERS.get(rows.get("link layer", "").lower())
    # An Ethernet port says `Disabled` whenever it has no carrier.
    physical = "" if layer == "ethernet" else rows.get("physical state", "")
    state = link_state(rows.get("state", "").split(":")[-1].strip(), physical)
    port = PortReading(name=name, link_layer=layer, state=state)
    if state not in ("down", "admin_down") and (rate := _RATE.match(rows.get("rate", ""))):
        port.speed_bps, port.width = float(rate[1]) * 1e9, int(rate[2]) if rate[2] else None
    if state == "down":
        port.info |= physical_link_info(physical)
    # ibstatus gives the GUID as the second half of the GID.
    digits = rows.get("port guid", "").removeprefix("0x") or rows.get("default gid", "")[20:]
    if layer != "ethernet" and re.fullmatch(r"[0-9a-f]{16}", digits := digits.replace(":", "")):
        port.guid = guid_text(int(digits, 16)) if int(digits, 16) else None
    lid = rows.get("base lid", "")
    if re.fullmatch(r"[1-9][0-9]{0,4}|0x[0-9a-f]{1,4}", lid) and is_unicast(int(lid, 0)):
        port.info["lid"] = str(int(lid, 0))
    for key, label in (
        ("model", "ca type"),
        ("firmware", "firmware version"),
        ("system_guid", "system image guid"),
    ):
        if rows.get(label):
            port.info[key] = rows[label][:64]
    return port
