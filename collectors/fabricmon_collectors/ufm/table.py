"""Splits UFM's CSV into one row for each port, and knows what its columns are called."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmon_collectors.site_counters import SiteCounters, SiteLayout

_BLANKS = frozenset(("", "N/A", "NA", "n/a", "nan", "None", "null"))
_MAX_TITLE_LINES = 20
_AGGREGATED = "4"  # on XDR, a row that sums a port's planes, which have rows of their own


def column_key(header: str) -> str:
    """Normalise a column's name. `Infiniband_MBOut_u_Gb` becomes `infinibandmbout`."""
    return re.sub(r"[^a-z0-9]", "", header.strip().lower().partition("_u_")[0])


class CounterColumn(NamedTuple):
    signal: str
    factor: int = 1
    ceiling: int | None = None


# Each signal's name and bits in PortCounters, then the other names of its 64-bit counter.
_PORT_COUNTERS: dict[str, tuple[str, int, *tuple[str, ...]]] = {
    "tx_packets": ("portxmitpkts", 32, "infinibandpckout"),
    "rx_packets": ("portrcvpkts", 32, "infinibandpckin"),
    "tx_unicast_packets": ("portunicastxmitpkts", 64),
    "rx_unicast_packets": ("portunicastrcvpkts", 64),
    "tx_multicast_packets": ("portmulticastxmitpkts", 64),
    "rx_multicast_packets": ("portmulticastrcvpkts", 64),
    "symbol_errors": (
        "symbolerrorcounter",
        16,
        "infinibandsymbolerrors",
        "symbolerrors",
        "physymbolerrors",
    ),
    "link_recoveries": ("linkerrorrecoverycounter", 8, "infinibandlinkrecovers"),
    "link_downs": ("linkdownedcounter", 8, "infinibandlinkdowned", "linkdownib", "linkdown"),
    "rx_errors": ("portrcverrors", 16, "infinibandrcverrors"),
    "rx_remote_errors": ("portrcvremotephysicalerrors", 16, "infinibandrcvremotephyserrors"),
    "rx_relay_errors": ("portrcvswitchrelayerrors", 16, "infinibandrcvswrelayerrors"),
    "tx_discards": ("portxmitdiscards", 16, "infinibandxmtdiscards"),
    "tx_constraint_errors": ("portxmitconstrainterrors", 8, "infinibandxmtconstrainterrors"),
    "rx_constraint_errors": ("portrcvconstrainterrors", 8, "infinibandrcvconstrainterrors"),
    "link_integrity_errors": ("locallinkintegrityerrors", 4, "infinibandlinkintegrityerrors"),
    "buffer_overruns": ("excessivebufferoverrunerrors", 4, "infinibandexcbufoverrunerrors"),
    "vl15_drops": ("vl15dropped", 16, "infinibandvl15dropped"),
    "xmit_wait_ticks": ("portxmitwait", 32, "infinibandxmitwait"),
}

# Column names differ between endpoints and releases. If a row has several, the first here wins.
COUNTERS: dict[str, CounterColumn] = {
    "portxmitdataextended": CounterColumn("tx_bytes", 4),
    "portrcvdataextended": CounterColumn("rx_bytes", 4),
    "portxmitdata": CounterColumn("tx_bytes", 4, 2**32 - 1),
    "portrcvdata": CounterColumn("rx_bytes", 4, 2**32 - 1),
    # These count bytes despite their name: a capture shows 288 for each management packet.
    "infinibandmbout": CounterColumn("tx_bytes"),
    "infinibandmbin": CounterColumn("rx_bytes"),
    **{
        column: CounterColumn(signal, 1, 2**bits - 1 if column == name else None)
        for signal, (name, bits, *others) in _PORT_COUNTERS.items()
        for column in (f"{name}extended", *others, name)
    },
    "phycorrectedbits": CounterColumn("fec_bit_errors"),
    "portfeccorrectableblockcounter": CounterColumn("fec_corrected_blocks", 1, 2**32 - 1),
    "effectiveerrors": CounterColumn("fec_retried_blocks"),
    "phyeffectiveerrors": CounterColumn("fec_retried_blocks"),
    "portfecuncorrectableblockcounter": CounterColumn("fec_retried_blocks", 1, 2**32 - 1),
}

# The columns whose unit `data_unit` finds, each with the column that counts its packets.
DATA_COLUMNS = {
    "portxmitdataextended": "portxmitpktsextended",
    "portrcvdataextended": "portrcvpktsextended",
}

