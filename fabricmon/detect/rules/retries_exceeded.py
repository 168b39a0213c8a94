"""RDMA requests that failed after their last retry, which ends the job that sent them.

Completion errors alone are no sign of it: every job that is cancelled flushes its requests.
"""

from collections.abc import Iterator
from typing import NamedTuple

from fabricmon.detect import paths
from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.onsets import TOGETHER_SECONDS
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.rules.pause_storm import STORMS
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.windows import MINUTE_BUCKET, Window
from fabricmon.fabric.health.limits import FAILED_REQUEST_WINDOW, RetryLimits
from fabricmon.fabric.ports import Port
from fabricmon.model.duration import format_duration
from fabricmon.util.text import counted
from fabricmon.util.times import rfc3339

KIND = SIGNAL = "retries_exceeded"
MAX_LISTED = 8
_CAUSES = (*STORMS, "link_down", "device_down", "port_init", "link_flap", "link_errors")


class Failures(NamedTuple):
    """The failed requests of one NIC within the window. Each time is the end of a 30 s bucket."""

    nic: Port
    requests: float
    first_at: float
    last_at: float


def find(view: View, limits: RetryLimits) -> Iterator[Finding]:
    for counter in view.counters(SIGNAL):
        assert counter.minutes
        # The readings need not be fresh: a host may well die right after its requests failed.
        failed, _ = counter.minutes.sums(view.now - FAILED_REQUEST_WINDOW, view.size)
        if nics := view.ports(failed > 0):
            gap = TOGETHER_SECONDS + max(map(view.interval, nics))
            for onset, wave in view.onsets.waves(KIND, nics, view.now, gap).items():
                failures = [_failures(view, counter.minutes, nic) for nic in wave]
                yield _finding(view, failures, onset, limits)


def _failures(view: View, window: Window, nic: Port) -> Failures:
    starts, amounts, _ = window.buckets(nic.row, view.now - FAILED_REQUEST_WINDOW)
    ends = starts[amounts > 0] + MINUTE_BUCKET
    return Failures(nic, float(amounts.sum()), float(ends[0]), float(ends[-1]))


def _finding(view: View, failures: list[Failures], onset: float, limits: RetryLimits) -> Finding:
    failures.sort(key=lambda each: (each.first_at, -each.requests, each.nic.id))
    nics = [each.nic for each in failures]
    first, interval = nics[0], view.interval(nics[0])
    began_at, last_at = min(onset, failures[0].first_at), max(each.last_at for each in failures)
    senders = f"{len(nics):,} NICs ({words.some(nics)})" if len(nics) > 1 else str(first)
    drops = _drops(view, nics, began_at, interval)
    # Where readings are this far apart, the one that shows the failure has shown its cause too.
    wait = limits.wait_for_cause + interval if interval < FAILED_REQUEST_WINDOW / 4 else 0.0
    return Finding(
        kind=KIND,
        severity="warning",
        culprit=first,
        also=[*nics],
        interchangeable=True,
        summary=f"RDMA requests from {senders} failed after their last retry",
        action=_action(first, drops),
        began_at=began_at,
        last_event_at=last_at - MINUTE_BUCKET,
        evidence=[*map(_evidence, failures[:MAX_LISTED]), *map(_drop_evidence, drops)],
        inputs=[(nic, SIGNAL) for nic in nics],
        clear_after=limits.clear_after,
        # Later the alert keeps its words, while its failures leave the window one by one.
        opens=view.now - last_at <= max(FAILED_REQUEST_WINDOW / 2, wait + 2 * interval),
        wait=wait,
        causes=nics if all(nic.device is first.device for nic in nics) else [],
        victims=nics,
    )


def _drops(view: View, nics: list[Port], failed_at: float, interval: float) -> list[Port]:
    """Return the links that dropped just before. One short drop has no alert, but ends a job."""
    ports = view.ports(view.table.down_count > 0)
    ports = [port for port in ports if paths.dropped_before(view, port, failed_at, interval)]
    links = dict.fromkeys(words.near_end(p) for p in ports if paths.may_carry(view, p, nics))
    return sorted(links, key=lambda link: link not in nics)[:MAX_LISTED]


def _action(nic: Port, drops: list[Port]) -> str:
    if drops:
        return (
            f"The link {words.link(drops[0])} dropped just before, which is the likely cause. "
            f"Unless somebody was working on it, reseat the cable at {words.both_ends(drops[0])}."
        )
    return (
        f"Read the log of the job that ran on {nic.device.name}. If a peer process died first, "
        "the network is not at fault. Otherwise test the path to the peer that the log names, "
        "for instance with `ib_write_bw`."
    )


def _evidence(failures: Failures) -> Evidence:
    window = format_duration(FAILED_REQUEST_WINDOW)
    text = f"{counted(failures.requests, 'request')} failed in {window}"
    return measure(failures.nic, SIGNAL, failures.requests, 1, "events", text)


def _drop_evidence(link: Port) -> Evidence:
    last = max(time for end in link.ends for time in end.downs)
    return Evidence(type="related", text=f"Link {words.link(link)} dropped at {rfc3339(int(last))}")


RULE = Rule(
    find,
    RetryLimits,
    kinds=(
        Kind(
            "retries_exceeded",
            "transport",
            "RDMA requests failed after their last retry",
            inhibited_by=_CAUSES,
            momentary=True,
        ),
    ),
    needs=(SIGNAL,),
    slow=True,
)
