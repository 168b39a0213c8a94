"""Parses `rdma statistic` and `rdma link`, as text, pretty text (`-p`) or JSON (`-j`)."""

import re
from typing import Any

from fabricmon.model.info import physical_link_info
from fabricmon.model.reading import PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.rdma.counters import translate
from fabricmon_collectors.saved.iblinkinfo import link_state
from fabricmon_collectors.saved.lines import COUNT, undated, walk_mixed

_LINK = re.compile(r"^[ \t]*link ([\w.-]{1,64}/\d{1,3})(?![^ \t\n])", re.MULTILINE)
_COUNTER_ROW = re.compile(rf"(\w{{1,80}})\s+({COUNT})")
_NAME_FIELDS = {"ifindex", "ifname", "port"}
_PER_QUEUE_PAIR = "cntn"  # `rdma statistic qp` counts only a part of a port's traffic


def recognise(text: str) -> bool:
    return bool(_LINK.search(text)) or ('"ifname"' in text and '"port"' in text)


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk_mixed(text, parser.take, parser.take_json)
    ports = [_describe(name, fields) for name, fields in parser.samples]
    return Parsed(undated("rdma", ports), skipped)


class _Parser:
    def __init__(self) -> None:
        self.samples: list[tuple[str, dict[str, str]]] = []
        self._latest: dict[str, dict[str, str]] = {}
        self._port = ""

    def take(self, line: str) -> bool:
        if link := _LINK.match(line):
            words = line[link.end() :].split()
            if _PER_QUEUE_PAIR in words:
                self._port = ""
                return False
            self._port = link[1]
            self._add(link[1], dict(zip(words[::2], words[1::2], strict=False)))
            return len(words) % 2 == 0
        if self._port and (row := _COUNTER_ROW.fullmatch(line)):
            self._add(self._port, {row[1]: row[2]})
            return True
        if line.startswith("link "):
            self._port = ""
        return False

    def _add(self, name: str, fields: dict[str, str]) -> None:
        """Add to the port's latest sample, or begin the next one if a field comes again."""
        if name not in self._latest or (self._latest[name].keys() & fields.keys()) - _NAME_FIELDS:
            self._latest[name] = {}
            self.samples.append((name, self._latest[name]))
        self._latest[name].update(fields)

    def take_json(self, document: Any) -> bool:
        entries = document if isinstance(document, list) else [document]
        taken = [self._take_entry(entry) for entry in entries]
        return all(taken)

    def _take_entry(self, entry: Any) -> bool:
        if not isinstance(entry, dict) or _PER_QUEUE_PAIR in entry:
            return False
        # A tool in between may have turned numbers into text, or into floats.
        texts = {
            key: str(value).strip().removesuffix(".0")
            for key, value in entry.items()
            if value is not None
        }
        name = f"{texts.get('ifname', '')}/{texts.get('port', '')}"
        if not re.fullmatch(r".{1,64}/[0-9]{1,3}", name):
            return False
        self._add(name, texts)
        return True


def _describe(name: str, fields: dict[str, str]) -> PortReading:
    counts = {key: int(text) for key, text in fields.items() if re.fullmatch(COUNT, text)}
    port = PortReading(name=name, values=translate({k: n for k, n in counts.items() if n < 2**64}))
    if "state" in fields:
        # Only an InfiniBand port has a LID; an Ethernet one says `DISABLED` with no carrier.
        port.link_layer = "infiniband" if "lid" in fields else "ethernet"
        physical = fields.get("physical_state", "") if "lid" in fields else ""
        port.state = link_state(fields["state"], physical)
        if port.state == "down":
            port.info |= physical_link_info(physical)
    if "netdev" in fields:
        port.aliases, port.info["netdev"] = (fields["netdev"],), fields["netdev"]
    return port
