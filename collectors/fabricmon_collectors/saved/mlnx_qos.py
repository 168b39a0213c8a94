"""Parses `mlnx_qos -i INTERFACE`, which shows a ConnectX adapter's PFC and DSCP settings."""

import re

from fabricmon.model.reading import PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.saved.lines import PortNamer, undated, walk

_COMMAND = re.compile(r"(?:^|[\s/])mlnx_qos\b.{0,200}?(?:-i|--interface)[ =]*(\w[\w.@-]{0,63})")
_SIGNATURE = re.compile(r"^[ \t]*(Priority trust state|PFC configuration):", re.MULTILINE | re.I)
_TRUST = re.compile(r"priority trust state:\s*(dscp|pcp)")
_DSCP_ROW = re.compile(r"prio:([0-7])\s*dscp:((?:[0-9]{1,2},?){1,64}+)")
_ENABLED = re.compile(r"enabled((?:\s+[01]){8})")
_IGNORED = re.compile(
    r"(dcbx mode|dscp2prio mapping|default priority|receive buffer size \(bytes\)|cable len"
    r"|pfc configuration|tc|priority):|(priority|buffer)(\s+\d){8}$"
)


def recognise(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk(text, parser.take)
    return Parsed(undated("mlnx_qos", parser.ports), skipped)


class _Parser:
    def __init__(self) -> None:
        self.ports: list[PortReading] = []
        self._namer = PortNamer()
        self._priorities: dict[int, str] = {}  # of the latest port, by DSCP value

    def take(self, line: str) -> bool:
        if command := _COMMAND.search(line):
            self._namer.announce([command[1]])
            return True
        line = line.lower()
        if trust := _TRUST.fullmatch(line):
            self._info(new="trust")["trust"] = trust[1]
        elif row := _DSCP_ROW.fullmatch(line):
            info = self._info()
            values = map(int, re.findall(r"[0-9]{1,2}", row[2]))
            self._priorities |= dict.fromkeys(values, row[1])
            info["dscp_map"] = ",".join(f"{n}:{to}" for n, to in sorted(self._priorities.items()))
        elif enabled := _ENABLED.fullmatch(line):
            on = [str(priority) for priority, bit in enumerate(enabled[1].split()) if bit == "1"]
            self._info(new="pfc_priorities")["pfc_priorities"] = ",".join(on) or "none"
        else:
            return bool(_IGNORED.match(line))
        return True

    def _info(self, new: str = "") -> dict[str, str]:
        """Return the current port's info. A command or a repeated setting starts a new port."""
        if not self.ports or self._namer.has_name or new in self.ports[-1].info:
            self.ports.append(PortReading(name=self._namer.next_name(), link_layer="ethernet"))
            self._priorities = {}
        return self.ports[-1].info
