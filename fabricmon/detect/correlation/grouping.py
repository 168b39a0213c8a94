"""Group findings into faults: the two ends of a link, the links of a module or device, and
symptoms under their cause."""

from dataclasses import dataclass, field
from functools import cached_property

from fabricmon.detect.correlation.shared_causes import (
    inhibitors,
    module_ports,
    serials,
    shared_causes,
    split_cables,
    weight,
)
from fabricmon.detect.finding import Finding
from fabricmon.detect.registry import KINDS
from fabricmon.detect.subjects import subject_keys
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.ports import Port
from fabricmon.util.name_keys import device_key


@dataclass(eq=False)
class Fault:
    """Findings of one family about the same links or devices. The first speaks for all."""

    findings: list[Finding]
    keys: set[str]  # what it is about; an open alert that shares one is the same fault
    cause: "Fault | None" = None
    symptoms: list["Fault"] = field(default_factory=list)
    note: str = ""  # follows the summary

    @property
    def head(self) -> Finding:
        return self.findings[0]

    @cached_property
    def began_at(self) -> float:
        return min(each.began_at for each in self.findings if each.opens == self.head.opens)

    @cached_property
    def reach(self) -> set[Port]:
        """The ports whose symptoms it can explain."""
        hit = (port for each in self.findings for port in (*each.ports, *each.victims))
        return {end for port in hit for end in port.ends}


def find_faults(view: View, findings: list[Finding]) -> list[Fault]:
    """Return the faults, the gravest first. A symptom is among them, and knows its cause."""
    faults = _group(findings + shared_causes(view, findings), split_cables(view, findings))
    causes: dict[tuple[str, Port], Fault] = {}
    wanted = {kind for fault in faults for kind in inhibitors(fault.head)}
    for fault in reversed(faults):
        for kind in wanted.intersection(each.kind for each in fault.findings if each.opens):
            causes.update({(kind, port): fault for port in fault.reach})
    for fault in faults:
        head = fault.head
        found = (
            causes.get((k, p)) for k in inhibitors(head) for p in (*head.ports, *head.suspects)
        )
        fault.cause = next((c for c in found if c and _first_cause(c) is not fault), None)
    for fault in faults:
        if fault.cause:
            fault.cause = _first_cause(fault)
            fault.cause.symptoms.append(fault)
    return faults


def join(faults: list[Fault]) -> Fault:
    """Join what is left of a shared fault, once too few links remain to show their cause."""
    findings = [each for fault in faults for each in fault.findings]
    findings.sort(key=weight, reverse=True)
    left = [fault.head.culprit.place for fault in faults if fault.head.opens]
    return Fault(
        findings,
        keys={key for fault in faults for key in fault.keys},
        symptoms=[symptom for fault in faults for symptom in fault.symptoms],
        note=f" (still at fault: {words.some(left)})" if len(left) > 1 else "",
    )


def _first_cause(fault: Fault) -> Fault:
    while fault.cause:
        fault = fault.cause
    return fault


def _group(findings: list[Finding], cables: set[str]) -> list[Fault]:
    """Put findings that share a key into one fault."""
    by_key: dict[str, Fault] = {}
    for finding in findings:
        keys = _keys(finding, cables)
        fault = Fault([finding], set(keys))
        for other in {by_key[key] for key in keys if key in by_key}:
            if len(other.keys) > len(fault.keys):
                fault, other = other, fault
            fault.findings += other.findings
            fault.keys |= other.keys
            by_key.update(dict.fromkeys(other.keys, fault))
        by_key.update(dict.fromkeys(keys, fault))
    faults = list(dict.fromkeys(by_key.values()))
    for fault in faults:
        fault.findings.sort(key=weight, reverse=True)
    return sorted(faults, key=lambda fault: weight(fault.head), reverse=True)


def _keys(finding: Finding, cables: set[str]) -> set[str]:
    """Return the keys of the finding's subjects, and of their modules and split cables."""
    keys = set(subject_keys(finding))
    if KINDS[finding.kind].family == "link":
        for port in filter(module_ports, finding.ports):
            keys.add(f"link: module {device_key(port.device.name)} {port.module_serial}")
        keys.update(f"link: cable {serial}" for serial in serials(finding) & cables)
    return keys
