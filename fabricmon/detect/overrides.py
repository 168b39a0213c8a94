"""Run a rule once for each set of thresholds that the config's `overrides` give it.

Every run sees the whole fabric, so that a port is still compared with its neighbours and a storm is
still traced through them. Of each run, only the findings about its own ports and devices are kept.
"""

import numpy as np

from fabricmon.detect.finding import Finding, Subject
from fabricmon.detect.registry import AllThresholds
from fabricmon.detect.rule import Rule
from fabricmon.detect.view import View
from fabricmon.fabric.health.port_limits import PortLimits


def run_rule(rule: Rule, view: View, limits: PortLimits[AllThresholds]) -> list[Finding]:
    alike = limits.alike(rule.sections)
    if len(alike) == 1:
        return rule.run(view, limits.groups[0])
    own: list[Finding] = []
    shared: list[Finding] = []
    for groups in alike.values():
        # Or a strict limit for a few ports would have the rule describe a fault on all others.
        seen = view.narrowed(np.isin(limits.by_row, groups)) if rule.by_link else view
        for finding in rule.run(seen, limits.groups[groups[0]]):
            if limits.group_of(finding.culprit) in groups:
                own.append(finding)
            elif any(limits.group_of(each) in groups for each in _others(finding)):
                shared.append(finding)
    # A fault that reaches several groups counts for each of them, but is reported once.
    found = {(each.kind, each.culprit) for each in own if each.opens}
    for finding in sorted(shared, key=lambda each: not each.opens):
        if (finding.kind, finding.culprit) not in found:
            found.add((finding.kind, finding.culprit))
            own.append(finding)
    return own


def _others(finding: Finding) -> list[Subject]:
    """Return what is at fault beside the culprit. A victim's thresholds decide nothing."""
    subjects = finding.also if finding.causes is None or finding.vague else finding.causes
    return [each for each in subjects if not isinstance(each, str)]
