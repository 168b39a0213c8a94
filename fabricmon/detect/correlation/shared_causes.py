"""Find the module, switch or outage behind findings that are too many at once to be chance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from fabricmon.detect.finding import Finding
from fabricmon.detect.onsets import TOGETHER_SECONDS, runs
from fabricmon.detect.registry import KINDS, rank
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.util.text import counted

CROWD = 4  # so many links of one device, or so many devices, don't fail together by chance
AT_ONCE = 3  # so many hosts don't lose the same NIC's link in the same moment by chance
SAME_MOMENT_SECONDS = 30.0  # not even two switches die this close together by chance
SUDDEN = ("link_down", "link_flap")  # the kinds whose onset is known to the reading
LINKS_IN_A_MODULE = 8  # a serial on more ports than this is a placeholder
# What a failing module does to its links. Its light and heat are reported by `optic_degraded`.
MODULE_FAULTS = {
    "link_down": "are down",
    "link_flap": "keep dropping",
    "link_errors": "corrupt packets",
}


def inhibitors(finding: Finding) -> tuple[str, ...]:
    """Return the kinds of fault that the finding may be a symptom of, while both last."""
    kind = KINDS[finding.kind]
    return (
        () if kind.momentary else tuple(k for k in kind.inhibited_by if k not in finding.ruled_out)
    )


def weight(finding: Finding) -> tuple[object, ...]:
    """Order findings by how much they say. Ties go to a fixed end, so that no alert flickers."""
    order = -finding.culprit.id if isinstance(finding.culprit, Port) else 0
    gravity = rank(finding.severity, finding.kind)
    return finding.opens, gravity, not inhibitors(finding), len(finding.also), order


def shared_causes(view: View, findings: list[Finding]) -> list[Finding]:
    """Return a finding for each cause that several of these findings point at."""
    modules = _modules(view, findings)
    # A switch explains more than a module, unless all that has failed is in that one module.
    switches = [
        each
        for each in _crowds(findings) + _unseen_switches(findings)
        if not any(m.kind == each.kind and {*each.ports} <= {*m.ports} for m in modules)
    ]
    explained = {(each.kind, port) for each in switches for port in each.ports}
    modules = [each for each in modules if (each.kind, each.ports[0]) not in explained]
    return switches + modules + _blackouts(findings)


def module_ports(port: Port) -> list[Port]:
    """Return the ports of the twin-port module or split cable that the port is in, if any."""
    serial = port.module_serial
    ports = [p for p in port.device.ports if p.module_serial == serial] if serial else []
    return ports if 1 < len(ports) <= LINKS_IN_A_MODULE else []


def split_cables(view: View, findings: list[Finding]) -> set[str]:
    """Return the serials that several links at fault share. Each leg of a split cable has it."""
    links = {frozenset(f.ports): serials(f) for f in findings if KINDS[f.kind].family == "link"}
    at_fault = Counter(serial for each in links.values() for serial in each)
    if max(at_fault.values(), default=0) < 2:
        return set()
    uses = view.fabric.serial_uses()
    return {s for s, count in at_fault.items() if count > 1 and uses[s] <= LINKS_IN_A_MODULE}


def serials(finding: Finding) -> set[str]:
    return {port.module_serial for port in finding.ports if port.module_serial}


def _modules(view: View, findings: list[Finding]) -> list[Finding]:
    """Return a finding for each twin-port module or split cable whose links fail together."""
    failing = [each for each in findings if each.opens and each.kind in MODULE_FAULTS]
    shared = split_cables(view, failing)
    by_serial: dict[tuple[str, str], dict[frozenset[Port], Finding]] = defaultdict(dict)
    for finding in sorted(failing, key=weight, reverse=True) if shared else ():
        for serial in sorted(serials(finding) & shared):
            by_serial[finding.kind, serial].setdefault(frozenset(finding.ports), finding)
    # Links between two switches may share a module at both ends.
    by_links: dict[tuple[Finding, ...], list[str]] = defaultdict(list)
    for (_, serial), links in by_serial.items():
        for run in runs(links.values(), lambda each: each.began_at, TOGETHER_SECONDS):
            if len(run) > 1:
                by_links[tuple(run)].append(serial)
    return [_module(run, its_serials) for run, its_serials in by_links.items()]


def _module(findings: Sequence[Finding], its_serials: list[str]) -> Finding:
    worst = max(findings, key=weight)
    ends = sorted({p for each in findings for p in each.ports}, key=lambda p: natural_order(str(p)))
    plugged = [port for port in ends if port.module_serial in its_serials]
    # A twin-port module, or the wide end of a split cable, is several ports of one device.
    cages = list(dict.fromkeys(ports[0] for ports in map(module_ports, plugged) if ports))
    links, fails = counted(len(findings), "link"), MODULE_FAULTS[worst.kind]
    if cages:
        inside = [port for port in plugged if port in module_ports(cages[0])]
        what = " or ".join(f"{c.module_serial} in {c.device.name}" for c in cages)
        far = words.some([port.peer or port for port in inside], most=LINKS_IN_A_MODULE)
        names = words.some([port.name for port in inside], most=LINKS_IN_A_MODULE)
        where = " or ".join(map(words.located, cages))
        summary = f"Module {what} is the likely cause: its {links} ({names}) {fails}"
        summary += f"; they lead to {far}" if all(port.peer for port in inside) else ""
    else:
        inside, what, where = plugged, its_serials[0], "its switch"
        far = words.some(plugged, most=LINKS_IN_A_MODULE)
        summary = f"Split cable {what} is the likely cause: its {links} ({far}) {fails}"
    return replace(
        worst,
        culprit=inside[0],
        also=[*inside],
        summary=summary,
        action=f"Reseat the module at {where}. If the fault stays, replace {what}. "
        "That takes all of its links down.",
        evidence=[],
        inputs=[item for each in findings for item in each.inputs],
    )


def _crowds(findings: list[Finding]) -> list[Finding]:
    """Return a finding for each device on which many links show the same fault at once."""
    by_device: dict[tuple[Device, str], dict[Port, Finding]] = defaultdict(dict)
    for finding in findings:
        if KINDS[finding.kind].family == "link" and finding.opens:
            for port in finding.ports:
                by_device[port.device, finding.kind].setdefault(port, finding)
    crowds, taken = [], set[Port]()
    for (device, kind), links in sorted(by_device.items(), key=lambda item: -len(item[1])):
        if len(links) < CROWD:
            break
        # Slow faults may merely be noticed together, as on a first day. They need half the links.
        cabled = sum(port.peer is not None or port.state == "up" for port in device.ports)
        for together in _by_onset(links):
            ports = [port for port in together if port not in taken]
            if len(ports) >= CROWD and (kind in SUDDEN or 2 * len(ports) >= cabled):
                taken.update(end for port in ports for end in port.ends)
                crowds.append(_crowd(device, ports, [links[port] for port in ports]))
    return crowds


def _by_onset(links: dict[Port, Finding]) -> Iterator[list[Port]]:
    """Yield each set of links whose faults began at about the same time."""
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
        causes=[device, *ports],
        victims=[port.peer for port in ports if port.peer],
        inputs=[item for each in findings for item in each.inputs],
    )


def _unseen_switches(findings: list[Finding]) -> list[Finding]:
    """Return a finding for each set of host links that drop together and have no known far end."""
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
        causes=[],
        inputs=[item for each in findings for item in each.inputs],
    )


def _blackouts(findings: list[Finding]) -> list[Finding]:
    """Return a finding for each set of devices that go down together.

    Hosts stay apart from switches, so that a round of restarts never hides a dead switch.
    """
    down = [f for f in findings if f.kind == "device_down" and isinstance(f.culprit, Device)]
    hosts = [each for each in down if each.devices[0].kind == "host"]
    switches = [each for each in down if each.devices[0].kind != "host"]
    groups = _together(hosts, lambda each: each.kind, CROWD)
    for run in runs(switches, lambda each: each.began_at, TOGETHER_SECONDS):
        if _at_once(run, CROWD):
            groups.append(run)
        else:
            groups += runs(run, lambda each: each.began_at, SAME_MOMENT_SECONDS)
    return [_blackout(group) for group in groups if len(group) > 1]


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
    """Return the runs of like findings, each soon after the last, that have `least` at once."""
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
