"""Parses `ibv_devinfo`. Only with `-v` does it print a link's speed, width and physical state."""

import re

from fabricmon.model.info import physical_link_info
from fabricmon.model.reading import LinkLayer, PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.topology import guid_text, is_unicast
from fabricmon_collectors.saved.iblinkinfo import link_state
from fabricmon_collectors.saved.lines import undated, walk

_ADAPTER = re.compile(r"^[ \t]*hca_id:[ \t]*(\S{1,64})[ \t]*$", re.MULTILINE | re.IGNORECASE)
_ROW = re.compile(r"([a-z][a-z0-9_ ]{1,40}|gid\[ *\d{1,4}\]):\s*(.{0,200})", re.IGNORECASE)
# `-v` lists what the adapter can do, one name to a line.
_CAPABILITY = re.compile(
    r"[A-Z][A-Z0-9_ ]{2,60}|.{1,40} (offload|not supported)|Delay drop|.{1,40} caps"
)
_LAYERS: dict[str, LinkLayer] = {
    "infiniband": "infiniband",
    "ib": "infiniband",
    "ethernet": "ethernet",
}

Rows = dict[str, str]


def recognise(text: str) -> bool:
    return bool(_ADAPTER.search(text))


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk(text, parser.take)
    ports = [_describe(name, rows) for name, rows in parser.ports if "state" in rows]
    return Parsed(undated("ibv_devinfo", ports), skipped)


class _Parser:
    def __init__(self) -> None:
        self.ports: list[tuple[str, Rows]] = []
        self._adapter = ""
        self._adapter_rows: Rows = {}
        self._port_rows: Rows | None = None
        self._number = 0

    def take(self, line: str) -> bool:
        if adapter := _ADAPTER.match(line):
            self._adapter, self._adapter_rows = adapter[1], {}
            self._port_rows, self._number = None, 0
            return True
        row = _ROW.fullmatch(line)
        if not self._adapter or not row or ": " in row[2]:  # `bash: ...: not found` is no row
            return bool(self._adapter and _CAPABILITY.fullmatch(line))
        label, value = row[1].lower().replace(" ", ""), row[2]
        if label == "port" and re.fullmatch(r"\d{1,3}", value) and int(value) > self._number:
            self._start(int(value))
        elif label == "state" and not value.upper().startswith("PORT_"):
            return False  # another tool's row
        elif label == "state" and (self._port_rows is None or label in self._port_rows):
            self._start(self._number + 1)  # grep has removed the port's number
        elif label == "port" or (label == "transport" and self._port_rows is not None):
            self._adapter = ""  # the next adapter's name has been lost
            return False
        rows = self._adapter_rows if self._port_rows is None else self._port_rows
        rows.setdefault(label, value)
        return True

    def _start(self, number: int) -> None:
        self._port_rows, self._number = dict(self._adapter_rows), number
        self.ports.append((f"{self._adapter}/{number}", self._port_rows))


def _describe(name: str, rows: Rows) -> PortReading:
    layer = _LAYERS.get(rows.get("link_layer", "").lower())
    # An Ethernet port says `DISABLED` whenever it has no carrier.
    physical = "" if layer == "ethernet" else rows.get("phys_state", "")
    state = link_state(rows["state"].lower().removeprefix("port_"), physical)
    port = PortReading(name=name, link_layer=layer, state=state)
    if state == "down":
        port.info |= physical_link_info(physical)
    width = re.match(r"(1|2|4|8|12)[Xx]", rows.get("active_width", ""))
    lane_gbps = re.match(r"(\d{1,3}(?:\.\d{1,4})?) ?[Gg]", rows.get("active_speed", ""))
    if width and state in ("up", "init"):
        port.width = int(width[1])
        port.speed_bps = float(lane_gbps[1]) * 1e9 * port.width if lane_gbps else None
    if layer != "ethernet":
        # The second half of the first GID is the port's GUID.
        gid = re.match(r"[0-9a-f:]{20}((?:[0-9a-f]{4}:?){4})\b", rows.get("gid[0]", "").lower())
        port.guid = guid_text(int(gid[1].replace(":", ""), 16)) if gid else None
        if re.fullmatch(r"\d{1,5}", lid := rows.get("port_lid", "")) and is_unicast(int(lid)):
            port.info["lid"] = lid
    for key, label in (
        ("model", "board_id"),
        ("firmware", "fw_ver"),
        ("system_guid", "sys_image_guid"),
    ):
        if rows.get(label):
            port.info[key] = rows[label][:64]
    return port
