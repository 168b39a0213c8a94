"""The report that goes to a vendor with a module or cable: what it is, and how it has fared."""

import json
from dataclasses import replace

import sqlalchemy as sa
from pydantic import Field

from fabricmon.features.reports.catalog import Catalog, StoredPort, parse_serials
from fabricmon.features.reports.definition import Position
from fabricmon.features.reports.part_periods import find_periods
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.request import INSTANT, ReportRequest, Row, fabric_names, settle
from fabricmon.model.duration import format_duration
from fabricmon.model.errors import InputError
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.sql import storable
from fabricmon.storage.tables import modules, ports
from fabricmon.util.quantities import percent_text
from fabricmon.util.selector import escape
from fabricmon.util.times import rfc3339
from fabricmon.web.documents import Document, Layout, Model, Section, as_csv, when

MAX_STAYS = 100
_FOOTER = (
    "Times are UTC. Errors are counted where they arrive, so a bad transmitter shows at the far "
    "end. A stay ends when another part is seen in the port, when this part is seen in another, "
    "or when the port is retired. A cable has one serial at both of its ends."
)


class Stay(Model):
    """One period that the part spent in one port. Its facts are the last that were read there."""

    serial: str
    vendor: str | None
    part_number: str | None
    module_type: str | None
    firmware: str | None
    """The module's own"""
    fabric: str
    device: str
    port: str
    device_model: str | None
    """Of the adapter or switch that held it"""
    device_firmware: str | None
    peer_device: str | None
    peer_port: str | None
    from_: str = Field(alias="from")
    to: str
    coverage: float
    flaps: int | None
    down_seconds: float | None
    errors: dict[str, int] | None
    """Null if the port was not watched, or has no error counters"""
    peer_errors: dict[str, int] | None
    raw_ber: float | None
    rx_dbm_min: float | None
    rx_dbm_max: float | None
    tx_dbm_min: float | None
    tx_dbm_max: float | None
    bias_amperes_max: float | None
    temperature_celsius_max: float | None


class PartAlert(Model):
    id: str
    kind: str
    severity: str
    opened_at: str
    summary: str


class RmaReport(Document):
    serial: str
    vendor: str | None
    part_number: str | None
    firmware: str | None
    stays: list[Stay]
    """Oldest first"""
    alerts: list[PartAlert]
    """Those about a link while the part was at one of its ends"""

    def csv(self) -> bytes:
        return as_csv(Stay, self.stays)

    def layout(self) -> Layout:
        facts = {"vendor": self.vendor, "part number": self.part_number, "firmware": self.firmware}
        return Layout(
            title=f"RMA report for {self.serial}",
            lead="The part's history in each port that it has been in.",
            tiles={name: value or "not reported" for name, value in facts.items()},
            sections=[
                Section(
                    "Ports",
                    (
                        *("From, to", "Port", "Far end", "Watched"),
                        *("Drops", "Errors", "Errors at the far end", "Optics"),
                    ),
                    [_stay_cells(each) for each in self.stays],
                    "It was in no port in this window.",
                ),
                Section(
                    "Alerts",
                    ("Opened", "Severity", "Kind", "Fault"),
                    [[when(a.opened_at), a.severity, a.kind, a.summary] for a in self.alerts],
                ),
            ],
            footer=_FOOTER,
        )


def _stay_cells(stay: Stay) -> list[str | list[str]]:
    def counts(errors: dict[str, int] | None) -> str | list[str]:
        lines = [f"{name} {amount:,}" for name, amount in (errors or {}).items()]
        return lines or ("unknown" if errors is None else "none seen")

    holder = stay.device_model, stay.device_firmware and f"firmware {stay.device_firmware}"
    down = f", down {format_duration(stay.down_seconds)}" if stay.down_seconds else ""
    optics = {
        "in {:g} to {:g} dBm": (stay.rx_dbm_min, stay.rx_dbm_max),
        "out {:g} to {:g} dBm": (stay.tx_dbm_min, stay.tx_dbm_max),
        "up to {:g} °C": (stay.temperature_celsius_max,),
        "raw BER {:.1e}": (stay.raw_ber,),
    }
    return [
        [when(stay.from_), when(stay.to)],
        [f"{stay.fabric} {stay.device} {stay.port}", *filter(None, holder)],
        " ".join(filter(None, (stay.peer_device, stay.peer_port))),
        percent_text(stay.coverage),
        "unknown" if stay.flaps is None else f"{stay.flaps:,}{down}",
        counts(stay.errors),
        counts(stay.peer_errors),
        [text.format(*values) for text, values in optics.items() if None not in values],
    ]


