"""The generated files of the `fabricmon_dashboards` package."""

from pathlib import Path

from dashboard_source import fault_rules
from dashboard_source.boards import (
    congestion,
    health,
    jobs,
    link,
    links,
    optics,
    overview,
    rails,
    switches,
)

PACKAGE = Path(__file__).parents[1] / "fabricmon_dashboards"
_BOARDS = (overview, switches, rails, jobs, congestion, links, optics, link, health)


def generated() -> dict[Path, str]:
    boards = [module.board() for module in _BOARDS]
    files = {PACKAGE / "dashboards" / f"{board.uid}.json": board.json() for board in boards}
    return files | {PACKAGE / "rules/fabricmon-faults.yaml": fault_rules.text()}
