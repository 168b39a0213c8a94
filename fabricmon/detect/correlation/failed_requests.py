"""Find the alert that explains failed RDMA requests.

Other symptoms last as long as their cause, so the two are found together. A failed request is
over at once, and is often read only when its cause has passed. So it is matched by time.
"""

from collections.abc import Iterable

from fabricmon.detect import paths
from fabricmon.detect.active import ActiveAlert
from fabricmon.detect.finding import Finding
from fabricmon.detect.registry import KINDS
from fabricmon.detect.rules.pause_storm import STORMS
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.ports import Port


def find_cause(
    view: View, failure: Finding, failed_at: float, open_alerts: Iterable[ActiveAlert]
) -> ActiveAlert | None:
    """Return the alert that best explains the failures: one on the NICs' own links comes first."""
    nics, kinds = failure.victims, KINDS[failure.kind].inhibited_by
    own = {end for nic in nics for end in nic.ends}
    on_path = None
    for active in (active for active in open_alerts if active.alert.kind in kinds):
        ports = _ports_at_fault(view, active)
        if _explains(view, active, own.intersection(ports), failed_at, nics, own_link=True):
            return active
        if not on_path and _explains(view, active, ports, failed_at, nics, own_link=False):
            on_path = active
    return on_path


def _ports_at_fault(view: View, active: ActiveAlert) -> list[Port]:
    directory, tracking = view.fabric.ports, active.tracking
    ids = tracking.port_ids + (tracking.victim_ids if active.alert.kind in STORMS else [])
    devices = map(directory.find_device, tracking.devices if not tracking.port_ids else ())
    ends = (end for device in filter(None, devices) for port in device.ports for end in port.ends)
    return [*filter(None, map(directory.by_id.get, ids)), *ends]


def _explains(
    view: View,
    active: ActiveAlert,
    ports: Iterable[Port],
    failed_at: float,
    nics: list[Port],
    own_link: bool,
) -> bool:
    """Return whether the alert's fault was losing the NICs' packets on one of these ports.

    A large fabric always has a dead or noisy link somewhere, which traffic has long since
    avoided. So a link on the path counts only if it dropped just before.
    """
    alert, interval = active.alert, view.interval(nics[0])
    began = alert.began_at <= failed_at + MINUTE_BUCKET + interval
    ended_at = active.tracking.quiet_since or view.now
    lasted = began and ended_at >= failed_at - paths.LEAD_SECONDS - interval
    if alert.kind in STORMS or (own_link and alert.kind != "link_flap"):
        losing = list(ports) if lasted and (own_link or not alert.stale) else []
    else:
        losing = [port for port in ports if paths.dropped_before(view, port, failed_at, interval)]
    return any(own_link or paths.may_carry(view, port, nics) for port in losing)
