"""Turn readings into alerts. The daemon, a replay and the demo run this, each on its clock."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Annotated

from pydantic import Field

from fabricmon.detect.active import Tracking, Update
from fabricmon.detect.alert import Alert
from fabricmon.detect.correlation.correlator import Correlator
from fabricmon.detect.finding import Finding
from fabricmon.detect.overrides import run_rule
from fabricmon.detect.registry import KINDS, RULES, AllThresholds
from fabricmon.detect.retired import alerts_only_about, without_retired
from fabricmon.detect.rule import Rule
from fabricmon.detect.rules.link_degraded import slow_ports
from fabricmon.detect.stall_log import StallLog
from fabricmon.detect.tracker import ImpactOf, Tracker
from fabricmon.detect.view import View
from fabricmon.fabric import liveness, retirement
from fabricmon.fabric.health.overrides import MAX_OVERRIDES, Override
from fabricmon.fabric.health.port_limits import PortLimits, port_limits
from fabricmon.fabric.identify.addresses import review_shared_addresses
from fabricmon.fabric.ingest import IngestPipeline
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rail_inference import infer_rails
from fabricmon.fabric.rails import RailSettings
from fabricmon.fabric.record.status import forget_faults
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.model.reading import Reading
from fabricmon.model.settings import Seconds, Settings

log = logging.getLogger(__name__)

SLOW_RULE_SECONDS = 14.0  # just under a multiple of the usual intervals, so that jitter skips none
RETIRE_EVERY = 3600.0


class Limits(Settings):
    fabrics: Annotated[int, Field(ge=1)] = 64
    """Readings of further fabrics are counted and dropped."""
    ports: Annotated[int, Field(ge=1)] = 250_000
    """Ports in all fabrics together. Further ones are counted and dropped."""
    retire_after: Seconds = 7 * 86400
    """A port that nobody has reported for this long is forgotten. Its history stays."""


class EngineSettings(Settings):
    rules: AllThresholds = Field(default_factory=AllThresholds)
    """The thresholds of each rule."""
    overrides: Annotated[tuple[Override[AllThresholds], ...], Field(max_length=MAX_OVERRIDES)] = ()
    """Other thresholds for some links and devices. The last match that sets a key wins."""
    rails: RailSettings = Field(default_factory=RailSettings)
    """Overrides for the rails, which are otherwise inferred from the cabling."""
    limits: Limits = Field(default_factory=Limits)
    """Bounds on what is kept in memory."""

    def limits_for(self, fabric: Fabric) -> PortLimits[AllThresholds]:
        """Return the thresholds of each of the fabric's links and devices."""
        return port_limits(fabric, self.rules, self.overrides)

    def ports_by_override(self, fabrics: Iterable[Fabric]) -> list[int]:
        """Count the ports that each override matches in these fabrics."""
        counts = [self.limits_for(fabric).matched for fabric in fabrics]
        return [sum(each[number] for each in counts) for number in range(len(self.overrides))]


