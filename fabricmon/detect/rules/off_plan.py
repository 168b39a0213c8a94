"""A cable that differs from the cabling plan. A planned link that is down is `link_down`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from fabricmon.detect import crossings
from fabricmon.detect.finding import Finding, either_end, observation
from fabricmon.detect.rule import Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.intent import Miswired
from fabricmon.fabric.ports import Port
from fabricmon.model.settings import Seconds
from fabricmon.util.text import counted

MAX_LISTED = 8


class Thresholds(RuleSettings):
    settle_for: Seconds = 90
    """How long the cabling must differ. Discovery and recabling both take a while."""
    most_alerts: Annotated[int, Field(ge=1)] = 10
    """More mistakes than this at once become one alert, as the plan itself is then likely wrong."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    cabling = view.fabric.intent.cabling
    if cabling is None:
        return
    groups = crossings.mistakes([each for each in cabling.miswired if each.port.peer])
    by_port = {group[0].port: group for group in groups}
    for wave in view.waves("miscabled", list(by_port)).values():
        yield from _mistakes(view, [by_port[port] for port in wave], limits)
    # One that is on the wrong rail already has its own alert.
    misplaced = {each.port for each in view.rails.misplaced}
    extra = [p for p in cabling.unplanned if p.peer and view.up[p.row] and p not in misplaced]
    for onset, wave in view.waves("miscabled", extra).items():
        yield _unplanned(view, wave, onset, limits)


def _mistakes(view: View, groups: list[list[Miswired]], limits: Thresholds) -> list[Finding]:
    if len(groups) <= limits.most_alerts:
        return [_miswired(view, group, limits) for group in groups]
    finding = _miswired(view, [each for group in groups for each in group], limits)
    finding.action = "Run `fabricmon audit` for the list. If the cables are right, "
    finding.action += "save them with `fabricmon plan save` and reload."
    return [finding]


def _miswired(view: View, group: list[Miswired], limits: Thresholds) -> Finding:
    ports = [each.port for each in group]
    if crossings.are_crossed(group):
        summary = f"The cables of {ports[0]} and {ports[1]} are crossed"
    elif len(group) == 1:
        summary = _describe(group[0])
    else:
        summary = f"{len(ports):,} cables differ from the plan: {words.some(ports)}"
    shown = group[:MAX_LISTED]
    return Finding(
        kind="miscabled",
        severity="warning",
        culprit=ports[0],
        also=[*ports[1:]],
        summary=summary,
        action=" ".join(dict.fromkeys(crossings.remedy(each, group) for each in shown)),
        began_at=view.now,
        evidence=[observation(each.port, _describe(each)) for each in shown],
        inputs=either_end(ports, None),
        clear_after=0,
        # A far end is remembered while its link is down, and the cable may be in someone's hand.
        opens=any(view.up[port.row] for port in ports),
        wait=limits.settle_for,
    )


def _unplanned(view: View, ports: list[Port], onset: float, limits: Thresholds) -> Finding:
    shown = ports[:MAX_LISTED]
    return Finding(
        kind="miscabled",
        severity="info",
        culprit=ports[0],
        also=[f"unplanned links since {onset:.0f}"],
        summary=f"The plan lacks {counted(len(ports), 'link')}, such as {words.link(ports[0])}",
        action="Add them to the plan and reload, or remove the cables.",
        began_at=view.now,
        evidence=[observation(p, f"{words.link(p)} is not in the plan") for p in shown],
        inputs=either_end(shown, None),
        clear_after=0,
        wait=limits.settle_for,
        causes=ports,
    )


def _describe(each: Miswired) -> str:
    return f"{each.port} is cabled to {each.port.peer}, but the plan says {each.wanted}"


RULE = Rule(find, Thresholds, needs=("peer",), slow=True)