FIELDS: dict[str, tuple[str, ...]] = {
    "time": ("timestamp",),
    "node_guid": ("nodeguid", "guid", "portguid", "sourceid"),
    "port_guid": ("portguid",),
    "number": ("portnum", "portnumber", "port"),
    "port_type": ("porttype",),
    "description": ("nodedescription", "nodedesc"),
    "device_id": ("deviceid",),
    "lid": ("lid",),
    "state": ("logicalstate",),
    "physical_state": ("phystate",),
    "speed": ("linkspeedactive",),
    "width": ("linkwidthactive",),
    "fec": ("activefec", "fecmodeactive"),
    "far_guid": ("linkpartnernodeguid",),
    "far_number": ("linkpartnerportnum",),
    "far_description": ("linkpartnerdescription",),
    "raw_ber": ("totalrawber", "rawber"),
    "effective_ber": ("effectiveber", "effber"),
    "symbol_ber": ("symbolber",),
    "temperature": ("moduletemperature", "cabletemperature", "temperature"),
    "volts": ("modulevoltage", "diagsupplyvoltage"),
    "cable_type": ("cabletype",),
    "module_type": ("cableidentifier",),
    "module_vendor": ("vendorname", "cablevendor"),
    "module_part": ("cablepn",),
    "module_serial": ("cablesn",),
}

# A pattern's first group is the index. UFM counts lanes from 0.
SERIES: dict[str, re.Pattern[str]] = {
    "lane_errors": re.compile(r"(?:phy)?rawerrorslane(\d)"),
    "histogram": re.compile(r"hist(\d|1[0-5])"),
    "rx": re.compile(r"rxpowerlane(\d)"),
    "tx": re.compile(r"txpowerlane(\d)"),
    "bias": re.compile(r"txbiaslane(\d)"),
}


class TableError(ValueError):
    """The text is not UFM's CSV."""


class UfmHeader:
    """Holds the position of each known column."""

    def __init__(self, columns: list[str], site: SiteCounters) -> None:
        places = {column_key(name): place for place, name in enumerate(columns)}
        self.size = len(columns)
        self.site = SiteLayout([name.strip().strip('"') for name in columns], site)
        self.fields = {
            key: [places[name] for name in names if name in places] for key, names in FIELDS.items()
        }
        self.counters: list[tuple[int, CounterColumn]] = [
            (places[name], counter) for name, counter in COUNTERS.items() if name in places
        ]
        self.data = {  # the place of each of `DATA_COLUMNS`, and that of its packets
            places[data]: places.get(packets)
            for data, packets in DATA_COLUMNS.items()
            if data in places
        }
        self.series = {
            key: sorted(
                (int(m[1]), at) for name, at in places.items() if (m := form.fullmatch(name))
            )
            for key, form in SERIES.items()
        }


@dataclass(slots=True)
class UfmRow:
    header: UfmHeader
    cells: list[str]  # `N/A` and the like are replaced by ""

    def text(self, key: str) -> str:
        for place in self.header.fields[key]:
            if cell := self.cells[place]:
                return cell[:200]
        return ""

    def series(self, key: str) -> dict[int, str]:
        return {index: self.cells[at] for index, at in self.header.series[key] if self.cells[at]}


@dataclass
class UfmTable:
    rows: dict[tuple[int, int], UfmRow] = field(default_factory=dict)  # by node GUID and port
    skipped: int = 0


def parse_guid(text: str) -> int | None:
    """Parse a GUID. UFM writes some with `0x` and leading zeros, and some without."""
    digits = re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]{1,16})", text)
    return (int(digits[1], 16) or None) if digits else None


def parse_port_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 255 else None


def read_table(text: str, site: SiteCounters | None = None) -> UfmTable:
    """Parse the CSV. Rows of one port are merged: cable fields may have a row of their own."""
    lines = io.StringIO(text, newline=None)
    header, separator = _find_header(lines, site or {})
    table = UfmTable()
    for cells in _records(csv.reader(lines, delimiter=separator), table):
        if len(cells) < header.size or any(cells[header.size :]):  # cut short, or shifted
            table.skipped += any(cells)
            continue
        row = UfmRow(header, ["" if (cell := raw.strip()) in _BLANKS else cell for raw in cells])
        if row.text("port_type") == _AGGREGATED:
            continue
        guid, number = parse_guid(row.text("node_guid")), parse_port_number(row.text("number"))
        if guid is None or number is None:
            table.skipped += any(row.cells)
        elif earlier := table.rows.get((guid, number)):
            earlier.cells = [old or new for old, new in zip(earlier.cells, row.cells, strict=False)]
        elif number:  # port 0 is the switch's management port, which has no cable
            table.rows[guid, number] = row
    return table


def _find_header(lines: io.StringIO, site: SiteCounters) -> tuple[UfmHeader, str]:
    for _, line in zip(range(_MAX_TITLE_LINES), lines, strict=False):
        separator = max(",;\t", key=line.count)
        header = UfmHeader(line.split(separator), site)
        if header.fields["node_guid"] and header.fields["number"]:
            return header, separator
    raise TableError("it is not CSV with a node GUID and a port number in its header")


def _records(reader: Iterator[list[str]], table: UfmTable) -> Iterator[list[str]]:
    while True:
        try:
            yield next(reader)
        except StopIteration:
            return
        except csv.Error:
            table.skipped += 1
