"""A link that keeps dropping. Counters show the drops between two readings too."""

from collections.abc import Iterator

from fabricmon.detect.finding import Finding, either_end, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.flaps import Flapping, judge_drops
from fabricmon.fabric.health.limits import FlapLimits
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import Port

# A device that went quiet just before a drop may be restarting. It gets this long to say so.
RESTART_SECONDS = 300.0


def find(view: View, limits: FlapLimits) -> Iterator[Finding]:
    enough = view.table.down_count >= min(limits.warning_drops, limits.critical_drops)
    for port in view.ports(enough & view.table.is_cable):
        settled = [time for time in port.downs if _is_settled(view, port, time)]
        if flapping := judge_drops(settled, view.now, limits):
            yield _finding(port, flapping, opens=True)
        elif flapping := judge_drops(port.downs, view.now, limits):
            yield _finding(port, flapping, opens=False)


def _is_settled(view: View, port: Port, time: float) -> bool:
    """Return whether the far end has had time to explain a drop by routine work."""
    age, far = view.now - time, port.peer
    if age > RESTART_SECONDS:
        return True
    overdue = overdue_after(view.interval(port))
    if port.state != "up" and age < overdue:
        return False
    if age < 2 * overdue and any(end.device.health == "doubtful" for end in port.ends):
        return False
    if age < overdue and _awaits_other_links(view, port, time):
        return False
    if far is None or not far.observed:
        return True
    return not time - RESTART_SECONDS < view.table.heard[far.row] < time - 1


def _awaits_other_links(view: View, port: Port, time: float) -> bool:
    """Return whether readings are still due that may show a reset of all the host's NICs."""
    nics = (nic for end in port.ends if end.device.kind == "host" for nic in end.device.ports)
    rows = [end.row for nic in nics for end in nic.ends]
    return bool((view.fresh[rows] & (view.table.heard[rows] < time - 1)).any())


def _finding(port: Port, flapping: Flapping, opens: bool) -> Finding:
    text = f"{flapping}; the limit is {flapping.limit}"
    culprit = words.near_end(port)
    return Finding(
        kind="link_flap",
        severity=flapping.severity,
        culprit=culprit,
        summary=f"Link {words.link(culprit)} {flapping}",
        action=f"Reseat the cable at {words.both_ends(culprit)}, and clean it if it is optical. "
        "If it drops again, replace it.",
        began_at=flapping.began_at,
        evidence=[measure(port, "link_downs", flapping.drops, flapping.limit, "events", text)],
        inputs=either_end([port], None),
        clear_after=0,  # the windows are the hysteresis
        opens=opens,
    )


RULE = Rule(
    find,
    FlapLimits,
    kinds=(Kind("link_flap", "link", "A link keeps dropping", drains=True),),
    needs=("link_downs", "state"),
    by_link=True,
)
