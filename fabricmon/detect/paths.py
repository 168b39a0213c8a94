"""Tell which links a NIC's traffic may cross. Its destinations are unknown, so rails decide."""

from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.ports import Port

# Requests fail about 30 s into a loss. The job then dies, which fails those of its other hosts.
LEAD_SECONDS = 180.0


def may_carry(view: View, link: Port, nics: list[Port]) -> bool:
    """Return whether the link is known to serve a rail of these NICs, or may serve any."""
    rails = view.rails
    if rails.optimised is False:
        return True
    if any(end.device.kind == "host" for end in link.ends):
        served = {rails.of(link)}
    else:
        served = {rails.of(port) for end in link.ends for port in end.device.ports} - {None}
    return not served or not served.isdisjoint(map(rails.of, nics))


def dropped_before(view: View, port: Port, failed_at: float, interval: float) -> bool:
    """Return whether the port lost its link just before a failure that was read at `failed_at`."""
    times = [*port.downs, view.table.since[port.row]] if port.state != "up" else port.downs
    slack = MINUTE_BUCKET + max(interval, view.interval(port))
    return any(failed_at - LEAD_SECONDS - slack <= time <= failed_at + slack for time in times)
