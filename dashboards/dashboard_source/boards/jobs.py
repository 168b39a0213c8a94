"""The fabric as some jobs or tenants see it."""

from dashboard_source import style
from dashboard_source.board import Board, several, variable
from dashboard_source.panels import Panel, alert_list, chart, figure, listing
from dashboard_source.queries import ROWS, by, metric

_CHOSEN = ('tenant=~"$tenant"', 'job_id=~"$job_id"')
_HOSTS = by("fabric, device", "job_host", *_CHOSEN)
_ALERTS = by("fabric, alert_id", "alert_job", *_CHOSEN)


def _alert_count(severity: str) -> str:
    """Count the alerts on the chosen jobs. It is unknown, not zero, if no such job runs."""
    firing = by("fabric, alert_id", "alert_firing", f'severity="{severity}"')
    return f"count({firing} and {_ALERTS}) or 0 * count({_HOSTS})"


def _nics(
    title: str, about: str, gauge: str, value: str, unit: str, scale: style.Scale, low: bool = False
) -> Panel:
    columns = ("fabric", "device", "port", "rail")
    nics = f"{by(', '.join(columns), gauge)} and on (fabric, device) {_HOSTS}"
    query = f"{'bottomk' if low else 'topk'}({ROWS}, {nics})"
    return listing(title, about, query, value, unit, scale, columns=columns, lowest_first=low)


def board() -> Board:
    board = Board("jobs", "Is the fabric hurting this job or tenant?")
    board.mark_alerts(f"{metric('alert_firing')} and on (fabric, alert_id) {_ALERTS}", "Alerts")
    board.dashboard.refresh("1m")  # it reads a series of every NIC
    for each in (
        variable("tenant", "Tenant", metric("job_host")),
        variable("job_id", "Job", metric("job_host", _CHOSEN[0])),
    ):
        board.dashboard.with_variable(several(each).all_value(".*"))  # a job may have no tenant
    critical, warnings = _alert_count("critical"), _alert_count("warning")
    board.row(
        4,
        figure(
            "Hosts", "Unknown if no such job runs, or no scheduler is known.", f"count({_HOSTS})"
        ),
        figure("Critical", "Alerts that touch these jobs.", critical, scale=style.ANY_IS_BAD),
        figure("Warnings", "Alerts that touch these jobs.", warnings, scale=style.ANY_WARNS),
    )
    about = "Alerts whose cause, victims or exposed NICs are on these jobs' hosts."
    board.row(8, alert_list("Alerts on these jobs", about, among=_ALERTS))
    board.row(
        9,
        _nics(
            "NICs held back",
            "The share of time that each NIC of these jobs was held back.",
            *("nic_stalled_ratio", "Held back", "percentunit", style.STALL),
        ),
        _nics(
            "NICs with errors",
            "At either end of the NIC's link in the last 10 minutes.",
            *("nic_recent_errors", "Errors", "short", style.ERRORS),
        ),
        _nics(
            "Least busy NICs",
            "Traffic sent, as a share of the line rate.",
            *("nic_load_ratio", "Load", "percentunit", style.LOAD),
            low=True,
        ),
    )
    hosts = by("job_id, tenant, device", "job_host", *_CHOSEN)
    board.row(
        8,
        listing(
            "Jobs",
            "The 100 largest that run now. A job's id opens what fabricmon says of it.",
            f"topk(100, count by (job_id, tenant) ({hosts}))",
            "Hosts",
            columns=("job_id", "tenant"),
        ),
        chart(
            "Alerts", "Alerts that touch these jobs.", {"critical": critical, "warning": warnings}
        ),
    )
    return board
