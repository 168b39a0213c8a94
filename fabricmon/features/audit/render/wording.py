"""What the terminal and the page say alike."""

from fabricmon.fabric import words
from fabricmon.features.audit.report import AuditedFabric, Cell, Report, Unjudged, Verdict

_LINK_LAYERS = {"infiniband": "InfiniBand", "ethernet": "Ethernet"}


def verdict_text(verdict: Verdict | None) -> str:
    return (verdict or "not run").replace("_", " ")


def cell_text(value: Cell, unit: str = "") -> str:
    if value is None or isinstance(value, str):
        return "" if value is None else value
    plain = isinstance(value, int) or (0.001 <= abs(value) < 1e9) or not value
    text = f"{value:,.12g}" if plain else f"{value:.1e}"
    return text + (unit if unit in ("", "%", "x", ":1") else f" {unit}")


def fabric_text(fabric: AuditedFabric) -> str:
    parts = [
        _LINK_LAYERS.get(fabric.link_layer or ""),
        words.count(fabric.hosts, "host"),
        f"{fabric.switches:,} switch{'es' * (fabric.switches != 1)}",
        words.count(fabric.links, "link"),
        f"from {fabric.window.start} to {fabric.window.end}" if fabric.window else None,
    ]
    return f"{fabric.name}: {', '.join(filter(None, parts))}"


def unjudged_text(report: Report, gap: Unjudged, most: int) -> str:
    shown = gap.examples[:most]
    rest = f"; and {gap.count - len(shown):,} more" if gap.count > len(shown) else ""
    listed = f" ({gap.count:,}): {'; '.join(shown)}{rest}" if shown else ""
    return f"{prefix(report, gap.fabric)}{gap.reason}{listed}"


def prefix(report: Report, fabric: str) -> str:
    return f"{fabric}: " if fabric and len(report.fabrics) > 1 else ""