class Watched:
    """One fabric, with its alerts."""

    def __init__(self, fabric: Fabric, impact_of: ImpactOf) -> None:
        self.fabric, self.tracker = fabric, Tracker(impact_of)
        self.correlator = Correlator(self.tracker)
        self.stalls = StallLog()
        self.findings: dict[Rule, list[Finding]] = {}  # each rule's latest
        self.slow_rules_ran = self.retired_at = NEVER
        self.surveyed_layout = -1

    def close_alert(self, alert_id: str, text: str, now: float) -> None:
        """End an alert by hand, if it still fires. Its links start with a clean record."""
        if not (active := self.tracker.active.get(alert_id)):
            return
        if KINDS[active.alert.kind].family == "link":
            for port in filter(None, map(self.fabric.ports.by_id.get, active.tracking.port_ids)):
                self._forget_faults(port)
        self.correlator.close_by_hand(active, text, now)

    def link_verified(self, port: Port, text: str, now: float) -> None:
        """Give a link that has passed a test a clean record, and end its alert."""
        self._forget_faults(port)
        self.correlator.link_verified(port, text, now)

    def end_alerts_of(self, devices: list[Device], text: str, now: float) -> list[str]:
        """End the alerts of devices that are being retired, and return their ids."""
        ports = [port for device in devices for port in device.ports]
        ending = alerts_only_about(self.tracker.active.values(), ports, devices)
        for active in ending:
            self.correlator.close_by_hand(active, text, now)
        return [active.alert.id for active in ending]

    def unplug(self, ports: list[Port], text: str, now: float) -> None:
        """Forget links that were removed on purpose, and end their alerts."""
        for active in alerts_only_about(self.tracker.active.values(), ports):
            self.correlator.close_by_hand(active, text, now)
        retirement.unplug(self.fabric, ports, now)
        self.fabric.free_dropped_rows()
        self.survey_again()

    def survey_again(self) -> None:
        """Have the next evaluation apply the plan, work out the rails and run every rule."""
        self.surveyed_layout, self.slow_rules_ran = -1, NEVER

    def _forget_faults(self, port: Port) -> None:
        forget_faults(self.fabric, port)
        self.slow_rules_ran = NEVER  # their last findings are based on what is now forgotten


