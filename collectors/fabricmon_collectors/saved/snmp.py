"""Parses `snmpwalk` and snmprec files, using the SNMP collector's profiles."""

from fabricmon.model.saved import Parsed
from fabricmon_collectors.snmp import walks

_NO_SYSNAME = "switch"


def parse(text: str) -> Parsed:
    parsed = walks.parse_saved(text)
    for reading in parsed.readings:
        if reading.device == _NO_SYSNAME:
            reading.device = ""  # the file's name tells two such switches apart
    return parsed
