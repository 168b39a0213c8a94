"""What a person wants to see of a report: its worst rows, in a few columns."""

from collections.abc import Callable
from dataclasses import dataclass

from fabricmon.detect.alert import SEVERITY_ORDER
from fabricmon.features.reports.request import Request, Row
from fabricmon.features.reports.sheet import CLEAN_COVERAGE
from fabricmon.model.duration import format_duration
from fabricmon.util.spreadsheet import as_text

Cell = Callable[[Row], str]


@dataclass(frozen=True)
class Digest:
    title: str
    badness: Callable[[Row], float | None]  # None where the row has nothing to show
    columns: dict[str, Cell]
    charted: str  # what `amount` is
    amount: Callable[[Row], float | None]


def percent(value: float | None, digits: int = 1) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return ""
    step = 10**-digits
    shown = 100 * value if value in (0, 1) else min(max(100 * value, step), 100 - step)
    return f"{round(shown, digits):g}%"


def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def scaled(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    for prefix in ("", "k", "M", "G", "T", "P", "E"):
        if abs(value) < 999.5 or prefix == "E":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}".strip()


def _field(name: str, show: Callable[..., str] = as_text) -> Cell:
    return lambda row: "" if row.get(name) is None else show(row[name])


def _errors(row: Row) -> str:
    largest = sorted(row["errors"].items(), key=lambda item: -item[1])
    gaps = row["across_gaps"]
    told = [
        f"{name} {amount:,}" + (f" ({gaps[name]:,} across a gap)" if name in gaps else "")
        for name, amount in largest
        if amount
    ]
    return ", ".join(told + ["the window cuts a minute with errors"] * row["cut_minute"])


def _available(row: Row) -> str:
    """Show a range where unwatched time leaves the answer open."""
    least, seen = row["min_availability"], row["availability"]
    if least is None or (seen is not None and seen - least <= 1 - CLEAN_COVERAGE):
        return percent(seen, 3)
    return f"{percent(least)} to {percent(1 if seen is None else seen)}"


def _held(row: Row) -> float | None:
    shares = [row[n] for n in ("paused_share", "wait_share") if row[n] is not None]
    return max(shares) if shares else None


def _marks(row: Row) -> str:
    known = [n for name, n in row["totals"].items() if name.startswith("ecn_")]
    return scaled(sum(known)) if known else ""


def _light(row: Row) -> float | None:
    lowest: float | None = row["rx_dbm_min"]
    return -lowest if lowest is not None else -1e9 if row["samples"] or row["raw_ber"] else None


def _range(name: str) -> Cell:
    return lambda row: (
        "" if row[f"{name}_min"] is None else f"{row[f'{name}_min']:g} to {row[f'{name}_max']:g}"
    )