class Engine:
    def __init__(self, settings: EngineSettings | None = None) -> None:
        self.settings = settings or EngineSettings()
        self.watched: dict[str, Watched] = {}
        self.now = NEVER  # of the latest evaluation
        self.started = NEVER  # of the first one; nothing could be heard before
        self.refused_readings = 0  # of fabrics beyond the limit
        self.rule_failures: dict[str, int] = defaultdict(int)
        # Called with each new fabric, before its first reading.
        self.on_fabric: list[Callable[[Fabric], None]] = []
        # Called when a fabric's ports or cabling have changed, to add what the site knows of them.
        self.on_layout: list[Callable[[Fabric], None]] = []
        # Asked whenever an alert is updated. It is set by whoever knows the running jobs.
        self.impact_of: ImpactOf = lambda alert, now: alert.impact
        # Says whether a host was taken out of service on purpose. The same component sets it.
        self.is_drained: Callable[[str], bool] = lambda host: False

    @property
    def fabrics(self) -> list[Fabric]:
        return [each.fabric for each in self.watched.values()]

    @property
    def firing(self) -> list[Alert]:
        return [each.alert for w in self.watched.values() for each in w.tracker.active.values()]

    def watch(self, name: str) -> Watched:
        if name not in self.watched:
            self.watched[name] = Watched(Fabric(name), lambda *args: self.impact_of(*args))
            for hook in self.on_fabric:
                hook(self.watched[name].fabric)
        return self.watched[name]

    def configure(self, settings: EngineSettings) -> None:
        self.settings = settings
        for each in self.watched.values():
            each.survey_again()

    def ingest(self, readings: Iterable[Reading]) -> None:
        """Take in readings. None is kept, so those of an iterator stay in the processor's cache."""
        pipelines: dict[str, IngestPipeline] = {}
        try:
            for name, run in groupby(readings, attrgetter("fabric")):
                if name not in self.watched and len(self.watched) >= self.settings.limits.fabrics:
                    self.refused_readings += sum(1 for _ in run)
                    continue
                fabric = self.watch(name).fabric
                elsewhere = sum(len(other.ports) for other in self.fabrics if other is not fabric)
                fabric.max_ports = self.settings.limits.ports - elsewhere
                pipeline = pipelines[name] = pipelines.get(name) or IngestPipeline(fabric)
                for reading in run:
                    pipeline.take(reading)
        finally:
            for pipeline in pipelines.values():
                pipeline.flush()

    def finish(self) -> None:
        """Take in the readings that wait for later ones, as no more will come."""
        for fabric in self.fabrics:
            _release(fabric, math.inf)

    def evaluate(self, now: float, skip: Collection[str] = ()) -> list[Update]:
        """Run the rules, and return the alerts' updates. A `now` in the past changes nothing.

        The fabrics in `skip` keep their alerts as they are.
        """
        if now < self.now:
            return []
        self.now = now
        self.started = now if self.started == NEVER else self.started
        due = [each for name, each in self.watched.items() if name not in skip]
        return [update for each in due for update in self._evaluate(each, now)]

    def adopt(self, alert: Alert, tracking: Tracking, now: float, late: bool) -> list[Update]:
        """Take up an alert that another process could not store. See `Correlator.adopt`."""
        fabric = self.watch(alert.fabric).fabric
        for last in (each for each in tracking.subjects if each.kind == "link_flap"):
            # The drops behind it may have died with that process.
            flaps = self.settings.limits_for(fabric).of(fabric.ports.find(last.culprit)).link_flap
            hold = min(flaps.critical_hold, flaps.warning_window)
            last.clear_after = max(0.0, alert.updated_at + hold - now)
        return self.watch(alert.fabric).correlator.adopt(alert, tracking, now, late)

    def update_impact(self, now: float) -> list[Update]:
        """Ask `impact_of` about every firing alert. Return the changed ones, to be stored."""
        return [each for w in self.watched.values() for each in w.tracker.update_impact(now)]

    def take_updates(self) -> list[Update]:
        """Return what has happened to alerts since the last evaluation, such as closing by hand."""
        return [update for each in self.watched.values() for update in each.tracker.take_updates()]

    def _evaluate(self, watched: Watched, now: float) -> list[Update]:
        fabric, retire_after = watched.fabric, self.settings.limits.retire_after
        _release(fabric, now)
        review_shared_addresses(fabric, now)
        while fabric.renamed:
            watched.correlator.follow_rename(*fabric.renamed.pop(0), now)
        # After a long stop, sources get their chance to report before anything retires.
        if now - max(watched.retired_at, self.started) >= min(RETIRE_EVERY, retire_after):
            retirement.retire(fabric, now, retire_after)
            watched.retired_at, watched.slow_rules_ran = now, NEVER
        slow_too = now - watched.slow_rules_ran >= SLOW_RULE_SECONDS
        if slow_too:
            watched.slow_rules_ran = now
            retirement.remove_absent(fabric, now, self.started)
            self.survey(watched)
        liveness.judge_devices(fabric, now)
        view = View(
            fabric, now, self.started, watched.correlator.onsets, self.is_drained, watched.stalls
        )
        for rule in RULES:
            if slow_too or not rule.slow:
                self._run(rule, watched, view)
        if slow_too:
            view.onsets.forget_mended(now, self.started)
        findings = [finding for each in watched.findings.values() for finding in each]
        if slow_too:
            fabric.observer.judged(slow_ports(findings), now)
        watched.correlator.update(view, without_retired(fabric, findings))
        return watched.tracker.take_updates()

    def survey(self, watched: Watched) -> None:
        """Bring the rails up to date with the cabling."""
        fabric = watched.fabric
        if fabric.layout != watched.surveyed_layout:
            for hook in self.on_layout:
                hook(fabric)
            fabric.rails = infer_rails(fabric, self.settings.rails)
            watched.surveyed_layout = fabric.layout

    def _run(self, rule: Rule, watched: Watched, view: View) -> None:
        """Run one rule. If it fails, it keeps its last findings and the other rules still run."""
        try:
            watched.findings[rule] = run_rule(rule, view, self.settings.limits_for(view.fabric))
        except Exception:
            if not self.rule_failures[rule.name]:
                log.exception("The rule %s failed on fabric %s", rule.name, view.fabric.name)
            self.rule_failures[rule.name] += 1


def _release(fabric: Fabric, now: float) -> None:
    if fabric.waiting:
        pipeline = IngestPipeline(fabric)
        try:
            pipeline.release(now)
        finally:
            pipeline.flush()
