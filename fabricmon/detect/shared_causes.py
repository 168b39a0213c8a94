"""Findings too many and too close in time to be chance, told as one finding about their cause."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from fabricmon.detect.finding import Finding
from fabricmon.detect.onsets import TOGETHER_SECONDS, runs
from fabricmon.detect.registry import KINDS, rank
from fabricmon.fabric import words
from fabricmon.fabric.ports import Device, Port

CROWD = 4  # so many links of one device, or so many devices, don't fail together by chance
AT_ONCE = 3  # so many hosts don't lose the same NIC's link in the same moment by chance
SUDDEN = ("link_down", "link_flap")  # the kinds whose onset is known to the reading


def inhibitors(finding: Finding) -> tuple[str, ...]:
    """Return the kinds of fault that the finding may be a symptom of."""
    return tuple(k for k in KINDS[finding.kind].inhibited_by if k not in finding.ruled_out)


def weight(finding: Finding) -> tuple[object, ...]:
    """Order findings by how much they say. Ties go to a fixed end, so that no alert flickers."""
    order = -finding.culprit.id if isinstance(finding.culprit, Port) else 0
    gravity = rank(finding.severity, finding.kind)
    return finding.opens, gravity, not inhibitors(finding), len(finding.also), order


def shared_causes(findings: list[Finding]) -> list[Finding]:
    return _crowds(findings) + _unseen_switches(findings) + _blackouts(findings)


def _crowds(findings: list[Finding]) -> list[Finding]:
    """One finding for each device on which many links show the same trouble at once."""
    by_device: dict[tuple[Device, str], dict[Port, Finding]] = defaultdict(dict)
    for finding in findings:
        if KINDS[finding.kind].family == "link" and finding.opens:
            for port in finding.ports:
                by_device[port.device, finding.kind].setdefault(port, finding)
    crowds, taken = [], set[Port]()
    for (device, kind), links in sorted(by_device.items(), key=lambda item: -len(item[1])):
        if len(links) < CROWD:
            break
        # What is merely found at the same time, as on a first day, needs more to be no chance.
        cabled = sum(port.peer is not None or port.state == "up" for port in device.ports)
        for together in _by_onset(links):
            ports = [port for port in together if port not in taken]
            if len(ports) >= CROWD and (kind in SUDDEN or 2 * len(ports) >= cabled):
                taken.update(end for port in ports for end in port.ends)
                crowds.append(_crowd(device, ports, [links[port] for port in ports]))
    return crowds


def _by_onset(links: dict[Port, Finding]) -> Iterator[list[Port]]:
    """Yield each set of links whose trouble began at about the same time."""
    for run in runs(links, lambda port: links[port].began_at, TOGETHER_SECONDS):
        middle = links[run[len(run) // 2]].began_at
        near = {port for port in run if abs(links[port].began_at - middle) <= TOGETHER_SECONDS}
        yield [port for port in links if port in near]


def _crowd(device: Device, ports: list[Port], findings: list[Finding]) -> Finding:
    worst = max(findings, key=weight)
    names = words.some([port.name for port in ports], most=6)
    return replace(
        worst,
        culprit=device,
        also=[*ports],
        summary=f"{len(ports)} links of {device.name} share one fault ({names}). {worst.summary}",
        action=f"Look first for what these links share on {device.name}: a line card, breakout, "
        "trunk cable, power, heat, driver or change of config.",
        evidence=[],
        victims=[port.peer or port for port in ports],
        inputs=[item for each in findings for item in each.inputs],
    )


def _unseen_switches(findings: list[Finding]) -> list[Finding]:
    """Hosts that don't know their neighbours show a dead switch as links that drop together."""
    lost = (each for each in findings if each.kind in SUDDEN and len(each.ports) == 1)
    on_hosts = (each for each in lost if each.ports[0].device.kind == "host")
    groups = _together(on_hosts, lambda each: (each.kind, each.ports[0].name), AT_ONCE)
    return [_unseen_switch(group) for group in groups]


def _unseen_switch(findings: list[Finding]) -> Finding:
    worst, ports = max(findings, key=weight), [each.ports[0] for each in findings]
    verb = "dropped" if worst.kind == "link_down" else "keep dropping"
    return replace(
        worst,
        also=[*ports],
        interchangeable=True,
        summary=f"{len(ports)} host links {verb} together, so their switch is the likely cause: "
        f"{words.some(ports)}",
        action=f"Check the switch that {words.located(ports[0])} is cabled to, before any cable.",
        evidence=[],
        victims=ports,
        inputs=[item for each in findings for item in each.inputs],
    )


def _blackouts(findings: list[Finding]) -> list[Finding]:
    """Hosts stay apart from switches, so that a round of restarts never hides a dead switch."""
    down = (each for each in findings if each.kind == "device_down")
    return [_blackout(group) for group in _together(down, lambda each: each.severity, CROWD)]


def _blackout(findings: list[Finding]) -> Finding:
    worst = max(reversed(findings), key=weight)  # the last to go is likely the last to return
    devices = [device for each in findings for device in each.devices]
    names = words.some(sorted(device.name for device in devices), most=6)
    noun = "hosts" if devices[0].kind == "host" else "switches"
    return replace(
        worst,
        also=[*devices],
        interchangeable=True,
        summary=f"{len(devices)} {noun} went down together: {names}",
        action=f"If nobody is restarting them, look for what these {noun} share: the power or "
        "cooling of a rack, or an update that is being rolled out.",
        evidence=[],
        victims=[port for each in findings for port in each.victims],
        inputs=[item for each in findings for item in each.inputs],
    )


def _together(
    findings: Iterable[Finding], alike: Callable[[Finding], Hashable], least: int
) -> list[list[Finding]]:
    """Runs of findings that are alike, each soon after the last, with `least` of them at once."""
    by_likeness: dict[Hashable, list[Finding]] = defaultdict(list)
    for each in findings:
        by_likeness[alike(each)].append(each)
    return [
        run
        for group in by_likeness.values()
        for run in runs(group, lambda each: each.began_at, TOGETHER_SECONDS)
        if _at_once(run, least)
    ]


def _at_once(run: list[Finding], count: int) -> bool:
    spans = zip(run, run[count - 1 :], strict=False)
    return any(last.began_at - first.began_at <= TOGETHER_SECONDS for first, last in spans)