_DIGESTS = {
    "errors": Digest(
        "Errors",
        lambda row: sum(row["errors"].values()) or None,
        {"Status": _field("status"), "Increases": _errors},
        "Increase of all error counters",
        lambda row: sum(row["errors"].values()),
    ),
    "flaps": Digest(
        "Flaps and availability",
        lambda row: (
            row["flaps"] * 60
            + row["down_seconds"]
            + row["degraded_seconds"] / 2
            + (row["planned_flaps"] + row["excused_flaps"]) / 1e9
            + (row["planned_down_seconds"] + row["shut_seconds"] + row["backdated_seconds"]) / 1e9
            or None
        ),
        {
            "Status": _field("status"),
            "Flaps": _field("flaps"),
            "Down": _field("down_seconds", duration),
            "Device off": _field("outage_seconds", duration),
            "Degraded": _field("degraded_seconds", duration),
            "Available": _available,
            "Planned flaps": _field("planned_flaps"),
            "Excused": _field("excused_flaps"),
            "Planned down": _field("planned_down_seconds", duration),
            "Shut": _field("shut_seconds", duration),
            "Backdated": lambda row: "yes" * row["backdated"],
        },
        "Unplanned flaps",
        lambda row: row["flaps"],
    ),
    "congestion": Digest(
        "Congestion",
        lambda row: (
            (_held(row) or 0) + (row["tx_utilisation"] or 0) / 1e9 if row["totals"] else None
        ),
        {
            "Sent": lambda row: scaled(row["totals"].get("tx_bytes"), "B"),
            "Load": _field("tx_utilisation", percent),
            "Paused": _field("paused_share", lambda value: percent(value, 2)),
            "Pausing": _field("pausing_share", lambda value: percent(value, 2)),
            "No credit": _field("wait_share", lambda value: percent(value, 2)),
            "ECN marks": _marks,
        },
        "Time held back by pauses or for want of credit, %",
        lambda row: None if (held := _held(row)) is None else 100 * held,
    ),
    "optics": Digest(
        "Optics",
        _light,
        {
            "Light in, dBm": _range("rx_dbm"),
            "Margin, dB": _field("rx_margin_db"),
            "Light out, dBm": _range("tx_dbm"),
            "Hottest, °C": _field("temperature_celsius_max"),
            "Raw BER": _field("raw_ber", lambda value: f"{value:.1e}"),
        },
        "Hottest module, °C",
        lambda row: row["temperature_celsius_max"],
    ),
    "alerts": Digest(
        "Alerts",
        lambda row: row["alerts"],
        {
            "Alerts": _field("alerts"),
            "Critical": _field("critical"),
            "Mean to acknowledge": _field("mean_seconds_to_acknowledge", duration),
            "Mean to resolve": _field("mean_seconds_to_resolve", duration),
            "GPU-hours": _field("gpu_hours"),
        },
        "Alerts opened",
        lambda row: row["alerts"],
    ),
    "events": Digest(
        "Events",
        lambda row: 1,
        {"Time": _field("time"), "Event": _field("kind"), "Detail": _field("detail")},
        "",
        lambda row: None,
    ),
}
_SINGLE_ALERTS = Digest(
    "Alerts",
    lambda row: SEVERITY_ORDER[row["severity"]],
    {
        "Opened": _field("opened_at", lambda time: time[:19].replace("T", " ")),
        "Severity": _field("severity"),
        "Kind": _field("kind"),
        "To acknowledge": _field("seconds_to_acknowledge", duration),
        "To resolve": lambda row: (
            duration(row["seconds_to_resolve"]) or row["resolution"] or "firing"
        ),
        "GPU-hours": _field("gpu_hours"),
    },
    _DIGESTS["alerts"].charted,
    _DIGESTS["alerts"].amount,
)


def digest_of(request: Request) -> Digest:
    single = request.report == "alerts" and not request.group
    return _SINGLE_ALERTS if single else _DIGESTS[request.report]


def _place(device: str, port: str) -> Cell:
    return lambda row: as_text(" ".join(filter(None, (row[device], row[port]))))


def label_columns(request: Request) -> dict[str, Cell]:
    port = {"Port": _place("device", "port")}
    by_group: dict[str, dict[str, Cell]] = {
        "port": port,
        "link": port | {"Far end": _place("peer_device", "peer_port")},
        "device": {"Device": _field("device")},
        "rail": {"Rail": lambda row: as_text(row["rail"] or "none")},
        "serial": {"Serial": lambda row: as_text(row["serial"] or "unknown"), "In": _places},
        "fabric": {},
    }
    columns = {"Fabric": _field("fabric")} | by_group[request.group or "port"]
    return columns if request.by == "total" else columns | {"From": _field("from")}


def _places(row: Row) -> str:
    return as_text(row["places"][:4]) + (", ..." if len(row["places"]) > 4 else "")


def watch_columns(request: Request) -> dict[str, Cell]:
    if request.report == "events":
        return {}
    shown = {"Watched": _field("coverage", percent), "Resets": _field("resets")}
    return shown | {"Saturated": _field("saturated")}


def all_columns(request: Request) -> dict[str, Cell]:
    return label_columns(request) | digest_of(request).columns | watch_columns(request)