def rma_report(
    connection: sa.Connection,
    serial: str,
    window: tuple[float | None, float | None],
    now: float,
    within: Confinement = UNCONFINED,
) -> RmaReport:
    if not (serial := serial.strip()):
        raise InputError("serial: it is empty")
    asked = ReportRequest("alerts", *window, serial=escape(serial), confined_to=within.fabrics)
    request = settle(connection, asked, now)
    if not (fabrics := _fabrics_with(connection, request, serial)):
        raise InputError(f"serial: fabricmon has never seen a part with the serial {serial[:64]!r}")
    periods = find_periods(connection, [Catalog(connection, name, request) for name in fabrics])
    stays = [_stay(connection, *each) for each in periods[-MAX_STAYS:]]
    alerts = Reader(replace(request, fabric=[*map(escape, fabrics)])).everything(connection)

    def latest(field: str) -> str | None:
        return next(filter(None, (getattr(stay, field) for stay in reversed(stays))), None)

    too_many = f"Only the last {MAX_STAYS} of {len(periods):,} stays are listed. Is it a serial?"
    return RmaReport(
        made_at=rfc3339(now),
        warnings=[too_many] * (len(periods) > MAX_STAYS),
        serial=latest("serial") or serial,
        vendor=latest("vendor"),
        part_number=latest("part_number"),
        firmware=latest("firmware"),
        stays=stays,
        alerts=[PartAlert.model_validate(row) for row in alerts if not row["superseded_by"]],
    )


def _fabrics_with(connection: sa.Connection, request: ReportRequest, serial: str) -> list[str]:
    query = sa.select(ports.c.fabric, ports.c.serials).where(
        ports.c.fabric.in_(fabric_names(connection, request)), ports.c.serials.is_not(None)
    )
    wanted = serial.casefold()
    return sorted(
        {
            fabric
            for fabric, serials in connection.execute(query)
            if any(each and each.casefold() == wanted for each in parse_serials(serials))
        }
    )


def _stay(
    connection: sa.Connection, whole: Catalog, port: StoredPort, start: float, end: float
) -> Stay:
    catalog = Catalog(connection, whole.fabric, replace(whole.request, start=start, end=end))
    far, serial = catalog.peer(port), catalog.serial_at(port, end) or ""
    # The reading that shows the next part still has this one's increases.
    own = replace(catalog.request, end=end + INSTANT, group="port", zeros=True)

    def row(report: str, end_of_link: StoredPort | None) -> Row:
        if end_of_link is None:
            return {}
        request = replace(own, report=report)
        if end_of_link is far:
            request = replace(request, start=start + INSTANT, serial=None)
        narrowed = catalog.for_request(request, end_of_link)
        rows, _ = request.definition(connection, narrowed).read(connection, Position(), 1)
        return rows[0] if rows else {}

    errors, flaps, optics = (row(report, port) for report in ("errors", "flaps", "optics"))
    key = {"fabric": catalog.fabric, "port_id": port.port_id, "serial": storable(serial)}
    facts = json.loads(connection.scalar(sa.select(modules.c.facts).filter_by(**key)) or "{}")
    drops_known = flaps.get("watched_seconds") or flaps.get("flaps")
    return Stay.model_validate(
        {name: optics.get(name) for name in Stay.model_fields}
        | {
            "serial": serial,
            "vendor": facts.get("module_vendor"),
            "part_number": facts.get("module_part"),
            "module_type": facts.get("module_type"),
            "firmware": facts.get("module_firmware"),
            "fabric": catalog.fabric,
            "device": port.device,
            "port": port.port,
            "device_model": facts.get("model"),
            "device_firmware": facts.get("firmware"),
            "peer_device": far and far.device,
            "peer_port": far and far.port,
            "from_": rfc3339(start),
            "to": rfc3339(end),
            "coverage": errors.get("coverage", 0.0),
            "flaps": flaps["flaps"] if drops_known else None,
            "down_seconds": flaps["down_seconds"] if drops_known else None,
            "errors": _increases(errors),
            "peer_errors": _increases(row("errors", far)),
        }
    )


def _increases(row: Row) -> dict[str, int] | None:
    """Return what rose, or None if no counter was watched. The row must have its zeros."""
    return {name: n for name, n in row["errors"].items() if n} if row.get("errors") else None
